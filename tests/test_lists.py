"""Indicator lists end to end: context, datasets that rules change, and lists that change in a running cluster."""

import json
import signal
import subprocess
import tempfile
from collections import Counter

import pytest
import synthetic
from conftest import Run, finish, need, wait_for
from nodes import Cluster
from probes.lists import query, strings

RULES = """
alert udp any any -> any 7000 (ip.dst; dataset:isset,bad,type ip,load bad.lst; sid:1;)
alert udp any any -> any 7000 (iprep:dst,CnC,>,50; sid:2;)
alert udp any any -> any 7000 (ip.src; dataset:set,sources,type ip,state sources.lst; sid:3;)
"""
SOURCES, PACKETS = 500, 1500
NEW = "alert dns any any -> any any (dns.query; dataset:set,seen,type string,state seen.lst; sid:1;)"


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / next(iter(files))


def lookups(folder, *questions):
    frames = [
        synthetic.udp(f"10.0.0.{n}", "192.0.2.1", query(*names), (40000, 53)) for n, names in enumerate(questions, 1)
    ]
    return synthetic.write(folder / "dns.pcap", list(enumerate(frames)))


def packets_of(run):
    return [alert["pcap_cnt"] for alert in run.alerts]


def write_lists(folder, listed):
    files = {"test.rules": RULES, "bad.lst": listed, "iprep-categories.txt": "1,CnC,", "iprep.list": f"{listed},1,99"}
    return write_files(folder, files)


@pytest.fixture
def cluster(weir, tmp_path):
    need("etcd")
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as sockets:  # their paths must be short
        cluster = Cluster(weir, tmp_path, sockets)
        yield cluster
        cluster.close()


@pytest.fixture
def pings(tmp_path):
    """Each source sends three times, far apart, and to two hosts in turn."""
    ends = [(f"10.1.{n % SOURCES // 250}.{n % 250}", f"10.9.0.{1 + n % 2}", (n + 1, 7000)) for n in range(PACKETS)]
    frames = [
        (n / 100, synthetic.udp(source, target, b"ping", ports)) for n, (source, target, ports) in enumerate(ends)
    ]
    return synthetic.write(tmp_path / "pings.pcap", frames)


def test_an_alert_shows_the_object_that_matched(inspect, tmp_path):
    rule = "alert dns any any -> any any (dns.query; dataset:isset,iocs,context_key threat; sid:1;)"
    objects = [{"ioc": {"name": "b.example", "n": 1}, "note": "é\n"}, {"ioc": {"name": "b.example", "n": 2}}]
    rules = write_files(tmp_path, {"a.rules": rule, "iocs": "\n".join(map(json.dumps, objects))})
    iocs = {"type": "string", "load": str(tmp_path / "iocs"), "format": "ndjson", "value_key": "ioc.name"}
    declared = "rules.lists.datasets=" + json.dumps({"iocs": iocs | {"remove_key": True, "hashsize": 1024}})
    run = inspect("scan", "-r", lookups(tmp_path, ["a.example", "b.example"]), "-S", rules, "--set", declared)
    assert [alert["alert"]["context"] for alert in run.alerts] == [{"threat": {"ioc": {"n": 1}, "note": "é\n"}}]


def test_state_goes_on_from_the_seed_and_from_the_last_run(inspect, tmp_path):
    rules = write_files(tmp_path, {"a.rules": NEW, "seen.lst": strings("seed")})
    scan = ["scan", "-S", rules, "--set", f"outputs.dataset_dir={tmp_path / 'kept'}", "-r"]
    # Of several new names in one query, only the first is added, as in Suricata.
    first = lookups(tmp_path, ["seed"], ["a"], ["a"], ["a", "b", "c"], ["b"], ["c"])
    assert packets_of(inspect(*scan, first)) == [2, 4, 6]
    kept = tmp_path / "kept" / "seen.lst"
    kept.write_text(kept.read_text(), encoding="utf-16", newline="\r\n")  # as Notepad can save it
    assert packets_of(inspect(*scan, lookups(tmp_path, ["c"], ["d"], ["seed"]))) == [2]
    assert sorted(kept.read_text().split()) == sorted(strings("seed", *"abcd").split())
    assert (tmp_path / "seen.lst").read_text() == strings("seed")


def test_a_saved_file_that_cannot_be_read_is_left_alone(inspect, tmp_path):
    (tmp_path / "kept").mkdir()
    rules = write_files(tmp_path, {"a.rules": NEW, "kept/seen.lst": "not base64!\n"})
    run = inspect(
        "scan", "-S", rules, "--set", f"outputs.dataset_dir={tmp_path / 'kept'}", "-r", lookups(tmp_path, ["a"])
    )
    assert "line 1 is no value of seen" in run.stderr and packets_of(run) == [1]
    assert (tmp_path / "kept" / "seen.lst").read_text() == "not base64!\n"


