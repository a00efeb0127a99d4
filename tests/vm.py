"""docs/production.md, followed in a virtual machine with PCI NICs: `make test-vm`. The tests build on each other.

It needs a release build and a core to itself: with less, the nodes' calls to etcd time out.
Every `sh` block of that page is run as it is. The only addition is SLOW, for an emulated processor.
"""

import json
import os
import re
import shutil
import struct
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest
from conftest import ROOT, finish, need
from machine import PATIENCE, Machine

IMAGES = ROOT / "out" / "vm"
CONFIG = "/etc/weir/weir.yaml"
PER_SECOND = 400
SLOW = """
cluster.lease: 30s
balancer.heartbeat: 100ms
sensor.overload.shed: []
"""
FIELDS = ("proto", "src_ip", "src_port", "dest_ip", "dest_port")


def succeed(*argv):
    done = finish(argv, timeout=3600)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def frames_of(capture):
    data, at = capture.read_bytes(), 24
    while at < len(data):
        (length,) = struct.unpack_from("<I", data, at + 8)
        yield data[at + 16 : at + 16 + length]
        at += 16 + length


def detections(alerts):
    return Counter((alert["alert"]["signature_id"], *map(alert.get, FIELDS)) for alert in alerts)


@pytest.fixture(scope="module")
def demo(weir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    files = ["-o", folder / "demo.pcap", "--demo-rules", folder / "demo.rules"]
    succeed(weir, "gen", "--demo", "--flows=150", f"--pps={PER_SECOND}", *files)
    return folder


@pytest.fixture(scope="module")
def machine(weir, demo):
    need("qemu-system-x86_64", "mke2fs", "dpkg-shlibdeps")
    assert os.geteuid() == 0, "making the machine's disk needs root"
    with tempfile.TemporaryDirectory(prefix="weir-vm-", dir="/tmp") as folder:
        home = Path(folder, "home")
        package = succeed(ROOT / "deploy" / "debian" / "build", weir, home).strip()
        shutil.copy(demo / "demo.rules", home)
        succeed(ROOT / "tests" / "machine" / "make-image", package, IMAGES)
        machine = Machine(IMAGES, home, Path(folder))
        try:
            machine.boot()
            yield machine
        finally:
            machine.close()


def until(machine, holds, what):
    deadline = time.monotonic() + PATIENCE
    while True:
        answers, printed = machine.attempt("sudo weir status --json --log-level=error")
        if answers and holds(status := json.loads(printed)):
            return status
        assert time.monotonic() < deadline, f"gave up waiting for {what}: {printed}\n{machine.journal()}"
        time.sleep(3)


def active_queues(status):
    return [balancer for balancer in status["balancers"] if balancer["state"] == "active"]


def running(machine, queues):
    def is_whole(status):
        following = [queue["epoch"] for queue in active_queues(status)]
        has_sensor = status["settled"] and status["plan"] and status["plan"]["groups"]
        return has_sensor and following == [status["plan"]["epoch"]] * queues and not status["faults"]

    return until(machine, is_whole, "a plan with every node")


def check_tap(machine, inspect, demo, tap, queues):
    """Sends the demo's traffic, and expects all of it inspected, with the alerts of `weir scan`."""
    expected = detections(inspect("scan", "-r", demo / "demo.pcap", "-S", demo / "demo.rules").alerts)
    assert len({sid for sid, *_ in expected}) >= 10
    frames = list(frames_of(demo / "demo.pcap"))
    before = running(machine, queues)
    machine.send(tap, frames, PER_SECOND)
    packets, alerts = before["packets"]["inspected"] + len(frames), before["alerts"] + expected.total()
    after = until(machine, lambda now: now["packets"]["inspected"] >= packets and now["alerts"] >= alerts, "alerts")
    assert (after["packets"]["inspected"], after["alerts"]) == (packets, alerts)
    eve = machine.run(f"sudo tail -n {expected.total()} /var/log/weir/eve.json")
    assert detections(map(json.loads, eve.splitlines())) == expected
    shares = [queue["packets"] for queue in active_queues(after)]
    print(f"{tap}: {len(frames)} packets and {expected.total()} alerts; the queues took {shares}")
    assert min(shares) > len(frames) / queues / 4


def test_the_manual_leads_from_the_package_to_a_running_cluster(machine):
    blocks = re.findall(r"^```sh\n(.*?)^```$", (ROOT / "docs" / "production.md").read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    for block in blocks:
        print(f"$ {block}{machine.run(block)}")
        if f"tee {CONFIG}" in block:
            machine.run(f"echo '{SLOW}' | sudo tee -a {CONFIG}")
    running(machine, queues=4)


def test_after_a_reboot_a_tap_of_four_queues_gives_the_alerts_of_scan(machine, inspect, demo):
    machine.reboot()
    check_tap(machine, inspect, demo, "igb", queues=4)
    assert machine.run("systemctl show --value -p NRestarts weir-{controller,sensor,balancer}").split() == ["0"] * 3


def test_the_doctor_passes_beside_the_cluster_and_judges_as_its_user(machine):
    assert {line.split()[0] for line in machine.run("sudo weir doctor").splitlines()} == {"ok"}
    machine.run("sudo chown root /etc/weir/keys/node.key /dev/vfio/[0-9]*")
    passes, printed = machine.attempt("sudo weir doctor")
    machine.run("sudo chown weir /etc/weir/keys/node.key /dev/vfio/[0-9]*")
    assert not passes
    assert re.search(r"PROBLEM .*node.key cannot be read", printed), printed
    assert re.search(r"PROBLEM .*04:00.0 needs /dev/vfio/\d+: Permission denied", printed), printed


def test_the_hosts_own_nic_is_never_taken(machine):
    devices = """--set 'balancer.input.devices=["06:00.0", "01:00.0"]'"""
    taken, printed = machine.attempt(f"sudo weir prepare {devices}")
    assert not taken
    assert "is eno1, which carries this host's address 10.0.0.10" in printed
    assert "vfio" not in machine.run("readlink /sys/bus/pci/devices/0000:0[16]:00.0/driver")


def test_nics_go_back_to_the_kernel_once_they_are_free(machine):
    assert "is in use" in machine.attempt("sudo weir prepare --undo")[1]
    machine.run("sudo systemctl stop weir-balancer weir-sensor; sudo weir prepare --undo")
    assert machine.run("readlink /sys/bus/pci/devices/0000:0[345]:00.0/driver").count("drivers/igb") == 3


def test_halves_on_unlike_nics_give_the_same_alerts_to_a_sensor_on_the_same_host(machine, inspect, demo):
    settings = """
        balancer.input: {devices: ["06:00.0", "07:00.0"], queues: 1}
        link.kind: vhost
        overrides.balancer.link.kind: vhost
    """
    machine.run(f"echo '{settings}' | sed 's/^ *//' | sudo tee -a {CONFIG}")
    # A new store, or the thresholds would remember the first tap's traffic.
    machine.run("sudo systemctl stop weir-controller; sudo rm -r /var/log/weir")
    machine.run("sudo systemctl start weir-controller weir-sensor weir-balancer")
    check_tap(machine, inspect, demo, "mixed", queues=1)
