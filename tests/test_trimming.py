"""Trimming: few bytes on the links, and still the alerts and records of `weir scan`."""

import os
import sys
import tempfile

import pytest
import records
from conftest import finish, need
from nodes import Cluster, nonzero

RULES = """
alert http any any -> any any (file.data; content:"weir-bulk"; sid:1;)
alert tls any any -> any any (tls.sni; content:"cdn"; sid:2;)
alert tcp any 443 -> any any (flags:PA; tcpv4-csum:valid; stream_size:server,>,40000; sid:3;)
alert udp any 443 -> any any (content:"|aa bb|"; sid:4;)
"""
SCHEDULE = ["--at", "25:add", "--at", "50:drain", "--at", "70:policy=rule-split", "--at", "75:policy=flow-split"]


@pytest.fixture(scope="module")
def bulk(shared, tmp_path_factory):
    """The flags for long transfers, most of them encrypted, of which some reuse the ports of others."""
    need("etcd")
    folder = tmp_path_factory.mktemp("bulk")
    made = finish([sys.executable, shared / "traffic" / "make-bulk", folder / "bulk.pcap", "--megabytes=12"])
    assert made.returncode == 0, made.stderr
    (folder / "test.rules").write_text(RULES)
    return ["-r", folder / "bulk.pcap", "-S", folder / "test.rules", "--logs", "all"]


@pytest.fixture(scope="module")
def scan(inspect, bulk):
    run = inspect("scan", *bulk, "--threads", 1, "--set", "balancer.trim=true")
    assert run.sids.keys() == {1, 2, 3, 4}
    return run


def assert_same_events(found, expected):
    records.assert_same(records.alerts(found), records.alerts(expected))
    records.assert_same(records.logs(found), records.logs(expected))


def share_on_links(lab, scan):
    assert_same_events(lab.events, scan.events)
    assert nonzero(lab.summary["degraded"]) == {}
    return sum(sensor["link_bytes"] for sensor in lab.summary["sensors"]) / lab.summary["bytes"]


def test_a_resized_lab_sends_little_more_than_headers_of_tls(inspect, bulk, scan):
    lab = inspect("lab", *bulk, "--sensors", 2, "--threads", 2, *SCHEDULE)
    assert share_on_links(lab, scan) < 0.45
    assert lab.summary["balancer"]["trimmed_bytes"] > 0.65 * lab.summary["bytes"]


def test_it_can_be_switched_off(inspect, bulk, scan):
    lab = inspect("lab", *bulk, "--sensors", 1, "--set", "balancer.trim=false")
    assert share_on_links(lab, scan) > 1
    assert lab.summary["balancer"]["trimmed_packets"] == 0


def test_quic_is_trimmed_for_those_who_give_up_raw_rules_on_it(inspect, bulk, scan):
    setting = ["--set", "app.inspect_encrypted_quic=false"]
    blind = inspect("scan", *bulk, *setting, "--threads", 1)
    assert blind.sids[4] < scan.sids[4] / 2
    assert share_on_links(inspect("lab", *bulk, *setting, "--sensors", 2), blind) < 0.25


def test_shards_trim_before_and_after_a_rule_push_and_status_shows_it(weir, bulk, scan, tmp_path):
    def trimmed(status):
        return sum(balancer["trimmed_bytes"] for balancer in status["balancers"])

    capture, pipe = bulk[1].read_bytes(), tmp_path / "pipe"
    os.mkfifo(pipe)
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as sockets:  # their paths must be short
        cluster = Cluster(weir, tmp_path, sockets)
        cluster.rules.write_text(RULES)
        cluster.config |= {"logs": {"types": "all"}, "controller": {"policy": "rule-split", "start_with": 2}}
        try:
            cluster.start_all()
            cluster.start("balancer", "balancer", "-r", pipe)
            with pipe.open("wb") as tap:
                tap.write(capture[: len(capture) // 2])
                before = cluster.until(trimmed, "trimming")
                cluster.rules.write_text(RULES + 'alert tcp any any -> any any (content:"never sent"; sid:5;)\n')
                assert cluster.ask("rules", "push", cluster.rules).returncode == 0
                pushed = cluster.until(lambda it: it["settled"] and it["plan"] != before["plan"], "the new rules")
                tap.write(capture[len(capture) // 2 :])
            status = cluster.finished()
            assert trimmed(status) > max(trimmed(pushed), 0.65 * status["bytes"])
            assert (nonzero(status["degraded"]), nonzero(status["packets"]["dropped"])) == ({}, {})
            assert "kept off the links" in " ".join(cluster.ask("status").stdout.split())
            assert_same_events(records.in_folder(tmp_path / "logs"), scan.events)
        finally:
            cluster.close()
