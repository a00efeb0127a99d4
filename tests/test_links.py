"""Links that come up late or fail, and balancers that pause, stop and restart, on live traffic."""

import signal
from collections import Counter

import pytest
from conftest import wait_for
from nodes import FLOWS, PACKETS, PINGS, nonzero, write_traffic
from sites import open_site

ALERTS = {1: FLOWS, 3: FLOWS, 4: PINGS, 5: PINGS // 7}
HALF = PACKETS // 2


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return write_traffic(tmp_path_factory.mktemp("traffic") / "open-flows.pcap")


@pytest.fixture
def site(weir, tmp_path):
    with open_site(weir, tmp_path) as site:
        yield site


def assert_all_alerts(site):
    alerts = site.until_alerts(sum(ALERTS.values()))
    assert Counter(alert["alert"]["signature_id"] for alert in alerts) == ALERTS
    status = site.until_accounted(PACKETS)
    assert nonzero(status["packets"]["dropped"]) == {}
    return status


def states(status):
    return {sensor["name"]: sensor["state"] for sensor in status["sensors"]}


def test_a_sensor_gets_traffic_only_once_its_link_works(site, capture):
    site.start_all(sensors=1)
    site.tap()
    site.add_host("late")
    site.cut_link("late")
    site.start("sensor", "late")
    with site.sending(capture, 0, HALF, pps=400):
        status = site.until(lambda status: status.get("faults") or states(status).get("late") == "active", "a fault")
    assert states(status)["late"] == "joining"
    assert "balancer balancer cannot reach sensor late" in status["faults"][0]
    wait_for(lambda: all("cannot reach sensor late" in site.health(host) for host in ("controller", "late")), "health")
    site.mend_link("late")
    site.until(lambda status: states(status)["late"] == "active" and not status["faults"], "it to join")
    site.send(capture, HALF, PACKETS)
    assert nonzero(assert_all_alerts(site)["degraded"]) == {}
    wait_for(lambda: not any(map(site.health, ("controller", "balancer", "late"))), "health")


def test_a_link_that_fails_is_named_and_is_no_death(site, capture):
    site.config["controller"]["link_timeout"] = "6s"
    site.start_all(sensors=2)
    site.tap()
    site.send(capture, 0, HALF)
    site.until_accounted(HALF)
    site.cut_link("sensor-2")
    with site.sending(capture, HALF, PACKETS):
        wait_for(lambda: all(map(site.health, ("controller", "balancer", "sensor-2"))), "health to fail")
    assert "sensor-2" in site.health("controller")
    status = site.until_accounted(PACKETS)
    assert list(nonzero(status["packets"]["dropped"])) == ["link_lost"]
    assert (status["degraded"]["sensors_unreachable"], status["degraded"]["sensors_died"]) == (1, 0)
    assert [sensor["buckets"] for sensor in status["sensors"] if sensor["name"] == "sensor-1"] == [4096]


def test_a_tap_that_is_down_is_a_fault_until_it_is_back(site, capture):
    site.start_all(sensors=1)
    site.tap()
    site.network.ip("balancer", "link set tap0-feed down")
    wait_for(lambda: all("tap0" in site.health(host) for host in ("controller", "balancer")), "health to fail", 20)
    assert "fault       balancer balancer: " in site.ask("status").stdout
    site.network.ip("balancer", "link set tap0-feed up")
    wait_for(lambda: not any(map(site.health, ("controller", "balancer"))), "health")
    site.send(capture, 0, PACKETS)
    assert_all_alerts(site)


def test_a_plan_holds_no_more_sensors_than_the_balancer_has_ports(site):
    site.config["link"] = {"kind": "vhost", "sockets": site.sockets}
    site.config["balancer"] = {"input": {"devices": [f"net_null{number},no-rx=1" for number in range(31)]}}
    site.start_all(sensors=1)
    site.start("balancer", "balancer", "--set", "link.dpdk_arguments=[-m, '4096']")
    site.until_tapped()
    site.start("sensor", "surplus")
    status = site.until(lambda status: status.get("faults") or states(status).get("surplus") == "active", "a fault")
    assert states(status) == {"sensor-1": "active", "surplus": "joining"}
    assert "cannot reach sensor surplus" in status["faults"][0]


def test_what_a_paused_balancer_sends_too_late_does_not_stay_in_flight(site, capture):
    site.config["cluster"]["lease"] = "2s"
    site.start_all(sensors=1)
    epoch = site.tap()["plan"]["epoch"]
    site.signal("balancer", signal.SIGSTOP)
    site.send(capture, 0, PACKETS)
    site.until(lambda status: status["settled"] and status["plan"]["epoch"] > epoch, "a plan without it")
    site.signal("balancer", signal.SIGCONT)
    status = site.until_accounted(PACKETS)
    assert status["degraded"]["balancers_died"] == 1


def test_a_balancer_that_is_stopped_has_left_and_lost_nothing(site, capture):
    site.start_all(sensors=1)
    site.tap()
    site.send(capture, 0, HALF)
    site.until_accounted(HALF)
    site.signal("balancer", signal.SIGTERM)
    assert site.processes["balancer"].wait(60) == 0
    status = site.until(lambda status: status["balancers"][0]["state"] in ("left", "died"), "it to be gone")
    assert status["balancers"][0]["state"] == "left"
    site.tap()
    site.send(capture, HALF, PACKETS)
    assert nonzero(assert_all_alerts(site)["degraded"]) == {}


def test_after_a_restart_of_everything_no_packet_goes_to_the_dead(site, capture):
    # With leases this long, the test would time out if the dead sensors' had to end.
    site.start_etcd()
    site.start("controller", "controller")
    for name in ("sensor-1", "sensor-2"):
        site.start("sensor", name, "--set", "cluster.lease=10m")
    site.until(lambda status: status["settled"] and len(status["sensors"]) == 2, "the sensors")
    site.tap()
    for name in list(site.processes):
        site.kill(name)
    site.start_etcd()
    site.start("balancer", "balancer", "-i", "tap0")
    wait_for(lambda: site.log("balancer").count("following plan") == 2, "the old plan")
    with site.sending(capture, 0, PACKETS):
        site.start("controller", "controller")
        site.start("sensor", "sensor-1")
    assert states(assert_all_alerts(site)) == {"sensor-1": "active"}


def test_a_name_that_two_sensors_share_drains_neither(site):
    site.start_all(sensors=1)
    site.start("sensor", "twin", "--set", "cluster.name=sensor-1")
    twins = site.until(lambda status: [one["state"] for one in status["sensors"]] == ["active"] * 2, "both")["sensors"]
    refusal = site.ask("drain", "sensor-1", "--force")
    assert refusal.returncode != 0 and all(twin["id"] in refusal.stderr for twin in twins)
    assert site.ask("drain", twins[0]["id"]).returncode == 0
    assert [sensor["id"] for sensor in site.status()["sensors"]] == [twins[1]["id"]]


def test_a_link_of_jumbo_frames_fits_in_the_locked_memory_of_a_rootless_container(site):
    site.start_all(sensors=1)
    site.network.ip("balancer", "link set link0 mtu 9000")
    confined = ["prlimit", f"--memlock={8 << 20}", "setpriv", "--bounding-set=-ipc_lock"]
    site.spawn("balancer", *confined, site.weir, "balancer", "-c", site.folder / "weir.yaml", "-i", "tap0")
    site.until_tapped()
    assert "/9000" in site.log("balancer")
