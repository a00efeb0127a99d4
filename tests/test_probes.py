"""Hits and near misses for keywords and events. With JUDGE=1, Suricata 8 must give the same answers instead."""

import os
import sys

import probes
import pytest
from conftest import finish, read_events


def wrong_answers(scanner, probe, shared, folder):
    # By default Suricata drops the alerts of a packet after the fifteenth.
    uncapped = ["--", "--set", "packet-alert-max=255"] if os.environ.get("JUDGE") else []
    done = finish([*scanner, "-S", folder / "input.rules", *probe.lay_out(shared, folder), *uncapped])
    # A rule that did not load would pass for a near miss.
    if done.returncode or any(word in done.stderr for word in ("input.rules:", "error parsing signature")):
        return [f"{folder}: {done.stderr}"]
    fired = {event["alert"]["signature_id"] for event in read_events(folder / "eve.json") if "alert" in event}
    rules = enumerate([*probe.hit, *probe.miss], 1)
    wrong = [(sid, options) for sid, options in rules if (sid in fired) != (sid <= len(probe.hit))]
    return [f"{folder}: {'fired' if sid in fired else 'silent'}: {options}" for sid, options in wrong]


@pytest.mark.parametrize("module", probes.modules())
def test_hits_fire_and_near_misses_do_not(weir, shared, tmp_path, module):
    judged = os.environ.get("JUDGE")
    scanner = [sys.executable, shared / "verify" / "suricata8-scan"] if judged else [weir, "scan", "--threads=1"]
    chosen = [(index, probe) for index, probe in enumerate(probes.of(module)) if not (judged and probe.differs)]
    wrong = [line for index, probe in chosen for line in wrong_answers(scanner, probe, shared, tmp_path / str(index))]
    assert not wrong, "\n".join(wrong)
