"""HTTP/2, and DNS over it."""

import base64
import gzip
import hashlib
import struct

from probes import Probe, events, faults, stream

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(10)
END_STREAM, END_HEADERS, PADDED = 1, 4, 8


def frame(kind, stream_id, payload=b"", flags=0):
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream_id) + payload


def integer(value, bits=7, first=0):
    full = (1 << bits) - 1
    if value < full:
        return bytes([first | value])
    out, value = [first | full], value - full
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    return bytes([*out, value])


def block(*fields, first=b"\0"):
    """Each field is `name: value`. With `first` 0x40 they enter the dynamic table."""
    texts = (field.encode().split(b": ", 1) for field in fields)
    return b"".join(first + integer(len(name)) + name + integer(len(value)) + value for name, value in texts)


def headers(*fields, stream_id=1, end=END_STREAM):
    return frame(HEADERS, stream_id, block(*fields), END_HEADERS | end)


def message(fields, body, stream_id=1):
    pieces = [body[start : start + 16_000] for start in range(0, len(body), 16_000)]
    data = b"".join(frame(DATA, stream_id, piece) for piece in pieces[:-1])
    return headers(*fields, stream_id=stream_id, end=0) + data + frame(DATA, stream_id, pieces[-1], END_STREAM)


def talk(request, response=b"", *more):
    return [PREFACE + frame(SETTINGS, 0) + request, frame(SETTINGS, 0) + response, *more]


def upgraded(settings, *more):
    asking = b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: h2c\r\nHTTP2-Settings: %s\r\n\r\n" % settings
    return [asking, b"HTTP/1.1 101 Switching\r\nUpgrade: h2c\r\n\r\n" + frame(SETTINGS, 0), *more]


GET = (":method: GET", ":scheme: http", ":path: /", ":authority: a.example")
POST = (":method: POST", *GET[1:])
OK = ":status: 200"
DNS_TYPE = "content-type: application/dns-message"
FILLER = block("f: " + "x" * 15_000)

BOMB = gzip.compress(gzip.compress(bytes(2 << 20)))
FAULTS = {
    "invalid_frame_header": talk(headers(*GET, stream_id=0)),
    "invalid_client_magic": upgraded(b"AAMAAABk", PREFACE.replace(b"SM", b"MS") + frame(SETTINGS, 0)),
    "invalid_frame_data": talk(frame(HEADERS, 1, b"\0\x05ab", END_HEADERS)),
    "invalid_header": talk(frame(HEADERS, 1, b"\x82\xf0", END_HEADERS)),
    "invalid_frame_length": talk(frame(WINDOW_UPDATE, 0, bytes(3))),
    "extra_header_data": talk(frame(HEADERS, 1, b"\2" + block(*GET) + b"ab", END_HEADERS | PADDED)),
    "long_frame_data": talk(frame(HEADERS, 1, FILLER * 5, END_HEADERS)),
    "stream_id_reuse": talk(headers(*GET), headers(OK), headers(*GET)),
    "invalid_http1_settings": upgraded(b"!!", PREFACE + frame(SETTINGS, 0)),
    "failed_decompression": talk(
        headers(*GET), message([OK, "content-encoding: gzip"], b"\x1f\x8b\x08" + bytes(7) + b"\xff" * 40)
    ),
    "invalid_range": talk(headers(*GET), message([":status: 206", "content-range: junk"], b"abc")),
    "header_integer_overflow": talk(frame(HEADERS, 1, b"\xff" * 11 + b"\x7f", END_HEADERS)),
    "too_many_streams": talk(b"".join(headers(*GET, stream_id=number) for number in range(1, 9000, 2))),
    "authority_host_mismatch": talk(headers(*GET, "host: b.example")),
    "userinfo_in_uri": talk(headers(*GET[:3], ":authority: user@a.example")),
    "reassembly_limit_reached": talk(
        frame(HEADERS, 1, b"\0\1f" + integer(200_000)) + frame(CONTINUATION, 1, bytes(16_000)) * 9
    ),
    "dns_request_too_long": talk(message([*POST, DNS_TYPE], bytes(70_000))),
    "dns_response_too_long": talk(headers(*GET), message([OK, DNS_TYPE], bytes(70_000))),
    "data_stream_zero": talk(frame(DATA, 0, b"x")),
    "compression_bomb": talk(headers(*GET), message([OK, "content-encoding: gzip, gzip"], BOMB)),
    "header_table_overflow": talk(
        frame(HEADERS, 1, integer(1 << 20, 5, 0x20) + block(*GET), END_HEADERS)
        + b"".join(frame(HEADERS, number, b"\x40" + FILLER[1:], END_HEADERS) for number in range(3, 15, 2))
    ),
    "too_many_frames": talk(headers(*POST, end=0) + frame(DATA, 1) * 66_000),
    "continuation_without_headers": talk(frame(CONTINUATION, 1, block(*GET), END_HEADERS)),
    "too_long_repeated_headers": talk(
        frame(HEADERS, 1, block("f: " + "x" * 3000, first=b"\x40") + b"\xbe" * 900, END_HEADERS)
    ),
    "too_many_headers": talk(frame(HEADERS, 1, block(*GET) + b"\x90" * 1100, END_HEADERS)),
}
WEIR_ONLY = [
    "invalid_frame_header",
    "extra_header_data",
    "long_frame_data",
    "header_integer_overflow",
    "compression_bomb",
]

