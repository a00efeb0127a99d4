"""Proof that loaded rules work: traffic is built from the rules, and a second engine or dialect judges it."""

import gzip
import re
import sys

import pytest
from conftest import finish, need, read_events


def detections(events):
    """A detection is a rule firing on a flow, however often."""
    fields = ("proto", "src_ip", "src_port", "dest_ip", "dest_port")
    alerts = (event for event in events if event["event_type"] == "alert")
    return {(alert["alert"]["signature_id"], *map(alert.get, fields)) for alert in alerts}


def sids(found):
    return {detection[0] for detection in found}


def assert_covered(expected, found, percent):
    """`percent` is the figure of docs/generator.md, which is rounded to two places."""
    lacking = expected - found
    share = 1 - len(lacking) / len(expected)
    assert round(100 * share, 2) >= percent, (
        f"{share:.2%} of {len(expected)}; not for sids {sorted(sids(lacking))[:30]}"
    )


def generate(weir, rules):
    capture = rules.with_suffix(".pcap")
    done = finish([weir, "gen", "--from-rules", rules, "-o", capture], timeout=600)
    assert done.returncode == 0, done.stderr
    return capture


def test_weir_agrees_with_suricata_on_traffic_built_from_et_open(weir, inspect, shared, et_open, tmp_path):
    need("suricata")
    capture = generate(weir, et_open)
    judge = [sys.executable, shared / "conformance" / "suricata-scan", "-r", capture, "-S", et_open, "-l", tmp_path]
    # By default Suricata drops the alerts of a packet after the fifteenth.
    done = finish([*judge, "-k", "all", "--", "--set", "packet-alert-max=255"], timeout=900)
    assert done.returncode == 0, done.stderr
    expected = detections(read_events(tmp_path / "eve.json"))
    found = detections(inspect("scan", "-r", capture, "-S", et_open, timeout=900).events)

    assert len(sids(expected)) >= 36_040
    assert_covered(expected, found, 100)
    assert_covered(found, expected, 99.97)


@pytest.fixture(scope="module")
def twins(shared):
    """The community rules that have the same sid and rev in both of Snort's dialects, as two texts."""

    def by_revision(name):
        text = gzip.decompress((shared / "rules" / f"{name}-community.rules.gz").read_bytes()).decode()
        rules = re.findall(r"^(?:# )?(alert .*)$", text, re.MULTILINE)
        return {re.search(r" sid:(\d+); rev:(\d+);", rule).groups(): rule for rule in rules}

    old, new = by_revision("snort2"), by_revision("snort3")
    both = sorted(old.keys() & new.keys())
    return "\n".join(old[key] for key in both), "\n".join(new[key] for key in both)


def test_snort3_rules_fire_as_their_snort2_twins_do(weir, inspect, twins, tmp_path):
    def saved(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    def found_by(rules):
        return detections(inspect("scan", "-r", capture, "-S", rules).events)

    snort2 = saved("snort2.rules", twins[0])
    capture = generate(weir, snort2)
    expected = found_by(snort2)
    assert len(sids(expected)) >= 3_591
    assert_covered(expected, found_by(saved("snort3.rules", twins[1])), 97.9)
    # `service` reaches beyond the header's ports, which a twin cannot.
    by_port = found_by(saved("by-port.rules", re.sub(r" service:[^;]*;", "", twins[1])))
    assert_covered(by_port, expected, 98.8)
