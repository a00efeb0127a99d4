"""The balancer's ports and links between real hosts, other sensors behind it, and `weir doctor`."""

import json
import re
import signal
import struct
import sys
import tempfile
from collections import Counter

import nodes
import pytest
import synthetic
from conftest import finish, free_port, need, read_events, wait_for
from networks import Network

TRACE_PACKETS = 136_907
# They fire all over the shared trace, and none keeps state across flows.
RULES = """
alert http any any -> any any (msg:"request"; flow:to_server; http.method; content:"GET"; sid:1;)
alert http any any -> any any (msg:"body"; flow:to_client; file.data; content:"</html>"; nocase; sid:2;)
alert dns any any -> any any (msg:"query"; dns.query; content:".com"; sid:3;)
alert tls any any -> any any (msg:"name"; tls.sni; content:"."; sid:4;)
alert tcp any any -> any any (msg:"set"; flow:to_server; content:"USER "; flowbits:set,user; flowbits:noalert; sid:5;)
alert tcp any any -> any any (msg:"test"; flow:to_server; content:"PASS "; flowbits:isset,user; sid:6;)
"""
LAST = 'alert udp any any -> any 7000 (msg:"last"; content:"that is all"; sid:9;)\n'


class Hosts(nodes.Cluster):
    """A cluster with each sensor and balancer on a host of its own."""

    def __init__(self, weir, folder, network):
        super().__init__(weir, folder, "/unused")
        self.network = network
        self.url = f"http://{network.address('hub')}:2379"
        del self.config["cluster"]["listen"]
        self.config["link"] = {"kind": "interface"}
        self.config["flow"] = {"checksums": False}

    def spawn(self, name, *argv):
        super().spawn(name, *self.network.inside(name if name in self.network.hosts else "hub"), *argv)

    def ask(self, *arguments):
        return finish([*self.network.inside("hub"), self.weir, *arguments, "-c", self.folder / "weir.yaml"])

    def until(self, holds, what):
        try:
            return super().until(holds, what)
        except AssertionError:
            print(self.ask("status").stdout)
            raise

    def metrics(self):
        address = re.search(r"metrics on (\S+)", self.log("balancer"))[1]
        fetch = "import sys, http.client as h; c = h.HTTPConnection(sys.argv[1]); c.request('GET', '/metrics')"
        page = self.network.run(
            "hub", sys.executable, "-c", f"{fetch}; print(c.getresponse().read().decode())", address
        )
        return {name: float(value) for name, value in re.findall(r"^(weir\S+) (\S+)$", page, re.MULTILINE)}


@pytest.fixture
def hosts(weir, tmp_path, request):
    need("etcd")
    network = Network(mtu=getattr(request, "param", 9000))
    cluster = Hosts(weir, tmp_path, network)
    try:
        for host in ("balancer", "sensor-1", "sensor-2"):
            network.add(host)
        yield cluster
    finally:
        cluster.close()
        network.close()


def without_times(detections):
    return Counter((sid, *ends) for sid, _, *ends in detections.elements())


def assert_whole_trace_arrives(hosts, inspect, trace):
    status = hosts.finished()
    assert (status["packets"]["inspected"], nodes.nonzero(status["packets"]["dropped"])) == (TRACE_PACKETS, {})
    assert all(sensor["packets"] > TRACE_PACKETS / 10 for sensor in status["sensors"])
    expected = inspect("scan", "-r", trace, "-S", hosts.rules, "-k", "none", "--threads", 1).detections
    assert len(expected) > 1000
    assert hosts.detections() == expected


@pytest.mark.parametrize("hosts", [1500, 9000], indirect=True)
def test_a_kernel_link_carries_every_packet_at_any_mtu(hosts, inspect, trace):
    hosts.rules.write_text(RULES)
    hosts.start_all()
    hosts.start("balancer", "balancer", "-r", trace)
    assert_whole_trace_arrives(hosts, inspect, trace)
    metrics = wait_for(lambda: (page := hosts.metrics())["weir_balancer_received_packets_total"] and page, "metrics")
    sent = [metrics[f'weir_balancer_sent_packets_total{{sensor="sensor-{number}"}}'] for number in (1, 2)]
    assert sum(sent) == metrics["weir_balancer_received_packets_total"] == TRACE_PACKETS


def test_dpdk_devices_reach_each_other_and_a_kernel_socket(hosts, inspect, trace):
    """The device is af_packet with an address that its kernel does not have, so weir must speak ARP."""

    def on_device(address):
        device = "net_af_packet0,iface=eth0,framesz=9216,blocksz=36864,framecnt=2048"
        link = {"kind": "device", "device": device, "address": address, "mtu": 9000}
        return ["--set", f"link={json.dumps(link)}"]

    hosts.rules.write_text(RULES)
    hosts.config["controller"] = {"start_with": 2}
    hosts.start_etcd()
    hosts.start("controller", "controller")
    hosts.start("sensor", "sensor-1", *on_device("10.77.0.101"))
    hosts.start("sensor", "sensor-2")
    hosts.start("balancer", "balancer", "-r", trace, *on_device("10.77.0.100"))
    assert_whole_trace_arrives(hosts, inspect, trace)


