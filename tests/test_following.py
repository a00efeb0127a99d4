"""Following an alert: the filters of `weir alerts`, its context, and its packets."""

import json
import sqlite3
import struct

import pytest
import synthetic
from conftest import finish, need
from probes import CLIENT, SERVER, stream

RULES = """
alert http any any -> any any (msg:"Login seen"; http.uri; content:"/login"; flowbits:set,in; noalert; sid:1;)
alert http any any -> any any (msg:"Loot taken"; flowbits:isset,in; http.uri; content:"/loot"; sid:2;)
alert udp any any -> any 7000 (msg:"Beacon in pieces"; content:"first"; content:"last"; sid:3;)
alert ip any any -> any any (msg:"A last fragment"; fragoffset:>0; fragbits:!M; gid:7; sid:3;)
"""
KEEP = ["--set", "engine.packets.enabled=true"]


def exchange(path, size=10):
    request = b"GET /%s HTTP/1.1\r\nHost: shop.example\r\n\r\n" % path
    return [request, b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size + b"." * size]


def lookup(client, name):
    question = b"\0\1\0\0\0\0\0\0" + name + b"\0\0\1\0\1"
    answer = b"\0\1\0\1" + question[4:] + b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + bytes(map(int, SERVER.split(".")))
    return [
        synthetic.udp(client, "10.0.0.53", b"\0\7\1\0" + question, (5000, 53)),
        synthetic.udp("10.0.0.53", client, b"\0\7\x81\x80" + answer, (53, 5000)),
    ]


def in_pieces(frame, cut=512):
    def piece(offset, more, data):
        header = frame[14:16] + struct.pack(">HHH", 20 + len(data), 9, more << 13 | offset // 8) + frame[22:24]
        return frame[:14] + header + synthetic.checksum(header + frame[26:34]) + frame[26:34] + data

    return [piece(0, 1, frame[34 : 34 + cut]), piece(cut, 0, frame[34 + cut :])]


def visit(client):
    """The login and the loot are so far apart that only the flow's start and its end are kept."""
    pages = [message for _ in range(100) for message in exchange(b"page", 5000)]
    return stream(80, *exchange(b"login"), *pages, *exchange(b"loot"), client=client)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("following")
    frames = [
        *lookup(CLIENT, b"\4shop\7example"),
        *lookup("10.0.0.2", b"\5other\7example"),
        *visit(CLIENT),
        *lookup(CLIENT, b"\5later\7example"),
        *in_pieces(synthetic.udp("10.0.0.3", "192.0.2.3", b"first" + b"." * 900 + b"last")),
    ]
    capture = synthetic.write(folder / "in.pcap", [(index / 100, frame) for index, frame in enumerate(frames)])
    (folder / "test.rules").write_text(RULES)
    return ["-r", capture, "-S", folder / "test.rules"]


@pytest.fixture(scope="module")
def scanned(inspect, inputs):
    return inspect("scan", *inputs, "--logs", "all", *KEEP)


def search(weir, run, *flags):
    done = finish([weir, "alerts", "-l", run.logs, "--json", *flags])
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("flags", "messages"),
    [
        (["--sid", "3"], {"Beacon in pieces", "A last fragment"}),
        (["--sid", "1:3"], {"Beacon in pieces"}),
        (["--sid", "[7:3:1],2"], {"A last fragment", "Loot taken"}),
        (["--port", "80"], {"Loot taken"}),
        (["--port", "81"], set()),
        (["--text", "LOOT shop.example"], {"Loot taken"}),
        (["--text", "loot beacon"], set()),
        (["--text", "signature_id"], set()),
        (["--port", "80", "-n", "1"], {"Loot taken"}),
    ],
)
def test_filters(weir, scanned, flags, messages):
    assert {alert["alert"]["signature"] for alert in search(weir, scanned, *flags)} == messages


def test_the_context_is_the_flows_logs_and_the_answer_that_its_client_had(weir, scanned):
    [flow] = [alert["flow_id"] for alert in search(weir, scanned, "--sid", 2)]
    alert, answer, *records = search(weir, scanned, "--flow", flow, "--context")
    assert alert["alert"]["signature_id"] == 2
    assert answer["dns"]["answers"][0]["rrname"] == "shop.example"
    logged = [event for event in scanned.events if event.get("flow_id") == flow and "alert" not in event]
    assert sorted(map(json.dumps, records)) == sorted(map(json.dumps, logged)) != []
    text = finish([weir, "alerts", "-l", scanned.logs, "--sid", 2, "--context"]).stdout
    assert f"rdata={SERVER}" in text and "url=/login" in text


