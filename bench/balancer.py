"""Packets per core of the balancer, beside DPDK's testpmd in io mode between the same two ports.

Both read 64-byte packets of 8,000 flows from DPDK's looping pcap port and write to its null port. The balancer follows
a real controller's plan for four sensors. All run at once on one core, so that they meet the same noise. Each figure is
the median of several windows, in packets per second of the whole process's CPU time. Also: what an idle balancer costs.
A second testpmd has its buffers end to end, as weir has on these ports.
Trimming is on, as by default; `--beside` adds another build of weir, such as an earlier release.
"""

import itertools
import json
import os
import random
import re
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import IO

from bench import plots
from bench.harness import WEIR, Row, Word, arguments, cpu_so_far, free_port, save

FLOWS = 8000
SENSORS = 4
WINDOWS = 5
NULL_PORT = "net_null0,no-rx=1"
SILENT_PORT = "net_null1,no-rx=1"
CAPTURE = "packets.pcap"
TARGET = 0.65
CPU = min(os.sched_getaffinity(0))


def write_packets(path: Path) -> None:
    rng = random.Random(1)
    with path.open("wb") as capture:
        capture.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for _ in range(FLOWS):
            ip = struct.pack(">BBHHHBBH", 0x45, 0, 50, 0, 0, 64, 6, 0) + rng.randbytes(8)
            tcp = rng.randbytes(12) + struct.pack(">BBHHH", 0x50, 0x10, 65535, 0, 0)
            frame = bytes.fromhex("020000000002 020000000001 0800") + ip + tcp + bytes(10)
            capture.write(struct.pack("<IIII", 0, 0, len(frame), len(frame)) + frame)


@contextmanager
def running(*argv: Word, output: int = subprocess.DEVNULL) -> Iterator["subprocess.Popen[str]"]:
    words = [str(word) for word in argv]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=output, stderr=subprocess.DEVNULL, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


@dataclass(frozen=True)
class Forwarder:
    pid: int
    # Returns as soon as the process has published a new count of the packets that it has forwarded.
    next_count: Callable[[], int]


def median_rates(forwarders: dict[str, Forwarder], seconds: float) -> dict[str, float]:
    readings: dict[str, list[tuple[int, float]]] = {name: [] for name in forwarders}
    for _ in range(WINDOWS + 1):
        time.sleep(seconds)
        for name, forwarder in forwarders.items():
            readings[name].append((forwarder.next_count(), cpu_so_far(forwarder.pid)))
    return {
        name: statistics.median((b[0] - a[0]) / (b[1] - a[1]) for a, b in itertools.pairwise(series))
        for name, series in readings.items()
    }


@contextmanager
def testpmd(source: str, *options: str) -> Iterator[Forwarder]:
    def next_count(commands: IO[str], answers: IO[str]) -> int:
        print("show port stats 1", file=commands, flush=True)
        for line in answers:
            if count := re.search(r"TX-packets: (\d+)", line):
                return int(count[1])
        sys.exit("dpdk-testpmd ended; is the package dpdk-dev installed?")

    eal = ["--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "-m", "256", f"--lcores=(0,1)@{CPU}"]
    ports = ["--vdev", source, "--vdev", NULL_PORT, "--", "--total-num-mbufs=16384", "--no-flush-rx", *options]
    argv = ["stdbuf", "-oL", "dpdk-testpmd", *eal, *ports, "--interactive", "--auto-start", "--forward-mode=io"]
    with running(*argv, output=subprocess.PIPE) as child:
        commands, answers = child.stdin, child.stdout
        assert commands and answers
        yield Forwarder(child.pid, lambda: next_count(commands, answers))


@contextmanager
def cluster(folder: Path, placement: str) -> Iterator[list[Word]]:
    """Leaves a real plan in etcd, and gives the arguments of a balancer that follows it into the null port.

    A plan becomes active only once its sensors have answered. So another balancer of the same name gets it first.
    """
    folder.mkdir()
    url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "rules").write_text('alert tcp any any -> any any (content:"never"; sid:1;)\n')
    config = {
        "cluster": {"etcd": [url], "metrics_port": 0, "name": "balancer"},
        "controller": {"start_with": SENSORS},
        "link": {"kind": "interface", "address": "127.0.0.1", "mtu": 9000},
        "placement": placement,
    }
    (folder / "weir.yaml").write_text(json.dumps(config))
    common: list[Word] = ["-c", folder / "weir.yaml"]
    urls = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", f"--listen-peer-urls={peer}"]
    with running("etcd", "--data-dir", folder / "etcd", *urls):
        with ExitStack() as nodes:
            port = free_port()
            first: list[Word] = [
                "--set=link.kind=routed",
                f"--set=cluster.metrics_port={port}",
                "-r",
                folder.parent / CAPTURE,
            ]
            nodes.enter_context(running(WEIR, "balancer", *common, *first))
            for name in range(SENSORS):
                own = [f"--set=cluster.name=sensor-{name}", f"--set=sensor.state_dir={folder / str(name)}"]
                nodes.enter_context(running(WEIR, "sensor", *common, "--threads=1", *own))
            # Last, so that it is the first to be killed, and sees none of the others die.
            files: list[Word] = ["-S", folder / "rules", "-l", folder / "logs"]
            nodes.enter_context(running(WEIR, "controller", *common, "--set=cluster.name=controller", *files))
            await_traffic(port, "the first balancer")
        link = ["kind=device", f"device={NULL_PORT}", "gateway=02:00:00:00:00:01"]
        yield ["balancer", *common, *(f"--set=link.{setting}" for setting in link)]