def awkward_frames():
    """What a careless capture port loses or changes: a lone fragment, a jumbo frame and an 802.1ad tag."""
    plain = synthetic.udp("10.3.0.1", "10.9.0.2", b"ping")
    fragment = plain[:20] + struct.pack(">H", 100) + plain[22:]
    jumbo = synthetic.udp("10.3.0.2", "10.9.0.2", bytes(30_000) + b"ping")
    return [fragment, jumbo, plain[:12] + bytes.fromhex("88a8 0005") + plain[12:]]


def start_tapping(hosts, *arguments, lanes=1):
    hosts.start_all()
    hosts.start("balancer", "balancer", *arguments)
    hosts.until(lambda status: status["settled"] and sum(b["epoch"] > 0 for b in status["balancers"]) == lanes, "a cut")


def test_a_kernel_interface_is_tapped_without_loss(hosts, inspect, tmp_path):
    hosts.network.add_tap("balancer", "tap")
    hosts.rules.write_text(re.sub(r".*sid:5;\)", "", nodes.RULES))
    start_tapping(hosts, "-i", "tap", "--set", "capture.duplicate_window=10s")
    frames = [*awkward_frames(), *[synthetic.udp("10.3.0.3", "10.9.0.2", b"mirrored twice")] * 2]
    captures = [nodes.write_traffic(tmp_path / "a.pcap"), synthetic.write(tmp_path / "b.pcap", enumerate(frames))]
    for capture in captures:
        hosts.network.send("balancer", "tap", capture)

    scan = inspect("scan", "-r", captures[0], "-r", captures[1], "-S", hosts.rules, "-k", "none")
    expected, packets = without_times(scan.detections), nodes.PACKETS + len(frames)
    totals = {"received": packets, "inspected": packets - 1, "missed": 0}
    status = hosts.until(lambda s: totals.items() <= s["packets"].items() and s["alerts"] == expected.total(), "all")
    assert nodes.nonzero(status["packets"]["dropped"]) == {"duplicate": 1}
    wait_for(lambda: len(read_events(tmp_path / "logs" / "eve.json")) == expected.total(), "eve.json")
    assert without_times(hosts.detections()) == expected


@pytest.mark.parametrize("link", ["vhost", "interface"])
def test_each_receive_queue_has_its_own_thread_and_slot(hosts, tmp_path, link):
    """The kernel spreads flows over af_packet's queues as a NIC would over its own, and so the sensors' credit too."""
    hosts.network.add_tap("balancer", "tap")
    hosts.config["balancer"] = {"input": {"devices": ["net_af_packet0,iface=tap,qpairs=2,framecnt=4096"], "queues": 2}}
    with tempfile.TemporaryDirectory() as sockets:
        hosts.config["link"] = {"kind": link, "sockets": sockets}
        start_tapping(hosts, lanes=2)
        hosts.network.send("balancer", "tap", nodes.write_traffic(tmp_path / "a.pcap"))
        alerts = 2 * nodes.FLOWS + nodes.PINGS + nodes.PINGS // 7
        status = hosts.until(lambda s: s["packets"]["inspected"] == nodes.PACKETS and s["alerts"] == alerts, "all")
    busy = {balancer["name"] for balancer in status["balancers"] if balancer["packets"] > nodes.PACKETS / 4}
    assert busy == {"balancer", "balancer/1"}


def suricata(hosts, name, *source):
    """Starts Suricata with its packaged config, and returns a function that reads its alerts."""
    logs = hosts.folder / name
    logs.mkdir()
    outputs = [{"eve-log": {"enabled": "yes", "filename": "eve.json", "types": ["alert"]}}]
    # The buffer holds the whole trace, so that a slow machine drops nothing.
    config = {"outputs": outputs, "pcap": [{"interface": "eth0", "buffer-size": 256 << 20, "snaplen": 9100}]}
    (logs / "own.yaml").write_text("%YAML 1.1\n---\n" + json.dumps(config))
    settings = ["stats.enabled=no", "unix-command.enabled=no", "stream.reassembly.randomize-chunk-size=no"]
    flags = ["--runmode=single", "-k", "none", "-S", hosts.rules, "-l", logs, "--include", logs / "own.yaml"]
    hosts.spawn(name, "suricata", *source, *flags, *(word for setting in settings for word in ("--set", setting)))
    fields = ("proto", "src_ip", "src_port", "dest_ip", "dest_port")
    return lambda: {(e["alert"]["signature_id"], *map(e.get, fields)) for e in read_events(logs / "eve.json")}


