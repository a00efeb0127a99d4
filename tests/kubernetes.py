"""The Helm chart in a real Kubernetes: `make test-kubernetes`. The tests share one node and run in order."""

import os
from contextlib import contextmanager

import pytest
import synthetic
from kubernetes_node import ADDRESS, exclusive, host, images, running, until
from kubernetes_node.adapter import external_metrics
from kubernetes_node.release import detections, release_in
from kubernetes_node.traffic import CONNECTIONS, RULES, TICK, Traffic, mirror, rules, tap


def assert_host_is_as_it_was(firewall, sysctls):
    assert host.firewall() == firewall
    assert {name: value for name, value in host.sysctls().items() if sysctls.get(name, value) != value} == {}


@pytest.fixture(scope="module")
def node(weir):
    assert os.geteuid() == 0, "this test makes namespaces and cgroups, so it needs root"
    with exclusive():
        root, archive = images.node_root(), images.pod_images(weir)
        before = host.firewall(), host.sysctls()
        with running(root, archive) as node:
            yield node
            assert_host_is_as_it_was(*before)
        assert_host_is_as_it_was(*before)


@pytest.fixture(scope="class")
def release(node, request):
    with release_in(node, request.cls.namespace) as release:
        yield release
        if request.session.testsfailed:
            release.print_logs()


def assert_alerts_of_scan(release, traffic, inspect):
    """Everything sent so far gave exactly the alerts that `weir scan` finds in it."""
    (traffic.folder / "all.rules").write_text(release.values["rules"]["files"]["all.rules"])
    scan = inspect("scan", "-r", traffic.capture(), "-S", traffic.folder / "all.rules", "--threads", 1)
    assert scan.sids[TICK] == traffic.ticks * CONNECTIONS and len(scan.sids) > 10

    def has_all(status):
        assert release.losses() == {}
        return status["packets"]["inspected"] >= traffic.packets and status["alerts"] >= len(scan.alerts)

    status = release.until(has_all, f"{traffic.packets} packets and {len(scan.alerts)} alerts")
    until(lambda: len(release.alerts()) >= len(scan.alerts), "eve.json")
    assert detections(release.alerts()) == detections(scan.alerts)
    assert (status["packets"]["received"], status["alerts"]) == (traffic.packets, len(scan.alerts))
    print(f"{traffic.packets} packets, {len(scan.alerts)} alerts, {status['buckets_moved']} buckets moved")


