"""Real nodes and a real etcd, with some of them killed, stopped or refused."""

import json
import shutil
import signal
import tempfile
import time
import urllib.request

import pytest
from conftest import finish, free_port, need, wait_for
from nodes import FLOWS, PACKETS, PINGS, RULES, Cluster, assert_adds_up, nonzero, write_traffic


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return write_traffic(tmp_path_factory.mktemp("traffic") / "open-flows.pcap")


@pytest.fixture(scope="module")
def scan(inspect, tmp_path_factory):
    rules = tmp_path_factory.mktemp("rules") / "test.rules"
    rules.write_text(RULES)
    return lambda capture: inspect("scan", "-r", capture, "-S", rules, "--threads", 1)


@pytest.fixture(scope="module")
def expected(scan, capture):
    run = scan(capture)
    assert run.sids == {1: FLOWS, 3: FLOWS, 4: PINGS, 5: PINGS // 7}
    return run.detections


@pytest.fixture
def cluster(weir, tmp_path):
    need("etcd")
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as sockets:  # their paths must be short
        cluster = Cluster(weir, tmp_path, sockets)
        yield cluster
        cluster.close()


def assert_unharmed(cluster, expected, packets=PACKETS):
    status = cluster.finished()
    assert (nonzero(status["degraded"]), nonzero(status["packets"]["dropped"])) == ({}, {})
    assert status["packets"]["inspected"] == status["packets"]["received"] == packets
    assert cluster.detections() == expected
    return status


def metric(port, name):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=10) as page:
        lines = page.read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.split("{")[0].split()[0] == name)


@pytest.mark.parametrize("victims", [["controller"], ["etcd"], ["controller", "etcd"]], ids="+".join)
def test_inspection_outlives_the_control_path_and_each_alert_arrives_once(cluster, capture, expected, victims):
    port = free_port()
    cluster.start_all(sensors=1)
    cluster.start("sensor", "watched", "--set", f"cluster.metrics_port={port}")
    cluster.until(lambda status: status["settled"] and len(status["sensors"]) == 2, "the second sensor")
    cluster.replay(capture)
    for victim in victims:
        cluster.kill(victim)
    before = metric(port, "weir_sensor_inspected_packets_total")
    wait_for(lambda: metric(port, "weir_sensor_inspected_packets_total") > before + 400, "inspection to go on")
    if "etcd" in victims:
        cluster.start_etcd()
    if "controller" in victims:
        cluster.start("controller", "controller")
    assert_unharmed(cluster, expected)


def test_leases_that_run_out_while_etcd_hangs_cost_nothing(cluster, capture, expected):
    cluster.start_all()
    cluster.replay(capture)
    cluster.signal("etcd", signal.SIGSTOP)
    time.sleep(7)
    cluster.signal("etcd", signal.SIGCONT)
    assert len(assert_unharmed(cluster, expected)["sensors"]) == 2


def test_only_one_controller_acts_and_a_standby_takes_over(cluster, capture, expected):
    port = free_port()
    cluster.start_all()
    cluster.start("controller", "standby", "--set", f"cluster.metrics_port={port}")
    cluster.until(lambda status: status["controllers"] == ["controller", "standby"], "the standby")
    cluster.replay(capture)
    assert metric(port, "weir_controller_leader") == 0
    cluster.kill("controller")
    assert assert_unharmed(cluster, expected)["controllers"] == ["standby"]
    wait_for(lambda: metric(port, "weir_alerts_total") == expected.total(), "the standby's metrics")


def test_policy_drain_and_sigterm_move_open_flows(cluster, capture, expected):
    cluster.start_all(sensors=3)
    cluster.replay(capture, pps=400)
    assert "rule-split, 1 group of 3 shards" in cluster.ask("policy", "rule-split").stdout
    assert "1 group of 2 shards" in cluster.ask("drain", "sensor-1").stdout
    cluster.signal("sensor-2", signal.SIGTERM)
    assert [cluster.processes[name].wait(60) for name in ("sensor-1", "sensor-2")] == [0, 0]
    assert "last sensor" in cluster.ask("drain", "sensor-3").stderr
    assert "there are: sensor-3" in cluster.ask("drain", "nobody").stderr
    assert assert_unharmed(cluster, expected)["buckets_moved"] > 0
    assert "sensor-2 drained" in cluster.ask("status").stdout


