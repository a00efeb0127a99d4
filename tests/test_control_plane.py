"""A controller that is frozen or whose disk is stuck, and sensors that share a host."""

import fcntl
import os
import signal
import socket
import sqlite3
import subprocess
import urllib.error
import urllib.request
from contextlib import closing

import pytest
import test_faults
from conftest import Run, free_port, read_events, wait_for
from nodes import nonzero
from test_faults import assert_unharmed, metric

capture, cluster, expected, scan = test_faults.capture, test_faults.cluster, test_faults.expected, test_faults.scan


def health(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=10) as page:
            return page.read().decode()
    except urllib.error.HTTPError as error:
        return error.read().decode()


def freeze(cluster, name, in_a_transaction):
    """Stops a controller at a moment when it does, or does not, hold the store's write lock."""

    def is_frozen_so():
        cluster.signal(name, signal.SIGSTOP)
        os.waitpid(cluster.processes[name].pid, os.WUNTRACED)
        with closing(sqlite3.connect(cluster.folder / "logs" / "alerts.db", timeout=0)) as store:
            try:
                store.execute("BEGIN IMMEDIATE")
                is_locked = False
            except sqlite3.OperationalError:
                is_locked = True
        if is_locked != in_a_transaction:
            cluster.signal(name, signal.SIGCONT)
        return is_locked == in_a_transaction

    for _ in range(100_000):
        if is_frozen_so():
            return
    pytest.fail("the controller was never caught so")


@pytest.mark.parametrize("in_a_transaction", [False, True], ids=["anywhere else", "in a transaction"])
def test_a_frozen_controller_is_fenced_and_writes_nothing_more(cluster, capture, expected, in_a_transaction):
    logs, shown, port = cluster.folder / "logs", cluster.folder / "shown", free_port()
    cluster.start_etcd()
    cluster.start("controller", "controller", "--set", f"cluster.metrics_port={port}")
    cluster.start("sensor", "sensor-1")
    cluster.until(lambda status: status["settled"], "a plan")
    cluster.start("controller", "standby")
    cluster.until(lambda status: len(status["controllers"]) == 2, "the standby")
    with shown.open("w") as out:
        command = [cluster.weir, "alerts", "-l", logs, "-f", "--json", "-n", "9999"]
        cluster.processes["follower"] = subprocess.Popen(command, stdout=out)
    cluster.replay(capture)
    freeze(cluster, "controller", in_a_transaction)

    assert assert_unharmed(cluster, expected)["controllers"] == ["standby"]
    assert "going on with copies" in cluster.log("standby") or not in_a_transaction
    written = {name: (logs / name).read_bytes() for name in ("eve.json", "fast.log")}
    cluster.signal("controller", signal.SIGCONT)
    cluster.until(lambda status: status["controllers"] == ["standby", "controller"], "its return")
    wait_for(lambda: metric(port, "weir_controller_leader") == 0 and not list(logs.glob(".fenced-*")), "it to yield")
    assert {name: (logs / name).read_bytes() for name in written} == written
    wait_for(lambda: len(read_events(shown)) >= expected.total(), "the follower")
    assert shown.read_bytes() == written["eve.json"]

    cluster.kill("standby")
    assert assert_unharmed(cluster, expected)["controllers"] == ["controller"]
    assert cluster.ask("alerts", "--json").stdout.encode() == written["eve.json"]


def test_control_goes_on_while_the_collector_waits_for_its_disk(cluster, capture, expected):
    """A pipe that nobody reads stands in for the disk."""
    pipe = cluster.folder / "logs" / "fast.log"
    pipe.parent.mkdir()
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        cluster.start_all(sensors=1)
        cluster.start("balancer", "balancer", "-r", capture)
        cluster.until(lambda status: status["balancers"] and status["balancers"][0]["ended"], "the capture's end")
        cluster.start("sensor", "sensor-2")
        status = cluster.until(lambda status: status["settled"] and len(status["sensors"]) == 2, "a second sensor")
        assert status["alerts"] < expected.total() and not status["finished"]
        os.set_blocking(reader.fileno(), True)
        assert all(reader.readline() for _ in range(expected.total()))
        assert nonzero(cluster.finished()["degraded"]) == {}
    assert Run(0, "", "", pipe.parent).detections == expected