@pytest.fixture(scope="class")
def traffic(weir, node, release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirror")
    release.apply(rules={"files": {"all.rules": rules(weir, folder)}})
    release.settled(2)
    return Traffic(weir, folder, mirror(node, release.get("service", "weir-mirror")["spec"]["clusterIP"]))


@pytest.fixture
def under_traffic(release, traffic, inspect):
    """The body runs while traffic flows, and must cost no alert."""

    @contextmanager
    def guarded():
        with traffic.flowing():
            yield
        assert_alerts_of_scan(release, traffic, inspect)

    return guarded


class TestBehindAService:
    namespace = "mirror"

    def test_scaling_from_two_to_four_to_one_loses_no_alert(self, release, under_traffic):
        with under_traffic():
            for replicas in 4, 1:
                release.kubectl("scale", "deployment/weir-sensor", f"--replicas={replicas}")
                release.settled(replicas)
                release.until(lambda status: all(it["packets"] > 0 for it in status["sensors"]), "traffic everywhere")

    def test_an_upgrade_keeps_the_number_of_sensors_that_was_scaled_to(self, release, traffic):
        release.apply()
        assert release.get("deployment/weir-sensor")["spec"]["replicas"] == 1

    def test_evicting_the_only_sensor_loses_no_alert(self, release, under_traffic):
        (name,) = release.names("sensor")
        with under_traffic():
            until(lambda: not release.evict(name), "the budget to allow it")
            until(lambda: name not in release.names("sensor"), "the eviction")
            release.settled(1)

    def test_a_rolling_update_loses_no_alert(self, release, under_traffic):
        with under_traffic():
            release.kubectl("scale", "deployment/weir-sensor", "--replicas=2")
            release.settled(2)
            old = release.names("sensor")
            release.kubectl("rollout", "restart", "deployment/weir-sensor")
            release.kubectl("rollout", "status", "deployment/weir-sensor", "--timeout=4m")
            release.settled(2)
        assert release.names("sensor").isdisjoint(old)

    def test_an_upgrade_that_replaces_the_controller_and_the_sensors_loses_no_alert(self, release, under_traffic):
        old = release.names("sensor")
        with under_traffic():
            release.apply(config={"memory": {"limit": "1GiB"}})
            release.settled(2)
        assert release.names("sensor").isdisjoint(old)

    def test_deleting_all_sensors_at_once_loses_no_alert(self, release, under_traffic):
        with under_traffic():
            release.kubectl("delete", "pod", *release.names("sensor"))
            release.settled(2)

    @pytest.mark.parametrize("pod", ["weir-controller-0", "weir-etcd-0"])
    def test_a_deleted_pod_loses_and_repeats_no_alert(self, release, under_traffic, pod):
        with under_traffic():
            release.kubectl("delete", "pod", pod)
            ready = ["wait", f"--namespace={self.namespace}", f"pod/{pod}", "--for=condition=Ready"]
            until(lambda: release.node.attempt("kubectl", *ready).returncode == 0, f"a new {pod}")
            release.settled(2)

    def test_the_budget_keeps_the_controller_while_a_sensor_is_replaced(self, release, under_traffic):
        victim = min(release.names("sensor"))
        with under_traffic():
            until(lambda: not release.evict(victim), "the budget to allow it")
            assert "disruption budget" in release.evict("weir-controller-0")
            until(lambda: victim not in release.names("sensor"), "the eviction")
            release.settled(2)

    def test_an_autoscaler_removes_the_sensors_that_the_load_does_not_need(self, node, release, under_traffic):
        controller = release.get("service", "weir-controller")["spec"]["clusterIP"]
        with external_metrics(node, controller), under_traffic():
            release.apply(autoscaling={"kind": "hpa", "minReplicas": 1, "scaleDownSeconds": 0})
            assert release.settled(1)["sensors_wanted"] == 1
            assert "New size: 1; reason: All metrics below target" in release.kubectl("get", "events")

    def test_a_sensor_s_key_cannot_steer_the_cluster(self, release, traffic):
        done = release.run_in("weir", "policy", "rule-split", pod=min(release.names("sensor")))
        assert done.returncode != 0 and "the role node may not" in done.stderr

    def test_rules_and_lists_change_without_a_restart(self, release, traffic):
        rule = 'alert udp any any -> any 7000 (msg:"listed"; ip.src; dataset:isset,bad,type ipv4,load bad.lst; sid:9;)'
        containers, expected = release.containers(), []
        for listed in "10.8.0.1", "10.8.0.2":
            old = release.status()["rule_set"]
            release.apply(rules={"files": release.values["rules"]["files"] | {"new.rules": rule, "bad.lst": listed}})
            release.until(lambda status, old=old: status["rule_set"] != old and status["settled"], "the new rules")
            traffic.send(synthetic.udp(f"10.8.0.{n}", "10.8.1.1", b"hello") for n in (1, 2, 3))
            expected.append(listed)
            found = lambda: [it["src_ip"] for it in release.alerts() if it["alert"]["signature_id"] == 9]  # noqa: E731
            until(lambda found=found: len(found()) >= len(expected), "the new rule's alert")
            assert found() == expected
        assert (release.containers(), release.losses()) == (containers, {})

    def test_the_network_policies_allow_every_connection_that_was_made(self, release, traffic):
        seen = release.judged_connections().keys()
        assert {("balancer", "sensor", 9311), ("sensor", "sensor", 9312), ("sensor", "etcd", 2379)} <= seen
        assert release.forbidden_connections() == []


class TestOnATap:
    namespace = "tap"

    def test_with_the_user_s_etcd_and_keys_it_gives_the_alerts_of_scan(self, weir, node, release, inspect, tmp_path):
        for name in "node", "admin":
            images.run(weir, "keygen", tmp_path / "keys", "--role", name, name)
        release.kubectl("create", "secret", "generic", "own-keys", f"--from-file={tmp_path / 'keys'}")
        node.run("kubectl", "label", "node/node", "weir/tap=true")
        release.apply(
            rules={"files": {"all.rules": rules(weir, tmp_path)}},
            keys={"existingSecret": "own-keys"},
            etcd={"external": {"endpoints": [f"http://{ADDRESS}:2379"]}},
            balancer={"mode": "tap", "tap": {"interfaces": ["tap"]}},
        )
        release.settled(2)
        traffic = Traffic(weir, tmp_path, tap(node))
        traffic.round()
        assert_alerts_of_scan(release, traffic, inspect)
        assert not release.names("etcd")
        assert release.forbidden_connections() == []


class TestWithTheDefaults:
    namespace = "defaults"

    def test_without_rules_it_waits_for_a_push(self, release, tmp_path):
        release.apply(wait=False)
        release.until(lambda status: "there are no rules" in str(status["warnings"]), "the controller")
        (tmp_path / "pushed.rules").write_text(RULES)
        release.kubectl("cp", tmp_path / "pushed.rules", "weir-controller-0:/tmp/")
        release.kubectl("exec", "weir-controller-0", "--", "weir", "rules", "push", "/tmp/pushed.rules")
        release.kubectl("rollout", "status", "deployment/weir-sensor", "--timeout=4m")
        assert release.settled(2)["rules"]["loaded"] == 3

    def test_the_demo_raises_its_alerts(self, release):
        release.apply(demo={"enabled": True, "pps": 400})
        until(lambda: len({it["alert"]["signature_id"] for it in release.alerts()}) >= 10, "the demo's alerts")
        release.settled(2)
        assert release.losses() == {}
        assert release.forbidden_connections() == []
