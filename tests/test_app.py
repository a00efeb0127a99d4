"""Application protocols end to end. Every expected count is checked against Suricata too."""

import base64
import gzip
import struct
from collections import Counter

import pytest
from conftest import finish, need, read_events
from synthetic import ACK, FIN, PSH, SYN, tcp, write

HOSTS = ("10.0.0.1", "203.0.113.1")
GET = b"GET / HTTP/1.1\r\nHost: h\r\n\r\n"


def get(target=b"/", fields=b"Host: h\r\n"):
    return [b"GET " + target + b" HTTP/1.1\r\n" + fields + b"\r\n", reply(b"")]


def reply(body, fields=b""):
    return b"HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s" % (fields, len(body), body)


def post(body, fields=b""):
    return [b"POST /up HTTP/1.1\r\nHost: h\r\n%sContent-Length: %d\r\n\r\n%s" % (fields, len(body), body), reply(b"")]


def parts(*files):
    part = b'--B\r\nContent-Disposition: attachment; name="f"; filename="%s"\r\n%s\r\n%s\r\n'
    return b"".join(part % file for file in files) + b"--B--\r\n"


def mail(*files):
    message = b"Content-Type: multipart/mixed; boundary=B\r\n\r\n" + parts(*files) + b".\r\n"
    envelope = [
        b"HELO a\r\n",
        b"250 ok\r\n",
        b"MAIL FROM:<a@b>\r\n",
        b"250 ok\r\n",
        b"RCPT TO:<c@d>\r\n",
        b"250 ok\r\n",
    ]
    return [b"", b"220 hello\r\n", *envelope, b"DATA\r\n", b"354 go\r\n", message, b"250 ok\r\n"]


def sized(width, data):
    return len(data).to_bytes(width, "big") + data


def query(name):
    return sized(2, struct.pack(">6H", 1, 0x100, 1, 0, 0, 0) + name + b"\0\0\1\0\1")


def handshake(kind, body, record_size=1000):
    message = bytes([kind]) + sized(3, body)
    return b"".join(b"\x16\3\1" + sized(2, message[at:][:record_size]) for at in range(0, len(message), record_size))


def tls(record_size=1000):
    name = b"\0\0" + sized(2, sized(2, b"\0" + sized(2, b"a.example")))
    hello = b"\3\3" + bytes(33) + sized(2, b"\x1a\x1a\0\x2f") + b"\1\0" + sized(2, name)
    return [handshake(1, hello, record_size), handshake(2, b"\3\3" + bytes(33) + b"\0\x2f\0\0\0")]


def exactly(buffer, value):
    return f'{buffer}; content:"|{value.hex()}|"; bsize:{len(value)};'


FORM = post(
    parts((b"a.exe", b"", b"MZ one"), (b"b.exe", b"", b"MZ two")), b"Content-Type: multipart/form-data; boundary=B\r\n"
)
CHUNKED = [
    b"POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n",
    b"",
    b"1\r\na\r\n1\r\nb\r\n0\r\nLate: 1\r\n\r\n",
    reply(b""),
]
TUNNEL = [b"CONNECT a.example:443 HTTP/1.1\r\nHost: a.example\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n", *tls()]
STARTTLS = [b"", b"220 hello\r\n", b"EHLO a\r\n", b"250 ok\r\n", b"STARTTLS\r\n", b"220 go\r\n", *tls()]
ENCRYPTED = [*tls(), *[b"\x17\3\3\0\6opaque"] * 2, b"\x17\3\3\0\6secret", b"\x17\3\3\0\6opaque"]
BASE64 = (
    b"a.bin",
    b"Content-Transfer-Encoding: base64\r\n",
    base64.encodebytes(b"x" * 55 + b"evil").replace(b"\n", b"\r\n"),
)
CONTINUE = [
    b"PUT / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n",
    b"HTTP/1.1 100 Continue\r\n\r\n",
    b"ab",
    reply(b"cd"),
]

