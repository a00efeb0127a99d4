"""A real Kubernetes of one node, in namespaces and cgroups of its own. It needs root."""

import ctypes
import fcntl
import json
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from charts import program
from conftest import ROOT, finish

from .host import cgroups, make_cgroup, remove_cgroup

HERE = Path(__file__).parent
CACHE = ROOT / "out" / "kubernetes"
ADDRESS = "10.250.0.1"
SERVICES = "10.96.0."
PROGRAMS = ["coredns", "kubeadm", "kubectl", "kubelet"]
PROGRAMS += [f"kube-{it}" for it in ("apiserver", "controller-manager", "proxy", "scheduler")]
FIRST_CLIENT_PORT = 32768
CLONE_NEWNET = 0x40000000


def until(condition, what, seconds=240):
    """Like `wait_for`, at a pace that suits a costly question."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(1)
    return value


class Node:
    def __init__(self, process, state):
        self.process, self.state = process, state

    def attempt(self, name, *arguments, stdin=""):
        """Runs kubectl or helm on the node's network, with none of the user's settings or proxies."""
        env = {"HOME": str(self.state), "KUBECONFIG": str(self.state / "etc" / "super-admin.conf")}
        argv = [program("nsenter"), f"--target={self.process.pid}", "--net", program(name), *map(str, arguments)]
        return subprocess.run(argv, env=env, input=stdin, capture_output=True, text=True, timeout=600)

    def run(self, name, *arguments, stdin=""):
        done = self.attempt(name, *arguments, stdin=stdin)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def create(self, api, kind, name, **fields):
        manifest = {"apiVersion": api, "kind": kind, "metadata": {"name": name}} | fields
        self.run("kubectl", "create", "--validate=false", "--filename=-", stdin=json.dumps(manifest))

    def add_volume(self, name):
        (self.state / "lib" / name).mkdir()
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        spec = {
            "capacity": {"storage": "20Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": f"/var/lib/{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
        }
        self.create("v1", "PersistentVolume", name, spec=spec)

    def connections(self):
        """(protocol, source, destination, port) of recent connections, with Services resolved to their pods."""
        table = finish(["nsenter", f"--target={self.process.pid}", "--net", "--mount", "conntrack", "-L"])
        assert table.returncode == 0, table.stderr
        for protocol, *words in map(str.split, table.stdout.splitlines()):
            if protocol in ("tcp", "udp"):
                ends = (it.split("=")[1] for it in words if it.startswith(("src=", "sport=")))
                source, source_port, destination, port = ends
                # Neither a server's late reply nor a call to a Service that kube-proxy does not know yet is one.
                if int(source_port) >= FIRST_CLIENT_PORT and not destination.startswith(SERVICES):
                    yield protocol.upper(), source, destination, int(port)

    @contextmanager
    def network(self):
        """Sockets that are made in the body belong to the node's network."""

        def enter(namespace):
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "setns")

        with Path("/proc/thread-self/ns/net").open() as own, Path(f"/proc/{self.process.pid}/ns/net").open() as node:
            enter(node)
            try:
                yield
            finally:
                enter(own)

    def has_booted(self):
        assert self.process.poll() is None, (self.state / "log" / "boot.log").read_text()
        return (self.state / "log" / "booted").exists()


@contextmanager
def exclusive():
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def running(root, images):
    """Boots a node from `root`. Afterwards only its logs remain, in out/kubernetes/log."""
    state, groups = CACHE / "state", cgroups()

    def clear():
        for group in groups:
            until(lambda group=group: remove_cgroup(group), f"{group} to be empty", 60)
        with suppress(FileNotFoundError):
            shutil.rmtree(state)

    def join_cgroups():
        for group in groups:
            (group / "cgroup.procs").write_text("0")

    # So that SIGTERM cleans up as Ctrl-C does. After SIGKILL the node dies too, and the next run clears what is left.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    clear()
    mounts = {HERE: "/node", images: "/images.tar"} | {program(it): f"/usr/local/bin/{it}" for it in PROGRAMS}
    for name, target in ("etc", "/etc/kubernetes"), ("lib", "/var/lib"), ("log", "/var/log"):
        (state / name).mkdir(parents=True)
        mounts[state / name] = target
    # The death of process 1 ends all others, and with them the namespaces and their mounts.
    argv = ["setpriv", "--pdeathsig=KILL", "unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--cgroup"]
    argv += ["--kill-child", HERE / "confine", root, state]
    argv += [f"{source}:{target}" for source, target in (mounts | groups).items()]
    try:
        for group in groups:
            make_cgroup(group)
        with (state / "log" / "boot.log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(argv, preexec_fn=join_cgroups, start_new_session=True, **streams)
        try:
            node = Node(process, state)
            until(node.has_booted, "the node to boot", 600)
            ready = ["wait", "node/node", "--for=condition=Ready"]
            until(lambda: node.attempt("kubectl", *ready).returncode == 0, "the node to be ready")
            yield node
        finally:
            process.kill()
            process.wait()
    finally:
        shutil.rmtree(CACHE / "log", ignore_errors=True)
        (state / "log").rename(CACHE / "log")
        clear()
