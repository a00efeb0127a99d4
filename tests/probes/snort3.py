"""Where Snort 3's buffers and `service` differ from Suricata's."""

from probes import Probe, pairs, stream

REQUEST = b"POST /%2541/up HTTP/1.1\r\nA: %2541 \r\nCookie: c=%24\r\nContent-Length: 10\r\nZ: end\r\n\r\nbody=%2541"
WEB = stream(8081, REQUEST, b"HTTP/1.1 204 No Content\r\n\r\n")
FLOW = "flow:to_server; service:http;"
OTHER_ENGINE = "it does not read Snort 3's rules"

PROBES = [
    Probe(
        WEB,
        "tcp any any -> any 80",
        **pairs(
            (f'{FLOW} http_uri; content:"@";', "/A/", "%41"),
            (f'{FLOW} http_header; content:"@";', "A: A |0d 0a|", "A: A|0d 0a|"),
            (f'{FLOW} http_header; content:"@";', "Z: end", "Z: end|0d 0a|"),
            (f'{FLOW} @; content:"Cookie";', "http_raw_header", "http_header"),
            (f'{FLOW} @; content:"c=$";', "http_cookie", "http_raw_cookie"),
            (f'{FLOW} http_client_body; content:"@";', "body=A", "%41"),
            (f'{FLOW} http_method; content:"POST"; pkt_data; content:"@";', "body=%25", "Cookie"),
            (f'{FLOW} content:"@",depth 4;', "body", "ody="),
            (f'{FLOW} content:"@";', "Cookie", "Cooky"),
        ),
        differs=OTHER_ENGINE,
    ),
    Probe(
        WEB,
        "tcp any any -> any 2301",
        **pairs((f'{FLOW} content:"@";', "body", "Cookie"), ('content:"body"; service:@;', "http", "ftp")),
        differs=OTHER_ENGINE,
    ),
    Probe(WEB, "tcp any any -> any 8081", hit=['content:"Cookie"; service:ftp;'], differs=OTHER_ENGINE),
    Probe(WEB, "tcp", miss=['content:"Cookie"; service:ftp;'], differs=OTHER_ENGINE),
]
