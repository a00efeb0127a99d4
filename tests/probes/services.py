"""PostgreSQL, POP3, RFB, Telnet, DHCP, NTP and BitTorrent's DHT."""

import struct

from probes import Probe, datagrams, events, stream


def tagged(tag, body=b""):
    return tag + struct.pack(">I", len(body) + 4) + body


READY = tagged(b"Z", b"I")
LOGIN = [tagged(b"", b"\0\3\0\0user\0admin\0\0"), tagged(b"R", bytes(4)) + READY]
QUERY, COMPLETED = tagged(b"Q", b"DROP TABLE users\0"), tagged(b"C", b"DROP TABLE\0")

POSTGRESQL = [
    Probe(
        stream(5432, *LOGIN, QUERY, COMPLETED + READY),
        "pgsql",
        hit=['pgsql.query; content:"TABLE users"; endswith;'],
        miss=[
            'pgsql.query; content:"admin";',
            *events("pgsql.malformed_request", "pgsql.malformed_response", "pgsql.invalid_length"),
        ],
    ),
    Probe(
        stream(5432, *LOGIN, QUERY, COMPLETED * 70 + READY, QUERY * 1100),
        "pgsql",
        hit=events("pgsql.too_many_responses", "pgsql.too_many_transactions"),
    ),
    Probe(stream(5432, *LOGIN, b"Q\0\0\0\2"), "pgsql", hit=events("pgsql.invalid_length")),
    Probe(
        stream(
            6432,
            *LOGIN,
            tagged(b"P", b"name\0SELECT $1\0\0\0") + tagged(b"S") + tagged(b"Q", b"unended"),
            tagged(b"R", b"?"),
        ),
        "pgsql",
        hit=[
            'pgsql.query; content:"SELECT $1"; bsize:9;',
            *events("pgsql.malformed_request", "pgsql.malformed_response"),
        ],
        differs="Suricata reads no prepared statements, and looks for PostgreSQL on its port alone",
    ),
]

GREETED, OK = [b"", b"+OK ready\r\n"], b"+OK\r\n"
MAIL = (
    b"From: boss@example.org\r\nSubject: invoice\r\nContent-Type: multipart/mixed; boundary=B\r\n\r\n"
    b"--B\r\n\r\nsee http://example.org/pay\r\n"
    b"--B\r\nContent-Disposition: attachment; filename=bill.txt\r\n\r\n..hidden\r\n--B--\r\n.\r\n"
)
POP3_FAULTS = events(
    "pop3.unknown_command", "pop3.incorrect_argument_count", "pop3.request_too_long", "pop3.response_too_long"
)

POP3 = [
    Probe(
        stream(1110, *GREETED, b"USER bob\r\nRETR 1\r\nNOOP\r\n", OK + OK + MAIL + OK),
        "pop3",
        hit=[
            'file.name; content:"bill.txt";',
            'file.data; content:".hidden"; bsize:7;',
            'email.subject; content:"invoice";',
            'email.url; content:"example.org/pay";',
        ],
        miss=['file.data; content:"invoice";', 'flow:to_server; email.from; content:"boss";', *POP3_FAULTS],
        differs="Suricata does not read the mail in POP3",
    ),
    Probe(
        stream(110, *GREETED, b"FOO\r\n", OK, b"STAT 1\r\n", OK, b"USER %300d\r\n" % 1, b"+OK %600d\r\n" % 1),
        "pop3",
        hit=POP3_FAULTS,
    ),
    Probe(
        stream(110, *GREETED, b"NOOP\r\n" * 300),
        "pop3",
        hit=events("pop3.too_many_transactions"),
        differs="Suricata stops parsing before a rule sees the event",
    ),
]

VERSIONS = [b"", b"RFB 003.008\n", b"RFB 003.008\n"]
CHALLENGED = [*VERSIONS, b"\2\1\2", b"\2", b"c" * 16, b"r" * 16]


def desktop(name):
    return bytes(20) + struct.pack(">I", len(name)) + name


