"""Keywords on flows, transactions and files, those that keep state, and those that only describe a rule."""

import hashlib

from probes import Probe, datagrams, pairs, stream

PAGE = b"%PDF-1.4 hello"
WEB = stream(
    80,
    b"GET /a.pdf HTTP/1.1\r\nHost: example.org\r\nUser-Agent: Moz/5\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nServer: s\r\nContent-Length: 14\r\n\r\n" + PAGE,
    b"POST /b HTTP/1.1\r\nHost: example.org\r\nContent-Length: 3\r\n\r\nabc",
    b"HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n",
)
# Five packets from the client, a second apart, and one from the server.
PINGS = list(enumerate(datagrams(9, b"one", b"pong", b"two", b"", b"ping", b"", b"ping", b"", b"ping")))
TUNNEL = stream(
    3128,
    b"CONNECT example.org:22 HTTP/1.1\r\n\r\n",
    b"HTTP/1.1 200 OK\r\n\r\n",
    b"SSH-2.0-client\r\n",
    b"SSH-2.0-server\r\n",
)
ANY = "any any -> any any"
DIGESTS = ("md5", "sha1", "sha256")
DESCRIPTIONS = (
    'msg:"m"; gid:1; rev:2; priority:1; classtype:unknown; reference:url,example.org; metadata:a b; target:dest_ip;'
)

