import struct

import synthetic

from probes import CLIENT, SERVER, Probe, events

FLAGS = {"F": synthetic.FIN, "S": synthetic.SYN, "R": synthetic.RST, "A": synthetic.ACK, "U": 0x20}
ISNS = 1_000_000, 5_000_000
OPEN = ">S 0 0, <SA 0 1, >A 1 1, "
TALK = OPEN + ">A 1 1 len=100, <A 1 101 len=100, >A 101 101, "
CLIENT_LEFT, SERVER_LEFT = TALK + ">FA 101 101, ", TALK + "<FA 101 101, "
FAR = 200_000


def segments(script):
    """Each is `>FLAGS SEQ ACK [NAME=NUMBER]...`, with `<` for the server, and numbers that count from the SYN."""
    frames = []
    for step in script.strip(", ").split(", "):
        kind, seq, ack, *named = step.split()
        more = {"len": 0, "window": 8000, "fill": 97, "urgent": 0}
        more |= {key: int(value) for key, value in (pair.split("=") for pair in named)}
        side, flags = "><".index(kind[0]), sum(FLAGS[flag] for flag in kind[1:])
        options = struct.pack(">BBBBII", 1, 1, 8, 10, more["time"], 0) if "time" in more else b""
        options += b"\x22\x08cookie" if "cookie" in more else b""
        numbers = ISNS[side] + int(seq), ISNS[1 - side] + int(ack) if "A" in kind or int(ack) else 0
        ports, hosts = (40000, 7000)[:: 1 - 2 * side], (CLIENT, SERVER)[:: 1 - 2 * side]
        header = struct.pack(
            ">HHIIBBHI", *ports, *numbers, 0x50 + 4 * len(options), flags, more["window"], more["urgent"]
        )
        frames.append(synthetic.frame(*hosts, 6, header + options + bytes([more["fill"]]) * more["len"], 16))
    return frames


def fault(script, *names, **more):
    return Probe(segments(script), "tcp", hit=events(*names, keyword="stream-event"), **more)


def many(step, count):
    return "".join(step.format(number * 1000) + ", " for number in range(count))


FAULTS = [
    fault(">SA 0 1, >S 0 0, >SA 0 1, <SA 0 9", "3whs_synack_in_wrong_direction", "3whs_synack_with_wrong_ack"),
    fault(many(">S {} 0", 13), "3whs_syn_flood"),
    fault(">S 0 0, " + many("<SA {} 1", 9), "3whs_synack_flood"),
    fault(
        ">S 0 0, " + many("<SA {} 1", 9),
        "3whs_synack_resend_with_diff_seq",
        differs="Suricata never raises it, and weir only along with the flood",
    ),
    fault(">S 0 0 len=9 cookie=1, <SA 0 1 cookie=1", "3whs_synack_tfo_data_ignored"),
    fault(">S 0 0, >A 9 1", "3whs_async_wrong_seq", flags=["--midstream"], differs="it needs async-oneside there"),
    fault(
        ">S 0 0, <SA 0 1, <SA 0 9, <S 0 0, >S 9 0, >A 1 -9, >A -9 -9, >SA 0 1",
        "3whs_synack_resend_with_different_ack",
        "3whs_synack_toserver_on_syn_recv",
        "3whs_syn_toclient_on_syn_recv",
        "3whs_syn_resend_diff_seq_on_syn_recv",
        "3whs_right_seq_wrong_ack_evasion",
        "3whs_wrong_seq_wrong_ack",
    ),
    fault(">S 0 0, <SA 0 1, <A -90 -90", "3whs_ack_in_wrong_dir", differs="Suricata never raises it"),
    fault(">S 0 0, <S 0 0, >SA 0 9, >SA 9 1", "4whs_synack_with_wrong_ack", "4whs_synack_with_wrong_syn"),
    fault(f">S 0 0, <S 0 0, >SA 0 1, <A 9 9, <A 1 {FAR}", "4whs_wrong_seq", "4whs_invalid_ack"),
    fault(
        OPEN + "<A 1 1 len=9, <SA 0 1, <SA 0 9, <SA 9 1, >SA 0 1, <S 0 0, >S 0 0",
        "est_synack_resend",
        "est_synack_resend_with_different_ack",
        "est_synack_resend_with_diff_seq",
        "est_synack_toserver",
        "est_syn_toclient",
        "est_syn_resend_diff_seq",
    ),
    fault(OPEN + ">S 0 0", "est_syn_resend", differs="Suricata takes every such SYN for a different one"),
    fault(
        TALK + f">A 1 101 len=9, >A {FAR} 101 len=9, >A 101 {FAR}",
        "est_pkt_before_last_ack",
        "pkt_spurious_retransmission",
        "est_packet_out_of_window",
        "est_invalid_ack",
        "pkt_invalid_ack",
    ),
    fault(
        OPEN + ">A 11 1 len=9, >A 11 1 len=9 fill=98",
        "reassembly_overlap_different_data",
        also=['alert tcp any any -> any any (content:"keeps the stream wanted"; sid:1000;)'],
    ),
    fault(TALK + ">A -50 101 len=9", "reassembly_segment_before_base_seq", differs="it is only spurious there"),
    fault(TALK + "<A 901 901 window=9", "pkt_bad_window_update"),
    fault(">S 0 0 time=50, <SA 0 1 time=50, >A 1 1 time=51, >A 1 1 len=9 time=9", "pkt_invalid_timestamp"),
    fault(">S 0 9", "pkt_broken_ack"),
    fault(OPEN + ">A 101 1 len=90, <A 1 191, >A 191 1 len=9, <A 1 200, >A 200 1", "reassembly_seq_gap"),
    fault(
        OPEN + "".join(f">A {at} 1 len=8000, <A 1 {at + 8000}, " for at in range(1, 1_100_000, 8000)),
        "reassembly_depth_reached",
        also=['alert tcp any any -> any any (content:"keeps the stream wanted"; sid:1000;)'],
    ),
    fault(OPEN + ">A 1 1 len=9, >UA 1 1 len=9 urgent=2", "reassembly_urgent_oob_not_kept"),
    fault(
        OPEN + "".join(f">UA {at} 1 len=1 urgent=1, " for at in range(1, 258)),
        "reassembly_urgent_oob_limit_reached",
        differs="its limit is higher",
    ),
    fault(">FA 1 1, >R 1 0", "fin_but_no_session", "rst_but_no_session"),
    fault(TALK + f">RA 101 {FAR}, >R 101 0, >A 101 101 len=9", "rst_invalid_ack", "suspected_rst_inject"),
    fault(TALK + f">FA 101 {FAR}, >FA {FAR} 101, >FSA 101 101", "fin_invalid_ack", "fin_out_of_window", "fin_syn"),
    fault(
        CLIENT_LEFT + f"<A 1 101 len=9, <A {FAR} 101, <FA {FAR} 101, <A 101 {FAR}, >S 0 0",
        "closewait_pkt_before_last_ack",
        "pkt_retransmission",
        "closewait_ack_out_of_window",
        "closewait_fin_out_of_window",
        "closewait_invalid_ack",
        "shutdown_syn_resend",
    ),
    fault(CLIENT_LEFT + f"<FA 101 102, >A 102 {FAR}, >A 900 102", "lastack_invalid_ack", "lastack_ack_wrong_seq"),
    fault(
        SERVER_LEFT + f">FA {FAR} 101, >A 101 {FAR}, <A {FAR} 101 len=9",
        "fin1_ack_wrong_seq",
        "fin1_fin_wrong_seq",
        "fin1_invalid_ack",
    ),
    fault(
        SERVER_LEFT + f">A 101 102, >A {FAR} 102, >FA {FAR} 102, >A 101 {FAR}",
        "fin2_ack_wrong_seq",
        "fin2_fin_wrong_seq",
        "fin2_invalid_ack",
    ),
    fault(SERVER_LEFT + f">FA 101 102, <A 900 101, <A 102 {FAR}", "timewait_ack_wrong_seq", "timewait_invalid_ack"),
    fault(
        SERVER_LEFT + f">FA 101 101, <A 900 101, <A 102 {FAR}",
        "closing_ack_wrong_seq",
        "closing_invalid_ack",
        differs="FINs that cross lead to TIME-WAIT there",
    ),
]
ALL_EVENTS = sorted({options for probe in FAULTS for options in probe.hit})


