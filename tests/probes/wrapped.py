"""Protocols behind STARTTLS, a PROXY header or SOCKS."""

import struct

from probes import Probe, datagrams, stream
from probes.dns import QUERY


def vector(width, body):
    return len(body).to_bytes(width) + body


NAME = b"\0\0" + vector(2, vector(2, b"\0" + vector(2, b"inner.example")))
HELLO = b"\x16\3\1" + vector(2, b"\1" + vector(3, b"\3\3" + bytes(33) + b"\0\2\0\x2f\1\0" + vector(2, NAME)))
REQUEST = b"POST /inner HTTP/1.1\r\nHost: a\r\n\r\n"
TEXT_HEADER = b"PROXY TCP6 2001:db8::1 2001:db8::2 55012 443\r\n"
BINARY_HEADER = b"\r\n\r\n\0\r\nQUIT\n\x21\x21" + vector(2, bytes(36) + b"\4" + vector(2, bytes(2000)))
IMAP = [b"", b"* OK ready\r\n", b"a1 CAPABILITY\r\na2 starttls\r\n"]
CONNECT_5, GRANTED_5 = b"\5\1\0\3" + vector(1, b"inner.example") + b"\1\xbb", b"\5\0\0\4" + bytes(18)
CONNECT_4, GRANTED_4 = b"\4\1\1\xbb\xc0\0\2\7user\0", b"\0\x5a" + bytes(6)
UNSEEN = "Suricata does not look behind it"


def tls(port, *messages, is_seen=True):
    rules = ['tls.sni; content:"inner.example";']
    return Probe(stream(port, *messages), "tls", **{"hit" if is_seen else "miss": rules}, differs=UNSEEN)


def http(port, *messages):
    return Probe(stream(port, *messages), "http", hit=['http.uri; content:"/inner"; bsize:6;'], differs=UNSEEN)


PROBES = [
    tls(143, *IMAP, b"* CAPABILITY STARTTLS\r\na1 OK\r\na2 OK begin\r\n", HELLO),
    tls(143, *IMAP, b"a1 OK\r\na2 BAD\r\n", HELLO, is_seen=False),
    tls(1110, b"", b"+OK ready\r\n", b"STLS\r\n", b"+OK\r\n", HELLO),
    tls(110, b"", b"+OK ready\r\n", b"STLS\r\n", b"-ERR\r\n", HELLO, is_seen=False),
    tls(6432, struct.pack(">II", 8, 80877104), b"N", struct.pack(">II", 8, 80877103), b"S", HELLO),
    tls(10389, b"0\x1d\2\1\1w\x18\x80\x161.3.6.1.4.1.1466.20037", b"0\x0c\2\1\1x\7\n\1\0\4\0\4\0", HELLO),
    tls(443, BINARY_HEADER + HELLO),
    Probe(datagrams(53, BINARY_HEADER + QUERY), "dns", hit=['dns.query; content:"www.example";'], differs=UNSEEN),
    http(80, b"PRO", b"", TEXT_HEADER[3:] + b"PROXY UNKNOWN\r\nP", b"", REQUEST[1:]),
    Probe(
        stream(22, b"", b"SSH-2.0-server\r\n", TEXT_HEADER + b"SSH-2.0-client\r\n"),
        "ssh",
        hit=['ssh.software; content:"client";'],
        differs=UNSEEN,
    ),
    tls(9050, b"\5\2\0\2", b"\5\2", b"\1\4user\6secret", b"\1\0", CONNECT_5, GRANTED_5, HELLO),
    tls(1080, b"\5\1\0", b"\5\0", CONNECT_5, b"\5\2" + GRANTED_5[2:], HELLO, is_seen=False),
    http(1080, b"\5\1\0" + CONNECT_5 + REQUEST, b"\5\0" + GRANTED_5),
    tls(1080, CONNECT_4, GRANTED_4, HELLO),
    http(1080, b"\4\1\0\x50\0\0\0\1\0inner.example\0", GRANTED_4, REQUEST),
    http(1080, b"\4\2" + CONNECT_4[2:], GRANTED_4 * 2, REQUEST),
]
