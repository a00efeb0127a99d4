"""How many log records a controller takes for each second of its CPU time.

A two-sensor lab writes the `dns` and `flow` records of DNS lookups, about 510 bytes each, to the controller's eve.json:
encrypted, synced to disk, and acknowledged. No traffic gives more records for a packet, so it keeps the controller
busiest. The clock is that of the whole controller process from its election on, so it also counts planning, and
answering the lab's 40 requests a second for the status. eve.json goes to `$TMPDIR`.
"""

import statistics
import sys
from pathlib import Path

import dpkt

from bench import inputs
from bench.harness import Row, Word, arguments, inspect, save, scaled

TARGET = 500_000


def lookups(flows: int) -> Path:
    """The UDP packets of ordinary flows."""
    path = inputs.workfile("lookups.pcap")
    with inputs.generated("ordinary.pcap", "--flows", flows).open("rb") as source, path.open("wb") as target:
        writer = dpkt.pcap.Writer(target)
        for time, frame in dpkt.pcap.Reader(source):
            if frame[12:14] == b"\x08\x00" and frame[23] == dpkt.ip.IP_PROTO_UDP:
                writer.writepkt(frame, time)
    return path


def trial(number: int, flags: list[Word]) -> Row:
    summary = inspect("lab", *flags).summary
    logs, seconds = summary["logs"], summary["controller"]["cpu_seconds"]
    if logs["written"] != logs["made"]:
        sys.exit(f"the lab wrote {logs['written']} of {logs['made']} records")
    return {
        "run": str(number),
        "records": logs["written"],
        "wall_s": summary["seconds"],
        "controller_cpu_s": seconds,
        "per_cpu_second": logs["written"] / seconds,
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--runs", type=int, default=3, help="(default: 3)")
    args = parser.parse_args()
    capture = lookups(scaled(20_000, args.size))
    flags: list[Word] = ["-r", capture, "--loop", 200, "--logs", "all", "--sensors", 2, "--threads", 1]
    rows = [trial(number, flags) for number in range(1, args.runs + 1)]
    save("logs", rows)
    median = statistics.median(row["per_cpu_second"] for row in rows)
    print(f"median: {median:,.0f} records per CPU second (the target is at least {TARGET:,})")


if __name__ == "__main__":
    main()
