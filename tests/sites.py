"""A cluster whose nodes each have a network namespace, with a bridge for control and another for the links."""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager

from conftest import finish, need, wait_for
from networks import Network
from nodes import Cluster

HEALTH = """
import urllib.error, urllib.request
try:
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://127.0.0.1:9310/health", timeout=10)
except urllib.error.HTTPError as error:
    print(error.read().decode())
"""

# Sends the frames from one number up to another, at a rate.
SEND = """
import socket, struct, sys, time
port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
port.bind(("tap0-feed", 0))
first, end, pps = map(int, sys.argv[2:])
with open(sys.argv[1], "rb") as capture:
    capture.read(24)
    for number in range(end):
        frame = capture.read(struct.unpack("<IIII", capture.read(16))[2])
        if number >= first:
            port.send(frame)
            time.sleep(1 / pps)
"""


class Site(Cluster):
    """etcd and the commands run on the hub. The host `balancer` has the interface `tap0`."""

    def __init__(self, weir, folder, sockets, network):
        super().__init__(weir, folder, sockets)
        self.network, self.sockets = network, sockets
        self.url = f"http://{network.address('hub')}:2379"
        self.config["cluster"] = {"key": self.config["cluster"]["key"]}
        self.config["link"] = {"kind": "interface", "interface": "link0"}
        self.config["controller"] = {"link_timeout": "3s"}
        network.ip("hub", "link add links type bridge", "link set links up")
        self.add_host("balancer")
        network.add_tap("balancer", "tap0")

    def add_host(self, host):
        network = self.network
        if host not in network.hosts:
            network.add(host)
            network.ip("hub", f"link add l-{host} type veth peer name link0 netns {network.prefix + host}")
            address = network.address(host).replace("10.77.", "10.78.")
            network.ip(host, f"address add {address}/24 dev link0", "link set link0 up")
            self.mend_link(host)

    def cut_link(self, host):
        self.network.ip("hub", f"link set l-{host} nomaster")

    def mend_link(self, host):
        self.network.ip("hub", f"link set l-{host} master links up")

    def spawn(self, name, *argv):
        host = "hub" if name == "etcd" else name
        self.add_host(host)
        super().spawn(name, *self.network.inside(host), *argv)

    def ask(self, *arguments):
        return finish([*self.network.inside("hub"), self.weir, *arguments, "-c", self.folder / "weir.yaml"], 120)

    def health(self, host):
        """What is wrong, or nothing."""
        return self.network.run(host, sys.executable, "-c", HEALTH).strip()

    def until_tapped(self):
        """Until a balancer has cut to a plan whose links work."""
        is_active = lambda status: any(balancer["state"] == "active" for balancer in status["balancers"])  # noqa: E731
        return self.until(lambda status: status["settled"] and is_active(status), "the balancer")

    def tap(self):
        self.start("balancer", "balancer", "-i", "tap0")
        return self.until_tapped()

    @contextmanager
    def sending(self, capture, first, end, pps=2000):
        argv = [*self.network.inside("balancer"), sys.executable, "-c", SEND, capture, first, end, pps]
        with subprocess.Popen([str(word) for word in argv]) as sender:
            yield
        assert sender.returncode == 0

    def send(self, capture, first, end):
        with self.sending(capture, first, end):
            pass

    def until_accounted(self, received):
        packets = lambda status: (status["packets"]["received"], status["packets"]["in_flight"])  # noqa: E731
        return self.until(lambda status: packets(status) == (received, 0), f"{received} packets to be accounted for")

    def until_alerts(self, count):
        self.until(lambda status: status["alerts"] >= count, f"{count} alerts")
        eve = self.folder / "logs" / "eve.json"
        wait_for(lambda: eve.read_bytes().count(b'"event_type":"alert"') >= count, "eve.json")
        return [event for event in map(json.loads, eve.read_text().splitlines()) if event["event_type"] == "alert"]


@contextmanager
def open_site(weir, folder):
    need("etcd")
    network = Network(1500)
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as sockets:
        site = None
        try:
            site = Site(weir, folder, sockets, network)
            yield site
        finally:
            if site:
                site.close()
            network.close()
