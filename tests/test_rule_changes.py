"""Pushes, rollbacks and reloads, and the accidents that they must survive."""

import json
import os
import signal
import sys

import pytest
import test_faults
import test_scan
from conftest import Run, finish, read_events, wait_for
from nodes import PINGS, RULES, nonzero
from test_scan import running, send, udp

capture, cluster, expected, scan = test_faults.capture, test_faults.cluster, test_faults.expected, test_faults.scan
tap = test_scan.tap

RULE = 'alert udp $HOME_NET any -> any 7000 (msg:"rule {0} (of many)"; content:"word{0}"; sid:{0}; rev:1;)\n'
MANY = "".join(RULE.format(sid) + "#" + RULE.format(sid + 500) for sid in range(100, 140))
RENUMBERED = RULES.replace("sid:4;", "sid:40;")


def push(cluster, text, *flags):
    (cluster.folder / "pushed.rules").write_text(text)
    return cluster.ask("rules", "push", cluster.folder / "pushed.rules", *flags)


def history(cluster):
    return json.loads(cluster.ask("rules", "history", "--json").stdout)


def start_controller(cluster, *flags):
    cluster.start_etcd()
    cluster.start("controller", "controller", *flags)
    return cluster.until(lambda status: status["rule_set"], "the controller")


def restart(cluster, *flags):
    cluster.kill("controller")
    cluster.start("controller", "controller", *flags)
    return cluster.until(lambda status: status["rule_set"], "the controller")


def test_a_damaged_file_that_removes_most_rules_is_pushed_only_by_force(cluster):
    cluster.rules.write_text(MANY)
    before = start_controller(cluster)["rule_set"]
    head = MANY[: MANY.index(RULE.format(105))]
    (cluster.folder / "empty.rules").touch()
    for text, more, cause in [
        (head + RULE.format(105)[:60], [], "pushed.rules:11: the file ends in the middle of a rule"),
        (head + "#" + RULE.format(605)[:60], [], "pushed.rules:11: the file ends in the middle of a rule"),
        (head + "ale", [], "pushed.rules:11: "),
        (head + "<html>503</html>\n", ["--dry-run"], "is not an action"),
        (head, [cluster.folder / "empty.rules"], "empty.rules is empty"),
    ]:
        done = push(cluster, text, *more)
        error = done.stderr.splitlines()[-1]
        assert done.returncode == 1 and "35 of the 40 rules in force" in error and cause in error
    slightly_cut = MANY[: MANY.index("sid:139")]
    assert "1 rule skipped" in push(cluster, slightly_cut, "--strict").stderr
    for text, counts in [(slightly_cut, "0 added, 1 removed"), (head, "0 added, 35 removed")]:
        done = push(cluster, text, "--dry-run")
        assert done.returncode == 0 and counts in done.stdout
    assert "and 25 more" in done.stdout and "removes 35 of the 40" in done.stderr
    assert (cluster.status()["rule_set"], len(history(cluster))) == (before, 1)
    assert push(cluster, head + "alert udp", "--force").returncode == 0
    assert cluster.status()["revision"]["rules"] == 5


