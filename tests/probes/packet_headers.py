"""The keywords that test one packet's IP, TCP, UDP and ICMP headers, and its VLAN tags."""

from headers import ICMP, ICMPV6, TCP, UDP, V4, V6, framed, ipv4, ipv6, patched, raw, summed, tcp, udp

from probes import Probe

DONT_FRAGMENT, MORE = 0x4000, 0x2000
SEGMENT = tcp("020405b4 03030700", flags=0x52, seq=1000, ack=77, window=512)
FIELDS = ipv4(TCP, SEGMENT, ident=513, ttl=9, tos=0x28, fragment=DONT_FRAGMENT)
ECHO, ECHO_6 = raw("0800 0000 0102 0007"), raw("8000 0000 0102 0007")
CALL = raw("00000001 00000000 00000002 000186a0 00000002 00000003", bytes(16))


def probe(packets, header, pairs, tags=""):
    """Each pair is a hit and its near miss. Suricata keeps 15 alerts of one packet."""
    hit, miss = ([f"{options};" for options in side] for side in zip(*pairs, strict=True))
    return Probe([framed(packet, tags) for packet in packets], header, hit, miss)


def values(*rows):
    """Rows of a keyword's names, an argument that holds and one that does not."""
    return [(f"{name}:{hit}", f"{name}:{miss}") for names, hit, miss in rows for name in names.split()]


def contents(*rows):
    return [tuple(f'{name}; content:"|{text}|"; {place}' for text in texts) for name, place, *texts in rows]


def checksums(is_sound):
    def segment(protocol, data, ends):
        right = summed(protocol, data, ends)
        return right if is_sound else right[:-1] + bytes([right[-1] ^ 1])

    v4 = [ipv4(kind, segment(kind, data, V4)) for kind, data in [(TCP, tcp()), (UDP, udp()), (ICMP, ECHO)]]
    v6 = [ipv6(kind, segment(kind, data, V6)) for kind, data in [(TCP, tcp()), (UDP, udp()), (ICMPV6, ECHO_6)]]
    packets = v6 + [packet if is_sound else patched(packet, 8, "01") for packet in v4]
    names = "ipv4-csum tcpv4-csum udpv4-csum icmpv4-csum tcpv6-csum udpv6-csum icmpv6-csum"
    return probe(packets, "ip", values((names, "valid", "invalid") if is_sound else (names, "invalid", "valid")))


def ip_options(*rows):
    packets = [ipv4(UDP, udp(), options, ident=ident) for ident, (_, options) in enumerate(rows)]
    names = [name for name, _ in rows]
    pairs = [(f"id:{at}; ipopts:{name}", f"id:{at}; ipopts:{names[at - 1]}") for at, name in enumerate(names)]
    return probe(packets, "ip", pairs)


TAGGED = values(
    ("vlan.id", "20", "21"),
    ("vlan.id", "10,0", "10,1"),
    ("vlan.id", "30,-1", "30,-2"),
    ("vlan.id", ">9,all", ">10,all"),
    ("vlan.id", "25-35,any", "11-19,any"),
    ("vlan.layers", "3", "2"),
    ("vlan.layers", ">1", "<3"),
)

PROBES = [
    probe(
        [FIELDS],
        "ip",
        values(
            ("ttl", "9", "10"),
            ("ttl", "8-10", "9-11"),
            ("ttl", "<=9", "<9"),
            ("id", "513", "258"),
            ("tos", "40", "41"),
            ("tos", "x28", "!x28"),
            ("fragbits", "D", "M"),
            ("fragbits", "*MD", "+MD"),
            ("fragbits", "!M", "!D"),
            ("ip_proto", "6", "17"),
            ("ip_proto", "<7", "!tcp"),
            ("l3_proto", "ipv4", "ipv6"),
        ),
    ),
    probe(
        [FIELDS],
        "ip",
        values(
            ("seq tcp.seq", "1000", "1001"),
            ("ack tcp.ack", "77", "78"),
            ("window tcp.window", "512", "!512"),
            ("flags tcp.flags", "SAE", "SA"),
            ("tcp.flags", "SA,CE", "S,CE"),
            ("tcp.flags", "S+", "SF+"),
            ("tcp.flags", "*FS", "*FR"),
            ("tcp.flags", "!R", "!S"),
            ("tcp.mss", "1460", ">1460"),
            ("tcp.wscale", "7", "<7"),
        ),
    ),
    probe(
        [FIELDS],
        "ip",
        contents(
            ("ipv4.hdr", "offset:8; depth:2", "09 06", "06 09"),
            ("tcp.hdr", "offset:20", "02 04 05 b4", "9c 40"),
            ("ip.src", "bsize:4", "0a 00 00 01", "c0 00 02 01"),
            ("ip.dst", "bsize:4", "c0 00 02 01", "0a 00 00 01"),
        ),
    ),
    probe(
        [ipv6(UDP, udp(CALL), ttl=9)],
        "ip",
        values(
            ("ttl", "9", "8"),
            ("l3_proto", "ipv6", "ipv4"),
            ("dsize", "39<>41", "40<>42"),
            ("rpc", "100000,2,3", "100000,2,4"),
            ("rpc", "100000,*,*", "100001,*,*"),
        )
        + contents(
            ("ipv6.hdr", "offset:6; depth:2", "11 09", "09 11"),
            ("udp.hdr", "depth:2", "9c 40", "1b 58"),
            ("ip.dst", "endswith", "00 02", "00 01"),
        ),
    ),
    probe(
        [ipv4(ICMP, ECHO)],
        "icmp",
        values(("itype", "8", "0"), ("icode", "<1", "1"), ("icmp_id", "258", "513"), ("icmp_seq", "7", "8"))
        + contents(("icmpv4.hdr", "depth:2", "08 00", "00 00")),
    ),
    probe(
        [ipv6(ICMPV6, ECHO_6), ipv6(ICMPV6, "0200 0000 000004ff", ipv6(UDP, udp(), ends=V6[::-1]))],
        "icmp",
        values(("itype", "127<>129", "129"), ("icmp_id", "258", "7"), ("icmpv6.mtu", "<1280", ">1279"))
        + contents(("icmpv6.hdr", "depth:2", "80 00", "81 00")),
    ),
    probe(
        [ipv4(UDP, bytes(16), fragment=MORE | 3)],
        "ip",
        values(("fragoffset", "3", "24"), ("fragoffset", ">2", ">3"), ("fragbits", "M", "D")),
    ),
    probe(
        [ipv4(UDP, udp(), ends=V4[:1] * 2, ttl=1), ipv4(UDP, udp(), ttl=2)],
        "ip",
        [("sameip; ttl:1", "sameip; ttl:2")],
    ),
    ip_options(
        ("rr", "07070400 00000001"),
        ("ts", "44080500 00000000"),
        ("sec", "820b0000 00000000 00000001"),
        ("lsrr", "83070400 00000001"),
        ("esec", "85040000"),
        ("satid", "88040001"),
        ("ssrr", "89070400 00000001"),
    ),
    probe(
        [ipv4(UDP, udp(), "01010100", ttl=1), ipv4(UDP, udp(), ttl=2)],
        "ip",
        [(f"ttl:1; ipopts:{name}", f"ttl:2; ipopts:{name}") for name in ("nop", "eol", "any")],
    ),
    checksums(is_sound=True),
    checksums(is_sound=False),
    probe([ipv4(UDP, udp())], "ip", TAGGED, tags="88a8 000a 8100 0014 8100 001e"),
    probe([ipv4(UDP, udp())], "ip", [("vlan.layers:0", "vlan.id:<100")]),
]
