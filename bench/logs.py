"""How many log records a controller takes for each second of its CPU time.

A two-sensor lab writes all logs of short HTTP, TLS and DNS flows to the controller's eve.json: encrypted on the way,
synced to disk, and acknowledged. The clock is that of the whole controller process from its election on, so it also
counts planning, and answering the lab's 40 requests a second for the status. eve.json goes to `$TMPDIR`.
"""

import statistics
import sys

from bench import inputs
from bench.harness import Row, Word, arguments, inspect, save, scaled

TARGET = 500_000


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
    capture = inputs.generated("short-flows.pcap", "--flows", scaled(50_000, args.size))
    flags: list[Word] = ["-r", capture, "--loop", 10, "--logs", "all", "--sensors", 2, "--threads", 1]
    rows = [trial(number, flags) for number in range(1, args.runs + 1)]
    save("logs", rows)
    median = statistics.median(row["per_cpu_second"] for row in rows)
    print(f"median: {median:,.0f} records per CPU second (the target is at least {TARGET:,})")


if __name__ == "__main__":
    main()