# name: server port, messages in turn, rule options, number of alerts
CASES = {
    "path is normalised": (80, get(rb"/a\b//%63/x/%2e%2e/%u0064"), exactly("http.uri", b"/a/b/c/d"), 1),
    "overlong slash is decoded": (80, get(b"/a%c0%afb"), exactly("http.uri", b"/a/b"), 1),
    "query keeps plus and dots": (80, get(b"/?a+%20/../"), exactly("http.uri", b"/?a+ /../"), 1),
    "escapes are decoded once": (80, get(b"/%2541"), exactly("http.uri", b"/%41"), 1),
    "absolute target names the host": (80, get(b"http://Other.org.:81/"), exactly("http.host", b"other.org"), 1),
    "raw host keeps its port": (80, get(fields=b"Host: Ab:81\r\n"), exactly("http.host.raw", b"Ab:81"), 1),
    "folded field is joined": (
        80,
        get(fields=b"A:1\r\n 2\r\n"),
        exactly("flow:to_server; http.header", b"A: 1 2\r\n"),
        1,
    ),
    "cookies are joined": (80, get(fields=b"Cookie: a\r\ncookie: b\r\n"), exactly("http.cookie", b"a, b"), 1),
    "cookie is not in the header": (80, get(fields=b"Cookie: a\r\nB: c\r\n"), 'http.header; content:"Cookie";', 0),
    "absent field fails a negation": (80, get(), 'http.user_agent; content:!"x";', 0),
    "empty field has size zero": (80, get(fields=b"User-Agent:\r\n"), "http.user_agent; bsize:0;", 1),
    "pipelined requests alert each": (80, [GET * 3, reply(b"") * 3], 'http.method; content:"GET";', 3),
    "chunks are joined": (80, CHUNKED, exactly("http.request_body", b"ab"), 1),
    "trailer joins the header": (80, CHUNKED, 'http.header; content:"Late";', 1),
    "request body follows 100": (80, CONTINUE, exactly("http.request_body", b"ab"), 1),
    "final status follows 100": (80, CONTINUE, 'http.stat_code; content:"200"; file.data; content:"cd";', 1),
    "reply without status line": (80, [b"GET /\r\n", b"<p>old</p>\r\n"], 'file.data; content:"<p>old";', 1),
    "gzip is inflated": (
        80,
        [GET, reply(gzip.compress(b"a" * 9), b"Content-Encoding: gzip\r\n")],
        exactly("file.data", b"a" * 9),
        1,
    ),
    "long body alerts once": (80, [GET, reply(b"evil" * 25_000)], 'file.data; content:"evil";', 1),
    "later window is inspected": (80, [GET, reply(b"." * 90_000 + b"evil")], 'file.data; content:"evil";', 1),
    "depth counts from the start": (80, [GET, reply(b"." * 9 + b"a" * 90_000)], 'file.data; content:"a"; depth:9;', 0),
    "body past the limit is not": (80, [GET, reply(b"." * 110_000 + b"evil")], 'file.data; content:"evil";', 0),
    "a response is a body": (
        80,
        [GET, reply(b"." * 90_000 + b"in a body")],
        'http.response_body; content:"a body";',
        1,
    ),
    "each pipelined response is a body": (
        80,
        [GET * 2, reply(b"a body") * 2],
        'http.response_body; content:"body";',
        2,
    ),
    "each pipelined response is a file": (80, [GET * 2, reply(b"a file") * 2], 'file.data; content:"file";', 2),
    "posted body is a file": (80, post(b"upload"), 'file.data; content:"upload";', 1),
    "posted body is no response": (80, post(b"upload"), 'http.response_body; content:"upload";', 0),
    "form parts are files": (80, FORM, exactly("file.data", b"MZ two"), 1),
    "form files have names": (80, FORM, exactly("file.name", b"b.exe"), 1),
    "files of one form alert once": (80, FORM, 'file.data; content:"MZ";', 1),
    "tunnel is inspected": (3128, TUNNEL, exactly("tls.sni", b"a.example"), 1),
    "answer to CONNECT is inspected": (3128, TUNNEL, 'http.stat_code; content:"200";', 1),
    "hello spans records": (443, tls(record_size=20), exactly("tls.sni", b"a.example"), 1),
    "JA3 leaves out GREASE": (8443, tls(), exactly("ja3.string", b"771,47,0,,"), 1),
    "JA3S": (443, tls(), exactly("ja3s.string", b"771,47,"), 1),
    "JA4": (443, tls(), 'ja4.hash; content:"t12d010100_ba72b8082249_"; startswith;', 1),
    "version alerts per direction": (443, tls(), "tls.version:1.2;", 2),
    "encrypted bytes are skipped": (443, ENCRYPTED, 'content:"secret";', 0),
    "STARTTLS is followed": (25, STARTTLS, exactly("tls.sni", b"a.example"), 1),
    "base64 attachment": (25, mail(BASE64), 'file.data; content:"xevil"; endswith;', 1),
    "quoted-printable attachment": (
        25,
        mail((b"q", b"Content-Transfer-Encoding: quoted-printable\r\n", b"e=76=\r\nil")),
        'file.data; content:"evil";',
        1,
    ),
    "raw mail is inspected in one chunk": (25, mail(BASE64), 'content:"HELO"; content:"--B--"; distance:0;', 1),
    "DNS names keep their case": (53, [query(b"\2Up\3org")], exactly("dns.query", b"Up.org"), 1),
    "DNS messages share a segment": (53, [query(b"\1a") + query(b"\1a")], exactly("dns.query", b"a"), 2),
    "SSH comment is not software": (
        2222,
        [b"SSH-2.0-a_1 note\r\n", b"SSH-2.0-b\r\n"],
        exactly("ssh.software", b"a_1"),
        1,
    ),
    "FTP bounce": (
        21,
        [b"", b"220 hi\r\n", b"USER a\r\n", b"230 ok\r\n", b"PORT 9,9,9,9,0,25\r\n", b"200 ok\r\n"],
        "ftpbounce;",
        1,
    ),
}


