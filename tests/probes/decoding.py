"""Each decode event on a frame that has its fault, and all of them on frames that have none."""

from headers import GRE, ICMP, ICMPV6, TCP, UDP, V4, ethernet, framed, ipv4, ipv6, patched, raw, tcp, udp
from synthetic import Cut

from probes import Probe, events

V4_UDP, V6_UDP = ipv4(UDP, udp()), ipv6(UDP, udp())
QUOTED = ipv4(UDP, udp(), ends=V4[::-1])
HOP_BY_HOP, ROUTING, FRAGMENT, AUTHENTICATION, NO_NEXT, DESTINATION = 0, 43, 44, 51, 59, 60
# What follows the first byte of a sound extension header.
ALERT, ROUTE, SIGNATURE = "00 05020000 0000", "00 0200 00000000", "01 0000 00000001 00000001"
MORE = 0x2000
THREE_TAGS = "8100 0001 8100 0002 8100 0003"


def v4(*parts, **fields):
    return framed(ipv4(*parts, **fields))


def v6(*parts, **fields):
    return framed(ipv6(*parts, **fields))


def options(text):
    return v4(UDP, udp(), text)


def gre(*parts):
    return v4(GRE, raw(*parts))


def pppoe(*parts):
    payload = raw(*parts)
    return ethernet(f"8864 1100 0001 {len(payload):04x}", payload)


def arp(start):
    return ethernet("0806", start, "020000000001 0a000001 000000000000 0a000002")


def nested(depth):
    return ipv6(41, nested(depth - 1)) if depth else V6_UDP