def test_with_one_port_hits_share_it_and_a_restart_does_not_wait_for_the_lease(cluster, capture, expected):
    cluster.config["cluster"]["lease"] = "10m"
    cluster.start_etcd()
    cluster.start("controller", "controller", "--set", f"cluster.port={free_port()}")
    cluster.start("sensor", "sensor-1")
    cluster.replay(capture, pps=1000)
    cluster.kill("controller")
    cluster.start("controller", "controller", "--set", f"cluster.port={free_port()}")
    assert assert_unharmed(cluster, expected)["controllers"] == ["controller"]


def test_a_controller_that_cannot_have_the_store_says_so(cluster):
    port = free_port()
    (cluster.folder / "logs").mkdir()
    folder = os.open(cluster.folder / "logs", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    cluster.start_etcd()
    cluster.start("controller", "controller", "--set", f"cluster.metrics_port={port}")
    cluster.until(lambda status: "in use by another weir" in "".join(status["faults"]), "the fault")
    wait_for(lambda: "in use by another weir" in health(port), "the health check to fail")
    os.close(folder)
    wait_for(lambda: health(port) == "ok\n", "it to pass")


def spool_and_die(cluster, capture, name):
    """The sensor inspects the capture while there is no controller, and is killed with its hits on disk."""
    port, own = free_port(), ["--set", f"sensor.state_dir={cluster.folder / 'state'}"]
    cluster.start("sensor", name, *own, "--set", f"cluster.metrics_port={port}")
    cluster.until(lambda status: any(it["name"] == name and it["buckets"] for it in status["sensors"]), "a plan")
    cluster.replay(capture, pps=1000)
    cluster.kill("controller")
    wait_for(lambda: metric(port, "weir_sensor_spooled_bytes"), "the spool")
    cluster.kill(name)
    cluster.start("controller", "controller")
    return next((cluster.folder / "state" / "spool").glob("*/*.hits")).parent


def about_spools(status):
    return [warning for warning in status["warnings"] if "may have left alerts" in warning]


def test_a_dead_sensors_spool_is_named_until_a_running_sensor_has_delivered_it(cluster, capture):
    cluster.start_etcd()
    cluster.start("controller", "controller")
    spool = spool_and_die(cluster, capture, "victim")
    status = cluster.until(about_spools, "the warning")
    assert f"sensor victim died and may have left alerts in the spool {socket.gethostname()}:{spool} (" in "".join(
        status["warnings"]
    )
    assert str(spool) in cluster.ask("status").stdout

    # The spool turns up only once the other sensor runs.
    aside = spool.rename(cluster.folder / "aside")
    cluster.start("sensor", "neighbour", "--set", f"sensor.state_dir={cluster.folder / 'state'}")
    status = cluster.until(lambda status: status["finished"] and not about_spools(status), "the neighbour")
    aside.rename(spool)
    wait_for(lambda: not spool.exists(), "the delivery")
    assert cluster.status()["alerts"] > status["alerts"]
    assert max(cluster.detections().values()) == 1


def test_sensors_of_one_host_get_different_names(cluster):
    host = socket.gethostname()

    def names(count):
        status = cluster.until(lambda it: it["settled"] and len(it["sensors"]) == count, "the sensors")
        return sorted(sensor["name"] for sensor in status["sensors"])

    cluster.start_etcd()
    cluster.start("controller", "controller")
    for number in range(3):
        own = ["--set", f"sensor.state_dir={cluster.folder / str(number // 2)}"]
        cluster.start("sensor", f"sensor-{number}", "--set", "cluster.name=null", *own)
    assert names(3) == [host, f"{host}-2", f"{host}-3"]
    assert cluster.ask("drain", host).returncode == 0
    assert names(2) == [f"{host}-2", f"{host}-3"]
