"""A tap's two halves become one sequence, and a tap that is down is told of and taken up again."""

import json
import signal
import subprocess
import sys
import tempfile

import pytest
from conftest import finish, need, wait_for
from nodes import Cluster
from synthetic import udp, write
from test_offload import capture, network, scanning  # noqa: F401

PING = 'alert udp any any -> any 7000 (content:"ping"; sid:1;)\n'
# Fires only if the question is inspected before its answer.
IN_ORDER = """
alert udp any any -> any 7000 (content:"question"; flowbits:set,asked; flowbits:noalert; sid:1;)
alert udp any 7000 -> any any (content:"answer"; flowbits:isset,asked; sid:2;)
"""
EXCHANGES = 30
SEND_BOTH = """
import socket, sys, time
ports = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in range(2)]
for line in open(sys.argv[1]):
    half, frame = line.split()
    ports[int(half)].sendto(bytes.fromhex(frame), (f"tap{half}-feed", 0))
    time.sleep(0.02 * int(half))
"""


def exchanges():
    """(half, frame) pairs. The questions' half is much the busier."""
    for port in range(1000, 1000 + EXCHANGES):
        yield from [(0, udp("10.1.0.2", "10.9.0.2", b"noise", (1, 2)))] * (400 if port < 1015 else 10)
        yield 0, udp("10.1.0.1", "10.9.0.1", b"question", (port, 7000))
        yield 1, udp("10.9.0.1", "10.1.0.1", b"answer", (7000, port))


@pytest.mark.parametrize("command", ["scan", "lab"])
def test_halves_out_of_order_lose_no_connection(weir, shared, command):
    need("etcd")
    cases = ["--cases", shared / "field" / "cases", "synack-before-syn", "tls-reply-before-hello"]
    done = finish([sys.executable, shared / "conformance" / "run", *cases, "--", weir, command])
    assert done.returncode == 0, done.stdout + done.stderr


def test_interfaces_with_a_backlog_are_merged_by_time(weir, network, tmp_path):  # noqa: F811
    for name in ("tap0", "tap1"):
        network.add_tap("hub", name)
    (tmp_path / "frames").write_text("".join(f"{half} {frame.hex()}\n" for half, frame in exchanges()))
    with scanning(weir, network, tmp_path, IN_ORDER, "-i", "tap0", "-i", "tap1") as (run, child):
        child.send_signal(signal.SIGSTOP)
        network.run("hub", sys.executable, "-c", SEND_BOTH, tmp_path / "frames")
        child.send_signal(signal.SIGCONT)
        wait_for(lambda: len(run.alerts) == EXCHANGES, "every answer after its question", 20)


def test_devices_with_a_backlog_are_merged_by_time(weir, network, tmp_path):  # noqa: F811
    """A balancer reads each half from a file through DPDK, and a scan is its one static sensor."""
    network.add("balancer")
    devices = []
    for half in range(2):
        frames = [(number / 1e4, frame) for number, (side, frame) in enumerate(exchanges()) if side == half]
        devices.append(f"net_pcap{half},rx_pcap={write(tmp_path / f'{half}.pcap', frames)}")
    settings = {
        "link": {"kind": "interface", "interface": "eth0"},
        "cluster": {"metrics_port": 0},
        "balancer": {"input": {"devices": devices}, "static": {"targets": [network.address("hub")]}},
    }
    (tmp_path / "weir.yaml").write_text(json.dumps(settings))
    with (
        scanning(weir, network, tmp_path, IN_ORDER, "-i", "balancer") as (run, _),
        subprocess.Popen([*network.inside("balancer"), weir, "balancer", "-c", tmp_path / "weir.yaml"]) as balancer,
    ):
        try:
            wait_for(lambda: len(run.alerts) == EXCHANGES, "every answer after its question", 30)
        finally:
            balancer.kill()


def test_a_scan_tells_of_a_tap_that_is_down_and_takes_it_up_again(weir, network, tmp_path):  # noqa: F811
    def told(words, times=1):
        wait_for(lambda: (tmp_path / "scan.log").read_text().count(words) == times, words, 20)

    network.add_tap("hub", "tap0")
    network.ip("hub", "link set tap0 down")
    ping = capture(tmp_path / "ping.pcap", [udp("10.1.0.1", "10.9.0.1", b"ping")])
    again = ["link add tap0 type veth peer name tap0-feed", "link set tap0-feed up", "link set tap0 up"]
    faults = [
        ([], "is down", ["link set tap0 up"]),
        (["link set tap0-feed down"], "has no carrier", ["link set tap0-feed up"]),
        (["link delete tap0"], "is gone", again),
        (["link set tap0 down"], "is down", ["link set tap0 up"]),
    ]
    with scanning(weir, network, tmp_path, PING, "-i", "tap0") as (run, _):
        for number, (cause, words, cure) in enumerate(faults, 1):
            network.ip("hub", *cause)
            wait_for(lambda words=words: words in (tmp_path / "scan.log").read_text().splitlines()[-1], words, 20)
            network.ip("hub", *cure)
            told("interface tap0 is back", number)
            network.send("hub", "tap0", ping)
            wait_for(lambda number=number: len(run.alerts) == number, "an alert", 20)
    assert run.summary["packets"]["dropped"]["missed"] == 0


def test_a_balancer_tells_of_a_device_without_a_link_until_it_has_one(weir, tmp_path):
    """A vhost port has a link while its peer is there: here, a second balancer's virtio port."""
    need("etcd")
    with tempfile.TemporaryDirectory() as sockets:
        cluster = Cluster(weir, tmp_path, sockets)
        try:
            cluster.start_all(sensors=1)
            cluster.start("balancer", "balancer", f'--set=balancer.input.devices=["net_vhost9,iface={sockets}/tap"]')
            fault = "balancer balancer: device net_vhost9 has no link"
            cluster.until(lambda status: status["faults"] == [fault], "the fault")
            peer = f'--set=balancer.input.devices=["net_virtio_user9,path={sockets}/tap"]'
            cluster.start("balancer", "peer", peer)
            cluster.until(lambda status: fault not in status["faults"], "the link")
        finally:
            cluster.close()