def test_a_killed_sensor_is_replaced_and_its_packets_are_counted(cluster, capture, expected):
    cluster.start_all()
    cluster.replay(capture, pps=300)
    cluster.kill("sensor-2")
    status = cluster.finished()
    assert [(sensor["name"], sensor["buckets"]) for sensor in status["sensors"]] == [("sensor-1", 4096)]
    assert_adds_up(status["packets"], PACKETS)
    assert status["packets"]["dropped"]["sensor_died"] > 0
    assert status["degraded"]["sensors_died"] == 1
    assert max(cluster.detections().values()) == 1


def test_a_sensor_that_was_given_up_comes_back_as_a_new_one(cluster, capture):
    cluster.start_all()
    cluster.replay(capture, pps=200)
    cluster.signal("sensor-2", signal.SIGSTOP)
    cluster.until(lambda status: status["settled"] and len(status["sensors"]) == 1, "its death")
    cluster.signal("sensor-2", signal.SIGCONT)
    status = cluster.until(lambda status: status["finished"] and len(status["sensors"]) == 2, "its return")
    assert [sensor["state"] for sensor in status["sensors"]] == ["active", "active"]
    assert_adds_up(status["packets"], PACKETS)
    assert max(cluster.detections().values()) == 1


def test_a_restarted_balancer_resumes_the_plan_without_a_controller(cluster, capture, scan, tmp_path):
    second = write_traffic(tmp_path / "second.pcap", network=11)
    cluster.start_all()
    cluster.replay(capture)
    epoch = cluster.status()["plan"]["epoch"]
    cluster.kill("controller")
    cluster.kill("balancer")
    port = free_port()
    cluster.start("balancer", "balancer", "-r", second, "--set", f"cluster.metrics_port={port}")
    wait_for(lambda: cluster.log("balancer").count("started") >= 2, "the balancer")
    wait_for(lambda: metric(port, "weir_balancer_sent_packets_total") == PACKETS, "its packets")
    cluster.start("controller", "controller")
    assert cluster.finished()["plan"]["epoch"] == epoch
    # Time cannot run back to the start of the second capture, so its alerts have later times.
    found = [(sid, *rest) for sid, _, *rest in cluster.detections().elements() if rest[1].startswith("11.")]
    wanted = [(sid, *rest) for sid, _, *rest in scan(second).detections.elements()]
    assert sorted(found) == sorted(wanted)


def test_two_balancers_feed_one_cluster(cluster, capture, expected, scan, tmp_path):
    second = write_traffic(tmp_path / "second.pcap", network=11)
    cluster.config["controller"] = {"start_with": 2}
    cluster.start_etcd()
    cluster.start("controller", "controller")
    cluster.start("balancer", "east", "-r", capture)
    cluster.start("balancer", "west", "-r", second)
    cluster.until(lambda status: len(status["balancers"]) == 2, "both balancers")
    for name in ("sensor-1", "sensor-2"):
        cluster.start("sensor", name)
    assert_unharmed(cluster, expected + scan(second).detections, 2 * PACKETS)


def test_pushed_rules_take_over_at_one_packet_and_outlast_the_controller(cluster, capture, expected, tmp_path):
    pushed = tmp_path / "pushed.rules"
    pushed.write_text(RULES.replace("sid:4;", "sid:40;"))
    cluster.start_all()
    cluster.replay(capture, pps=300)
    cluster.until(lambda status: status["alerts"] > 0, "an alert of the old rules")
    assert cluster.ask("rules", "push", pushed).returncode == 0
    rule_set = cluster.finished()["plan"]["rule_set"]
    found = cluster.detections()
    old, new = ([when for sid, when, *_ in found if sid == wanted] for wanted in (4, 40))
    assert max(old) < min(new)
    assert {(4 if sid == 40 else sid, *rest): count for (sid, *rest), count in found.items()} == expected
    cluster.kill("controller")
    cluster.start("controller", "controller")
    assert cluster.finished()["rule_set"] == rule_set


