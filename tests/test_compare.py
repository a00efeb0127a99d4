"""`weir compare` runs real labs, and its report says what they did."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import finish, need, wait_for


@pytest.fixture(scope="module")
def demo(weir, tmp_path_factory):
    """The flags for the demo's traffic, under a name that would be markup if it were not escaped."""
    need("etcd")
    folder = tmp_path_factory.mktemp("demo")
    capture, rules = folder / "<img src=x>.pcap", folder / "demo.rules"
    assert finish([weir, "gen", "--demo", "-o", capture, "--demo-rules", rules]).returncode == 0
    return ["-r", capture, "-S", rules]


def read_report(run):
    return json.loads((run.logs / "report.json").read_text()), (run.logs / "report.html").read_text()


def test_et_open_on_the_trace_shows_no_difference_in_alerts(inspect, trace, et_open, reference):
    need("etcd")
    run = inspect("compare", "-r", trace, "-S", et_open, "-k", "none", "--sensors", "2")
    report, page = read_report(run)
    one, flows, rules = report["trials"]
    for trial in one, flows, rules:
        assert trial["alerts"] == {"total": len(reference.alerts), "missing": 0, "extra": 0}
        assert trial["losses"] == {}
        untrimmed = trial["link_bytes"] + trial["trimmed_bytes"]
        assert untrimmed > reference.summary["bytes"] + 20 * reference.summary["packets"]["received"]
        assert trial["trimmed_bytes"] > 0
    assert "No difference" in page
    idle = json.loads((run.logs / "labs" / "1-no-rules" / "summary.json").read_text())
    assert (idle["alerts"], idle["packets"]["inspected"]) == (0, report["packets"])
    assert report["seconds_without_rules"] == pytest.approx(idle["sensors"][0]["busy_seconds"])

    packets, loaded = reference.summary["packets"]["received"], reference.summary["rules"]["loaded"]
    assert (report["packets"], report["rules"]) == (packets, loaded)
    assert sum(sensor["packets"] for sensor in flows["sensors"]) == packets
    assert [sensor["packets"] for sensor in rules["sensors"]] == [packets, packets]
    assert sum(sensor["rules"] for sensor in rules["sensors"]) == loaded
    assert rules["link_bytes"] == pytest.approx(2 * flows["link_bytes"], rel=0.05)


def test_every_figure_follows_from_the_labs_and_the_page_stands_alone(inspect, demo):
    run = inspect("compare", *demo, "--sensors", "4", "--threads", 2)
    report, page = read_report(run)
    labs = [(trial["policy"], len(trial["sensors"])) for trial in report["trials"]]
    assert labs == [("flow-split", 1), ("flow-split", 4), ("grid:2x2", 4), ("rule-split", 4)]
    for (policy, size), trial in zip(labs, report["trials"], strict=True):
        summary = json.loads((run.logs / "labs" / f"{size}-{policy.replace(':', '-')}" / "summary.json").read_text())
        busy = [sensor["busy_seconds"] for sensor in summary["sensors"]]
        assert {sensor["threads"] for sensor in summary["sensors"]} == {2}
        assert trial["projected_mbit_per_s"] == pytest.approx(summary["bytes"] * 8e-6 / (max(busy) / 2))
        assert trial["imbalance"] == pytest.approx(max(busy) * size / sum(busy) - 1, abs=1e-9)
        assert trial["alerts"] == {"total": summary["alerts"], "missing": 0, "extra": 0}
        assert summary["alerts"] > 0
        assert trial["alert_delay_ms"]["p99"] >= trial["alert_delay_ms"]["median"] > 0
        assert trial["shared_cores"] == (2 * size + 2 > report["cores"])

    advice = report["recommendation"]
    assert (advice["policy"], advice["sensors"]) in labs
    assert advice["reason"] in page
    assert advice["headline"] in run.stderr
    assert page.count("<svg") == 8
    assert "&lt;img src=x&gt;.pcap" in page
    assert not re.search(r"<(img|script|link)|url\(|NaN|\binf\b", page)


def test_a_failed_lab_gives_its_cause_and_leaves_no_stale_report(weir, demo, tmp_path):
    (tmp_path / "report.html").write_text("an earlier run")
    (tmp_path / "text.pcap").write_text("this is no capture, whatever its name says")
    done = finish([weir, "compare", "-r", tmp_path / "text.pcap", *demo[2:], "-l", tmp_path])
    assert done.returncode == 1
    assert "text.pcap" in done.stderr.splitlines()[-1]
    assert not (tmp_path / "report.html").exists()


def test_input_that_cannot_be_repeated_is_refused(inspect, demo):
    for source, cause in [(["-i", "tap"], "same packets"), (["-r", "/dev/null"], "a file or a folder")]:
        run = inspect("compare", *source, *demo[2:], check=False)
        assert run.status == 1
        assert cause in run.stderr


def test_an_interrupted_comparison_leaves_no_process(weir, demo, tmp_path):
    def children(pid):
        return [child for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split()]

    argv = [weir, "compare", *demo, "--sensors", "2,3,4", "-l", tmp_path]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as compare:
        try:
            lab = wait_for(lambda: children(compare.pid), "the first lab")[0]
            nodes = wait_for(lambda: children(lab), "its first process")
        finally:
            compare.send_signal(signal.SIGTERM)
        assert "interrupted" in compare.communicate(timeout=60)[1]
    assert compare.returncode == 1
    assert not any(Path("/proc", pid).exists() for pid in [lab, *nodes])
    assert not (tmp_path / "report.json").exists()
