"""Many hosts in few tunnels, and the records of frames that belong to no flow."""

import itertools
import json
import re
import struct
from pathlib import Path

import pytest
import synthetic
from conftest import need
from headers import GRE, UDP, ethernet, framed, ipv4, raw, udp
from probes import decoding
from synthetic import ACK, FIN, SYN, write

RULES = """
alert http any any -> any any (http.uri; content:"/asked"; flowbits:set,asked; sid:1;)
alert http any any -> any any (flowbits:isset,asked; file.data; content:"answered"; sid:2;)
"""
ROUTERS, GTP_PORT, HOSTS = ("172.16.0.1", "172.16.0.2"), 9999, 24
OWN_PORT = f"--set=flow.tunnels.gtp=[{GTP_PORT}]"
CAPWAP_IDS = itertools.count()
ARP = decoding.arp("0001 0800 06 04 0001")


def in_udp(port, *parts):
    return ipv4(UDP, udp(raw(*parts), (port, port)), ends=ROUTERS)


def gtp(frame):
    return [in_udp(GTP_PORT, "30ff", struct.pack(">H", len(frame) - 14), "00000001", frame[14:])]


def gre(frame):
    return [ipv4(GRE, raw("0000 0800", frame[14:]), ends=("172.16.0.3", ROUTERS[0]))]


def tzsp(frame):
    return [in_udp(37008, "0100 0001 01", frame)]


def capwap(frame):
    """In two pieces, the last first."""
    ident = f"{next(CAPWAP_IDS):04x}"
    return [in_udp(5247, "001002c0", ident, "0030", frame[48:]), in_udp(5247, "00100280", ident, "0000", frame[:48])]


def connection(host, there, back):
    request, reply = b"GET /asked HTTP/1.1\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nanswered"
    client, server = (f"10.0.0.{host}", "192.0.2.1", (40000, 80)), ("192.0.2.1", f"10.0.0.{host}", (80, 40000))
    sent, received = 1 + len(request), 1 + len(reply)
    return [
        there(synthetic.tcp(*client, SYN)),
        back(synthetic.tcp(*server, SYN | ACK, 0, 1)),
        there(synthetic.tcp(*client, ACK, 1, 1, request)),
        back(synthetic.tcp(*server, ACK, 1, sent, reply)),
        there(synthetic.tcp(*client, FIN | ACK, sent, received)),
    ]


@pytest.fixture(scope="module")
def tunnelled(tmp_path_factory):
    """All connections are open at once. A quarter of them need the setting for GTP's port."""
    folder = tmp_path_factory.mktemp("tunnelled")
    ways = [(gtp, gtp), (gre, tzsp), (tzsp, capwap), (capwap, gre)]
    connections = [connection(host + 1, *ways[host % len(ways)]) for host in range(HOSTS)]
    steps = [packets for turn in zip(*connections, strict=True) for packets in turn]
    frames = [framed(packet) for packets in [*steps, tzsp(ARP)] for packet in packets]
    (folder / "test.rules").write_text(RULES)
    return [
        "-r",
        write(folder / "a.pcap", ((at / 100, frame) for at, frame in enumerate([*frames, ARP]))),
        "-S",
        folder / "test.rules",
    ]


def records(run):
    return sorted(json.dumps(event | {"host": None}, sort_keys=True) for event in run.events)


def test_the_settings_say_which_tunnels_are_opened(inspect, tunnelled):
    assert inspect("scan", *tunnelled).sids == dict.fromkeys([1, 2], HOSTS * 3 // 4)
    assert inspect("scan", *tunnelled, "--set=flow.tunnels.by_ends=true").sids == dict.fromkeys([1, 2], HOSTS // 4)


def test_a_cluster_spreads_a_tunnels_hosts_and_writes_one_sensors_records(inspect, tunnelled):
    need("etcd")
    flags = [*tunnelled, OWN_PORT, "--logs=flow,http,arp"]
    alone = inspect("scan", *flags, "--threads=1")
    assert alone.sids == {1: HOSTS, 2: HOSTS}
    assert [event["pkt_src"] for event in alone.events if "arp" in event] == ["tzsp encapsulation", "wire/pcap"]
    cluster = inspect("lab", *flags, "--sensors=2", "--threads=1", "--at=50:add")
    assert records(cluster) == records(alone)
    assert not any(cluster.summary["degraded"].values())
    assert sum(sensor["packets"] > 10 for sensor in cluster.summary["sensors"]) >= 2


def test_decode_events_are_logged_on_request(inspect, tmp_path):
    names = ["ethernet.unknown_ethertype", "ipv4.frag_overlap", "tcp.opt_duplicate"]
    inputs = ["-r", write(tmp_path / "a.pcap", enumerate(decoding.frames(names))), "--logs=anomaly"]
    assert inspect("scan", *inputs).events == []
    logged = inspect("scan", *inputs, "--threads=1", "--set=engine.decode_anomalies=true").events
    assert [event["anomaly"] for event in logged] == [{"type": "decode", "event": f"decoder.{name}"} for name in names]
    assert [(event["pcap_cnt"], event.get("proto")) for event in logged] == [(1, None), (3, "UDP"), (4, "TCP")]


def test_an_alert_on_a_frame_without_ip_has_no_addresses(inspect, tmp_path):
    options = "decode-event:vlan.unknown_type; threshold: type limit, track by_src, count 1, seconds 60; sid:1;"
    (tmp_path / "a.rules").write_text(f"alert pkthdr any any -> any any ({options})")
    capture = write(tmp_path / "a.pcap", enumerate([ethernet("8100 0007 88b5", bytes(46))] * 3))
    (alert,) = inspect("scan", "-r", capture, "-S", tmp_path / "a.rules").alerts
    assert alert["vlan"] == [7] and not {"src_ip", "proto", "flow_id"} & alert.keys()


def test_suricatas_own_decoder_rules_fire(inspect, tmp_path):
    need("suricata8")
    rules = Path("/opt/suricata8/etc/suricata/rules/decoder-events.rules")
    capture = write(tmp_path / "a.pcap", enumerate(decoding.frames(decoding.FAULTS)))
    run = inspect("scan", "-r", capture, "-S", rules)
    enabled = re.findall(r"(?m)^alert .*decode-event:([\w.]+);.*sid:(\d+);", rules.read_text())
    silent = {name for name, sid in enabled if int(sid) not in run.sids}
    assert silent - decoding.LINK_FAULTS.keys() == {"ipv6.exthdr_dupl_eh"}
    assert run.summary["rules"]["skipped"] == 1