def test_a_push_without_a_config_keeps_the_variables_and_tuning(cluster, capture, tmp_path):
    """The pings come from 10.2.0.1 onwards, 250 from each /24."""
    rule = 'alert udp $HOME_NET any -> any $PING_PORTS (content:"ping"; sid:{};)\n'
    (folder := tmp_path / "rules").mkdir()
    (folder / "a.rules").write_text("portvar PING_PORTS 7000\n" + rule.format(1) + rule.format(2))
    (folder / "threshold.config").write_text("suppress gen_id 1, sig_id 0, track by_src, ip 10.2.1.0/24\n")
    (disable := tmp_path / "disable.conf").write_text("2\n")
    start_controller(cluster, "-S", folder, "--var", "HOME_NET=10.2.0.0/23", "--disable", disable)
    cluster.start("sensor", "sensor-1")
    tuning = cluster.until(lambda status: status["settled"], "a plan")["tuning"]
    assert tuning["variables"] == {"HOME_NET": "10.2.0.0/23", "PING_PORTS": "7000"}
    assert [(file["purpose"], file["lines"]) for file in tuning["files"]] == [("disable", 1), ("threshold", 1)]
    disable.unlink()

    rules = "".join(map(rule.format, (1, 2, 3)))
    assert "1 added, 0 removed, 0 changed, 1 unchanged" in push(cluster, rules).stdout
    cluster.start("balancer", "balancer", "-r", capture)
    assert cluster.finished()["tuning"] == tuning
    sources = {(sid, source.rpartition(".")[0]) for sid, _, _, source, *_ in cluster.detections()}
    assert (sources, cluster.detections().total()) == ({(1, "10.2.0"), (3, "10.2.0")}, 500)

    named = push(cluster, rules, "--var", "HOME_NET=10.0.0.0/8", "--threshold", "/dev/null", "--dry-run").stdout
    assert "1:3 (addresses or ports, suppression)" in named and "(was 10.2.0.0/23)" in named
    assert "0 added" in named and "disable.conf, 1 line (kept)" in named
    reset = push(cluster, rules, "--reset-tuning", "--var", "PING_PORTS=7000", "--dry-run").stdout
    assert "1 added" in reset and "disable.conf, 1 line (dropped)" in reset


def test_rollbacks_go_back_step_by_step_and_outlast_the_controller(cluster, capture, expected):
    first = start_controller(cluster)["rule_set"]
    assert "no earlier rule set" in cluster.ask("rules", "rollback").stderr
    # More than the controller keeps of sets that no history names.
    for number in range(2, 9):
        assert push(cluster, RENUMBERED + RULE.format(100), "--var", f"HOME_NET=10.{number}.0.0/16").returncode == 0
    restart(cluster)
    for number in (7, 6):
        assert f"rolled back to revision {number}" in cluster.ask("rules", "rollback").stderr
    assert restart(cluster)["tuning"]["variables"] == {"HOME_NET": "10.6.0.0/16"}
    assert "no revision 77" in cluster.ask("rules", "rollback", 77).stderr
    assert "1 added, 2 removed" in cluster.ask("rules", "rollback", 1, "--dry-run").stdout

    cluster.start("sensor", "sensor-1", "--set", "cluster.max_message=128KiB")
    cluster.until(lambda status: status["settled"], "a plan")
    assert cluster.ask("rules", "rollback", 1).returncode == 0
    assert push(cluster, RULES + "".join(map(RULE.format, range(100, 4000)))).returncode == 1
    cluster.start("balancer", "balancer", "-r", capture)
    status = cluster.finished()
    assert (status["plan"]["rule_set"], status["revision"]["number"], cluster.detections()) == (first, 11, expected)
    entries = [(entry["number"], entry["restores"], entry["rejected"]) for entry in history(cluster)]
    assert len(entries) == 10 and entries[-4:] == [(9, 7, False), (10, 6, False), (11, 1, False), (12, None, True)]


def assert_switched_at_one_packet(found, expected):
    old, new = ([when for sid, when, *_ in found if sid == wanted] for wanted in (4, 40))
    assert max(old) < min(new) and len(old) + len(new) == PINGS
    assert {(4 if sid == 40 else sid, *rest): count for (sid, *rest), count in found.items()} == expected


def test_sigusr2_reloads_a_cluster_under_traffic_and_harms_no_node(cluster, capture, expected):
    cluster.start_all()
    cluster.start("controller", "standby")
    before = cluster.until(lambda status: len(status["controllers"]) == 2, "the standby")["rule_set"]
    cluster.rules.write_text(RULES[:170])
    cluster.signal("controller", signal.SIGUSR2)
    status = cluster.until(lambda status: "were not reloaded" in "".join(status["warnings"]), "the refusal")
    assert status["rule_set"] == before and "ends in the middle of a rule" in cluster.log("controller")

    cluster.rules.write_text(RENUMBERED)
    cluster.replay(capture, pps=300)
    cluster.until(lambda status: status["alerts"] > 0, "an alert of the old rules")
    for node in ("controller", "sensor-1", "balancer"):
        cluster.signal(node, signal.SIGUSR2)
    status = cluster.finished()
    assert (nonzero(status["degraded"]), nonzero(status["packets"]["dropped"]), status["warnings"]) == ({}, {}, [])
    assert_switched_at_one_packet(cluster.detections(), expected)
    assert "not for a sensor" in cluster.log("sensor-1") and "not for a balancer" in cluster.log("balancer")

    cluster.kill("controller")
    after = cluster.until(lambda status: status["controllers"] == ["standby"], "the takeover")
    assert (after["rule_set"], after["revision"]["occasion"]) == (status["rule_set"], "reload")


