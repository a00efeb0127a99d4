"""What a lab's links carry of a gigabyte of long transfers, most of them encrypted, with ET Open and all logs.

Each lab must give the alerts and records of `weir scan` under the same settings. `--pps` adds a lab that is fed at a
fixed rate, as by a live tap: its balancer never waits for a notice.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench import inputs
from bench.harness import WEIR, Row, Word, arguments, call, save, scaled

TARGET = 0.35
QUIC: list[Word] = ["--set", "app.inspect_encrypted_quic=false"]
RESIZES = ("20:add", "40:add", "60:drain", "80:drain")


def run(*words: Word) -> tuple[Row, Counter[str]]:
    """Gives the summary, and the events without their order or sensor."""
    with tempfile.TemporaryDirectory() as logs:
        call(WEIR, *words, "--logs", "all", "-l", logs)
        events = map(json.loads, Path(logs, "eve.json").read_text().splitlines())
        kept = (event | {"host": None} for event in events if event["event_type"] != "stats")
        summary = json.loads(Path(logs, "summary.json").read_text())
        return summary, Counter(json.dumps(event, sort_keys=True) for event in kept)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--pps", type=int, help="the trace itself ran at about 100,000 times --size")
    args = parser.parse_args()
    common: list[Word] = ["-r", inputs.bulk(scaled(1000, args.size)), "-S", inputs.rules()]
    labs: dict[str, list[Word]] = {
        "off": ["--set", "balancer.trim=false"],
        "on": [],
        "on, resized four times": [word for step in RESIZES for word in ("--at", step)],
        "on, QUIC too": QUIC,
    }
    if args.pps:
        labs[f"on, at {args.pps:,} packets/s"] = ["--pps", args.pps]
    usual, without_quic = (run("scan", *common, "--threads", 1, *flags)[1] for flags in ([], QUIC))
    rows: list[Row] = []
    for name, flags in labs.items():
        summary, events = run("lab", *common, "--sensors", 3, "--threads", 1, *flags)
        if events != (without_quic if flags is QUIC else usual):
            sys.exit(f"trimming {name}: the alerts or records differ from those of weir scan")
        row = {
            "trimming": name,
            "share_on_links": sum(sensor["link_bytes"] for sensor in summary["sensors"]) / summary["bytes"],
            "balancer_busy_seconds": summary["balancer"]["busy_seconds"],
            "sensors_busy_seconds": sum(sensor["busy_seconds"] for sensor in summary["sensors"]),
            "seconds": summary["seconds"],
        }
        rows.append(row)
    save("trimming", rows)
    is_met = all(row["share_on_links"] <= TARGET for row in rows[1:4])
    print(f"target of {TARGET:.0%} of the tapped bytes: {'met' if is_met else 'MISSED'}")


if __name__ == "__main__":
    main()
