"""An installation of the chart, in a namespace of its own."""

import json
from collections import Counter
from contextlib import contextmanager

from charts import CHART, COMPONENT, allows
from nodes import nonzero

from . import HERE, until


def detections(alerts):
    """Without their times, which a live tap gives anew."""
    fields = ("proto", "src_ip", "src_port", "dest_ip", "dest_port")
    return Counter((alert["alert"]["signature_id"], *map(alert.get, fields)) for alert in alerts)


class Release:
    def __init__(self, node, namespace):
        self.node, self.namespace, self.values = node, namespace, {}
        # Those of every pod that was seen, by its address.
        self.labels = {}
        self.connections = set()

    def kubectl(self, *arguments, stdin=""):
        return self.node.run("kubectl", "--namespace", self.namespace, *arguments, stdin=stdin)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def apply(self, wait=True, **values):
        """Installs or upgrades the release."""
        self.values |= values
        self.pods()
        where = ["weir", CHART, "--namespace", self.namespace, "--values", HERE / "values.yaml", "--values=-"]
        self.node.run("helm", "upgrade", "--install", *where, *["--wait"] * wait, stdin=json.dumps(self.values))

    def pods(self, component=None):
        pods = self.get("pods")["items"]
        for pod in pods:
            if "podIP" in pod["status"] and not pod["spec"].get("hostNetwork"):
                self.labels[pod["status"]["podIP"]] = pod["metadata"]["labels"]
        return [pod for pod in pods if component in (None, pod["metadata"]["labels"][COMPONENT])]

    def names(self, component):
        return {pod["metadata"]["name"] for pod in self.pods(component)}

    def containers(self):
        """Their ids, which any restart changes."""
        return {it["containerID"] for pod in self.pods() for it in pod["status"]["containerStatuses"]}

    def evict(self, pod):
        """Returns why that was refused, if it was."""
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}})
        path = f"/api/v1/namespaces/{self.namespace}/pods/{pod}/eviction"
        return self.node.attempt("kubectl", "create", "--raw", path, "--filename=-", stdin=eviction).stderr

    def run_in(self, *command, pod="weir-controller-0"):
        return self.node.attempt("kubectl", "--namespace", self.namespace, "exec", pod, "--", *command)

    def status(self):
        done = self.run_in("weir", "status", "--json")
        return json.loads(done.stdout) if done.returncode == 0 else None

    def until(self, holds, what):
        return until(lambda: (status := self.status()) and holds(status) and status, what)

    def settled(self, sensors):
        """Until the plan has this many sensors, and no other sensor's pod is left."""

        def holds(status):
            states = {sensor["name"]: sensor["state"] for sensor in status["sensors"]}
            pods = [pod["metadata"] for pod in self.pods("sensor")]
            wanted = {pod["name"]: "leaving" if "deletionTimestamp" in pod else "active" for pod in pods}
            is_whole = states == wanted and list(states.values()) == ["active"] * sensors
            return is_whole and status["settled"] and [it["state"] for it in status["balancers"]] == ["active"]

        status = self.until(holds, f"a plan of {sensors} sensors")
        self.connections.update(self.node.connections())
        return status

    def alerts(self):
        lines = self.run_in("cat", "eve.json").stdout.split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event_type"] == "alert"]

    def losses(self):
        status = self.status()
        return nonzero(status["degraded"] | status["packets"]["dropped"] | {"missed": status["packets"]["missed"]})

    def judged_connections(self):
        """Whether the network policies allow each kind of connection that a pod was seen to make."""
        policies, verdicts = self.get("networkpolicies")["items"], {}
        for protocol, source, destination, port in self.connections:
            if source in self.labels:
                ends = self.labels[source], self.labels.get(destination, destination)
                kind = ends[0][COMPONENT], ends[1][COMPONENT] if destination in self.labels else "node", port
                verdicts[kind] = allows(policies, *ends, port, protocol)
        return verdicts

    def forbidden_connections(self):
        return [kind for kind, is_allowed in self.judged_connections().items() if not is_allowed]

    def print_logs(self):
        print(self.kubectl("get", "pods"), self.run_in("weir", "status").stdout)
        for name in self.names(None):
            done = self.node.attempt("kubectl", "--namespace", self.namespace, "logs", "--tail=30", name)
            print(f"--- {name}\n{done.stdout}{done.stderr}")


@contextmanager
def release_in(node, namespace):
    node.create("v1", "Namespace", namespace)
    for number in range(2):
        node.add_volume(f"{namespace}-{number}")
    release = Release(node, namespace)
    try:
        yield release
    finally:
        node.attempt("kubectl", "delete", "namespace", namespace, "--wait=false")
        node.attempt("kubectl", "--namespace", namespace, "delete", "all", "--all", "--force", "--wait=false")
