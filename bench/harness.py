"""What every experiment needs: its arguments, timed runs of weir, and a place for its results."""

import argparse
import contextlib
import itertools
import json
import os
import platform
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
OUT = ROOT / "out" / "bench"
WEIR = Path(os.environ.get("WEIR") or ROOT / "target" / "release" / "weir")
# Below the kernel's own range, from which another process could get a port between the probe and its use.
PORTS = itertools.cycle(range(30000, 32000))

Row = dict[str, Any]
Word = str | int | float | Path


def arguments(description: str | None) -> argparse.ArgumentParser:
    """A parser with the flag that all experiments share."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=float, default=1.0, help="scales the traffic; 0.1 for a quick look (default: 1)")
    return parser


def scaled(count: int, size: float) -> int:
    return max(1, round(count * size))


def free_port() -> int:
    for port in itertools.islice(PORTS, 2000):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    sys.exit("no port is free")


def call(*argv: Word) -> str:
    """Run a command and return its output. If it fails, so does the experiment."""
    try:
        done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, check=False, cwd=ROOT)
    except FileNotFoundError:
        sys.exit(f"{argv[0]} is missing: run `make build`")
    if done.returncode:
        sys.exit(f"{' '.join(map(str, argv))} failed:\n{done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class Run:
    """One `weir scan` or `weir lab`. The clocks start at `engine started`, if that is logged."""

    cpu_seconds: float
    wall_seconds: float
    loading_cpu_seconds: float
    peak_bytes: int
    summary: Row


def cpu_so_far(pid: int) -> float:
    """The CPU time of a child, from the clock that Linux keeps for each process."""
    return time.clock_gettime(~pid << 3 | 2)


def inspect(*words: Word, prefix: Sequence[Word] = ()) -> Run:
    """Run weir, as in `inspect("scan", "-r", pcap, "-S", rules)`, under a `prefix` such as `taskset -c 0`."""
    if not WEIR.exists():
        sys.exit(f"{WEIR} is missing: run `make build`")
    with tempfile.TemporaryDirectory() as logs:
        # A process started straight from here would inherit Python's peak memory as its own.
        peak = Path(logs, "peak")
        argv = [str(word) for word in ("time", "-f", "%M", "-o", peak, *prefix, WEIR, *words, "-l", logs)]
        with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
            assert child.stderr
            loading, started, log = 0.0, time.monotonic(), []
            for line in child.stderr:
                log.append(line)
                if words[0] == "scan" and "engine started" in line:
                    started, children = time.monotonic(), Path(f"/proc/{child.pid}/task/{child.pid}/children")
                    loading = sum(cpu_so_far(int(pid)) for pid in children.read_text().split())
            _, status, usage = os.wait4(child.pid, 0)
        wall = time.monotonic() - started
        if status:
            sys.exit(f"{' '.join(argv)} failed:\n{''.join(log[-20:])}")
        summary = json.loads(Path(logs, "summary.json").read_text())
        return Run(usage.ru_utime + usage.ru_stime - loading, wall, loading, int(peak.read_text()) * 1024, summary)


def cheapest(*words: Word, runs: int = 3) -> Run:
    """Of several runs, the one that took least CPU time: whatever else the machine does can only add to it."""
    return min((inspect(*words) for _ in range(runs)), key=lambda run: run.cpu_seconds)


def machine() -> Row:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    return {"cpu": model, "cores": len(os.sched_getaffinity(0)), "load": os.getloadavg()[0]}


def save(name: str, rows: Sequence[Row]) -> None:
    """Print `rows`, which share their keys, as a table, and write them to `NAME.json`."""
    OUT.mkdir(parents=True, exist_ok=True)
    path = OUT / f"{name}.json"
    path.write_text(json.dumps({"version": 1, "machine": machine(), "rows": rows}, indent=1) + "\n")
    table = [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(text.rjust(width) for text, width in zip(line, widths, strict=True)))
    print(f"wrote {path}")


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)
