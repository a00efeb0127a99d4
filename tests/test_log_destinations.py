"""Records that go straight from each sensor to a file, Redis or Kafka, and destinations that stop."""

import json
import signal
import subprocess
import tempfile
import urllib.error
import urllib.request
from collections import Counter, defaultdict
from contextlib import contextmanager

import pytest
import records
import synthetic
from brokers import Kafka, Redis, guarded
from conftest import finish, free_port, need, read_events, wait_for
from nodes import Cluster, nonzero
from records import all_written, assert_same, figures, without_repeats

TYPES = ["flow", "dns"]
QUERIES = 2000
RULE = 'alert dns any any -> any any (msg:"query"; dns.query; content:"."; sid:1;)\n'


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    """Each packet gives an alert and two records, so that a low rate fills the buffers."""
    folder = tmp_path_factory.mktemp("traffic")
    (folder / "test.rules").write_text(RULE)
    query = bytes.fromhex("0001 0100 0001 0000 0000 0000") + b"\7example\3org\0\0\1\0\1"
    clients = (f"10.1.{n // 250}.{n % 250 + 1}" for n in range(QUERIES))
    packets = [(n / 10, synthetic.udp(client, "10.9.0.1", query, (40000, 53))) for n, client in enumerate(clients)]
    synthetic.write(folder / "flows.pcap", packets)
    return folder


@pytest.fixture(scope="module")
def run(inspect, traffic, tmp_path_factory):
    """`run("scan", logs)` has `logs` as the config's section of that name."""

    def run(command, logs, *flags, **options):
        config = tmp_path_factory.mktemp("config") / "weir.yaml"
        config.write_text(json.dumps({"logs": {"types": TYPES, **logs}}))
        inputs = ["-r", traffic / "flows.pcap", "-S", traffic / "test.rules"]
        return inspect(command, *inputs, "-c", config, *flags, **options)

    return run


@pytest.fixture(scope="module")
def scan(run):
    return run("scan", {})


@pytest.fixture(scope="module")
def expected(scan):
    assert scan.sids == {1: QUERIES} and scan.summary["logs"]["made"] == 2 * QUERIES
    return records.logs(scan.events)


def assert_all_arrived(arrived, expected):
    assert_same(records.logs(without_repeats(arrived)), expected)


def test_the_sensors_of_a_lab_can_share_a_file(run, scan, expected, tmp_path):
    need("etcd")
    lab = run("lab", {"destination": "file", "file": {"path": str(tmp_path / "logs.json")}}, "--at", "50:drain")
    written = read_events(tmp_path / "logs.json")
    assert_all_arrived(written, expected)
    assert {record["host"] for record in written} == {"sensor-1", "sensor-2"}
    assert lab.events == lab.alerts and lab.detections == scan.detections
    assert figures(lab.summary["logs"]) == all_written(len(written))


def test_redis_gets_a_list_a_stream_or_a_channel_as_from_suricata(run, scan, expected, tmp_path):
    with Redis(tmp_path) as redis:
        with subprocess.Popen(redis.client("subscribe", "channel"), stdout=(tmp_path / "heard").open("w")) as listener:
            try:
                wait_for(lambda: redis.ask("pubsub", "channels") == ["channel"], "the subscriber")
                for mode in ("list", "rpush", "stream", "channel"):
                    run("scan", {"destination": "redis", "redis": {"url": redis.url, "mode": mode, "key": mode}})
                wait_for(lambda: (tmp_path / "heard").read_text().count("}\n") == expected.total(), "the messages")
            finally:
                listener.kill()
        heard = [json.loads(line) for line in (tmp_path / "heard").read_text().splitlines() if line[0] == "{"]
        entries = [fields for _, fields in redis.ask("xrange", "stream", "-", "+")]
        assert {name for name, _ in entries} == {"eve"}
        for arrived in (
            redis.records("list")[::-1],
            redis.records("rpush"),
            [json.loads(it) for _, it in entries],
            heard,
        ):
            assert_all_arrived(arrived, expected)
            places = [tuple(map(int, record["record_id"].split("-")[1:])) for record in arrived]
            assert places == sorted(places)