def connection(ports, messages):
    """Frames from handshake to close, with every segment acknowledged."""
    seq = [1000, 5000]

    def send(side, flags, payload=b""):
        ends = (HOSTS[side], HOSTS[1 - side], (ports[side], ports[1 - side]))
        frame = tcp(*ends, flags, seq[side], seq[1 - side] if flags & ACK else 0, payload)
        seq[side] += len(payload) + bool(flags & (SYN | FIN))
        return frame

    yield from (send(0, SYN), send(1, SYN | ACK), send(0, ACK))
    for turn, message in enumerate(messages):
        for at in range(0, len(message), 1400):
            yield from (send(turn % 2, PSH | ACK, message[at : at + 1400]), send(1 - turn % 2, ACK))
    yield from (send(0, FIN | ACK), send(1, FIN | ACK), send(0, ACK))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """One flow and one rule per case, tied together by the client's port."""
    folder = tmp_path_factory.mktemp("app")
    frames, rules = [], []
    for sid, (name, (port, messages, options, _)) in enumerate(CASES.items(), 10_000):
        frames += connection((sid, port), messages)
        rules.append(f'alert tcp any {sid} <> any any (msg:"{name}"; {options} sid:{sid};)\n')
    (folder / "rules").write_text("".join(rules))
    capture = write(folder / "pcap", [(number / 1000, frame) for number, frame in enumerate(frames)])
    return ["-r", capture, "-S", folder / "rules"]


def counts(alerts):
    found = Counter(alert["alert"]["signature"] for alert in alerts)
    return {name: found[name] for name in CASES}


EXPECTED = {name: case[-1] for name, case in CASES.items()}


def test_weir_raises_the_expected_alerts(inspect, inputs):
    run = inspect("scan", *inputs)
    assert run.summary["rules"]["skipped"] == 0, run.stderr
    assert counts(run.alerts) == EXPECTED


def test_suricata_raises_the_same(shared, inputs, tmp_path):
    need("suricata")
    done = finish([shared / "conformance" / "suricata-scan", "--strict", *inputs, "-l", tmp_path])
    assert done.returncode == 0, done.stderr
    assert counts(read_events(tmp_path / "eve.json")) == EXPECTED
