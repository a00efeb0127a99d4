"""A storm of a million alerts must not hold up control: every `weir status` answers within a second.

One sensor raises an alert on each packet, as fast as the controller can store them. A third of the way in, a second
sensor joins. Times are by the wall clock, and include starting the command. It needs etcd.
"""

import json
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bench.harness import WEIR, Row, Word, arguments, free_port, save, scaled

TARGET_SECONDS = 1.0
PATIENCE_SECONDS = 900
RULE = 'alert udp any any -> any 7000 (msg:"storm"; content:"ping"; sid:1;)\n'


def write_capture(path: Path, packets: int) -> None:
    """Datagrams from 4,096 hosts, a microsecond apart. The IPv4 checksum is good, and UDP has none."""
    frames = []
    for host in range(4096):
        header = struct.pack(">BBHIBBHII", 0x45, 0, 32, 0, 64, 17, 0, 0x0A000000 + host, 0xC0000201)
        checksum = struct.pack(">H", 0xFFFF - sum(struct.unpack(">10H", header)) % 0xFFFF)
        ethernet, udp = bytes.fromhex("020000000001 020000000002 0800"), struct.pack(">4H", 40000, 7000, 12, 0)
        frames.append(ethernet + header[:10] + checksum + header[12:] + udp + b"ping")
    with path.open("wb") as capture:
        capture.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for number in range(packets):
            seconds, micros = divmod(number, 10**6)
            capture.write(struct.pack("<4I", 1_700_000_000 + seconds, micros, 46, 46) + frames[number % len(frames)])


def free_url() -> str:
    return f"http://127.0.0.1:{free_port()}"


class Cluster:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack, self.config = folder, stack, folder / "weir.yaml"
        self.deadline = time.monotonic() + PATIENCE_SECONDS
        url = free_url()
        (folder / "storm.rules").write_text(RULE)
        config = {
            "cluster": {"etcd": [url], "metrics_port": 0},
            "link": {"sockets": str(folder)},
            "rules": {"files": [str(folder / "storm.rules")]},
            "sensor": {"threads": 1, "state_dir": str(folder / "state")},
            "outputs": {"dir": str(folder / "logs")},
        }
        self.config.write_text(json.dumps(config))
        urls = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", f"--listen-peer-urls={free_url()}"]
        self.spawn("etcd", "--data-dir", folder / "etcd", *urls)

    def spawn(self, *argv: Word) -> None:
        with (self.folder / "output").open("ab") as log:
            child = self.stack.enter_context(subprocess.Popen([str(word) for word in argv], stdout=log, stderr=log))
        self.stack.callback(child.kill)

    def start(self, role: str, name: str, *words: Word) -> None:
        self.spawn(WEIR, role, "-c", self.config, "--set", f"cluster.name={name}", *words)

    def status(self) -> tuple[float, Row]:
        """How long the command took, and its answer, which is empty if it failed."""
        started = time.monotonic()
        if started > self.deadline:
            sys.exit(f"the storm did not end:\n{(self.folder / 'output').read_text()[-3000:]}")
        done = subprocess.run([WEIR, "status", "--json", "-c", self.config], capture_output=True, check=False)
        return time.monotonic() - started, {} if done.returncode else json.loads(done.stdout)


def storm(cluster: Cluster, capture: Path, alerts: int) -> Row:
    cluster.start("controller", "controller")
    cluster.start("sensor", "first")
    while not cluster.status()[1].get("sensors"):
        time.sleep(0.1)
    cluster.start("balancer", "balancer", "-r", capture)
    started, waits, failed = time.monotonic(), [], 0
    joining: float | None = None
    join_seconds: float | None = None
    status: Row = {}
    while not (status.get("finished") and join_seconds):
        time.sleep(0.05)
        seconds, status = cluster.status()
        waits.append(seconds)
        failed += not status
        if not joining and status.get("alerts", 0) >= alerts / 3:
            joining = time.monotonic()
            cluster.start("sensor", "second")
        if joining and not join_seconds and sum(it["state"] == "active" for it in status.get("sensors", [])) == 2:
            join_seconds = time.monotonic() - joining
    return {
        "alerts": status["alerts"],
        "storm_s": time.monotonic() - started,
        "calls": len(waits),
        "failed": failed,
        "median_s": statistics.median(waits),
        "slowest_s": max(waits),
        "join_s": join_seconds,
    }


def main() -> None:
    alerts = scaled(1_000_000, arguments(__doc__).parse_args().size)
    os.environ["WEIR_CONFIG"] = os.devnull
    # The paths of the link's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as scratch, ExitStack() as stack:
        write_capture(Path(scratch, "storm.pcap"), alerts)
        row = storm(Cluster(Path(scratch), stack), Path(scratch, "storm.pcap"), alerts)
    save("storm", [row])
    if row["alerts"] != alerts:
        sys.exit(f"{alerts} alerts were raised, but {row['alerts']} stored")
    if row["failed"] or row["slowest_s"] > TARGET_SECONDS:
        sys.exit(f"not every `weir status` answered within {TARGET_SECONDS} s")


if __name__ == "__main__":
    main()
