"""weir against Suricata's recorded answers, and against itself under every matcher and dispatch scheme."""

import gzip
import itertools
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import finish, need
from synthetic import write

# The figures of docs/testing.md, each with what it is out of.
CASES_AGREEING = {"core": (72, 72), "app": (101, 101), "cluster": (11, 11), "wide": (83, 84)}
RULES_LOADED = {"snort2-community": (4013, 4013), "snort3-community": (4024, 4024), "et-open": (36_991, 36_991)}
SCHEMES = ["static", "flow-concurrent", "conservative", "optimistic"]
MATCHERS = ["hyperscan", "qgram", "bmh", "set-bmh", "ac", "ac-compressed", "wu-manber", "e2xb"]
# Each matcher runs once and each scheme twice: all their pairs would take four times as long.
SET_UPS = list(zip(MATCHERS, itertools.cycle(SCHEMES)))


def passes(*argv):
    done = finish([sys.executable, *argv], timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("tier", CASES_AGREEING)
def test_the_alerts_are_suricatas(weir, shared, tier):
    report = passes(shared / "conformance" / "run", "--tier", tier, "--min=0", "--", weir, "scan")
    agreeing, cases = map(int, re.search(rf"^{tier}: (\d+)/(\d+)$", report, re.MULTILINE).groups())
    least, documented = CASES_AGREEING[tier]
    assert agreeing >= least and cases == documented, report


@pytest.mark.parametrize("name", ["snort2-community", "snort3-community"])
def test_the_community_rules_load_with_those_that_are_disabled(inspect, shared, tmp_path, name):
    text = gzip.decompress((shared / "rules" / f"{name}.rules.gz").read_bytes())
    rules = tmp_path / "all.rules"
    rules.write_bytes(re.sub(rb"(?m)^# ?(?=alert )", b"", text))
    counts = inspect("scan", "-r", write(tmp_path / "empty.pcap", []), "-S", rules).summary["rules"]
    least, documented = RULES_LOADED[name]
    assert counts["loaded"] >= least and counts["loaded"] + counts["skipped"] == documented, counts


def test_threads_break_no_state_that_spans_flows(weir, shared):
    passes(shared / "conformance" / "run", "--tier", "cluster", "--", weir, "scan", "--threads", 4)


def test_et_open_finds_on_real_traffic_what_it_finds_in_suricata(shared, reference):
    traffic = shared / "traffic"
    report = passes(traffic / "agreement", traffic / "et-open-alerts.tsv", reference.logs / "eve.json", "--min=0")
    recall, precision = map(float, re.search(r"recall (.*)%, precision (.*)% of", report).groups())
    assert recall == 100 and round(precision, 1) >= 99.7, report
    summary = reference.summary
    assert summary["rules"]["loaded"] >= RULES_LOADED["et-open"][0]
    assert summary["packets"]["received"] == summary["packets"]["inspected"] == 136_907
    assert not any(summary["degraded"].values())


def test_it_finds_what_suricata_8_finds_too(shared, trace, et_open, reference, tmp_path):
    need("suricata8")
    passes(shared / "verify" / "suricata8-scan", "-r", trace, "-S", et_open, "-l", tmp_path, "-k", "none")
    passes(shared / "traffic" / "agreement", tmp_path / "eve.json", reference.logs / "eve.json", "--min=0.995")


def test_snort_3s_rules_find_what_they_find_in_snort(inspect, shared, tmp_path):
    judged, rules, found = shared / "rules" / "snort3-judged", tmp_path / "community.rules", tmp_path / "eve.json"
    rules.write_bytes(gzip.decompress((shared / "rules" / "snort3-community.rules.gz").read_bytes()))
    run = inspect("scan", "-r", judged / "generated.pcap.gz", "-S", rules, "-k", "none", "--midstream")
    # Snort's list has no other protocols.
    found.write_text("".join(f"{json.dumps(alert)}\n" for alert in run.alerts if alert["proto"] in ("TCP", "UDP")))
    passes(shared / "traffic" / "agreement", judged / "generated-alerts.tsv", found, "--min=0.994")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_threads_write_the_records_of_one_thread_on_real_traffic(inspect, trace, et_open, reference, scheme):
    small_queues = ["--set", "sensor.queue=256KiB", "--set", f"dispatch={scheme}"]
    run = inspect("scan", "-r", trace, "-S", et_open, "-k", "none", "--threads", 3, *small_queues)
    assert records(run) == records(reference) != []


def records(run):
    return sorted(json.dumps(event) for event in run.events)


@pytest.fixture(scope="module")
def scan_all(inspect, shared):
    """The exit status and the records of each case, under some flags."""

    def scan(case, flags):
        spec = json.loads((case / "case.json").read_text())
        flags = [*flags, *["--midstream"] * spec["midstream"]]
        flags += [f"--var={name}={value}" for name, value in spec["vars"].items()]
        capture = next(case.glob("input.pcap*"))
        run = inspect("scan", "-r", capture, "-S", case / "input.rules", "-k", "none", *flags, check=False)
        return run.status, records(run)

    def scan_all(*flags):
        cases = sorted(path.parent for path in shared.glob("conformance/cases/*/case.json"))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = pool.map(lambda case: scan(case, flags), cases)
            return {case.name: result for case, result in zip(cases, results, strict=True)}

    return scan_all


@pytest.fixture(scope="module")
def by_default(scan_all):
    results = scan_all("--threads", 1)
    assert sum(bool(found) for _, found in results.values()) > len(results) / 2
    return results


@pytest.mark.parametrize(("matcher", "scheme"), SET_UPS)
def test_every_matcher_and_scheme_gives_the_same_records(scan_all, by_default, matcher, scheme):
    results = scan_all("--matcher", matcher, "--threads", 3, "--set", f"dispatch={scheme}")
    assert [case for case in results if results[case] != by_default[case]] == []


def test_no_matcher_is_left_out_of_that(inspect):
    refusal = inspect("scan", "-r", "none.pcap", "--matcher", "other", check=False).stderr
    assert set(re.split(r",\s*", refusal.partition(" one of ")[2].strip())) == {"auto", *MATCHERS}