def test_rules_that_fail_on_one_sensor_change_nothing(cluster, capture, expected, tmp_path):
    large = tmp_path / "large.rules"
    large.write_text("".join(f'alert udp any any -> any any (content:"ping"; sid:{n};)\n' for n in range(100, 9000)))
    cluster.start_all(sensors=1)
    cluster.start("sensor", "small", "--set", "cluster.max_message=128KiB")
    cluster.replay(capture)
    done = cluster.ask("rules", "push", large)
    assert done.returncode != 0
    assert "nothing was changed" in done.stderr and "small" in done.stderr and "max_message" in done.stderr
    assert_unharmed(cluster, expected)


def test_a_node_with_a_wrong_key_is_refused_and_told_so(cluster, tmp_path):
    cluster.start_all(sensors=1)
    theirs = tmp_path / "theirs"
    theirs.mkdir()
    shutil.copy(tmp_path / "keys" / "allowed.keys", theirs)
    assert finish([cluster.weir, "keygen", theirs]).returncode == 0
    wrong = ["--set", f"cluster.key={theirs / 'node.key'}"]
    cluster.start("sensor", "stranger", *wrong)
    assert cluster.processes["stranger"].wait(60) != 0
    assert "refused our key" in cluster.log("stranger")
    assert "refused our key" in cluster.ask("policy", "rule-split", *wrong).stderr
    assert "without a key" in cluster.ask("status", "--set", "cluster.key=null").stderr
    assert "lacks key" in cluster.log("controller")
    status = cluster.status()
    assert ([sensor["name"] for sensor in status["sensors"]], status["policy"]) == (["sensor-1"], "flow-split")


def key_for(cluster, name, role):
    """The flags with which a command or a node uses a new key."""
    keys = cluster.folder / "keys"
    done = finish([cluster.weir, "keygen", keys, name, "--role", role])
    assert done.returncode == 0, done.stderr
    return ["--set", f"cluster.key={keys / name}.key"]


def relist(cluster, name, role):
    """Gives a key another role, or with None takes it off the list."""
    allowed = cluster.folder / "keys" / "allowed.keys"
    lines = allowed.read_text().splitlines()
    (own,) = (line for line in lines if line.endswith(f"# {name}"))
    lines.remove(own)
    allowed.write_text("\n".join(lines + [f"{own.split()[0]} {role} # {name}"] * bool(role)))


def test_a_node_s_key_runs_the_cluster_but_only_an_admin_s_steers_it(cluster, capture, expected, tmp_path):
    relist(cluster, "node", "node")
    viewer, admin = key_for(cluster, "wall", "viewer"), key_for(cluster, "alice", "admin")
    more = tmp_path / "more.rules"
    more.write_text(RULES + 'alert udp any any -> any 9 (content:"never"; sid:9;)')
    cluster.start_all()
    cluster.replay(capture)
    assert cluster.ask("rules", "push", more, *admin).returncode == 0
    before = cluster.status()
    for role, key in ("node", []), ("viewer", viewer):
        commands = ["rules", "push", cluster.rules], ["rules", "rollback"], ["drain", "sensor-1"], ["policy", "auto"]
        for command in commands:
            done = cluster.ask(*command, *key)
            assert done.returncode != 0 and f"the role {role} may not" in done.stderr, done.stderr
        assert cluster.ask("status", *key).returncode == cluster.ask("rules", "history", *key).returncode == 0
    for role, flags in ("sensor", []), ("balancer", ["-r", capture]):
        cluster.start(role, f"viewing-{role}", *viewer, *flags)
        assert cluster.processes[f"viewing-{role}"].wait(60) != 0
        assert "role" in cluster.log(f"viewing-{role}")
    after = assert_unharmed(cluster, expected)
    assert (after["rule_set"], after["policy"], len(after["sensors"])) == (before["rule_set"], "flow-split", 2)


@pytest.mark.parametrize("role", [None, "viewer"], ids=["removed", "demoted"])
def test_a_key_that_is_no_longer_allowed_loses_its_connections_and_others_lose_nothing(
    cluster, capture, expected, role
):
    cluster.start_all(sensors=1)
    assert cluster.ask("policy", "grid:1x1").returncode == 0
    cluster.start("sensor", "spare", *key_for(cluster, "spare", "node"))
    cluster.until(lambda status: status["settled"] and len(status["sensors"]) == 2, "the spare")
    cluster.replay(capture, pps=250)
    relist(cluster, "spare", role)
    assert cluster.processes["spare"].wait(30) != 0
    assert ("role" if role else "refused our key") in cluster.log("spare")
    assert cluster.finished()["packets"]["inspected"] == PACKETS
    assert cluster.detections() == expected