PROBES = [
    Probe(
        PINGS,
        "udp",
        **pairs(
            (f'{DESCRIPTIONS} content:"@";', "one", "ono"),
            ('requires:version >= 8, feature ja4, keyword entropy; content:"@";', "one", "ono"),
            ('content:"one"; @', "noalert; alert;", "alert; noalert;"),
            ('flow:@; content:"pong";', "to_client", "to_server"),
            ('flow:established; content:"@";', "two", "one"),
            ("flow.age:@;", "5", "6"),
            ("flow.pkts:toserver,@;", "5", "6"),
            ("flow.pkts:@,2;", "either", "both"),
            ("flow.pkts_toserver:@;", ">4", ">5"),
            ("flow.pkts_toclient:@;", "1", "2"),
            ("flow.bytes:toclient,@;", "46", "47"),
            ("flow.bytes_toserver:@;", "90", "91"),
            ("flow.bytes_toclient:@;", "45-47", ">1kb"),
            ('content:"@"; flowbits:isset,greeted;', "two", "one"),
            ('content:"ping"; flowint:pings,==,@;', "3", "4"),
            ('content:"two"; xbits:@,seen,track ip_pair;', "isset", "isnotset"),
            ('content:"two"; hostbits:isset,known,@;', "src", "dst"),
            ('content:"two"; flowvar:word,"@";', "ng", "ne"),
            ('content:"@"; pktvar:letter,o;', "pong", "two"),
            ('content:"ping"; threshold:type threshold,track by_src,count @,seconds 60;', "3", "4"),
            ('content:"ping"; threshold:type both,track by_flow,count 3,seconds @;', "60", "1"),
            ('content:"ping"; threshold:type backoff,track by_flow,count @,multiplier 2;', "3", "4"),
            ('content:"ping"; detection_filter:track by_dst,count @,seconds 60;', "2", "3"),
            ('content:"@"; tag:session,1,packets;', "two", "tow"),
        ),
        also=[
            f'alert udp {ANY} (content:"pong"; flowbits:set,greeted; noalert; sid:1000;)',
            f'alert udp {ANY} (content:"ping"; flowint:pings,+,1; noalert; sid:1001;)',
            f'alert udp {ANY} (content:"one"; xbits:set,seen,track ip_pair,expire: 10; noalert; sid:1002;)',
            f'alert udp {ANY} (content:"one"; hostbits:set,known,src; noalert; sid:1003;)',
            f'alert udp {ANY} (pcre:"/^p(o)(ng)/, pkt:letter, flow:word"; noalert; sid:1004;)',
        ],
    ),
    Probe(
        PINGS,
        "udp",
        **pairs(("flow.elephant:@;", "toserver", "toclient"), ("flow.elephant:@;", "either", "both")),
        flags=["--set", "engine.elephant.bytes=200B"],
        differs="its setting is flow.rate-tracking",
    ),
    Probe(
        PINGS,
        "udp",
        miss=["flow.elephant:either;"],
        flags=["--set", "engine.elephant.bytes=200B", "--set", "engine.elephant.interval=2s"],
        differs="its setting is flow.rate-tracking",
    ),
    Probe(PINGS, "udp", hit=['content:"two"; bypass;'], miss=['content:"ping"; bypass;', "flow.pkts:toserver,3;"]),
    Probe(PINGS, "udp:flow_start", **pairs(("flow:@; dsize:4;", "to_client", "to_server"))),
    Probe(
        PINGS,
        "udp",
        hit=['content:"one";'],
        miss=['content:"ping";'],
        also=[f'pass:flow udp {ANY} (content:"two"; sid:1000;)'],
    ),
    Probe(
        WEB,
        "tcp",
        **pairs(
            ("stream_size:server,>,@;", "100", "1000"),
            ("app-layer-protocol:@;", "http", "tls"),
            ("app-layer-protocol:@,final;", "tls|http", "!tls|http"),
            ("app-layer-protocol:http,@;", "to_client", "original"),
            ('app-layer-protocol:unknown; dsize:>0; content:"@";', "GET", "POST"),
        ),
    ),
    Probe(TUNNEL, "tcp", **pairs(("app-layer-protocol:@,original;", "http", "ssh"))),
    Probe(
        WEB,
        "http1",
        **pairs(
            ('app-layer-state:request_line; http.uri; content:"@";', "/b", "/c"),
            ("app-layer-state:@response_line;", ">", "<"),
            ('frame:stream; content:"@"; depth:4;', "GET", "POST"),
            ('http.uri; content:"@"; config:logging disable, type tx, scope tx;', "/b", "/c"),
            ('file.data; content:"@";', "hello", "Server"),
            ('file_data; content:"@";', "hello", "Server"),
            ('file.data:@; content:"abc";', "to_server", "to_client"),
            ('file.name; content:"@";', "/a.pdf", "/b.pdf"),
            ('filename:"@";', "A.PDF", "b.pdf"),
            ('fileext:"@";', "pdf", "pd"),
            ("filesize:@;", "14", "15"),
            ('fileext:"@"; filestore;', "pdf", "exe"),
            *((f"file{name}:@.{name};", "page", "other") for name in DIGESTS),
        ),
        files={
            f"{file}.{name}": hashlib.new(name, content).hexdigest() + "\n"
            for file, content in [("page", PAGE), ("other", b"other")]
            for name in DIGESTS
        },
    ),
    Probe(
        WEB,
        "http",
        **pairs(('file.magic; content:"@";', "PDF", "PNG"), ('filemagic:"@";', "PDF", "PNG")),
        differs="the judge runs without libmagic's database",
    ),
    Probe(
        WEB,
        "http1:response_line",
        **pairs(('xbits:isset,first,track tx; http.stat_code; content:"@";', "200", "404")),
        also=[f'alert http1:request_line {ANY} (http.uri; content:"/a"; xbits:set,first,track tx; noalert; sid:1000;)'],
    ),
    Probe(
        WEB,
        "http 10.0.0.1 any => any 80",
        **pairs(
            ('http.uri; content:"/a"; http.stat_code; content:"@";', "200", "404"),
            ('file.data:to_server; content:"abc"; http.stat_code; content:"@";', "404", "200"),
            ('http.method; content:"@"; file.data:to_client; content:"hello";', "GET", "POST"),
        ),
    ),
    Probe(WEB, "http any 80 => any any", miss=['http.uri; content:"/a"; http.stat_code; content:"200";']),
]