REQUEST = [
    *POST[:2],
    ":path: /a/b.txt?c=d",
    ":authority: A.Example:8080",
    "user-agent: probe/1",
    "accept: text/plain",
    "accept-encoding: br",
    "accept-language: sv",
    "referer: http://b.example/",
    "cookie: a=1",
    "cookie: b=2",
]
DOCUMENT = b"%PDF-1.4 a document"
RESPONSE = [":status: 404", "server: judge", "location: /moved", "content-type: application/pdf", "content-length: 19"]
VALUES = {
    "http.method": "POST",
    "http.uri": "/a/b.txt?c=d",
    "http.uri.raw": "/a/b.txt?c=d",
    "http.request_line": "POST /a/b.txt?c=d HTTP/2|0d0a|",
    "http.response_line": "HTTP/2 404|0d0a|",
    "http.protocol": "HTTP/2",
    "http.stat_code": "404",
    "http.host": "a.example",
    "http.host.raw": "A.Example:8080",
    "http.user_agent": "probe/1",
    "http.accept": "text/plain",
    "http.accept_enc": "br",
    "http.accept_lang": "sv",
    "http.referer": "http://b.example/",
    "http.cookie": "a=1, b=2",
    "http.server": "judge",
    "http.location": "/moved",
    "http.content_type": "application/pdf",
    "http.content_len": "19",
    "http.request_header": "accept-language: sv",
    "http.request_body": "sent up",
    "http.response_body": DOCUMENT.decode(),
    "file.data": DOCUMENT.decode(),
}
EXCHANGE = stream(80, *talk(message(REQUEST, b"sent up"), message(RESPONSE, DOCUMENT)))
CONTROL = talk(
    frame(SETTINGS, 0, struct.pack(">HI", 3, 100))
    + frame(WINDOW_UPDATE, 0, struct.pack(">I", 70_000))
    + frame(HEADERS, 1, integer(2000, 5, 0x20) + block(*GET), END_HEADERS | END_STREAM)
    + frame(PRIORITY, 1, bytes(4) + b"\x2a"),
    frame(RST_STREAM, 1, struct.pack(">I", 7)) + frame(GOAWAY, 0, struct.pack(">II", 1, 11)),
)
INTERLEAVED = talk(
    headers(*GET) + headers(*GET[:2], ":path: /other", GET[3], stream_id=3),
    headers(OK, "content-encoding: gzip", stream_id=3, end=0)
    + headers(OK, end=0)
    + frame(DATA, 3, gzip.compress(b"third stream")[:15])
    + frame(DATA, 1, b"first ")
    + frame(DATA, 3, gzip.compress(b"third stream")[15:], END_STREAM)
    + frame(DATA, 1, b"stream", END_STREAM),
)
# The header is cut within a field, and the second request names that field by its index.
SPLIT = block(*GET) + block("user-agent: indexed", first=b"\x40")
CONTINUED = talk(
    frame(HEADERS, 1, SPLIT[:-4], END_STREAM)
    + frame(CONTINUATION, 1, SPLIT[-4:], END_HEADERS)
    + frame(HEADERS, 3, block(*POST) + b"\xbe", END_HEADERS | END_STREAM)
)

QUESTION = b"\x04name\x07example\0\0\1\0\1"
QUERY = struct.pack(">6H", 0, 0x100, 1, 0, 0, 0) + QUESTION
ANSWER = struct.pack(">6H", 0, 0x8183, 1, 0, 0, 0) + QUESTION
IN_TARGET = ":path: /dns-query?dns=" + base64.urlsafe_b64encode(QUERY).decode().rstrip("=")
DNS_REQUESTS = [
    message([*POST, DNS_TYPE], QUERY),
    headers(*GET[:2], IN_TARGET, GET[3], "accept: application/dns-message"),
]