def test_a_full_collector_forgets_the_oldest_value_and_says_so(inspect, tmp_path):
    rule = "alert dns any any -> any any (dns.query; dataset:set,seen,type string,save all; sid:1;)"
    rules, capture = write_files(tmp_path, {"a.rules": rule}), lookups(tmp_path, ["c"], ["a"], ["b"])
    run = inspect("scan", "-S", rules, "-r", capture, "--set", "analysis.dataset_entries=2")
    assert run.summary["degraded"]["correlation_evictions"] == 1
    assert (run.logs / "datasets" / "all").read_text() == strings("a", "b")


def test_a_sensor_cannot_wait_for_the_collectors_answer(weir, tmp_path):
    rules = write_files(tmp_path, {"a.rules": NEW + "\n" + NEW.replace("sid:1", "flowbits:set,new; sid:2")})
    report = json.loads(finish([weir, "rules", "check", "--json", rules]).stdout)
    assert [(rule["sid"], "answer back from the collector" in rule["reason"]) for rule in report["skipped"]] == [
        (2, True)
    ]


@pytest.mark.parametrize("policy", ["flow-split", "rule-split"])
def test_lists_change_at_one_packet_in_a_cluster_that_is_resized(cluster, pings, tmp_path, policy):
    write_lists(tmp_path, "10.9.0.1")
    cluster.config["controller"] = {"policy": policy}
    (tmp_path / "iprep.list").rename(feed := tmp_path / "feed.csv")
    # The push must keep this.
    named = ["--set", f"rules.lists.iprep_files={feed}"]
    cluster.start_etcd()
    cluster.start("controller", "controller", *named, "--set", "controller.start_with=2")
    cluster.start("sensor", "sensor-1"), cluster.start("sensor", "sensor-2")
    cluster.start("balancer", "balancer", "-r", pings, "--pps", 200)
    cluster.until(lambda status: status["alerts"] > 10, "alerts by the old lists")
    write_lists(tmp_path, "10.9.0.2")
    (tmp_path / "iprep.list").rename(feed)
    pushed = cluster.ask("rules", "push", "--strict")
    assert pushed.returncode == 0, pushed.stderr
    assert all("no rule is compiled" in cluster.log(name) for name in ("sensor-1", "sensor-2"))
    cluster.start("sensor", "sensor-3")
    cluster.kill("controller")
    cluster.start("controller", "controller", *named)
    status = cluster.until(lambda status: status["finished"] and len(status["sensors"]) == 3, "the end")
    assert not any(status["degraded"].values())

    ports = {sid: [] for sid in (1, 2, 3)}
    for alert in Run(0, "", "", tmp_path / "logs").alerts:
        ports[alert["alert"]["signature_id"]].append(alert["src_port"])
    # The old host gets the odd ports, and the new one the even ones.
    cut = max(port for port in ports[1] if port % 2)
    first_new = min(port for port in ports[1] if not port % 2)
    assert first_new - cut in (1, 3)
    assert sorted(ports[1]) == sorted(ports[2]) == [*range(1, cut + 1, 2), *range(first_new, PACKETS + 1, 2)]
    assert sorted(ports[3]) == list(range(1, SOURCES + 1))
    cluster.signal("controller", signal.SIGTERM)
    assert cluster.processes["controller"].wait(60) == 0
    assert len((tmp_path / "logs" / "datasets" / "sources.lst").read_text().split()) == SOURCES


def test_a_scan_takes_new_lists_without_compiling(weir, pings, tmp_path):
    rules, log, pipe = write_lists(tmp_path, "10.9.0.9"), tmp_path / "log", subprocess.PIPE
    rules.write_text(RULES + "alert ip any any -> any any (unknown; sid:9;)")
    with log.open("w") as errors:
        scan = subprocess.Popen([weir, "scan", "-r", "-", "-S", rules, "-l", tmp_path], stdin=pipe, stderr=errors)
    with scan:
        capture = pings.read_bytes()
        scan.stdin.write(capture[: len(capture) // 3]), scan.stdin.flush()
        wait_for(lambda: "engine started" in log.read_text(), "the scan")
        (tmp_path / "bad.lst").write_text("10.9.0.1")
        scan.send_signal(signal.SIGUSR2)
        wait_for(lambda: "no rule is compiled" in log.read_text(), "the reload")
        scan.stdin.write(capture[len(capture) // 3 :])
    sids = Run(scan.returncode, "", "", tmp_path).sids
    assert 0 < sids[1] < PACKETS // 2 and sids[3] == SOURCES


def test_a_resized_lab_gives_one_sensors_alerts(inspect, pings, tmp_path):
    need("etcd")
    inputs = ["-r", pings, "-S", write_lists(tmp_path, "10.9.0.1")]
    alone = inspect("scan", *inputs, "--threads", 1)
    assert alone.sids == Counter({1: PACKETS // 2, 2: PACKETS // 2, 3: SOURCES})
    steps = ["--at=20:add", "--at=45:restart-controller", "--at=60:policy=rule-split", "--at=80:drain"]
    assert inspect("lab", *inputs, "--sensors", 2, *steps).detections == alone.detections