def urgent(script, stream, **more):
    """Between `aa` and `cc`, `script` sends `bbb`."""
    whole = f"{OPEN}>A 1 1 len=2, {script}, >A 6 1 len=2 fill=99, <A 1 8, >FA 8 1"
    hit, *miss = (f'flow:only_stream; content:"a{text}c";' for text in [stream, *sorted({"b", "bb", "bbb"} - {stream})])
    return Probe(segments(whole), "tcp", [hit], [*miss, *ALL_EVENTS], **more)


PROBES = [
    *FAULTS,
    urgent(">UA 3 1 len=3 fill=98 urgent=1", "bb"),
    urgent(">UA 3 1 len=3 fill=98 urgent=3, >UA 3 1 len=3 fill=98 urgent=3", "bb"),
    urgent(">UA 3 1 len=3 fill=98 urgent=0", "bbb"),
    urgent(">UA 3 1 len=3 fill=98 urgent=4", "bbb"),
    urgent(">UA 3 1 len=1 fill=98 urgent=1, <A 1 4, >UA 4 1 len=2 fill=98 urgent=2", "b"),
    urgent(">UA 4 1 len=2 fill=98 urgent=1, >A 3 1 len=1 fill=98", "bb"),
    urgent(">UA 3 1 len=3 fill=98 urgent=1", "bbb", flags=["--set=flow.urgent_inline=true"], differs="a flag of weir"),
    # With a keep-alive.
    Probe(
        segments(TALK + ">A 100 101 len=1 fill=0, <A 101 101, >FA 101 101, <FA 101 102, >A 102 102"),
        "tcp",
        miss=ALL_EVENTS,
    ),
    Probe(segments(SERVER_LEFT + ">A 101 102, >FA 101 102, <A 102 102"), "tcp", miss=ALL_EVENTS),
    Probe(
        segments(CLIENT_LEFT),
        "tcp",
        hit=[
            "tcp.session:setup; flags:S;",
            "tcp.session:established; dsize:100;",
            "tcp.session:setup,closing; flags:FA;",
        ],
        miss=["tcp.session:setup,closing; dsize:100;", "tcp.session:established; flags:SA;"],
    ),
]
