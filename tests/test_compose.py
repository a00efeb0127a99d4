"""The compose lab in real containers. The tests share one lab and run in order, each leaving it settled."""

import json
import re
import sys
import time
from collections import Counter
from contextlib import contextmanager

import pytest
import synthetic
import yaml
from conftest import ROOT, finish
from containers import Lab, docker
from synthetic import ACK, PSH, SYN

GRAFANA = ROOT / "deploy" / "grafana"
CONNECTIONS = 100
RULES = """
alert tcp any any -> any any (flow:established; dsize:4; content:"OPEN"; flowbits:set,open; noalert; sid:1;)
alert tcp any any -> any any (msg:"tick"; flow:established; dsize:4; content:"TICK"; flowbits:isset,open; sid:2;)
alert tcp any any -> any any (msg:"every seventh tick"; flow:established; dsize:4; content:"TICK"; \
    threshold:type threshold, track by_dst, count 7, seconds 3600; sid:3;)
"""


def queries():
    """(dashboard and panel, data source, query) for every query of every dashboard."""
    for file in sorted((GRAFANA / "dashboards").glob("*.json")):
        for panel in json.loads(file.read_text())["panels"]:
            for target in panel.get("targets", []):
                yield f"{file.stem}: {panel['title']}", panel["datasource"], target


def test_the_dashboards_are_what_their_generator_writes(tmp_path):
    done = finish([sys.executable, GRAFANA / "dashboards.py", tmp_path])
    assert done.returncode == 0, done.stderr
    written, kept = ({f.name: f.read_text() for f in d.iterdir()} for d in (tmp_path, GRAFANA / "dashboards"))
    assert written == kept
    assert not any("inControlsMenu" in text for text in kept.values()), "Grafana 12 can hide such links"


def test_grafana_is_given_the_data_sources_and_files_that_it_is_told_to_use():
    sources = yaml.safe_load((GRAFANA / "provisioning" / "datasources" / "weir.yaml").read_text())["datasources"]
    assert {(it["type"], it["uid"]) for _, it, _ in queries()} == {(it["type"], it["uid"]) for it in sources}

    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    mounts = {inside: outside for outside, inside, _ in (it.split(":") for it in services["grafana"]["volumes"])}
    (provider,) = yaml.safe_load((GRAFANA / "provisioning" / "dashboards" / "weir.yaml").read_text())["providers"]
    folder, home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"].rsplit("/", 1)
    assert folder == provider["options"]["path"]
    assert (ROOT / mounts[folder] / home).is_file()
    assert {re.sub(r"^http://|:\d+$", "", it["url"]) for it in sources} <= services.keys()


@pytest.fixture(scope="module")
def lab(weir, tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("compose"), weir)
    lab.build()
    try:
        lab.compose("up", "-d")
        yield lab
    finally:
        print(lab.compose("logs", "--no-color", "--tail=40"))
        lab.compose("down", "--volumes", "--timeout=10")


@pytest.fixture(scope="module")
def scaled(lab):
    """The lab with its demo traffic, grown from two sensors to three."""
    lab.settled(2)
    lab.until("the first alerts", lambda status: status["alerts"] > 0)
    lab.compose("up", "-d", "--scale", "sensor=3")
    lab.settled(3)
    return lab


def losses(status):
    counts = status["degraded"] | status["packets"]["dropped"] | {"missed": status["packets"]["missed"]}
    return +Counter(counts)


def test_three_sensors_get_traffic_and_raise_alerts(scaled):
    status = scaled.until("traffic everywhere", lambda it: all(sensor["packets"] > 0 for sensor in it["sensors"]))
    assert len(status["sensors"]) == 3
    assert status["alerts"] > 0
    assert status["buckets_moved"] > 0
    assert not losses(status)