RFB = [
    Probe(
        stream(5900, *CHALLENGED, bytes(4), b"\1", desktop(b"control room")),
        "rfb",
        hit=[
            'rfb.name; content:"control"; startswith;',
            "rfb.sectype:2;",
            "rfb.secresult:ok;",
            'flow:to_server; frame:pdu; content:"rrrr"; bsize:16;',
        ],
        miss=[
            'rfb.name; content:"RFB";',
            "rfb.sectype:1;",
            "rfb.secresult:fail;",
            'flow:to_server; frame:pdu; content:"cccc";',
            *events("rfb.confused_state", "rfb.malformed_message"),
        ],
    ),
    Probe(stream(5900, *CHALLENGED, b"\0\0\0\7"), "rfb", hit=events("rfb.unknown_security_result")),
    Probe(stream(5900, *CHALLENGED, bytes(4), b"\1", desktop(b"x" * 5000)), "rfb", hit=events("rfb.too_long_string")),
    Probe(stream(5900, *VERSIONS, b"\1\x1e", b"\x1e"), "rfb", hit=events("rfb.unimplemented_security_type")),
    Probe(stream(5900, *VERSIONS, b"", b"out of turn"), "rfb", hit=events("rfb.confused_state")),
    Probe(
        stream(5900, *VERSIONS[:2], b"RFB 003x008\n"),
        "rfb",
        hit=events("rfb.malformed_message"),
        differs="Suricata stops at a malformed version without an event",
    ),
    Probe(
        stream(5900, *CHALLENGED, b"\0\0\0\1\0\0\0\2no"),
        "rfb",
        hit=["rfb.secresult:fail;"],
        differs="Suricata keeps no result but success",
    ),
]

TELNET = Probe(
    stream(23, b"", b"\xff\xfd\x18login: ", b"\xff\xfa\x18\0xterm\xff\xf0ro", b"", b"ot\r\nreboot\r\n"),
    "telnet",
    hit=[
        'frame:data; content:"root|0d 0a|"; bsize:6;',
        'frame:telnet.ctl; content:"|ff fd 18|"; bsize:3;',
        'frame:pdu; content:"reboot"; startswith;',
    ],
    miss=[
        'frame:data; content:"|ff fd|";',
        'frame:ctl; content:"login";',
        'frame:data; content:"root"; content:"reboot";',
    ],
)


def dhcp(operation, options):
    return bytes([operation, 1, 6]) + bytes(233) + bytes.fromhex("63825363" + options)


DHCP_FAULTS = events("dhcp.malformed_options", "dhcp.truncated_options")
DHCP = [
    Probe(
        datagrams(67, dhcp(1, "350103 ff"), dhcp(2, "350105 00 3304 00000e10 3a04 00000708 3b04 00000c4e ff")),
        "dhcp",
        hit=["dhcp.leasetime:3600;", "dhcp.renewal_time:<1801;", "dhcp.rebinding_time:3000-3200;"],
        miss=["dhcp.leasetime:<3600;", "dhcp.renewal_time:3600;", "dhcp.rebinding_time:1800;", *DHCP_FAULTS],
    ),
    Probe(datagrams(67, dhcp(1, "350103 3302 aaaa ff"), dhcp(2, "350105 0c09 61")), "dhcp", hit=DHCP_FAULTS),
]

TIME = [b"\x23" + bytes(47), b"\x24\1" + bytes(10) + b"GPS" + bytes(33)]
NTP = [
    Probe(
        datagrams(123, *TIME),
        "ntp",
        hit=["ntp.version:4;", "ntp.mode:client;", "ntp.stratum:1;", 'ntp.reference_id; content:"GPS|00|";'],
        miss=[
            "ntp.version:<4;",
            "ntp.mode:broadcast;",
            "ntp.stratum:>1;",
            'flow:to_server; ntp.reference_id; content:"GPS";',
            *events("ntp.malformed_data"),
        ],
    ),
    Probe(
        datagrams(123, *TIME, TIME[0][:20]),
        "ntp",
        hit=events("ntp.malformed_data"),
        differs="Suricata drops a short packet without an event",
    ),
]

PING = b"d1:ad2:id20:" + b"n" * 20 + b"e1:q4:ping1:t2:aa1:y1:qe"
DHT_FAULT = events("bittorrent-dht.malformed_packet")
DHT = [
    Probe(datagrams(6881, PING, b"d1:eli201e2:noe1:t2:aa1:y1:ee"), "bittorrent-dht", miss=DHT_FAULT),
    Probe(datagrams(6881, PING, b"", PING.replace(b"1:t2:aa", b"")), "bittorrent-dht", hit=DHT_FAULT),
]

PROBES = [*POSTGRESQL, *POP3, *RFB, TELNET, *DHCP, *NTP, *DHT]
