"""Sensors join and leave under paced traffic, and nothing is lost. `make test-scaling` repeats this."""

import os
import signal

import pytest
from conftest import finish
from nodes import nonzero
from sites import open_site

PPS = 30000
repeated = pytest.mark.parametrize("attempt", range(int(os.environ.get("RUNS", 1))))


@pytest.fixture(scope="module")
def demo(weir, inspect, tmp_path_factory):
    """A capture, its rules, and what one thread finds."""
    folder = tmp_path_factory.mktemp("demo")
    capture, rules = folder / "demo.pcap", folder / "demo.rules"
    done = finish([weir, "gen", "--demo", 20, "--flows", 8000, "-o", capture, "--demo-rules", rules])
    assert done.returncode == 0, done.stderr
    return capture, rules, inspect("scan", "-r", capture, "-S", rules, "--threads", 1)


@repeated
def test_a_lab_loses_nothing(inspect, demo, attempt):
    capture, rules, scan = demo
    schedule = ["--at", "20:add", "--at", "50:add", "--at", "80:drain"]
    lab = inspect("lab", "-r", capture, "-S", rules, "--sensors", 1, "--pps", PPS, *schedule)
    assert (nonzero(lab.summary["packets"]["dropped"]), nonzero(lab.summary["degraded"])) == ({}, {})
    assert lab.detections == scan.detections


@repeated
def test_hosts_on_a_bridge_lose_nothing(weir, demo, tmp_path, attempt):
    """Unlike a lab's, this capture does not wait for a change to be prepared."""
    capture, rules, scan = demo
    total = scan.summary["packets"]["received"]
    with open_site(weir, tmp_path) as site:
        site.config["rules"]["files"] = [str(rules)]
        for host in ("sensor-2", "sensor-3"):
            site.add_host(host)
        site.start_all(sensors=1)
        site.start("balancer", "balancer", "-r", capture, "--pps", PPS)

        def reach(percent):
            site.until(lambda status: status["packets"]["received"] >= total * percent // 100, f"{percent}%")

        for percent, name in ((20, "sensor-2"), (50, "sensor-3")):
            reach(percent)
            site.start("sensor", name)
        site.until(lambda status: [sensor["state"] for sensor in status["sensors"]] == ["active"] * 3, "all three")
        reach(80)
        site.signal("sensor-3", signal.SIGTERM)
        status = site.until(lambda status: status["finished"] and len(status["sensors"]) == 2, "the end")
        assert (nonzero(status["packets"]["dropped"]), nonzero(status["degraded"])) == ({}, {})
        assert sum(sensor["packets"] > 0 for sensor in status["sensors"]) == 2
        assert site.detections() == scan.detections
