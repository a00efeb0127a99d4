"""Frames that a host merged, or has yet to divide and sum, are inspected. Bad checksums still are not."""

import signal
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager

import pytest
from conftest import Run, need, wait_for
from networks import SEND, Network
from synthetic import ACK, FIN, SYN, checksum, tcp, write
from test_balancer import hosts, start_tapping  # noqa: F401

DOWNLOADS = 10
RULE = 'alert http any any -> any any (flow:established,to_client; file.data; content:"the end"; sid:1;)\n'
REQUEST = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
WHOLE_BODIES = "--set=app.response_body.limit=1MiB"

SERVE = """
import socket, sys
body = bytes(800_000) + b"the end"
with socket.create_server(("", 80), family=socket.AF_INET6, dualstack_ipv6=True) as listener:
    listener.settimeout(60)
    print(flush=True)
    for _ in range(int(sys.argv[1])):
        with listener.accept()[0] as client:
            client.recv(1000)
            client.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\n" % len(body) + body)
"""
FETCH = """
import http.client, sys
for _ in range(int(sys.argv[2])):
    connection = http.client.HTTPConnection(sys.argv[1], 80, timeout=60)
    connection.request("GET", "/")
    connection.getresponse().read()
"""


@pytest.fixture
def network():
    need("ethtool")
    network = Network(mtu=1500)
    yield network
    network.close()


@contextmanager
def scanning(weir, network, folder, rules, *flags):
    """A live scan on `hub`. Gives its run, which has a summary once the block is over, and its process."""
    (folder / "test.rules").write_text(rules)
    run, log = Run(0, "", "", folder / "logs"), folder / "scan.log"
    argv = [*network.inside("hub"), weir, "scan", "-S", folder / "test.rules", "-l", run.logs, *flags]
    with log.open("w") as stderr, subprocess.Popen(argv, stderr=stderr) as child:
        try:
            wait_for(lambda: "engine started" in log.read_text() or child.poll() is not None, "the scan")
            assert child.poll() is None
            yield run, child
            child.send_signal(signal.SIGTERM)
            assert child.wait(60) == 0
        finally:
            child.kill()
            print(log.read_text())


def connect_a_server(network, host):
    """A link from `host`'s `tap0` to a new host. Over IPv6 its segments may exceed 64 KiB."""
    network.add("web")
    network.ip(host, f"link add tap0 type veth peer name tap0 netns {network.prefix}web")
    for end, number in ((host, 1), ("web", 2)):
        network.run(end, "sh", "-c", "echo 0 > /proc/sys/net/ipv6/conf/tap0/disable_ipv6")
        network.ip(end, f"address add 10.78.0.{number}/24 dev tap0", f"address add fd78::{number}/64 dev tap0 nodad")
        network.ip(end, "link set tap0 up gso_max_size 185000")


def download(network, host, address):
    with subprocess.Popen(
        [*network.inside("web"), sys.executable, "-c", SERVE, str(DOWNLOADS)], stdout=subprocess.PIPE
    ) as server:
        server.stdout.readline()
        network.run(host, sys.executable, "-c", FETCH, address, DOWNLOADS)


def conversation(port, spoil=lambda frame: frame):
    """A download in segments of 1,400 bytes. `spoil` changes the last of them."""
    body = bytes(28_000) + b"the end"
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body
    out, back = ("10.1.0.1", "10.9.0.1", (port, 80)), ("10.9.0.1", "10.1.0.1", (80, port))
    sent, end = 1 + len(REQUEST), 1 + len(reply)
    data = [tcp(*back, ACK, 1 + at, sent, reply[at : at + 1400]) for at in range(0, len(reply), 1400)]
    opening = [tcp(*out, SYN), tcp(*back, SYN | ACK, 0, 1), tcp(*out, ACK, 1, 1, REQUEST)]
    closing = [tcp(*out, FIN | ACK, sent, end), tcp(*back, FIN | ACK, end, sent + 1), tcp(*out, ACK, sent + 1, end + 1)]
    return [*opening, *data[:-1], spoil(data[-1]), *closing]


def damaged(frame):
    return frame[:50] + bytes([frame[50] ^ 1]) + frame[51:]


