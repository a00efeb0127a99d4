"""What the end-to-end tests share: the binary, the shared test data, and runs of `scan` and `lab`."""

import contextlib
import gzip
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def unavailable(reason):
    """Skip the test, except in CI, where everything is expected to be there."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            unavailable(f"{program} is not installed")


# Below those that the kernel hands out, one of which another process may get before the server has bound it.
# Each of pytest's workers has its own.
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
PORTS = itertools.cycle(range(20000 + WORKER, 30000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))))


def free_port():
    for port in itertools.islice(PORTS, 1000):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    pytest.fail("no port is free")


def wait_for(condition, what, seconds=60):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def read_events(eve):
    """The complete lines of an eve.json, which may still be growing."""
    lines = eve.read_bytes().split(b"\n")[:-1] if eve.exists() else []
    return [json.loads(line) for line in lines]


@dataclass
class Run:
    """A finished `weir scan` or `weir lab`."""

    status: int
    stdout: str
    stderr: str
    logs: Path

    @property
    def summary(self):
        return json.loads((self.logs / "summary.json").read_text())

    @property
    def events(self):
        return read_events(self.logs / "eve.json")

    @property
    def alerts(self):
        return [event for event in self.events if event["event_type"] == "alert"]

    @property
    def sids(self):
        return Counter(alert["alert"]["signature_id"] for alert in self.alerts)

    @property
    def detections(self):
        """The alerts without their order, for comparing two runs."""
        fields = ("timestamp", "proto", "src_ip", "src_port", "dest_ip", "dest_port")
        return Counter((alert["alert"]["signature_id"], *map(alert.get, fields)) for alert in self.alerts)


def finish(argv, timeout=300):
    """Run a command to its end. On a time-out its children are ended with it."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    argv = [str(word) for word in argv]
    with subprocess.Popen(argv, **pipes, text=True, start_new_session=True) as child:
        try:
            stdout, stderr = child.communicate(timeout=timeout)
        except BaseException:
            os.killpg(child.pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(argv, child.returncode, stdout, stderr)


@pytest.fixture(scope="session")
def weir(tmp_path_factory):
    """The binary under test. It gets a cache of its own, and none of this host's settings."""
    binary = Path(os.environ.get("WEIR") or ROOT / "target" / "release" / "weir").resolve()
    if not binary.is_file():
        pytest.fail(f"{binary} is missing: run `cargo build --release`, or set WEIR")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WEIR_CONFIG", os.devnull)
        patch.delenv("WEIR_LOG", raising=False)
        yield binary


@pytest.fixture(scope="session")
def inspect(weir, tmp_path_factory):
    """`inspect("scan", "-r", PCAP, "-S", RULES)` gives a `Run`, which must succeed unless `check=False`."""
    runs = tmp_path_factory.mktemp("runs")

    def run(*arguments, check=True, timeout=300):
        logs = Path(tempfile.mkdtemp(dir=runs))
        done = finish([weir, *arguments, "-l", logs], timeout)
        assert not check or done.returncode == 0, done.stderr
        return Run(done.returncode, done.stdout, done.stderr, logs)

    return run


@pytest.fixture(scope="session")
def shared():
    """The rules, captures and conformance cases, which live beside the repository."""
    folder = ROOT.parent / "shared"
    if not (folder / "conformance").is_dir():
        unavailable(f"the shared test data is not at {folder}")
    return folder


@pytest.fixture(scope="session")
def et_open(shared, tmp_path_factory):
    rules = tmp_path_factory.mktemp("rules") / "et-open.rules"
    rules.write_bytes(gzip.decompress((shared / "rules" / "et-open.rules.gz").read_bytes()))
    return rules


@pytest.fixture(scope="session")
def trace(shared, tmp_path_factory):
    """One copy of the shared trace."""
    capture = tmp_path_factory.mktemp("trace") / "trace.pcap"
    done = finish([sys.executable, shared / "traffic" / "make-trace", capture, "--copies=1"])
    assert done.returncode == 0, done.stderr
    return capture


@pytest.fixture(scope="session")
def reference(inspect, trace, et_open):
    """What one thread finds in the trace with ET Open: every other set-up must find the same."""
    return inspect("scan", "-r", trace, "-S", et_open, "-k", "none", "--threads", 1)
