"""How well four sensors divide one sensor's work, by rules and by flows: ET Open on ordinary traffic.

Each round is four labs: one sensor, one sensor without rules, rule-split and flow-split. All times are the CPU time
that sensors spend on packets. The labs run at once, so that all meet the same noise, and so that a lone sensor shares
its caches as one of four does. Rule-dependent time is a sensor's time less the
time without rules. `rule_work` is that of all shards over that of one sensor. A policy's `gain` is one sensor's time
over that of its busiest sensor.
"""

import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import inputs, plots
from bench.harness import Row, Word, arguments, inspect, save, scaled

SENSORS = 4
MOST_RULE_WORK = 1.4
LEAST_FLOW_GAIN = 3.5
# A lab needs a rule. This one is about a protocol number that is reserved.
IDLE_RULE = "alert ip any any -> any any (ip_proto:255; noalert; sid:1;)\n"


def lab(capture: Path, rules: Path, sensors: int, policy: str) -> tuple[list[float], int]:
    """Each sensor's time, and the number of alerts."""
    flags: list[Word] = ["-r", capture, "-S", rules, "-k", "none", "--threads", 1, "--policy", policy]
    # A lab keeps its first plan, however slow the host.
    summary = inspect("lab", *flags, "--sensors", sensors, "--set", "controller.period=1h").summary
    return [sensor["busy_seconds"] for sensor in summary["sensors"]], summary["alerts"]


def one_round(number: int, capture: Path, rules: Path, idle: Path) -> Row:
    layouts = [(rules, 1, "flow-split"), (idle, 1, "flow-split")]
    layouts += [(rules, SENSORS, policy) for policy in ("rule-split", "flow-split")]
    with ThreadPoolExecutor(len(layouts)) as threads:
        results = threads.map(lambda layout: lab(capture, *layout), layouts)
    ((one,), alerts), ((fixed,), _), (shards, by_rules), (groups, by_flows) = results
    if not alerts == by_rules == by_flows:
        sys.exit(f"the alerts differ: {alerts} from one sensor, {by_rules} by rules, {by_flows} by flows")
    return {
        "round": str(number),
        "one_s": one,
        "no_rules_s": fixed,
        "shards_s": " ".join(f"{seconds:.2f}" for seconds in shards),
        "groups_s": " ".join(f"{seconds:.2f}" for seconds in groups),
        "rule_work": (sum(shards) - SENSORS * fixed) / (one - fixed),
        "rule_gain": one / max(shards),
        "flow_gain": one / max(groups),
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="(default: 5)")
    parser.add_argument("--rules", default="et-open", help="or snort2-community, or snort3-community")
    args = parser.parse_args()
    idle = inputs.workfile("idle.rules")
    idle.write_text(IDLE_RULE)
    capture, rules = inputs.trace(scaled(20, args.size)), inputs.rules(args.rules)
    rows = [one_round(number, capture, rules, idle) for number in range(1, args.rounds + 1)]
    save("shards", rows)
    targets = {"rule_work": MOST_RULE_WORK, "flow_gain": LEAST_FLOW_GAIN}
    with plots.figure("shards", f"{SENSORS} sensors beside one", len(targets)) as panels:
        for panel, (key, target) in zip(panels, targets.items(), strict=True):
            plots.bars(panel, rows, "round", key)
            panel.axhline(target, color="black", linestyle=":")
    work, by_rules, by_flows = (
        statistics.median(r[key] for r in rows) for key in ("rule_work", "rule_gain", "flow_gain")
    )
    print(f"rule-split: {work:.2f} times the rule-dependent time (at most {MOST_RULE_WORK}), a gain of {by_rules:.2f}")
    print(f"flow-split: a gain of {by_flows:.2f} (at least {LEAST_FLOW_GAIN})")


if __name__ == "__main__":
    main()
