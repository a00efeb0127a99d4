"""weir's records beside Suricata's, for the same packets and rules."""

import random
import re
from collections import Counter, defaultdict

import pytest
import synthetic
from conftest import finish, need, read_events

SURICATA_OUTPUTS = """\
%YAML 1.1
---
outputs:
  - fast: {enabled: yes, filename: fast.log}
  - eve-log:
      enabled: yes
      filename: eve.json
      community-id: true
      types:
        - alert: {tagged-packets: yes, payload: yes, payload-printable: yes}
        - flow
"""
WEIR_OUTPUTS = ["--set=outputs.host=tap1", "--set=outputs.eve.payload=true", "--set=analysis.flows=true"]

# Fields that docs/outputs.md lists as differing.
ONLY_SURICATA = re.compile(
    r"metadata\.|files|email\.|tls\.session_resumed|tx_guessed|app_proto_|tcp\.(state|t[sc]_)|response_icmp"
)
# What Suricata 7 leaves out by default, or only Suricata 8 has.
ONLY_WEIR = re.compile(
    r"tls\.(ja|subjectaltname|\w+_alpns|from_proto)|ssh\.\w+\.hassh|ip_v|alert\.xff|http\.status_string|ftp\.|sip\.sdp"
    r"|dns\.(?!version|query|answer\.)"
)

# Real traffic is malformed, cut short and repeated, and there the two parse or time things differently.
# This share of a field's values may differ; all other fields must be equal.
MAY_DIFFER = {
    "record": 0.1,
    **dict.fromkeys(["community_id", "pkt_src", "tls.version"], 0.01),
    **{
        f"http.{name}": 0.01
        for name in ("hostname", "url", "status", "http_content_type", "http_refer", "http_user_agent")
    },
    **{f"http.{name}": 0.1 for name in ("length", "redirect", "content_range.end", "content_range.size")},
    **dict.fromkeys(["payload", "payload_printable"], 0.1),
}

PROBES = """
alert http any any -> any any (msg:"request"; http.method; content:"GET"; classtype:trojan-activity; target:src_ip; \
    metadata:a b, a c, d e; sid:1; rev:2;)
alert http any any -> any any (msg:"answer"; http.stat_code; content:"0"; priority:1; sid:2;)
alert dns any any -> any any (msg:"query"; dns.query; content:"."; target:dest_ip; sid:3;)
alert dns any any -> any any (msg:"answer"; flow:to_client; dns.opcode:0; sid:4;)
alert tls any any -> any any (msg:"name"; tls.sni; content:"."; classtype:policy-violation; sid:5;)
alert tls any any -> any any (msg:"certificate"; tls.cert_subject; content:"CN="; sid:6;)
alert ssh any any -> any any (msg:"banner"; ssh.software; content:"SSH"; sid:7;)
drop icmp any any -> any any (msg:"ping"; itype:8; sid:8;)
"""


@pytest.fixture
def both(inspect, tmp_path, monkeypatch):
    """Run Suricata and weir, in a time zone that is neither UTC nor whole hours, and give their log folders."""
    need("suricata")
    monkeypatch.setenv("TZ", "NST3:30")

    def run(capture, rules, thresholds=""):
        files = {"test.rules": rules, "outputs.yaml": SURICATA_OUTPUTS, "threshold.config": thresholds}
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        common = ["-r", capture, "-S", tmp_path / "test.rules", "-k", "none"]
        settings = ["sensor-name=tap1", "unix-command.enabled=no", "stats.enabled=no", "vlan.use-for-tracking=false"]
        settings += ["stream.reassembly.randomize-chunk-size=no", f"threshold-file={tmp_path}/threshold.config"]
        theirs = ["suricata", "--runmode=single", "-l", tmp_path, "--include", tmp_path / "outputs.yaml", *common]
        done = finish(theirs + [f"--set={setting}" for setting in settings])
        assert done.returncode == 0, done.stderr
        ours = inspect("scan", *common, *WEIR_OUTPUTS, "--threads=2", "--threshold", tmp_path / "threshold.config")
        return tmp_path, ours.logs

    return run


def flatten(value, path=()):
    if not isinstance(value, dict):
        return {".".join(path): value}
    return {name: leaf for key, member in value.items() for name, leaf in flatten(member, (*path, key)).items()}


def records(logs, kind):
    """The records of one kind, by what tells them apart. Suricata's flow ids are random."""
    found = defaultdict(list)
    for event in read_events(logs / "eve.json"):
        if event["event_type"] == kind:
            if event.get("pkt_src") == "defrag":
                event.pop("tunnel", None)
            if event.get("http", {}).get("http_port") == 0:
                del event["http"]["http_port"]
            fields = flatten(event) | {"flow_id": "flow_id" in event}
            if kind == "flow":
                fields["timestamp"] = fields["flow.start"]
            names = ("alert.signature_id", "timestamp", "src_ip", "src_port", "dest_ip", "dest_port")
            found[tuple(map(fields.get, names))].append(fields)
    return found