def scrape(port: int, name: str) -> list[int]:
    with suppress(ConnectionError):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/metrics")
        page = connection.getresponse().read().decode()
        return [int(value) for value in re.findall(rf"^weir_balancer_{name}\S* (\d+)$", page, re.MULTILINE)]
    return []


def await_traffic(port: int, who: str, least: int = 1) -> None:
    deadline = time.monotonic() + 120
    while sum(count >= least for count in scrape(port, "sent_packets")) < SENSORS:
        if time.monotonic() > deadline:
            sys.exit(f"{who} got no plan")
        time.sleep(0.1)


@contextmanager
def following_a_plan(command: list[Word], source: str, least: int = 1) -> Iterator[tuple[int, int]]:
    """Gives the balancer's process id and the port of its metrics, once each sensor was sent `least` packets."""
    port = free_port()
    own = [f"--set=balancer.input.devices={json.dumps([source])}", f"--set=cluster.metrics_port={port}"]
    with running("taskset", "-c", CPU, *command, *own) as child:
        await_traffic(port, " ".join(map(str, [*command, *own])), least)
        yield child.pid, port


@contextmanager
def balancer(folder: Path, placement: str, source: str, weir: Path = WEIR) -> Iterator[Forwarder]:
    def next_count() -> int:
        stale = scrape(port, "sent_packets")
        while (sent := scrape(port, "sent_packets")) == stale:
            time.sleep(0.005)
        if len(sent) != SENSORS or any(scrape(port, 'dropped_packets_total{reason="link_full"')):
            sys.exit("the balancer did not forward every packet")
        return sum(sent)

    with cluster(folder, placement) as words, following_a_plan([weir, *words], source) as (pid, port):
        yield Forwarder(pid, next_count)


def idle_share(folder: Path, seconds: float) -> float:
    with cluster(folder / "idle", "pair") as words, following_a_plan([WEIR, *words], SILENT_PORT, 0) as (pid, _):
        before = cpu_so_far(pid)
        time.sleep(seconds)
        return (cpu_so_far(pid) - before) / seconds


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--beside", type=Path, metavar="WEIR", help="another weir binary to measure in the same run")
    args = parser.parse_args()
    seconds = args.size
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_packets(folder / CAPTURE)
        source = f"net_pcap0,rx_pcap={folder / CAPTURE},infinite_rx=1"
        programs = {"testpmd io": testpmd(source)}
        programs |= {f"weir, by {kind}": balancer(folder / kind, kind, source) for kind in ("pair", "flow")}
        programs["testpmd io, packed buffers"] = testpmd(source, "--mp-alloc=anon", "--no-iova-contig")
        if args.beside:
            programs["the other build, by pair"] = balancer(folder / "beside", "pair", source, args.beside)
        with ExitStack() as stack:
            rates = median_rates(
                {name: stack.enter_context(program) for name, program in programs.items()}, 3 * seconds
            )
        idle = idle_share(folder, 2 * seconds)
    rows: list[Row] = [
        {"program": program, "million_packets_per_core_second": rate / 1e6, "share": rate / rates["testpmd io"]}
        for program, rate in rates.items()
    ]
    save("balancer", rows)
    with plots.figure("balancer", "The balancer beside testpmd, on 64-byte packets") as (panel,):
        plots.bars(panel, rows, "program", "million_packets_per_core_second")
    verdict = "met" if all(row["share"] >= TARGET for row in rows[:3]) else "MISSED"
    print(f"target of {TARGET:.0%} of testpmd: {verdict}; an idle balancer takes {idle:.1%} of a core")


if __name__ == "__main__":
    main()