def certificate(folder, name):
    """A self-signed one for 127.0.0.1, and its key."""
    need("openssl")
    files = folder / f"{name}.pem", folder / f"{name}.key"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    assert finish(["openssl", "req", "-x509", *kind, *names, "-out", files[0], "-keyout", files[1]]).returncode == 0
    return files


def test_redis_is_reached_over_tls_with_a_password_and_a_stranger_is_not(run, expected, tmp_path):
    (cert, key), (other, _), port = certificate(tmp_path, "redis"), certificate(tmp_path, "other"), free_port()
    (tmp_path / "password").write_text("p@ss word\n")
    tls = ["--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"]
    with Redis(tmp_path, *tls, password="p@ss word") as redis:

        def scan(ca_file):
            settings = {"url": f"rediss://127.0.0.1:{port}", "password_file": str(tmp_path / "password")}
            logs = {"destination": "redis", "redis": {**settings, "ca_file": str(ca_file)}}
            return run("scan", logs | ({"patience": "1s"} if ca_file == other else {}), check=False)

        refused = scan(other)
        assert refused.status != 0 and "certificate" in refused.stderr and redis.records() == []
        assert scan(cert).status == 0
        assert_all_arrived(redis.records(), expected)


def test_kafka_gets_a_topic_for_each_type_and_each_flow_in_one_partition(run, expected, tmp_path):
    with Kafka(tmp_path) as kafka:
        run("scan", {"destination": "kafka", "kafka": {"brokers": kafka.brokers.split(","), "topic": "eve-{type}"}})
        arrived, partitions = [], defaultdict(set)
        for name in TYPES:
            for partition, key, record in kafka.messages(f"eve-{name}"):
                assert (record["event_type"], str(record["flow_id"])) == (name, key)
                partitions[key].add(partition)
                arrived.append(record)
    assert_all_arrived(arrived, expected)
    assert len(set(map(frozenset, partitions.values()))) > 1 and max(map(len, partitions.values())) == 1


def test_kafka_is_reached_over_tls_with_a_password_and_a_stranger_is_not(run, expected, tmp_path):
    (cert, key), (other, _) = certificate(tmp_path, "kafka"), certificate(tmp_path, "other")
    with Kafka(tmp_path, brokers=1) as kafka, guarded(kafka.brokers, cert, key, "weir", "p@ss") as address:

        def scan(ca_file, password, fails):
            (tmp_path / "password").write_text(f"{password}\n")
            settings = {"ca_file": str(ca_file), "user": "weir", "password_file": str(tmp_path / "password")}
            logs = {"destination": "kafka", "kafka": {"brokers": [address], **settings}}
            return run("scan", logs | ({"patience": "1s"} if fails else {}), check=not fails)

        assert "certificate verify failed" in scan(other, "p@ss", fails=True).stderr
        assert "SASL authentication error" in scan(cert, "wrong", fails=True).stderr
        scan(cert, "p@ss", fails=False)
        assert_all_arrived(kafka.records(), expected)


@pytest.mark.parametrize("command", ["scan", "lab"])
def test_a_run_whose_destination_is_dead_has_every_alert_and_fails(run, scan, expected, tmp_path, command):
    need("etcd")
    logs = {"destination": "socket", "socket": {"path": str(tmp_path / "none")}, "memory": "512KiB", "patience": "1s"}
    done = run(command, logs, check=False)
    assert done.status != 0 and "No such file" in done.stderr and "the destination has not taken" in done.stderr
    assert done.detections == scan.detections
    assert figures(done.summary["logs"]) == {
        "made": expected.total(),
        "written": 0,
        "waiting": 0,
        "lost": expected.total(),
    }