def replayed(weir, inspect, inputs, run, sid, folder):
    capture = folder / "alert.pcap"
    alerts = search(weir, run, "--sid", sid, "--pcap", capture)
    again = search(weir, inspect("scan", "-r", capture, *inputs[2:]), "--sid", sid)
    same = ["timestamp", "alert", "flow_id", "src_ip", "dest_ip"]
    first, second = (sorted(str([alert.get(key) for key in same]) for alert in found) for found in (alerts, again))
    assert first == second != []
    return capture


@pytest.mark.parametrize("sid", ["1:2", "1:3", "7:3"])
def test_the_packets_raise_the_alert_again(weir, inspect, inputs, scanned, sid, tmp_path):
    assert replayed(weir, inspect, inputs, scanned, sid, tmp_path).stat().st_size < 200 << 10


@pytest.mark.parametrize("policy", ["flow-split", "rule-split"])
def test_they_do_when_the_cluster_is_resized_in_mid_flow(weir, inspect, inputs, policy, tmp_path):
    need("etcd", "tshark")
    turns = zip(*(visit(f"10.0.1.{host}") for host in range(8)), strict=True)
    frames = [(index / 100, frame) for index, turn in enumerate(turns) for frame in turn]
    inputs = ["-r", synthetic.write(tmp_path / "visits.pcap", frames), *inputs[2:]]
    steps = ["--at", "10:add", "--at", "30:add", "--at", "95:drain"]
    lab = inspect("lab", *inputs, *KEEP, "--sensors", 1, "--policy", policy, *steps)
    assert lab.sids == {2: 8} and lab.summary["buckets_moved"] > 0
    capture = replayed(weir, inspect, inputs, lab, "2", tmp_path)
    read = finish(["tshark", "-r", capture, "-Y", "http.request", "-T", "fields", "-e", "http.request.uri"])
    assert read.returncode == 0 and {"/login", "/loot"} <= set(read.stdout.split()), read.stderr
    search(weir, inspect("scan", *inputs, *KEEP), "--sid", 2, "--pcap", tmp_path / "alone.pcap")
    assert capture.read_bytes() == (tmp_path / "alone.pcap").read_bytes()


def test_without_the_setting_it_says_what_to_set(weir, inspect, inputs, scanned, tmp_path):
    run = inspect("scan", *inputs)
    assert run.detections == scanned.detections
    done = finish([weir, "alerts", "-l", run.logs, "--pcap", tmp_path / "none.pcap"])
    assert done.returncode != 0 and "engine.packets.enabled" in done.stderr
    assert not (tmp_path / "none.pcap").exists()


@pytest.fixture(scope="module")
def storm(tmp_path_factory):
    """8,000 flows of one packet in four seconds, each with an alert."""
    folder = tmp_path_factory.mktemp("storm")
    payload = b"first" + b"." * 1000 + b"last"
    frames = [(n / 2000, synthetic.udp(CLIENT, SERVER, payload, (10000 + n, 7000))) for n in range(8000)]
    return synthetic.write(folder / "storm.pcap", frames)


@pytest.mark.parametrize(("setting", "counter"), [("memory=100KiB", "forgotten"), ("rate=100KiB", "over_rate")])
def test_a_limit_is_counted_and_costs_no_alert(inspect, inputs, storm, setting, counter):
    run = inspect("scan", "-r", storm, *inputs[2:], *KEEP, "--threads=1", "--set", f"engine.packets.{setting}")
    assert run.sids == {3: 8000} and run.summary["counters"][f"alert_packets.{counter}"] > 0


def test_the_store_keeps_the_newest_packets_within_its_share(weir, inspect, inputs, storm, tmp_path):
    run = inspect("scan", "-r", storm, *inputs[2:], *KEEP, "--threads=1", "--set", "outputs.disk_limit=32MiB")
    with sqlite3.connect(run.logs / "alerts.db") as store:
        size, newest = store.execute("SELECT sum(length(packet)), max(number) FROM packets").fetchone()
    assert size <= (32 << 20) / 8 and newest == 8000
    assert len(search(weir, run)) == 8000