def answer(lab, target):
    """What Grafana would get for a query over the last 15 minutes."""
    if "rawSql" in target:
        done = lab.sql(
            re.sub(r"\$__timeFilter\((\w+)\)", r"\1 BETWEEN now() - '15m'::interval AND now()", target["rawSql"])
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()
    query = target["expr"].replace("$__rate_interval", "20s").replace("$__range", "900s")
    series = lab.prometheus("query", query=query)["result"]
    for labels in (it["metric"] for it in series):
        assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels.keys(), query
    return [it for it in series if it["value"][1] != "NaN"]


def test_every_dashboard_query_has_data_and_shows_the_third_sensor(scaled):
    sensors = {sensor["name"] for sensor in scaled.status()["sensors"]}

    def lacking(target):
        found = answer(scaled, target)
        by_sensor = target.get("legendFormat") == "{{node}}"
        return {it["metric"]["node"] for it in found} != sensors if by_sensor else not found

    waiting, deadline = list(queries()), time.monotonic() + 120
    assert len(waiting) > 50
    while waiting := [(name, source, target) for name, source, target in waiting if lacking(target)]:
        assert time.monotonic() < deadline, [name for name, _, _ in waiting]
        time.sleep(2)


def test_the_alerting_rules_fire_on_faults_and_read_metrics_that_exist(scaled):
    done = scaled.run_in("prometheus", "promtool", "test", "rules", "/etc/prometheus/rules.test.yml")
    assert done.returncode == 0, done.stdout + done.stderr
    rules = [rule for group in scaled.prometheus("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    used = {name for rule in rules for name in re.findall(r"(?<![:\w])weir_\w+", rule["query"])}
    assert used <= set(scaled.prometheus("label/__name__/values"))


def test_every_metric_is_documented(scaled):
    served = {name for name in scaled.prometheus("label/__name__/values") if name.startswith("weir_")}
    assert served - set(re.findall(r"`(weir_\w+)", (ROOT / "docs" / "metrics.md").read_text())) == set()


def test_the_lab_is_closed(scaled):
    for container in json.loads(docker("inspect", *scaled.containers())):
        host = container["HostConfig"]
        assert not host["Privileged"]
        assert host["CapDrop"] == ["ALL"]
        assert {it["HostIp"] for bindings in (host["PortBindings"] or {}).values() for it in bindings} <= {"127.0.0.1"}

    def in_traffic(*command):
        return json.loads(scaled.run_in("traffic", "ip", "-json", *command).stdout)

    cable = [it for it in in_traffic("address") if it["ifname"] in ("wire", "tap")]
    assert [(it["addr_info"], it.get("master")) for it in cable] == [([], None)] * 2
    assert docker("network", "inspect", "--format={{.Internal}}", f"{scaled.name}_lab").strip() == "true"
    assert scaled.run_in("traffic", "cat", "/proc/sys/net/ipv4/ip_forward").stdout == "0\n"
    assert "user name is empty" in scaled.run_in("etcd", "etcdctl", "get", "--prefix", "/weir").stderr
    assert "permission denied" in scaled.sql("DELETE FROM weir_alerts").stderr


@pytest.fixture(scope="module")
def quiet(scaled):
    """The lab with our own rules mounted, and no traffic but ours."""
    scaled.compose("stop", "traffic")
    (scaled.folder / "own.rules").write_text(RULES)
    scaled.settings["WEIR_RULES"] = "./own.rules"
    scaled.compose("up", "-d", "--no-deps", "controller")
    scaled.until("the mounted rules", lambda status: status["settled"] and status["rules"]["loaded"] == 3)
    return scaled


class Talk:
    """Connections to one server that stay open. A tick alerts only where the state of its flow is whole."""

    def __init__(self, lab, server):
        self.lab, self.server, self.ticks = lab, server, 0
        self.replay([(SYN, 0, b""), (SYN | ACK, 0, b""), (ACK, 1, b""), (PSH | ACK, 1, b"OPEN")])

    def capture(self, segments):
        frames = []
        for flags, seq, payload in segments:
            for client in (f"10.9.0.{n + 1}" for n in range(CONNECTIONS)):
                to_server = (client, self.server, (40000, 7000))
                ends = (self.server, client, (7000, 40000)) if flags == SYN | ACK else to_server
                frames.append(synthetic.tcp(*ends, flags, seq, int(flags != SYN), payload))
        synthetic.write(self.lab.folder / "talk.pcap", enumerate(frames))

    def replay(self, segments):
        self.capture(segments)
        self.lab.compose("run", "--rm", "--no-deps", "-T", "traffic", WEIR_CAPTURES="./talk.pcap")

    def next_ticks(self, count):
        self.ticks += count
        return [(PSH | ACK, 5 + 4 * n, b"TICK") for n in range(self.ticks - count, self.ticks)]

    @contextmanager
    def ticking(self, seconds):
        """The body starts while ticks flow. One more tick follows its end."""
        self.capture(self.next_ticks(2 * seconds))
        before = self.lab.status()["alerts"]
        settings = {"WEIR_CAPTURES": "./talk.pcap", "WEIR_PPS": str(2 * CONNECTIONS)}
        with self.lab.start("run", "--rm", "--no-deps", "-T", "traffic", **settings) as replay:
            self.lab.until("the ticks to start", lambda status: status["alerts"] > before)
            yield replay
            assert replay.wait(120) == 0, replay.stdout.read()
        self.replay(self.next_ticks(1))

    def alerts(self):
        """Once all is delivered, the same alerts must be in the store, eve.json and PostgreSQL, each once."""

        def is_idle(status):
            behind = [output["behind"] for output in status["collector"]["outputs"]]
            return not any([status["packets"]["in_flight"], status["collector"]["held"], *behind])

        seen = None
        while seen != (seen := self.lab.until("every alert's delivery", is_idle)["alerts"]):
            time.sleep(2)
        texts = [
            self.lab.run_in("controller", "weir", "alerts", "--json").stdout,
            self.lab.run_in("controller", "cat", "eve.json").stdout,
            self.lab.sql("SELECT eve FROM weir_alerts ORDER BY id").stdout,
        ]
        stored, logged, inserted = ([json.loads(line) for line in text.splitlines()] for text in texts)
        # One by one, as pytest takes minutes to explain a difference between long lists.
        for copies in zip(stored, (it for it in logged if it["event_type"] == "alert"), inserted, strict=True):
            assert copies[0] == copies[1] == copies[2]
        ours = [
            (it["alert"]["signature_id"], it["src_ip"], it["timestamp"])
            for it in stored
            if it["dest_ip"] == self.server
        ]
        assert len(set(ours)) == len(ours)
        return Counter(sid for sid, _, _ in ours)

    def expected(self):
        return {2: self.ticks * CONNECTIONS, 3: self.ticks * CONNECTIONS // 7}


def test_scaling_down_loses_nothing(quiet):
    before = quiet.scale(3)
    talk = Talk(quiet, "192.0.2.1")
    with talk.ticking(6):
        after = quiet.scale(2)
    assert (talk.alerts(), losses(quiet.status())) == (talk.expected(), losses(before))
    assert after["buckets_moved"] > before["buckets_moved"]


def test_a_partitioned_controller_gets_every_alert_once_afterwards(quiet):
    before = quiet.scale(2)
    talk = Talk(quiet, "192.0.2.2")
    network, (controller,) = f"{quiet.name}_lab", quiet.containers("controller")
    with talk.ticking(8) as replay:
        docker("network", "disconnect", network, controller)
        replay.wait(120)
        docker("network", "connect", "--alias=controller", network, controller)
        quiet.settled(2)
    assert (talk.alerts(), losses(quiet.status())) == (talk.expected(), losses(before))


def test_a_killed_controller_repeats_and_loses_no_alert(quiet):
    before = quiet.scale(2)
    talk = Talk(quiet, "192.0.2.3")
    (controller,) = quiet.containers("controller")
    with talk.ticking(6):
        docker("kill", controller)
        docker("start", controller)
        quiet.settled(2)
    assert (talk.alerts(), losses(quiet.status())) == (talk.expected(), losses(before))


def test_a_killed_sensor_is_replaced_and_its_loss_is_counted(quiet):
    before = quiet.scale(2)
    talk = Talk(quiet, "192.0.2.4")
    with talk.ticking(6):
        docker("kill", quiet.containers("sensor")[0])
        quiet.settled(1)
    assert 0 < talk.alerts()[2] < talk.expected()[2]
    status = quiet.status()
    assert {"sensor_died", "sensors_died"} <= (losses(status) - losses(before)).keys()
    packets = status["packets"]
    assert packets["received"] == packets["inspected"] + sum(packets["dropped"].values())

    afterwards = Talk(quiet, "192.0.2.5")
    afterwards.replay(afterwards.next_ticks(1))
    assert afterwards.alerts() == afterwards.expected()