# An event's frames. Only the last of them has the fault.
FAULTS = {
    "ipv4.pkt_too_small": [framed(V4_UDP[:19])],
    "ipv4.hlen_too_small": [framed(patched(V4_UDP, 0, "44"))],
    "ipv4.iplen_smaller_than_hlen": [framed(patched(V4_UDP, 2, "0013"))],
    "ipv4.trunc_pkt": [framed(V4_UDP[:-1])],
    "ipv4.wrong_ip_version": [ethernet("0800", patched(V4_UDP, 0, "55"))],
    "ipv4.opt_invalid": [options("0a040000 00000000")],
    "ipv4.opt_invalid_len": [options("88060000 00000000")],
    "ipv4.opt_malformed": [options("07070300 00000000")],
    "ipv4.opt_pad_required": [options("01010100")],
    "ipv4.opt_eol_required": [options("01010101 01010107")],
    "ipv4.opt_duplicate": [options("94040000 94040000")],
    "ipv4.opt_unknown": [options("1f040000 00000000")],
    "ipv4.icmpv6": [v4(ICMPV6, "8000 0000 0001 0001")],
    "ipv4.frag_pkt_too_large": [v4(UDP, bytes(64), fragment=0x1FFF)],
    "ipv4.frag_overlap": [v4(UDP, udp(bytes(24))[:16], fragment=MORE), v4(UDP, bytes(24), fragment=1)],
    "ipv6.pkt_too_small": [framed(V6_UDP[:39])],
    "ipv6.trunc_pkt": [framed(V6_UDP[:-1])],
    "ipv6.wrong_ip_version": [ethernet("86dd", patched(V6_UDP, 0, "50"))],
    "ipv6.trunc_exthdr": [v6(DESTINATION, "11 02 05020000 0000")],
    "ipv6.exthdr_dupl_fh": [v6(FRAGMENT, "2c00 0000 00000001 1100 0000 00000002", udp())],
    "ipv6.exthdr_useless_fh": [v6(FRAGMENT, "1100 0000 00000001", udp())],
    "ipv6.exthdr_dupl_rh": [v6(ROUTING, "2b", ROUTE, "11", ROUTE, udp())],
    "ipv6.exthdr_dupl_hh": [v6(HOP_BY_HOP, "00", ALERT, "11", ALERT, udp())],
    "ipv6.exthdr_dupl_dh": [v6(DESTINATION, "3c", ALERT, "3c", ALERT, "11", ALERT, udp())],
    "ipv6.exthdr_dupl_ah": [v6(AUTHENTICATION, "33", SIGNATURE, "11", SIGNATURE, udp())],
    "ipv6.exthdr_invalid_optlen": [v6(HOP_BY_HOP, "11 00 0509 00000000", udp())],
    "ipv6.exthdr_ah_res_not_null": [v6(AUTHENTICATION, "11 01 0001 00000001 00000001", udp())],
    "ipv6.hopopts_unknown_opt": [v6(HOP_BY_HOP, "11 00 1e04 00000000", udp())],
    "ipv6.hopopts_only_padding": [v6(HOP_BY_HOP, "11 00 0104 00000000", udp())],
    "ipv6.dstopts_unknown_opt": [v6(DESTINATION, "11 00 1e04 00000000", udp())],
    "ipv6.dstopts_only_padding": [v6(DESTINATION, "11 00 0104 00000000", udp())],
    "ipv6.rh_type_0": [v6(ROUTING, "11 00 0000 00000000", udp())],
    "ipv6.zero_len_padn": [v6(HOP_BY_HOP, "11 00 0100 05020000", udp())],
    "ipv6.fh_non_zero_reserved_field": [v6(FRAGMENT, "1101 0001 00000007", bytes(16))],
    "ipv6.data_after_none_header": [v6(DESTINATION, "3b", ALERT, b"more")],
    "ipv6.unknown_next_header": [v6(200, bytes(8))],
    "ipv6.icmpv4": [v6(ICMP, "0800 0000 0001 0001")],
    "ipv6.frag_pkt_too_large": [v6(FRAGMENT, "1100 fff8 00000003", bytes(64))],
    "ipv6.frag_overlap": [
        v6(FRAGMENT, "1100 0001 00000004", udp(bytes(24))[:16]),
        v6(FRAGMENT, "1100 0008 00000004", bytes(24)),
    ],
    "ipv6.frag_invalid_length": [v6(FRAGMENT, "1100 0001 00000005", bytes(15))],
    "ipv6.ipv4_in_ipv6_too_small": [v6(4, V4_UDP[:19])],
    "ipv6.ipv4_in_ipv6_wrong_version": [v6(4, V6_UDP)],
    "ipv6.ipv6_in_ipv6_too_small": [v6(41, V6_UDP[:39])],
    "ipv6.ipv6_in_ipv6_wrong_version": [v6(41, V4_UDP, bytes(20))],
    "icmpv4.pkt_too_small": [v4(ICMP, "0800 0000 0001")],
    "icmpv4.unknown_type": [v4(ICMP, "6300 0000 00000000")],
    "icmpv4.unknown_code": [v4(ICMP, "0801 0000 0001 0001")],
    "icmpv4.ipv4_trunc_pkt": [v4(ICMP, raw("0303 0000 00000000", QUOTED[:19]))],
    "icmpv4.ipv4_unknown_ver": [v4(ICMP, raw("0303 0000 00000000", patched(QUOTED, 0, "55")))],
    "icmpv4.ipv4_emb_addr_mismatch": [v4(ICMP, raw("0303 0000 00000000", V4_UDP))],
    "icmpv6.pkt_too_small": [v6(ICMPV6, "8000 0000 0001")],
    "icmpv6.unknown_type": [v6(ICMPV6, "7f00 0000 00000000")],
    "icmpv6.unknown_code": [v6(ICMPV6, "8001 0000 0001 0001")],
    "icmpv6.ipv6_trunc_pkt": [v6(ICMPV6, "0104 0000 00000000", V6_UDP[:39])],
    "icmpv6.ipv6_unknown_version": [v6(ICMPV6, "0104 0000 00000000", patched(V6_UDP, 0, "50"))],
    "icmpv6.mld_message_with_invalid_hl": [v6(ICMPV6, "8200 0000 00000000", bytes(16))],
    "icmpv6.unassigned_type": [v6(ICMPV6, "3200 0000 00000000")],
    "icmpv6.experimentation_type": [v6(ICMPV6, "6400 0000 00000000")],
    "tcp.pkt_too_small": [v4(TCP, tcp()[:19])],
    "tcp.hlen_too_small": [v4(TCP, patched(tcp(), 12, "60"))],
    "tcp.invalid_optlen": [v4(TCP, patched(tcp(), 12, "40"))],
    "tcp.opt_invalid_len": [v4(TCP, tcp("02030500"))],
    "tcp.opt_duplicate": [v4(TCP, tcp("020405b4 020405b4"))],
    "tcp.opt_wscale_over_max": [v4(TCP, tcp("03030f00"))],
    "udp.pkt_too_small": [v4(UDP, udp()[:-1])],
    "udp.hlen_too_small": [v4(UDP, udp()[:7])],
    "udp.len_invalid": [v4(UDP, patched(udp(), 4, "0007"))],
    "sctp.pkt_too_small": [v4(132, bytes(11))],
    "esp.pkt_too_small": [v4(50, bytes(7))],
    "ethernet.pkt_too_small": [ethernet("08")],
    "ethernet.unknown_ethertype": [ethernet("88b5", bytes(46))],
    "vlan.header_too_small": [ethernet("8100 0001 08")],
    "vlan.unknown_type": [ethernet("8100 0001 88b5", bytes(46))],
    "vlan.too_many_layers": [framed(V4_UDP, f"{THREE_TAGS} 8100 0004")],
    "vntag.header_too_small": [ethernet("8926 00000000 08")],
    "vntag.unknown_type": [ethernet("8926 00000000 88b5", bytes(46))],
    "ieee8021ah.header_too_small": [ethernet("88e7 000000")],
    "dce.pkt_too_small": [ethernet("8903 00")],
    "nsh.header_too_small": [ethernet("894f 0002 02")],
    "mpls.header_too_small": [ethernet("8847 000101")],
    "mpls.pkt_too_small": [ethernet("8847 00010140")],
    "mpls.bad_label_router_alert": [ethernet("8847 00001140", V4_UDP)],
    "mpls.bad_label_implicit_null": [ethernet("8847 00003140", V4_UDP)],
    "mpls.bad_label_reserved": [ethernet("8847 00005140", V4_UDP)],
    "mpls.unknown_payload_type": [ethernet("8847 00010140 f0", bytes(45))],
    "ppp.pkt_too_small": [gre("3001 880b 00010001 00000001 ff")],
    "ppp.vju_pkt_too_small": [gre("3001 880b 00080001 00000001 ff03 002f 45000000")],
    "ppp.ip4_pkt_too_small": [pppoe("0021", V4_UDP[:19])],
    "ppp.ip6_pkt_too_small": [pppoe("0057", V6_UDP[:39])],
    "ppp.wrong_type": [pppoe("1235", bytes(40))],
    "ppp.unsup_proto": [pppoe("002b", bytes(40))],
    "pppoe.pkt_too_small": [ethernet("8864 1100 0001")],
    "pppoe.wrong_code": [ethernet("8863 1142 0000 0000")],
    "pppoe.malformed_tags": [ethernet("8863 1109 0000 0040 0101 0000")],
    "arp.pkt_too_small": [arp("0001 0800 06 04 0001")[:-1]],
    "arp.unsupported_hardware": [arp("0006 0800 06 04 0001")],
    "arp.unsupported_protocol": [arp("0001 86dd 06 04 0001")],
    "arp.invalid_hardware_size": [arp("0001 0800 08 04 0001")],
    "arp.invalid_protocol_size": [arp("0001 0800 06 10 0001")],
    "arp.unsupported_opcode": [arp("0001 0800 06 04 0009")],
    "gre.pkt_too_small": [gre("0000 08")],
    "gre.wrong_version": [gre("0002 0800", V4_UDP)],
    "gre.version0_recur": [gre("0100 0800", V4_UDP)],
    "gre.version0_flags": [gre("0008 0800", V4_UDP)],
    "gre.version0_hdr_too_big": [gre("3000 0800 00000001")],
    "gre.version1_chksum": [gre("a001 880b 00000000 00000001")],
    "gre.version1_route": [gre("6001 880b 00000000 00000001 00000000")],
    "gre.version1_ssr": [gre("2801 880b 00000001")],
    "gre.version1_recur": [gre("2101 880b 00000001")],
    "gre.version1_flags": [gre("2009 880b 00000001")],
    "gre.version1_no_key": [gre("0001 880b")],
    "gre.version1_wrong_protocol": [gre("2001 0800 00000001", V4_UDP)],
    "gre.version0_malformed_sre_hdr": [gre("4000 0800 00000000 0800 0040 00")],
    "gre.version1_malformed_sre_hdr": [gre("6001 880b 00000000 00000001 0800 0040 00")],
    "gre.version1_hdr_too_big": [gre("3001 880b 00000001")],
    "erspan.header_too_small": [gre("1000 88be 00000001 1000")],
    "erspan.unsupported_version": [gre("1000 88be 00000001 30000000 00000000", framed(V4_UDP))],
    "erspan.too_many_vlan_layers": [
        framed(ipv4(GRE, raw("1000 88be 00000001 10050000 00000000", framed(V4_UDP))), THREE_TAGS)
    ],
    "too_many_layers": [framed(nested(20))],
    "afpacket.trunc_pkt": [Cut(framed(V4_UDP).ljust(256 << 10))],
}

