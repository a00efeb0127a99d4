"""The inputs from the field give their alerts in a scan, and in a cluster under each policy."""

import json
import struct
from collections import Counter
from datetime import datetime

import pytest
from conftest import need
from test_conformance import passes

# Longer than any flow lasts.
SLOT = 7200
POLICIES = {"flow-split": "file-zstd", "rule-split": "file-xz", "grid:2x2": "file-lz4", "auto": "file-bzip2"}
FIELDS = ("proto", "src_ip", "src_port", "dest_ip", "dest_port")


def test_each_case_passes_in_a_scan(weir, shared):
    passes(shared / "conformance" / "run", "--cases", shared / "field" / "cases", "--", weir, "scan")


def delayed(capture, seconds):
    """Of a little-endian pcap file."""
    data, at = bytearray(capture), 24
    while at < len(data):
        stamp, _, length = struct.unpack_from("<III", data, at)
        struct.pack_into("<I", data, at, stamp + seconds)
        at += 16 + length
    return data


@pytest.mark.parametrize(("policy", "compressed"), POLICIES.items())
def test_all_cases_pass_in_a_cluster(inspect, shared, tmp_path, policy, compressed):
    """One run reads them all, each in a slot of time and under all their rules. A compressed case
    cannot be delayed, so each run has one, in the first slot."""
    need("etcd")
    folder = shared / "field" / "cases"
    cases = [folder / compressed, *sorted(path.parent for path in folder.glob("*/input.pcap"))]
    assert {case.name for case in folder.iterdir()} == {case.name for case in cases} | {*POLICIES.values()}
    inputs, sids, own_sid, expected = ["-r", next(cases[0].glob("input.pcap.*"))], {}, {}, Counter()
    for slot, case in enumerate(cases):
        if slot:
            inputs += ["-r", tmp_path / f"{case.name}.pcap"]
            inputs[-1].write_bytes(delayed((case / "input.pcap").read_bytes(), slot * SLOT))
        for rule in (case / "input.rules").read_text().splitlines():
            options, _, rest = rule.rpartition("sid:")
            own_sid[case.name, sids.setdefault(options, len(sids) + 1)] = int(rest.partition(";")[0])
        for alert in json.loads((case / "case.json").read_text())["alerts"]:
            expected[case.name, alert["sid"], *map(alert.get, FIELDS)] = alert["count"]
    (tmp_path / "all.rules").write_text("".join(f"{options}sid:{sid};)\n" for options, sid in sids.items()))

    size = ["--sensors", 4 if policy.startswith("grid") else 3, "--threads", 1]
    run = inspect("lab", *inputs, "-S", tmp_path / "all.rules", "-k", "none", "--policy", policy, *size)
    times = [datetime.fromisoformat(alert["timestamp"]).timestamp() for alert in run.alerts]
    found, start = Counter(), min(times)
    for time, alert in zip(times, run.alerts, strict=True):
        name = cases[round((time - start) / SLOT)].name
        if sid := own_sid.get((name, alert["alert"]["signature_id"])):
            found[name, sid, *map(alert.get, FIELDS)] += 1
    assert (found - expected, expected - found) == ({}, {})