def unfinished(frame):
    """As a sending host has it: with the sum of the pseudo-header alone."""
    inverse = checksum(frame[26:34] + struct.pack(">HH", socket.IPPROTO_TCP, len(frame) - 34))
    return frame[:50] + bytes(byte ^ 0xFF for byte in inverse) + frame[52:]


def capture(path, frames):
    return write(path, [(number / 1e4, frame) for number, frame in enumerate(frames)])


def ports(run):
    return sorted(alert["dest_port"] for alert in run.alerts)


@pytest.mark.parametrize(("interface", "address"), [("tap0", "10.78.0.2"), ("tap0", "fd78::2"), ("any", "10.78.0.2")])
def test_a_scan_finds_its_own_hosts_downloads(weir, network, tmp_path, interface, address):
    connect_a_server(network, "hub")
    with scanning(weir, network, tmp_path, RULE, "-i", interface, WHOLE_BODIES) as (run, _):
        download(network, "hub", address)
        wait_for(lambda: len(run.alerts) == DOWNLOADS, "an alert for each download", 20)
    assert run.summary["counters"]["bad_checksum"] == 0
    assert run.summary["bytes"] / run.summary["packets"]["received"] > 3000


@pytest.mark.parametrize("merging", ["rx-gro-list off", "rx-gro-list on"])
def test_merged_frames_are_inspected_and_bad_ones_are_not(weir, network, tmp_path, merging):
    """As a list, merged segments keep the first one's checksum, as they do under LRO."""
    network.add_tap("hub", "tap0")
    network.run("hub", "ethtool", "-K", "tap0-feed", "tso", "off")
    network.run("hub", "ethtool", "-K", "tap0", "gro", "on", *merging.split())
    network.run("hub", "sh", "-c", "echo 5000000 > /sys/class/net/tap0/gro_flush_timeout")
    settings = network.run("hub", "ethtool", "-k", "tap0")
    frames = conversation(1, damaged) + conversation(2, unfinished)
    frames += [frame for port in range(10, 10 + DOWNLOADS) for frame in conversation(port)]
    with scanning(weir, network, tmp_path, RULE, "-i", "tap0") as (run, _):
        hasty = SEND.replace("time.sleep(0.0005)", "pass")
        network.run("hub", sys.executable, "-c", hasty, "tap0-feed", capture(tmp_path / "sent.pcap", frames))
        wait_for(lambda: len(run.alerts) >= DOWNLOADS, "an alert for each download", 20)
        assert network.run("hub", "ethtool", "-k", "tap0") == settings
    assert ports(run) == list(range(10, 10 + DOWNLOADS))
    assert run.summary["counters"]["bad_checksum"] == 2
    assert run.summary["packets"]["received"] < len(frames) / 2


@pytest.mark.parametrize("hosts", [1500], indirect=True)
def test_frames_of_64_kib_and_more_cross_the_link(hosts):  # noqa: F811
    hosts.rules.write_text(RULE + "alert tcp any any -> any any (flow:established; dsize:>65000; sid:2;)\n")
    hosts.config |= {"flow": {}, "app": {"response_body": {"limit": "1MiB"}}}
    connect_a_server(hosts.network, "balancer")
    start_tapping(hosts, "-i", "tap0")
    hosts.network.run(
        "web", "tc", *["qdisc", "add", "dev", "tap0", "root", "tbf", "rate", "40mbit", "burst", "400k", "limit", "4m"]
    )
    download(hosts.network, "balancer", "fd78::2")
    run = Run(0, "", "", hosts.folder / "logs")
    wait_for(lambda: run.sids[1] == DOWNLOADS, "an alert for each download", 30)
    assert run.sids[2] > 0
    assert hosts.status()["packets"]["dropped"]["link_lost"] == 0


def test_a_capture_from_such_a_host_is_inspected(inspect, tmp_path):
    (tmp_path / "test.rules").write_text(RULE)
    tagged = [frame[:12] + bytes.fromhex("8100 0005") + frame[12:] for frame in map(unfinished, conversation(3))]
    frames = [*conversation(1, damaged), *map(unfinished, conversation(2)), *tagged]
    flags = ["-r", capture(tmp_path / "host.pcap", frames), "-S", tmp_path / "test.rules"]
    assert ports(inspect("scan", *flags)) == [2, 3]
    assert ports(inspect("scan", *flags, "--set=capture.offloaded_files=false")) == []