@pytest.mark.parametrize(("hosts", "encapsulation"), [(9000, "geneve"), (1500, "vxlan")], indirect=["hosts"])
def test_two_suricatas_behind_the_balancer_find_what_one_finds(hosts, weir, trace, tmp_path, encapsulation):
    need("suricata")
    names = ("sensor-1", "sensor-2")
    hosts.rules.write_text(RULES + LAST)
    alone = suricata(hosts, "alone", "-r", trace)
    behind = [suricata(hosts, name, "--pcap=eth0") for name in names]
    wait_for(lambda: all("Engine started" in hosts.log(name) for name in names), "Suricata", seconds=120)

    farewells = [(10**8, synthetic.udp(f"10.4.0.{host}", "10.9.0.2", b"that is all")) for host in range(1, 40)]
    last = synthetic.write(tmp_path / "last.pcap", farewells)
    static = {"targets": [hosts.network.address(name) for name in names], "format": encapsulation}
    settings = ["--set", f"balancer.static={json.dumps(static)}", "--set", "link={kind: interface, interface: eth0}"]
    hosts.network.run("balancer", weir, "balancer", "-r", trace, "-r", last, "--pps", 30_000, *settings)
    wait_for(lambda: all(any(sid == 9 for sid, *_ in alerts()) for alerts in behind), "the last packets", seconds=120)
    for name in names:
        hosts.signal(name, signal.SIGTERM)
    for name in (*names, "alone"):
        assert hosts.processes[name].wait(timeout=120) == 0

    one, two = ({alert for alert in alerts() if alert[0] != 9} for alerts in behind)
    assert min(len(one), len(two)) > 500
    assert one | two == alone()


def test_a_target_that_is_not_there_is_named(hosts, weir, tmp_path):
    capture = nodes.write_traffic(tmp_path / "a.pcap")
    settings = ["--set", "balancer.static.targets=10.77.0.99", "--set", "link={kind: interface, interface: eth0}"]
    done = finish([*hosts.network.inside("balancer"), weir, "balancer", "-r", capture, *settings])
    assert done.returncode == 1
    assert "10.77.0.99 does not answer ARP" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no input: give -r or -i"),
        ("-r missing.pcap", "missing.pcap: No such file"),
        ("-i absent0 --pps 5", "apply only to files"),
        ("-i absent0", "cannot capture on absent0"),
        ("--set balancer.input.devices=net_absent0", "DPDK cannot open net_absent0"),
        ("-r a.pcap --set balancer.cpus=[1023]", "cannot run on CPU 1023"),
        ("-r a.pcap --set balancer.static.targets=127.0.0.1", "link.kind interface or device"),
        ("-r a.pcap --set link.kind=device", "link.device must be set"),
    ],
)
def test_a_balancer_that_cannot_run_says_why(weir, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    synthetic.write(tmp_path / "a.pcap", [])
    with tempfile.TemporaryDirectory() as sockets:
        own = [f"--set=link.sockets={sockets}", f"--set=cluster.etcd=http://127.0.0.1:{free_port()}"]
        done = finish([weir, "balancer", *arguments.split(), *own, "--set=cluster.metrics_port=0"], timeout=60)
    assert done.returncode == 1
    assert message in done.stderr


def test_the_doctor_passes_a_working_host(hosts):
    hosts.start_etcd()
    hosts.start("controller", "controller")
    wait_for(hosts.status, "the controller")
    done = hosts.ask("doctor")
    assert done.returncode == 0, done.stdout
    assert {line.split()[0] for line in done.stdout.splitlines()} == {"ok"}


def test_the_doctor_says_how_to_fix_each_problem(hosts, weir):
    hosts.network.ip("balancer", "link add tap type veth", "link set eth0 mtu 1500")
    settings = [
        "balancer.input={interfaces: [tap], devices: ['ffff:ff:1f.7'], queues: 60000}",
        "link={kind: interface, interface: eth0}",
        "cluster.etcd=http://127.0.0.1:1",
    ]
    powerless = ["setpriv", "--bounding-set=-all", weir, "doctor", *(f"--set={setting}" for setting in settings)]
    done = finish([*hosts.network.inside("balancer"), *powerless])
    assert (done.returncode, done.stderr.strip()) == (1, "weir: 5 problems found")
    for advice in ("vm.nr_hugepages", "dpdk-devbind.py", "cap_add", "tap up", "eth0 mtu 9000", "start etcd"):
        assert re.search(f"fix: .*{advice}", done.stdout), done.stdout