@contextmanager
def live_cluster(weir, folder, logs):
    """A controller and one sensor, whose metrics are at `cluster.ports`."""
    need("etcd")
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as sockets:
        cluster = Cluster(weir, folder, sockets)
        try:
            cluster.rules.write_text(RULE)
            cluster.config["logs"], cluster.ports = {"types": TYPES, **logs}, {}
            cluster.start_etcd()
            for role, name in (("controller", "controller"), ("sensor", "sensor-1")):
                cluster.ports[role] = free_port()
                cluster.start(role, name, "--set", f"cluster.metrics_port={cluster.ports[role]}")
            cluster.until(lambda status: status["settled"], "the sensor")
            yield cluster
        finally:
            cluster.close()


def page(cluster, path, role="sensor"):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{cluster.ports[role]}/{path}") as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def replay(cluster, traffic, seconds):
    cluster.start("balancer", "balancer", "-r", traffic / "flows.pcap", "--pps", QUERIES // seconds)


@pytest.mark.parametrize("kind", [Redis, Kafka])
def test_a_destination_that_stops_mid_run_costs_no_alert_and_no_packet(weir, traffic, scan, expected, tmp_path, kind):
    bounds = {"memory": "512KiB", "spool_limit": "128KiB", "patience": "1s"}
    with kind(tmp_path) as server, live_cluster(weir, tmp_path, server.settings | bounds) as cluster:
        replay(cluster, traffic, seconds=4)
        cluster.until(lambda status: status["logs"]["written"] > 0, "the first records")
        server.stop()
        status = cluster.until(lambda it: it["finished"] and it["logs"]["faults"], "the end of the capture")
        assert status["logs"]["waiting"] > 0 and list(status["logs"]["faults"]) == ["sensor-1"]
        assert (nonzero(status["packets"]["dropped"]), nonzero(status["degraded"])) == ({}, {})
        assert cluster.detections() == scan.detections
        assert "the log destination of sensor-1 fails" in cluster.ask("status").stdout
        assert "the log destination" in cluster.log("sensor-1")
        wait_for(lambda: page(cluster, "health")[0] == 503, "bad health")
        assert "weir_sensor_logs_up 0" in page(cluster, "metrics")[1]

        server.start()
        logs = cluster.until(lambda status: status["logs"]["waiting"] == 0, "the backlog")["logs"]
        arrived = records.logs(without_repeats(server.records()))
        assert logs["written"] + logs["lost"] == logs["made"] == expected.total()
        assert logs["lost"] > 0
        lost = f'weir_cluster_logs_lost_total{{type="dns"}} {logs["types"]["dns"]["lost"]}\n'
        wait_for(lambda: lost in page(cluster, "metrics", "controller")[1], "the controller's metrics")
        assert arrived <= expected
        by_type = Counter(json.loads(record)["event_type"] for record in arrived.elements())
        assert by_type == +Counter({name: counts["written"] for name, counts in logs["types"].items()})


def test_what_a_stopped_sensor_had_spooled_is_delivered_by_the_next(weir, traffic, scan, expected, tmp_path):
    with Redis(tmp_path) as redis, live_cluster(weir, tmp_path, redis.settings | {"patience": "1s"}) as cluster:
        redis.stop()
        cluster.start("balancer", "balancer", "-r", traffic / "flows.pcap")
        cluster.finished()
        cluster.signal("sensor-1", signal.SIGTERM)
        assert cluster.processes.pop("sensor-1").wait(90) == 0
        redis.start()
        cluster.start("sensor", "sensor-1")
        cluster.until(lambda status: status["logs"]["written"] == expected.total(), "the spool")
        assert_all_arrived(redis.records(), expected)


def test_records_reach_eve_once_though_the_controller_is_killed_again_and_again(
    weir, traffic, scan, expected, tmp_path
):
    with live_cluster(weir, tmp_path, {}) as cluster:
        eve = tmp_path / "logs" / "eve.json"
        replay(cluster, traffic, seconds=5)
        for _ in range(2):
            size = eve.stat().st_size
            wait_for(lambda size=size: eve.stat().st_size > size + 50_000, "more records")
            cluster.kill("controller")
            cluster.start("controller", "controller")
        assert figures(cluster.finished()["logs"]) == all_written(expected.total())
        assert_same(records.logs(read_events(eve)), expected)
        assert cluster.detections() == scan.detections
