"""What the Helm chart renders. `make test-kubernetes` installs it."""

import json
import os
import re
import tomllib

import pytest
import yaml
from charts import CHART, COMPONENT, allows, program, selects
from conftest import ROOT, finish

PROMETHEUS = {"app.kubernetes.io/name": "prometheus"}
OWN_ETCD = {"endpoints": ["https://etcd.example:2479"], "user": "weir", "tlsSecret": "tls", "clientCertificate": True}
CASES = {
    "default": {},
    "demo": {"demo": {"enabled": True}, "autoscaling": {"kind": "hpa"}},
    "tap": {
        "balancer": {"mode": "tap", "tap": {"interfaces": ["tap0", "tap1"]}},
        "networkPolicy": {"trafficFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
        "etcd": {"external": OWN_ETCD},
        "keys": {"existingSecret": "keys"},
        "rules": {"files": {"a.rules": "#"}, "configMaps": ["more"], "volume": {"emptyDir": {}}},
        "config": {"memory": {"limit": "1GiB"}, "controller": {"policy": "auto"}},
        "controller": {"secrets": ["postgres"]},
    },
    "monitored": {
        "monitoring": {"enabled": True, "labels": {"team": "a"}, "dashboards": {"enabled": True}},
        "autoscaling": {"kind": "keda", "prometheus": "http://prometheus.example"},
    },
}


@pytest.fixture(scope="module")
def helm(tmp_path_factory):
    done = finish([ROOT / "deploy" / "install-tools", "helm"], timeout=900)
    assert done.returncode == 0, done.stderr
    file = tmp_path_factory.mktemp("helm") / "values.json"

    def run(values, *command):
        file.write_text(json.dumps(values))
        return finish([program("helm"), "--kubeconfig", os.devnull, *command, CHART, "--values", file])

    return run


@pytest.fixture(scope="module")
def render(helm):
    """The objects for some values, by kind and name."""

    def run(values):
        done = helm(values, "template", "weir")
        assert done.returncode == 0, done.stderr
        return {(it["kind"], it["metadata"]["name"]): it for it in yaml.safe_load_all(done.stdout) if it}

    return run


@pytest.fixture(scope="module")
def rendered(render):
    return {name: render(values) for name, values in CASES.items()}


def pods(objects):
    templates = (it["spec"]["template"] for it in objects.values() if "template" in it.get("spec", {}))
    return {it["metadata"]["labels"][COMPONENT]: it for it in templates}


@pytest.mark.parametrize("case", CASES)
def test_it_passes_the_linter_and_weir_accepts_its_config(helm, rendered, weir, tmp_path, case):
    done = helm(CASES[case], "lint", "--strict")
    assert done.returncode == 0, done.stdout
    (tmp_path / "weir.yaml").write_text(rendered[case]["ConfigMap", "weir-config"]["data"]["weir.yaml"])
    done = finish([weir, "config", "-c", tmp_path / "weir.yaml"])
    assert done.returncode == 0, done.stderr
    assert yaml.safe_load(done.stdout)["link"]["kind"] == "routed"


@pytest.mark.parametrize("case", CASES)
def test_pods_have_requests_probes_and_the_least_rights(rendered, case):
    for component, pod in pods(rendered[case]).items():
        (container,) = pod["spec"]["containers"]
        needed = {"balancer": ["NET_RAW"], "demo": ["NET_ADMIN", "NET_RAW"]}.get(component, [])
        context = container["securityContext"]
        assert (context["capabilities"]["drop"], context["capabilities"].get("add", [])) == (["ALL"], needed)
        assert context["readOnlyRootFilesystem"] and not context["allowPrivilegeEscalation"]
        assert needed or context["runAsNonRoot"]
        assert pod["spec"]["automountServiceAccountToken"] == (component == "keys")
        assert ("admin.key" in json.dumps(pod["spec"]["volumes"])) == (component == "controller")
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}
        assert component in ("keys", "demo") or {"livenessProbe", "readinessProbe"} <= container.keys()
        assert {it["name"] for it in container["volumeMounts"]} - {"data"} <= {
            it["name"] for it in pod["spec"]["volumes"]
        }