def test_a_sensor_leaves_a_controller_whose_key_is_taken_off_its_list(cluster, tmp_path):
    own = key_for(cluster, "north", "node")
    theirs = shutil.copy(tmp_path / "keys" / "allowed.keys", tmp_path / "north.keys")
    cluster.start_all(sensors=1)
    cluster.start("sensor", "north", *own, "--set", f"cluster.allowed_keys={theirs}")
    cluster.until(lambda status: status["settled"] and len(status["sensors"]) == 2, "the second sensor")
    theirs.write_text("")
    assert cluster.processes["north"].wait(30) != 0
    assert "north.keys lacks its key" in cluster.log("north")


def certificate(folder, name, *signed_by):
    key, cert = folder / f"{name}.key", folder / f"{name}.pem"
    curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/O={name}"]
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    signing = ["-CA", signed_by[0], "-CAkey", signed_by[1], *leaf] if signed_by else []
    done = finish(["openssl", "req", "-x509", "-days", 1, *curve, *signing, "-keyout", key, "-out", cert])
    assert done.returncode == 0, done.stderr
    return str(cert), str(key)


def test_etcd_with_tls_and_a_password(cluster, tmp_path):
    need("openssl", "etcdctl")
    authority = certificate(tmp_path, "authority")
    server, client = (certificate(tmp_path, name, *authority) for name in ("server", "client"))
    (tmp_path / "password").write_text("open sesame\n")
    (tmp_path / "guess").write_text("close sesame\n")
    cluster.url = cluster.url.replace("http:", "https:")
    cluster.config["cluster"] |= {"etcd_ca": authority[0], "etcd_cert": client[0], "etcd_key": client[1]}
    cluster.config["cluster"] |= {"etcd_user": "weir", "etcd_password_file": str(tmp_path / "password")}
    tls = [f"--cert-file={server[0]}", f"--key-file={server[1]}", f"--trusted-ca-file={authority[0]}"]
    cluster.start_etcd(*tls, "--client-cert-auth", "--bcrypt-cost=4")
    etcdctl = ["etcdctl", "--endpoints", cluster.url, "--cacert", authority[0], "--cert", client[0], "--key", client[1]]
    wait_for(lambda: finish([*etcdctl, "endpoint", "health"]).returncode == 0, "etcd")
    for command in (
        ["user", "add", "root:only for this test"],
        ["user", "grant-role", "root", "root"],
        ["role", "add", "weir"],
        ["role", "grant-permission", "weir", "--prefix", "readwrite", "/weir/"],
        ["user", "add", "weir:open sesame"],
        ["user", "grant-role", "weir", "weir"],
        ["auth", "enable"],
    ):
        done = finish([*etcdctl, *command])
        assert done.returncode == 0, done.stderr

    cluster.start("controller", "controller")
    cluster.start("sensor", "sensor-1")
    cluster.until(lambda status: status["settled"] and status["rules"]["loaded"] == 5, "a plan")
    assert "password" in cluster.ask("status", "--set", f"cluster.etcd_password_file={tmp_path / 'guess'}").stderr
    other = certificate(tmp_path, "other")[0]
    assert "certificate" in cluster.ask("status", "--set", f"cluster.etcd_ca={other}").stderr


def test_the_controller_lists_every_node_for_prometheus(cluster):
    port = free_port()
    cluster.start_etcd()
    cluster.start("controller", "controller", "--set", f"cluster.metrics_port={port}")
    cluster.start("sensor", "sensor-1")
    cluster.until(lambda status: status["settled"], "a plan")
    wait_for(lambda: metric(port, "weir_plan_info") == 1, "the plan's metrics")
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/targets", timeout=10) as page:
        targets = {group["labels"]["node"]: group["targets"][0] for group in json.load(page)}
    assert sorted(targets) == ["controller", "sensor-1"]
    assert metric(targets["sensor-1"].split(":")[1], "weir_sensor_workers") == 1
