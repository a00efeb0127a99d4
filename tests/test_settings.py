"""Every sensor follows the settings of the plan, whatever its own config says."""

import base64
import tempfile
from collections import Counter

import pytest
import synthetic
from conftest import need, read_events
from nodes import Cluster, nonzero
from synthetic import ACK, FIN, PSH, SYN

RULE = 'alert http any any -> any any (flow:to_client; file.data; content:"needle"; sid:1;)\n'
DOWNLOADS = 60
LIMIT = "app.response_body.limit"


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """Each body has the needle after 1,200 bytes."""
    request, body = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", b"x" * 1200 + b"needle"
    response = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    up, down = 1 + len(request), 1 + len(response)
    steps = [(True, SYN, 0, 0), (False, SYN | ACK, 0, 1), (True, PSH | ACK, 1, 1, request)]
    steps += [(False, PSH | ACK, 1, up, response), (True, FIN | ACK, up, down), (False, FIN | ACK, down, up + 1)]
    packets = []
    for flow in range(DOWNLOADS):
        client, server = f"10.1.0.{flow + 1}", "10.9.0.1"
        for index, (outward, *segment) in enumerate(steps):
            ends = (client, server, (20000, 80)) if outward else (server, client, (80, 20000))
            packets.append((index + flow / 100, synthetic.tcp(*ends, *segment)))
    return synthetic.write(tmp_path_factory.mktemp("traffic") / "downloads.pcap", packets)


@pytest.fixture
def cluster(weir, tmp_path):
    need("etcd")
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as sockets:
        cluster = Cluster(weir, tmp_path, sockets)
        cluster.rules.write_text(RULE)
        cluster.start_etcd()
        yield cluster
        cluster.close()


def start(cluster, controller, *sensors):
    """Each argument is a node's own settings."""
    flags = lambda settings: [word for setting in settings for word in ("--set", setting)]  # noqa: E731
    cluster.start("controller", "controller", *flags(controller))
    for number, settings in enumerate(sensors, 1):
        cluster.start("sensor", f"sensor-{number}", *flags(settings))
        cluster.until(lambda status, count=number: status["settled"] and len(status["sensors"]) == count, "a sensor")


def replay(cluster, capture):
    cluster.start("balancer", "balancer", "-r", capture)
    status = cluster.finished()
    assert nonzero(status["degraded"]) == {}
    return status


@pytest.mark.parametrize("odd", [f"{LIMIT}=1000", "flow.timeouts.tcp_established=100ms"])
def test_an_odd_sensor_follows_the_others_and_says_so(cluster, capture, odd):
    start(cluster, [], [odd], [])
    status = replay(cluster, capture)
    assert status["alerts"] == DOWNLOADS
    assert [odd.split("=")[0] in warning for warning in status["warnings"] if "sensor-1" in warning] == [True]


@pytest.mark.parametrize(("controller", "alerts"), [([], 0), ([f"{LIMIT}=1207"], DOWNLOADS)])
def test_sensors_that_agree_decide_unless_the_controller_does(cluster, capture, controller, alerts):
    start(cluster, controller, [f"{LIMIT}=1205"], [f"{LIMIT}=1205 B"])
    assert replay(cluster, capture)["alerts"] == alerts


def test_what_only_the_controller_asks_for_is_done_from_its_next_start(cluster, capture):
    start(cluster, [], [], [])
    before = cluster.status()["plan"]
    cluster.kill("controller")
    start(cluster, ["analysis.flows=true", "outputs.eve.payload=true"])
    after = cluster.until(lambda status: status["settled"], "the controller")["plan"]
    assert replay(cluster, capture)["warnings"] == []
    events = read_events(cluster.folder / "logs" / "eve.json")
    assert Counter(event["event_type"] for event in events) == {"alert": DOWNLOADS, "flow": DOWNLOADS}
    assert all(b"needle" in base64.b64decode(event["payload"]) for event in events if "alert" in event)
    assert after["settings"] != before["settings"] and "analysis.flows" in after["reason"]