@pytest.mark.parametrize("threads", [1, 2])
def test_sigusr2_reloads_a_scan_while_its_flows_are_open(weir, capture, expected, tmp_path, threads):
    (rules := tmp_path / "a.rules").write_text(RULES)
    logs, packets = tmp_path / "logs", capture.read_bytes()
    argv = [weir, "scan", "-r", "-", "-S", rules, "--threads", threads]
    source, sink = os.pipe()
    os.write(sink, packets[:4096])
    with running(argv, logs, stdin=source) as (child, log), os.fdopen(sink, "wb") as feed:
        os.close(source)
        feed.write(packets[4096 : len(packets) // 2])
        feed.flush()
        wait_for(lambda: read_events(logs / "eve.json"), "an alert of the old rules")
        for text, outcome in [
            (RULES[:170], "4 of the 5 rules"),
            ("", "no rule could"),
            (RENUMBERED, "1 added, 1 removed"),
        ]:
            rules.write_text(text)
            child.send_signal(signal.SIGUSR2)
            wait_for(lambda outcome=outcome: outcome in log(), outcome)
        feed.write(packets[len(packets) // 2 :])
        feed.close()
        assert child.wait(60) == 0
    run = Run(0, "", "", logs)
    assert log().count("were not reloaded") == 2 and not nonzero(run.summary["degraded"])
    assert_switched_at_one_packet(run.detections, expected)


SCRAPE = "import sys, urllib.request as r; print(r.build_opener(r.ProxyHandler({})).open(sys.argv[1]).read().decode())"


def test_a_live_scan_serves_metrics_and_reloads_its_variables(weir, tap, tmp_path):
    (rules := tmp_path / "a.rules").write_text(RULE.format(1))
    config = {"cluster.metrics_port": 9400, "balancer.input.interfaces": ["tap"], "rules.vars.HOME_NET": "10.0.0.1"}
    (path := tmp_path / "weir.yaml").write_text(json.dumps(config))
    assert finish([*tap, "ip", "link", "set", "lo", "up"]).returncode == 0

    def shows(*lines):
        page = finish([*tap, sys.executable, "-c", SCRAPE, "http://127.0.0.1:9400/metrics"]).stdout
        return set(lines) <= set(page.splitlines())

    logs = tmp_path / "logs"
    with running([*tap, weir, "scan", "--af-packet", "-c", path, "-S", rules, "-f", "ip"], logs) as (child, log):
        send(tap, udp(b"word1"), count=3)
        wait_for(lambda: shows('weir_alerts_total{severity="3"} 3', "weir_sensor_rules 1"), "the metrics")
        path.write_text(json.dumps(config | {"rules.vars.HOME_NET": "10.0.0.2"}))
        child.send_signal(signal.SIGUSR2)
        wait_for(lambda: "1 changed" in log(), "the reload")
        send(tap, udp(b"word1"))
        send(tap, udp(b"word1", src="10.0.0.2"))
        totals = ['weir_rule_reloads_total{result="done"} 1', "weir_sensor_inspected_packets_total 5"]
        wait_for(lambda: shows(*totals, 'weir_alerts_total{severity="3"} 4'), "the new metrics")
    alerts = [(event["src_ip"], event["in_iface"]) for event in read_events(logs / "eve.json")]
    assert alerts == [("10.0.0.1", "tap")] * 3 + [("10.0.0.2", "tap")]
