"""Comparing the log records of two runs."""

import json
from collections import Counter

from conftest import read_events


def in_folder(folder):
    """All that eve.json and its rotated parts hold."""
    return [event for path in sorted(folder.glob("eve.json*")) for event in read_events(path)]


def logs(events, stats=False):
    """The records that are not alerts, whole but without their order."""
    skipped = {"alert", "packet"} | (set() if stats else {"stats"})
    return Counter(json.dumps(event, sort_keys=True) for event in events if event["event_type"] not in skipped)


def alerts(events):
    """The same for alerts, whichever sensor saw them."""
    return Counter(json.dumps(it | {"host": None}, sort_keys=True) for it in events if it["event_type"] == "alert")


def without_repeats(records):
    """What a direct destination holds, as eve.json would: once each, and without `record_id` and `host`."""
    by_id = {}
    for record in records:
        assert by_id.setdefault(record["record_id"], record) == record
    return [{key: it[key] for key in it.keys() - {"record_id", "host"}} for it in by_id.values()]


def assert_same(found, expected):
    """Shows a few differences, where pytest would take minutes over all."""
    missing, extra = sorted(expected - found), sorted(found - expected)
    shown = "\n".join(["missing:", *missing[:3], "extra:", *extra[:3]])
    assert (len(missing), len(extra)) == (0, 0), shown


def figures(counts):
    return {fate: counts[fate] for fate in ("made", "written", "waiting", "lost")}


def all_written(count):
    return {"made": count, "written": count, "waiting": 0, "lost": 0}
