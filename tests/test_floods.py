"""Under a flood, `weir scan` keeps to its memory limit and still raises the alerts of the ordinary traffic.

These are small floods against a small limit; `python -m bench.state` runs them at full size.
"""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from conftest import Run, finish

LIMIT = 8 << 20
# Placement has a table of its own for fragments that lack their first. Its bound is fixed.
PLACEMENT = 14 << 20
# Each huge page that is barely touched would add 2 MiB to a peak, and their number varies from run to run.
SMALL_PAGES = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=0"}


def peak_memory(child):
    """Watch `child` to its end. The peak that `wait4` gives would be at least that of pytest itself."""
    peak = 0
    while child.poll() is None:
        if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
            peak = int(found[1]) << 10
        time.sleep(0.002)
    return peak


@pytest.fixture(scope="module")
def generate(weir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("floods")

    def run(name, *flags):
        done = finish([weir, "gen", *flags, "-o", folder / name, "--demo-rules", folder / "demo.rules"])
        assert done.returncode == 0, done.stderr
        return folder / name

    return run


@pytest.fixture(scope="module")
def scan(weir, tmp_path_factory):
    """Gives the run and its peak memory."""

    def run(capture, *settings):
        logs = tmp_path_factory.mktemp("logs")
        argv = [weir, "scan", "-r", capture, "-S", capture.with_name("demo.rules"), "-l", logs, "--threads", "1"]
        argv += [f"--set={setting}" for setting in settings]
        with subprocess.Popen(
            argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=SMALL_PAGES
        ) as child:
            peak = peak_memory(child)
            stderr = child.stderr.read()
        assert child.returncode == 0, stderr
        return Run(0, "", stderr, logs), peak

    return run


@pytest.fixture(scope="module")
def ordinary(generate):
    return generate("ordinary.pcap", "--demo", 10, "--flows", 300)


@pytest.mark.parametrize(
    ("kind", "packets", "counter"),
    [
        ("syn", 500_000, "evicted_attempts"),
        ("fragments", 120_000, "evicted_datagrams"),
        ("segments", 120_000, "evicted_stalled_flows"),
    ],
)
def test_a_flood_stays_under_the_limit_and_costs_no_alert(generate, scan, ordinary, kind, packets, counter):
    calm, idle = scan(ordinary)
    capture = generate("flood.pcap", "-r", ordinary, "--flood", kind, "--flood-packets", packets)
    flooded, peak = scan(capture, f"memory.limit={LIMIT}", "engine.flood.enabled=false")
    _, unlimited_peak = scan(capture, "engine.flood.enabled=false")

    assert peak <= idle + LIMIT + (PLACEMENT if kind == "fragments" else 0) < unlimited_peak
    assert flooded.summary["degraded"][counter] > 0
    assert calm.sids and flooded.sids == calm.sids


def test_a_syn_flood_raises_one_alert_and_is_sampled(generate, scan, ordinary):
    calm, _ = scan(ordinary)
    flooded, _ = scan(generate("flood.pcap", "-r", ordinary, "--flood", "syn", "--flood-packets", 100_000))

    assert sum("flood" in alert for alert in flooded.alerts) == 1
    assert len(flooded.alerts) == len(calm.alerts) + 1
    assert not calm.sids - flooded.sids
    assert 65_000 < flooded.summary["degraded"]["flood_sampled"] < 70_000
