"""What weir cannot decode or open is named with its share: in the summary, as a warning, and in a cluster."""

import struct
import tempfile
import urllib.request

import pytest
from conftest import need, wait_for
from nodes import Cluster
from synthetic import ACK, SYN, frame, tcp, udp, write
from test_offload import capture, network, scanning  # noqa: F401

RULE = 'alert udp any any -> any 7000 (content:"ping"; sid:1;)\n'
CLIENT, SERVER = "10.1.0.1", "10.9.0.1"
PLAIN = udp(CLIENT, SERVER, b"ping")


def ethernet(kind, tags=""):
    return PLAIN[:12] + bytes.fromhex(tags + kind) + bytes(200)


def exchange(request, reply):
    out, back = (CLIENT, SERVER, (40000, 80)), (SERVER, CLIENT, (80, 40000))
    sent, received = 1 + len(request), 1 + len(reply)
    opening = [tcp(*out, SYN), tcp(*back, SYN | ACK, 0, 1), tcp(*out, ACK, 1, 1, request)]
    return [*opening, tcp(*back, ACK, 1, sent, reply), tcp(*out, ACK, sent, received)]


def carried(protocol, payload):
    """`frame` puts a checksum at the offset that it is given, so this makes room for one."""
    return frame(CLIENT, SERVER, protocol, payload + bytes(2), len(payload))


KINDS = {
    ("undecoded", "ether_type_0x88b5"): [ethernet("88b5"), ethernet("88b5", tags="8100 0005")],
    ("undecoded", "arp"): [ethernet("0806")],
    ("undecoded", "llc"): [ethernet("0026"), ethernet("0099")],
    ("undecoded", "ip_version"): [ethernet("0800")],
    ("undecoded", "tcp_header_length"): [carried(6, bytes(200))],
    ("undecoded", "ether_type_0x1234"): [carried(47, bytes.fromhex("0000 1234") + bytes(200))],
    ("unopened", "ip_protocol_97"): [carried(97, bytes(200))],
    ("unopened", "esp"): [carried(50, bytes(200))],
    ("unopened", "wireguard"): [udp(CLIENT, SERVER, b"\4" + bytes(200), (40000, 51820))],
}


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "one.rules").write_text(RULE)
    return tmp_path / "one.rules"


@pytest.mark.parametrize(("how", "kind"), KINDS)
def test_each_kind_is_named_with_its_share(inspect, rules, tmp_path, how, kind):
    frames = KINDS[how, kind]
    size = sum(map(len, frames))
    run = inspect("scan", "-r", capture(tmp_path / "a.pcap", [*frames, PLAIN]), "-S", rules)
    share = run.summary["unread"][how]
    assert share["kinds"] == {kind: {"packets": len(frames), "bytes": size}}
    assert share["share_of_bytes"] == pytest.approx(size / (size + len(PLAIN)))
    assert share["share_of_packets"] == pytest.approx(len(frames) / (len(frames) + 1))
    named = f"{kind} {share['share_of_bytes']:.1%}"
    assert [warning.endswith(named) for warning in run.summary["warnings"]] == [True]
    assert any(line.startswith(how) and line.endswith(named) for line in run.stderr.splitlines())


@pytest.mark.parametrize(
    ("coding", "kinds"), [(b"DCB", ["coding_dcb"]), (b"gzip, novel", ["coding_other"]), (b"identity", [])]
)
def test_a_content_coding_is_named_with_the_bytes_of_its_bodies(inspect, rules, tmp_path, coding, kinds):
    reply = b"HTTP/1.1 200 OK\r\nContent-Encoding: %s\r\nContent-Length: 900\r\n\r\n" % coding + bytes(900)
    frames = exchange(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", reply)
    summary = inspect("scan", "-r", capture(tmp_path / "a.pcap", frames), "-S", rules).summary
    assert summary["unread"]["unopened"]["kinds"] == {kind: {"packets": 0, "bytes": 900} for kind in kinds}
    assert len(summary["warnings"]) == len(kinds)


def test_an_unknown_link_type_is_named(inspect, rules, tmp_path):
    path = capture(tmp_path / "a.pcap", [PLAIN] * 10)
    path.write_bytes(path.read_bytes()[:20] + struct.pack("<I", 147) + path.read_bytes()[24:])
    (warning,) = inspect("scan", "-r", path, "-S", rules).summary["warnings"]
    assert warning.startswith("100.0% of the bytes") and warning.endswith("link_type_147 100.0%")


def test_a_small_share_is_listed_without_a_warning(inspect, rules, tmp_path):
    run = inspect("scan", "-r", capture(tmp_path / "a.pcap", [ethernet("0806"), *[PLAIN] * 100]), "-S", rules)
    assert run.summary["warnings"] == [] and "arp 4.4%" in run.stderr


def test_the_number_of_kinds_is_bounded(inspect, rules, tmp_path):
    frames = [ethernet(f"{kind:04x}") for kind in range(0x1000, 0x2000)]
    run = inspect("scan", "-r", capture(tmp_path / "a.pcap", frames), "-S", rules, "--threads", 1)
    share = run.summary["unread"]["undecoded"]
    assert len(share["kinds"]) == 65 and share["share_of_packets"] == 1


def test_a_live_scan_warns(weir, network, tmp_path):  # noqa: F811
    network.add_tap("hub", "tap0")
    with scanning(weir, network, tmp_path, RULE, "-i", "tap0"):
        network.send("hub", "tap0", capture(tmp_path / "a.pcap", [ethernet("88b5")] * 10))
        wait_for(lambda: "ether_type_0x88b5 100.0%" in (tmp_path / "scan.log").read_text(), "the warning", 30)


def test_a_cluster_tells_in_its_status_and_metrics(weir, tmp_path):
    need("etcd")
    frames = [*[carried(50, bytes(1207))] * 2, *[ethernet("88b5")] * 5]
    with tempfile.TemporaryDirectory() as sockets:
        cluster = Cluster(weir, tmp_path, sockets)
        try:
            cluster.start_all(sensors=1)
            cluster.start("balancer", "balancer", "-r", write(tmp_path / "a.pcap", enumerate(frames)))
            assert len(cluster.finished()["warnings"]) == 2
            page = cluster.ask("status").stdout
            assert "\nundecoded   30.1% of the bytes and 71.4% of the packets: ether_type_0x88b5 30.1%\n" in page
            assert "\nunopened    69.9% of the bytes and 28.6% of the packets: esp 69.9%\n" in page
            url = cluster.log("sensor-1").partition("metrics at ")[2].split()[0]
            line = b'weir_sensor_engine_events_total{event="unopened_packets.esp"} 2'
            wait_for(lambda: line in urllib.request.urlopen(url).read(), "the metric")
        finally:
            cluster.close()