PROBES = [
    *faults("http2", 80, {name: talk for name, talk in FAULTS.items() if name not in WEIR_ONLY}),
    *faults(
        "http2",
        80,
        {name: FAULTS[name] for name in WEIR_ONLY},
        differs="Suricata 8 does not raise them on this traffic",
    ),
    Probe(EXCHANGE, "http2", miss=events(*(f"http2.{name}" for name in FAULTS))),
    Probe(
        EXCHANGE,
        "http",
        [f'{name}; content:"{value}"; startswith; endswith;' for name, value in VALUES.items()],
        [f'{name}; content:"{value}0";' for name, value in VALUES.items()],
    ),
    Probe(
        EXCHANGE,
        "http",
        [
            'http.header; content:"|0d0a|accept: text/plain|0d0a|";',
            'flow:to_server; http.header.raw; content:"cookie: a=1";',
            'http.header_names; content:"|0d0a|accept|0d0a|accept-encoding|0d0a|";',
            'http.uri; content:"b.txt"; http.request_body; content:"sent";',
            "urilen:12;",
            "filesize:19;",
            "filemd5:sums;",
        ],
        ['http.header; content:"cookie: a=1";', 'http.header_names; content:"text";', "urilen:13;", "filesize:20;"],
        files={"sums": hashlib.md5(DOCUMENT).hexdigest() + "\n"},
    ),
    Probe(
        EXCHANGE,
        "http",
        ['http.response_header; content:"server: judge"; bsize:13;'],
        ['http.response_header; content:"accept";'],
        differs="Suricata 8 finds no response fields here",
    ),
    Probe(EXCHANGE, "http1", miss=['http.method; content:"POST";']),
    Probe(
        EXCHANGE,
        "http2",
        [
            'http2.header_name; content:"referer"; bsize:7;',
            'frame:http2.hdr; content:"|000007 00 01 00000001|";',
            'frame:http2.data; content:"sent up"; startswith; endswith;',
            'frame:http2.pdu; content:"|01|sent up"; offset:8; depth:8;',
        ],
        [
            'http2.header_name; content:"probe";',
            'frame:http2.hdr; content:"sent";',
            'frame:http2.data; content:"|01|sent";',
            'frame:http2.pdu; content:"sent"; startswith;',
        ],
    ),
    Probe(
        stream(80, *CONTROL),
        "http2",
        [
            "http2.frametype:GOAWAY;",
            "http2.errorcode:ENHANCE_YOUR_CALM;",
            "http2.priority:42;",
            "http2.window:>69999;",
            "http2.size_update:2000;",
            "http2.settings:SETTINGS_MAX_CONCURRENT_STREAMS=100;",
        ],
        [
            "http2.frametype:PING;",
            "http2.errorcode:CANCEL;",
            "http2.priority:43;",
            "http2.window:>70000;",
            "http2.size_update:<2000;",
            "http2.settings:SETTINGS_MAX_CONCURRENT_STREAMS>100;",
            "http2.settings:SETTINGS_ENABLE_PUSH;",
        ],
    ),
    Probe(
        stream(80, *CONTROL),
        "http2",
        ["http2.errorcode:REFUSED_STREAM;"],
        differs="Suricata 8 shows rules no reset of a stream that was never answered",
    ),
    Probe(
        stream(80, *INTERLEAVED),
        "http",
        ['file.data; content:"first stream";', 'file.data; content:"third stream";'],
        ['file.data; content:"first"; content:"third";'],
    ),
    Probe(
        stream(80, *CONTINUED),
        "http",
        [f'http.method; content:"{method}"; http.user_agent; content:"indexed";' for method in ("GET", "POST")],
    ),
    Probe(
        stream(80, *upgraded(b"AAMAAABk", PREFACE + frame(SETTINGS, 0), message([OK], b"on stream one"))),
        "http2",
        ['file.data; content:"on stream one";', "http2.settings:SETTINGS_MAX_CONCURRENT_STREAMS=100;"],
    ),
    *(
        Probe(
            stream(80, *talk(request, message([OK, DNS_TYPE], ANSWER))),
            protocol,
            ['dns.query; content:"name.example";', "dns.rcode:3;"],
            ['dns.query; content:"names";', "dns.rcode:2;"],
        )
        for request in DNS_REQUESTS
        for protocol in ("dns", "doh2")
    ),
]