@pytest.mark.parametrize(
    ("case", "source", "destination", "port", "is_allowed"),
    [
        ("default", "balancer", "sensor", "UDP 9311", True),
        ("default", "192.0.2.1", "balancer", "UDP 6081", True),
        ("default", "prometheus", "sensor", "TCP 9310", True),
        ("default", "stranger", "sensor", "UDP 9311", False),
        ("default", "stranger", "etcd", "TCP 2379", False),
        ("default", "stranger", "controller", "TCP 9310", False),
        ("default", "prometheus", "controller", "TCP 9312", False),
        ("default", "sensor", "192.0.2.1", "TCP 443", False),
        ("tap", "192.0.2.1", "sensor", "UDP 9311", True),
        ("tap", "198.51.100.1", "sensor", "UDP 9311", False),
        ("tap", "sensor", "198.51.100.1", "TCP 2479", True),
    ],
)
def test_the_network_policies(rendered, case, source, destination, port, is_allowed):
    policies = [it for (kind, _), it in rendered[case].items() if kind == "NetworkPolicy"]
    labels = {name: pod["metadata"]["labels"] for name, pod in pods(rendered[case]).items()}
    labels |= {"prometheus": PROMETHEUS, "stranger": {}}
    protocol, number = port.split()
    ends = labels.get(source, source), labels.get(destination, destination)
    assert allows(policies, *ends, int(number), protocol) == is_allowed


@pytest.mark.parametrize(
    ("values", "replaced"),
    [
        ({"rules": {"files": {"a.rules": "#"}}, "config": {"rules": {"vars": {"HOME_NET": "any"}}}}, set()),
        ({"config": {"controller": {"policy": "auto"}}}, {"controller"}),
        ({"config": {"memory": {"limit": "1GiB"}}}, {"controller", "sensor"}),
        ({"config": {"link": {"mtu": 1400}}}, {"controller", "sensor", "balancer"}),
    ],
)
def test_a_change_replaces_only_the_pods_that_need_it(render, rendered, values, replaced):
    before = pods(rendered["default"])
    assert {name for name, pod in pods(render(values)).items() if pod != before[name]} == replaced


def test_the_operator_gets_the_labs_rules_and_dashboards_and_scrapes_every_node(rendered):
    objects = rendered["monitored"]
    groups = yaml.safe_load((ROOT / "deploy" / "prometheus" / "rules.yml").read_text())["groups"]
    assert [it["rules"] for it in objects["PrometheusRule", "weir-alerts"]["spec"]["groups"]] == [
        it["rules"] for it in groups
    ]
    dashboards = objects["ConfigMap", "weir-dashboards"]["data"]
    assert dashboards.keys() == {f"weir-{it.name}" for it in (ROOT / "deploy" / "grafana" / "dashboards").iterdir()}
    panels = [panel for text in dashboards.values() for panel in json.loads(text)["panels"] if "datasource" in panel]
    assert {panel["datasource"]["uid"] for panel in panels} == {"prometheus", "weir-postgres"}

    monitor = objects["PodMonitor", "weir-metrics"]["spec"]
    (endpoint,) = monitor["podMetricsEndpoints"]
    scraped = {
        name
        for name, pod in pods(objects).items()
        if selects(monitor["selector"], pod["metadata"]["labels"])
        and endpoint["port"] in [it["name"] for it in pod["spec"]["containers"][0].get("ports", [])]
    }
    assert scraped == {"balancer", "controller", "sensor"}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"sensors": {"replicas": 3}}, "sensors"),
        ({"balancer": {"mode": "tap"}}, "balancer.tap.interfaces"),
        ({"autoscaling": {"kind": "keda"}}, "autoscaling.prometheus"),
        ({"etcd": {"external": OWN_ETCD}}, "keys.existingSecret"),
    ],
)
def test_wrong_values_are_refused_by_name(helm, values, words):
    done = helm(values, "template", "weir")
    assert done.returncode != 0 and words in done.stderr


def test_the_chart_has_weir_s_version():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert set(re.findall(r"image: \S+:(\S+)", (CHART / "values.yaml").read_text())) == {version}
