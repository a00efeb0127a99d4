"""The buffers and frames of HTTP/1, in each spelling, and the keywords of its files."""

import hashlib

from probes import Probe, stream

LINE = "POST /a/../b%2epdf?c HTTP/1.1"
FIELDS = {
    "Host": "A.Example",
    "User-Agent": "probe/1",
    "Accept": "text/plain",
    "Accept-Encoding": "br",
    "Accept-Language": "sv",
    "Referer": "http://b.example/",
    "Connection": "close",
    "Content-Length": "7",
    "Cookie": "a=1",
}
END = "|0d0a|"
HEADER = "".join(f"{name}: {value}{END}" for name, value in FIELDS.items())
REQUEST = f"{LINE}{END}{HEADER}{END}sent up"
DOCUMENT = "%PDF-1.4 a document"
RESPONSE = (
    f"HTTP/1.0 404 Not Found{END}Server: judge{END}Location: /moved{END}"
    f"Content-Type: application/pdf{END}Content-Length: 19{END}{END}{DOCUMENT}"
)
EXCHANGE = stream(80, *(message.replace(END, "\r\n").encode() for message in (REQUEST, RESPONSE)))

# The sticky names of a buffer, the content modifier that means the same, and its value.
BUFFERS = [
    ("http.method", "http_method", "POST"),
    ("http.uri", "http_uri", "/b.pdf?c"),
    ("http.uri.raw", "http_raw_uri", "/a/../b%2epdf?c"),
    ("http.request_line http_request_line", "", LINE),
    ("http.protocol http_protocol", "", "HTTP/1.0"),
    ("http.stat_code", "http_stat_code", "404"),
    ("http.stat_msg", "http_stat_msg", "Not Found"),
    ("http.start http_start", "", REQUEST.removesuffix("sent up")),
    ("http.header", "http_header", HEADER.removesuffix(f"Cookie: a=1{END}")),
    ("http.header_names http_header_names", "", END + END.join(FIELDS) + END * 2),
    ("http.request_header", "", "Accept-Language: sv"),
    ("http.response_header", "", "Server: judge"),
    ("http.cookie", "http_cookie", "a=1"),
    ("http.host", "http_host", "a.example"),
    ("http.host.raw", "http_raw_host", "A.Example"),
    ("http.user_agent", "http_user_agent", "probe/1"),
    ("http.accept http_accept", "", "text/plain"),
    ("http.accept_enc http_accept_enc", "", "br"),
    ("http.accept_lang http_accept_lang", "", "sv"),
    ("http.referer http_referer", "", "http://b.example/"),
    ("http.connection http_connection", "", "close"),
    ("http.content_len http_content_len", "", "19"),
    ("http.content_type http_content_type", "", "application/pdf"),
    ("http.location", "", "/moved"),
    ("http.server", "", "judge"),
    ("http.request_body", "http_client_body", "sent up"),
    ("http.response_body", "http_server_body", DOCUMENT),
    ("file.data file_data", "", DOCUMENT),
    ("file.name", "", "/b.pdf"),
    ("frame:http1.request", "", REQUEST),
    ("frame:http1.response", "", RESPONSE),
]


RAW_HEADER = [("http.header.raw", "http_raw_header", HEADER + END)]
STATUS_LINE = [("http.response_line http_response_line", "", "HTTP/1.0 404 Not Found")]
OLD_NAMES = [("http_request_header", "", "Accept-Language: sv"), ("http_response_header", "", "Server: judge")]


def holding(buffers, extra, flow):
    """Rules that each buffer is its value followed by `extra`."""
    for names, modifier, value in buffers:
        content = f'content:"{value}{extra}"; startswith; endswith;'
        yield from (f"{flow}{name}; {content}" for name in names.split())
        if modifier:
            yield f"{flow}{content} {modifier};"


def exactly(buffers, flow="", differs=""):
    return Probe(
        EXCHANGE, "http1", list(holding(buffers, "", flow)), list(holding(buffers, "0", flow)), differs=differs
    )


HASHES = ("md5", "sha1", "sha256")
LISTS = {
    f"{name}.{kind}": hashlib.new(kind, text.encode()).hexdigest() + "\n"
    for kind in HASHES
    for name, text in [("same", DOCUMENT), ("other", DOCUMENT + "0")]
}

PROBES = [
    # Suricata raises at most 15 alerts on a packet.
    *(exactly(BUFFERS[start : start + 7]) for start in range(0, len(BUFFERS), 7)),
    exactly(RAW_HEADER, "flow:to_server; "),
    exactly(STATUS_LINE, differs="Suricata 8 keeps the line's end, which published rules do not expect"),
    exactly(OLD_NAMES, differs="Suricata 8 has dropped these spellings"),
    Probe(
        EXCHANGE,
        "http",
        ['uricontent:"/b.pdf";', "urilen:8;", "urilen:15,raw;"],
        ['uricontent:"%2e";', "urilen:15;", "urilen:8,raw;"],
    ),
    Probe(
        EXCHANGE,
        "http",
        ['filename:"b.pdf";', 'fileext:"pdf";', "filesize:19;", 'fileext:"pdf"; filestore;']
        + [f"file{kind}:same.{kind};" for kind in HASHES],
        ['filename:"a.pdf";', 'fileext:"pd";', "filesize:20;", 'fileext:"txt"; filestore;']
        + [f"file{kind}:other.{kind};" for kind in HASHES],
        files=LISTS,
    ),
    Probe(
        EXCHANGE,
        "http",
        ['filemagic:"PDF document";', 'file.magic; content:"PDF document";'],
        ['filemagic:"PNG image";', 'file.magic; content:"PNG image";'],
        differs="the judge runs without a database of magic numbers",
    ),
]