def compare(theirs, ours, kind):
    """For each field, how often it was compared and the pairs of values that differed."""
    theirs, ours = records(theirs, kind), records(ours, kind)
    compared, differing = Counter(), defaultdict(list)
    for key in theirs.keys() | ours.keys():
        expected = theirs[key]
        compared["record"] += len(expected)
        if len(ours[key]) != len(expected):
            differing["record"].append(key)
            continue
        for one, other in zip(expected, ours[key], strict=True):
            for name in one.keys() | other.keys():
                if not (ONLY_SURICATA.match(name) or ONLY_WEIR.match(name)):
                    compared[name] += 1
                    if one.get(name) != other.get(name):
                        differing[name].append((key, one.get(name), other.get(name)))
    return compared, dict(differing)


def fast_lines(logs):
    return Counter((logs / "fast.log").read_text().splitlines())


@pytest.mark.parametrize(
    ("case", "fields"),
    [
        ("cluster-vxlan-two-tunnels", {"tunnel.src_ip", "tunnel.depth"}),
        ("cluster-vlan-one-direction", {"vlan"}),
        ("cluster-thresholds-across-flows", {"payload", "community_id", "flow.bytes_toserver", "direction"}),
    ],
)
def test_packet_alerts_are_equal_in_every_field(both, shared, case, fields):
    rule = 'alert ip any any -> any any (msg:"m"; flow:to_server; content:"MARK"; dsize:>0; sid:1;)\n'
    theirs, ours = both(shared / "conformance" / "cases" / case / "input.pcap", rule)
    compared, differing = compare(theirs, ours, "alert")
    assert differing == {}
    assert fields <= compared.keys()
    assert fast_lines(ours) == fast_lines(theirs)


def test_alerts_on_real_traffic_agree_field_by_field(both, trace):
    compared, differing = compare(*both(trace, PROBES), "alert")
    wanted = {"http.url", "dns.query", "dns.answer.rcode", "tls.sni", "tls.subject", "ssh.client.software_version"}
    assert wanted | {"alert.metadata.a", "alert.target.ip", "icmp_type", "app_proto", "host"} <= compared.keys()
    allowed = defaultdict(float, MAY_DIFFER)
    shares = {name: len(values) / compared[name] for name, values in differing.items()}
    assert {name: differing[name][0] for name, share in shares.items() if share > allowed[name]} == {}


def test_every_ip_protocol_has_suricatas_name(both, tmp_path):
    packets = [(n, synthetic.frame("10.0.0.1", f"10.0.1.{n}", n, bytes(24), 22)) for n in range(256)]
    rule = 'reject ip any any -> any any (msg:"m"; ttl:64; sid:1;)\n'
    theirs, ours = both(synthetic.write(tmp_path / "in.pcap", packets), rule)
    assert len(fast_lines(theirs)) == 256
    assert fast_lines(ours) == fast_lines(theirs)


def test_flow_events_and_tagged_packets_are_equal_in_every_field(both, shared):
    rule = 'alert tcp any any -> any any (msg:"m"; flags:S; tag:session,3,packets; sid:1;)\n'
    theirs, ours = both(shared / "conformance" / "cases" / "cluster-flowbits-across-rules" / "input.pcap", rule)
    for kind, field in ("flow", "flow.alerted"), ("packet", "packet"):
        compared, differing = compare(theirs, ours, kind)
        assert differing == {}
        assert compared[field] == len(records(ours, kind)) > 10


def test_thresholds_and_bits_fire_on_the_same_packets(both, tmp_path):
    chance = random.Random(7)
    packets = []
    for number in range(3000):
        src, dst = (f"10.0.0.{host}" for host in chance.sample(range(1, 5), 2))
        letter = chance.choice([b"A", b"A", b"S", b"T", b"T", b"G", b"U", b"st", b"u"])
        packets.append((number * 0.25, synthetic.udp(src, dst, letter, (1024 + number, 7000))))

    options = [f'content:"A"; {option}' for option in ("", "", "threshold:type limit,track by_src,count 1,seconds 9;")]
    for track in "by_src", "by_dst", "by_both", "by_rule":
        rate = f"track {track},count 3,seconds 10;"
        options += [f'content:"A"; threshold:type {kind},{rate}' for kind in ("limit", "threshold", "both")]
        options += [f'content:"A"; detection_filter:{rate}'] * (track in ("by_src", "by_dst"))
    for track in "ip_src", "ip_dst", "ip_pair":
        # Suricata reaps expired bits when its timer fires, so these outlive the capture.
        uses = {"T": ("isset", "isnotset"), "S": ("set",), "G": ("toggle",), "U": ("unset",)}
        for letter, operations in uses.items():
            options += [f'content:"{letter}"; xbits:{op},{track}_bit,track {track},expire 9999;' for op in operations]
    options += [
        f'content:"{c}"; hostbits:{op},host,dst;' for c, op in zip("tsu", ("isset", "set", "unset"), strict=True)
    ]
    rules = "".join(f'alert udp any any -> any any (msg:"m"; {o} sid:{n};)\n' for n, o in enumerate(options, 1))
    thresholds = (
        "event_filter gen_id 1, sig_id 1, type both, track by_dst, count 2, seconds 7\n"
        "suppress gen_id 1, sig_id 2, track by_either, ip 10.0.0.2/31\n"
        "suppress gen_id 1, sig_id 3, track by_dst, ip 10.0.0.1\n"
    )
    theirs, ours = both(synthetic.write(tmp_path / "in.pcap", packets), rules, thresholds)
    assert {key[0] for key in records(theirs, "alert")} == set(range(1, len(options) + 1))
    assert fast_lines(ours) == fast_lines(theirs)
