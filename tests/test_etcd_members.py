"""A three-member etcd, with one member frozen."""

import json
import signal
import tempfile

import pytest
from conftest import finish, free_port, need, wait_for
from nodes import Cluster, nonzero


class Etcd:
    """Three members with etcd's own time-outs, which decide how long an election takes."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.urls = {f"etcd-{n}": f"http://127.0.0.1:{free_port()}" for n in range(3)}
        peers = {name: f"http://127.0.0.1:{free_port()}" for name in self.urls}
        for name, url in self.urls.items():
            flags = {
                "name": name,
                "data-dir": cluster.folder / name,
                "listen-client-urls": url,
                "advertise-client-urls": url,
                "listen-peer-urls": peers[name],
                "initial-advertise-peer-urls": peers[name],
                "initial-cluster": ",".join(map("=".join, peers.items())),
                "log-outputs": cluster.folder / f"{name}.out",
                "logger": "zap",
            }
            cluster.spawn(name, "etcd", *(f"--{flag}={value}" for flag, value in flags.items()))

    def ask(self, name, *command):
        done = finish(["etcdctl", "--endpoints", self.urls[name], "-wjson", *command])
        return json.loads(done.stdout) if done.returncode == 0 else None

    def leads(self, name):
        answer = self.ask(name, "endpoint", "status")
        return answer and answer[0]["Status"].get("leader") == answer[0]["Status"]["header"]["member_id"]

    def registrations(self, name):
        """A key that was lost and made again has another revision."""
        keys = wait_for(lambda: self.ask(name, "get", "--prefix", "/weir/"), "etcd")["kvs"]
        return {key["key"]: key["create_revision"] for key in keys if key.get("lease")}

    def outlast_a_lease(self, name):
        """Returns once a lease that is longer than the nodes' has run out."""
        lease = wait_for(lambda: self.ask(name, "lease", "grant", "3"), "a lease")["ID"]
        wait_for(lambda: (self.ask(name, "lease", "timetolive", f"{lease:x}") or {}).get("ttl") == -1, "its end")


@pytest.fixture
def cluster(weir, tmp_path):
    need("etcd", "etcdctl")
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as sockets:  # their paths must be short
        cluster = Cluster(weir, tmp_path, sockets)
        yield cluster
        cluster.close()


@pytest.mark.parametrize("role", ["follower", "leader"])
def test_a_frozen_member_fails_no_command_and_costs_no_lease(cluster, role):
    etcd = Etcd(cluster)
    leader = wait_for(lambda: next(filter(etcd.leads, etcd.urls), None), "an election")
    frozen = leader if role == "leader" else next(name for name in etcd.urls if name != leader)
    others = [name for name in etcd.urls if name != frozen]
    cluster.config["cluster"]["etcd"] = [etcd.urls[name] for name in (frozen, *others)]
    (cluster.folder / "weir.yaml").write_text(json.dumps(cluster.config))
    cluster.start("controller", "controller")
    cluster.start("sensor", "sensor-1")
    cluster.until(lambda status: status["settled"], "a plan")
    cluster.start("controller", "standby")
    cluster.until(lambda status: len(status["controllers"]) == 2, "the standby")
    before = etcd.registrations(others[0])
    assert len(before) == 3

    cluster.signal(frozen, signal.SIGSTOP)
    for command in (["status"], ["policy", "rule-split"], ["policy", "auto"]):
        done = cluster.ask(*command)
        assert done.returncode == 0, done.stderr
    etcd.outlast_a_lease(others[0])
    cluster.signal(frozen, signal.SIGCONT)

    assert etcd.registrations(frozen) == before
    cluster.start("sensor", "sensor-2")
    status = cluster.until(lambda status: status["settled"] and len(status["sensors"]) == 2, "a second sensor")
    assert (status["controllers"], status["policy"]) == (["controller", "standby"], "auto")
    assert nonzero(status["degraded"]) == {}
    assert before.items() <= etcd.registrations(frozen).items()
    assert "this controller acts" not in cluster.log("standby")