# On other link types: its number, and the frame.
LINK_FAULTS = {
    "sll.pkt_too_small": (113, bytes(15)),
    "sll2.pkt_too_small": (276, bytes(19)),
    "ipraw.invalid_ip_version": (101, patched(V4_UDP, 0, "55")),
    "ltnull.pkt_too_small": (0, bytes(3)),
    "ltnull.unsupported_type": (0, raw("07000000", V4_UDP)),
    "chdlc.pkt_too_small": (104, bytes(3)),
}

DIFFERENCES = {
    "ipv4.opt_unknown": "Suricata calls every option that it does not know invalid",
    "gre.version1_malformed_sre_hdr": "Suricata stops at the routing flag",
    "afpacket.trunc_pkt": "Suricata raises it only on an interface",
} | dict.fromkeys(
    ["ipv6.pkt_too_small", "ppp.pkt_too_small", "ppp.vju_pkt_too_small", "arp.pkt_too_small"]
    + ["erspan.header_too_small", "erspan.unsupported_version", "erspan.too_many_vlan_layers", "too_many_layers"],
    "Suricata drops this frame without a word",
)

SOUND = [
    framed(V4_UDP, THREE_TAGS),
    options("94040000 00000000"),
    options("07070400 00000000"),
    v4(UDP, udp(bytes(24))[:16], fragment=MORE),
    v4(UDP, bytes(16), fragment=2),
    v4(TCP, tcp("020405b4 03030e00")),
    v4(ICMP, "0800 0000 0001 0001"),
    v4(ICMP, raw("0303 0000 00000000", QUOTED)),
    v6(HOP_BY_HOP, "3c", ALERT, "2b", ALERT, "3c", ROUTE, "33", ALERT, "11", SIGNATURE, udp()),
    v6(FRAGMENT, "1100 0001 00000004", udp(bytes(24))[:16]),
    v6(FRAGMENT, "1100 0010 00000004", bytes(16)),
    v6(NO_NEXT),
    v6(4, V4_UDP),
    framed(nested(3)),
    v6(ICMPV6, "8200 0000 00000000", bytes(16), ttl=1),
    v6(ICMPV6, "0104 0000 00000000", V6_UDP),
    ethernet("8926 00000000 0800", V4_UDP),
    ethernet("8847 00010140", V4_UDP),
    ethernet("8863 1109 0000 0004 0101 0000"),
    pppoe("0021", V4_UDP),
    arp("0001 0800 06 04 0001"),
    gre("3000 0800 00000001 00000001", V4_UDP),
    gre("3001 880b 00240001 00000001 ff03 0021", V4_UDP),
    gre("1000 88be 00000001 10050000 00000000", framed(V4_UDP)),
]


def rules(names):
    return events(*names, keyword="decode-event")


def frames(names):
    return [frame for name in names for frame in FAULTS[name]]


ALIKE = [name for name in FAULTS if name not in DIFFERENCES]

PROBES = [
    Probe(frames(ALIKE), "pkthdr", hit=rules(ALIKE), miss=rules(LINK_FAULTS)),
    *(Probe(FAULTS[name], "pkthdr", hit=rules([name]), differs=why) for name, why in DIFFERENCES.items()),
    *(Probe([frame], "pkthdr", hit=rules([name]), link=link) for name, (link, frame) in LINK_FAULTS.items()),
    Probe(SOUND, "pkthdr", hit=["itype:8;"], miss=rules([*FAULTS, *LINK_FAULTS])),
    Probe(
        frames(["tcp.opt_duplicate", "udp.len_invalid"]),
        "tcp",
        hit=["engine-event:decoder.tcp.opt_duplicate;", "decode-event:tcp.opt_duplicate; flags:S;"],
        miss=[
            "engine-event:decoder.tcp.opt_invalid_len;",
            "decode-event:tcp.opt_duplicate; flags:A;",
            "decode-event:udp.len_invalid;",
        ],
    ),
]
