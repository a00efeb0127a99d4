"""The Helm chart, and what its network policies allow."""

import ipaddress
import os
import shutil

from conftest import ROOT

CHART = ROOT / "deploy" / "helm" / "weir"
COMPONENT = "app.kubernetes.io/component"


def program(name):
    """Its path, where deploy/install-tools has put it or else on PATH."""
    folders = [*map(str, (ROOT / "out" / "tools").glob("*/bin")), os.environ["PATH"]]
    found = shutil.which(name, path=os.pathsep.join(folders))
    assert found, f"{name} is missing: run deploy/install-tools helm kubernetes"
    return found


def selects(selector, labels):
    in_lists = all(labels.get(it["key"]) in it["values"] for it in selector.get("matchExpressions", []))
    return in_lists and selector.get("matchLabels", {}).items() <= labels.items()


def allows(policies, source, destination, port, protocol="TCP"):
    """Each end is a pod's labels, or the address of something that is no pod."""

    def is_peer(peer, end):
        if isinstance(end, str):
            return "ipBlock" in peer and ipaddress.ip_address(end) in ipaddress.ip_network(peer["ipBlock"]["cidr"])
        return "podSelector" in peer and selects(peer["podSelector"], end)

    def passes(pod, direction, peers, other):
        own = [it["spec"] for it in policies if isinstance(pod, dict) and selects(it["spec"]["podSelector"], pod)]
        binding = [it for it in own if direction.title() in it.get("policyTypes", ["Ingress"])]
        return not binding or any(
            (not rule.get(peers) or any(is_peer(it, other) for it in rule[peers]))
            and (
                "ports" not in rule
                or any((it["port"], it.get("protocol", "TCP")) == (port, protocol) for it in rule["ports"])
            )
            for spec in binding
            for rule in spec.get(direction, [])
        )

    return passes(source, "egress", "to", destination) and passes(destination, "ingress", "from", source)
