"""The flood alert is the same however the traffic is divided, and whether or not a worker samples."""

import random

import pytest
from conftest import need
from synthetic import ACK, EPOCH, SYN, tcp, write

VICTIM, BUSY, TROUBLED = "10.0.0.1", "10.0.0.2", "10.0.0.3"
LIMIT = 2000
RULE = 'alert udp any any -> any 1 (content:"unused"; sid:1;)\n'


def stranger(number):
    return f"240.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def floods(run):
    """Whole records, but for the name of the sensor."""
    return [{**alert, "host": None} for alert in run.alerts if "flood" in alert]


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    """Two floods of 300 SYNs a second, the second at the capture's end, among traffic that is none."""
    folder, chance, packets = tmp_path_factory.mktemp("flood"), random.Random(1), []
    for start, count in ((0, 4500), (400, LIMIT)):
        for number in range(count):
            packets.append((start + number / 300, tcp(stranger(number), VICTIM, (1024 + start, 80), SYN)))
    for number in range(LIMIT + 500):
        at, client = chance.uniform(0, 15), stranger(number)
        packets.append((at, tcp(client, BUSY, (2000, 80), SYN, 1)))
        packets.append((at + 0.1, tcp(BUSY, client, (80, 2000), SYN | ACK, 7, 2)))
        packets.append((at + chance.uniform(0.2, 2), tcp(client, BUSY, (2000, 80), ACK, 2, 8)))
    for number in range(LIMIT - 1):
        packets += [(number / 100 + again, tcp(stranger(number), TROUBLED, (3000, 80), SYN)) for again in (0, 1)]
    (folder / "one.rules").write_text(RULE)
    limit = f"--set=engine.flood.connections={LIMIT}"
    return ["-r", write(folder / "flood.pcap", packets), "-S", folder / "one.rules", limit]


@pytest.fixture(scope="module")
def expected(inspect, flags):
    return inspect("scan", *flags, "--threads", 1)


def test_the_alert_names_the_last_syn_of_the_second_that_reached_the_limit(expected):
    assert expected.summary["degraded"]["flood_sampled"] > 0
    assert EPOCH % 60 == 20
    assert [(alert["timestamp"][14:26], alert["src_ip"], alert["dest_ip"]) for alert in floods(expected)] == [
        ("13:26.996667", stranger(2099), VICTIM),
        ("20:06.663333", stranger(LIMIT - 1), VICTIM),
    ]
    assert [alert["flood"] for alert in floods(expected)] == [{"connections": LIMIT, "seconds": 60}] * 2


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_change_nothing(inspect, flags, expected, threads):
    assert floods(inspect("scan", *flags, "--threads", threads)) == floods(expected) != []


@pytest.mark.parametrize(
    "cluster",
    [
        "--sensors 3",
        "--sensors 2 --at 10:add --at 25:policy=rule-split --at 40:restart-controller --at 55:policy=flow-split"
        " --at 70:drain",
    ],
)
def test_a_cluster_changes_nothing(inspect, flags, expected, cluster):
    need("etcd")
    assert floods(inspect("lab", *flags, *cluster.split())) == floods(expected) != []
