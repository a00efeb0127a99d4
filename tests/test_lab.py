"""`weir lab`: the alerts of one sensor under any policy and schedule, and nothing left behind."""

import os
import pty
import random
import re
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import synthetic
from conftest import Run, finish, need, wait_for
from nodes import PACKETS, RULES, assert_adds_up, nonzero, write_traffic

SCHEDULE = ["20:add", "35:policy=rule-split", "50:restart-controller", "65:policy=flow-split", "80:drain"]
POLICIES = ["flow-split", "rule-split", "grid:2x2"]


@pytest.fixture(scope="module", autouse=True)
def etcd():
    need("etcd")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The flags for a small capture, and rules that depend on its flows' state."""
    folder = tmp_path_factory.mktemp("small")
    (folder / "test.rules").write_text(RULES)
    return ["-r", write_traffic(folder / "open-flows.pcap"), "-S", folder / "test.rules"]


@pytest.fixture(scope="module")
def real(trace, et_open):
    return ["-r", trace, "-S", et_open, "-k", "none"]


def at(*steps):
    return [word for step in steps for word in ("--at", step)]


def assert_same(lab, scan):
    assert lab.detections == scan.detections
    assert (nonzero(lab.summary["degraded"]), nonzero(lab.summary["packets"]["dropped"])) == ({}, {})
    for key in ("alerts", "rules", "bytes"):
        assert lab.summary[key] == scan.summary[key]
    for key in ("received", "inspected"):
        assert lab.summary["packets"][key] == scan.summary["packets"][key]


def test_three_sensors_find_exactly_what_one_thread_finds(inspect, real, reference):
    run = inspect("lab", *real, "--sensors", 3, "--threads", 2)
    assert_same(run, reference)
    shares = [sensor["packets"] for sensor in run.summary["sensors"]]
    assert len(shares) == 3 and min(shares) > 0
    assert sum(shares) == run.summary["packets"]["received"]


@pytest.mark.parametrize(("policy", "groups"), [("rule-split", 1), ("grid:2x2", 2)])
def test_shards_share_the_rules_and_find_the_same(inspect, real, reference, policy, groups):
    run = inspect("lab", *real, "--sensors", 4, "--policy", policy)
    assert_same(run, reference)
    assert sum(sensor["rules"] for sensor in run.summary["sensors"]) == groups * run.summary["rules"]["loaded"]


def test_resizing_on_real_traffic_changes_no_alert(inspect, real, reference):
    run = inspect("lab", *real, "--sensors", 2, *at(*SCHEDULE))
    assert_same(run, reference)
    assert run.summary["buckets_moved"] > 0


def test_every_change_of_shape_keeps_open_flows(inspect, small):
    steps = at("30:policy=grid:2x2", "35:add", "40:add", "45:drain", "50:policy=rule-split", "50:drain")
    run = inspect("lab", *small, "--sensors", 3, *steps, *at("60:policy=auto", "100:add"))
    assert_same(run, inspect("scan", *small))
    assert [sensor["state"] for sensor in run.summary["sensors"]].count("left") == 2


@pytest.mark.parametrize("policy", POLICIES)
def test_the_cluster_cases_conform(weir, shared, policy):
    lab = [weir, "lab", "--sensors", 4, "--policy", policy]
    done = finish([sys.executable, shared / "conformance" / "run", "--tier", "cluster", "-j", 1, "--", *lab], 660)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("policy", POLICIES)
def test_after_a_kill_the_counts_add_up_and_no_alert_repeats(inspect, small, policy):
    run = inspect("lab", *small, "--sensors", 4, "--policy", policy, *at("50:kill"))
    assert_adds_up(run.summary["packets"], PACKETS)
    assert run.summary["degraded"]["sensors_died"] == 1
    assert set(run.detections.values()) == {1}


def test_a_paced_loop_sends_every_round(inspect, small):
    run = inspect("lab", *small, "--pps", 4 * PACKETS, "--loop", 3)
    assert_adds_up(run.summary["packets"], 3 * PACKETS)
    assert run.summary["seconds"] >= 0.7


@pytest.mark.parametrize(("pairs", "policy"), [(500, "flow-split"), (1, "rule-split")])
def test_auto_splits_rules_only_for_a_dominant_pair(inspect, tmp_path, pairs, policy):
    letters = random.Random(1)
    payloads = (bytes(letters.choices(b"abcdefgh", k=1200)) for _ in range(3000))
    sources = (f"10.1.{index % pairs // 250}.{index % pairs % 250 + 1}" for index in range(3000))
    frames = (synthetic.udp(source, "10.9.0.1", payload) for source, payload in zip(sources, payloads, strict=True))
    capture = synthetic.write(tmp_path / "load.pcap", [(index / 1000, frame) for index, frame in enumerate(frames)])
    rules = tmp_path / "costly.rules"
    rule = 'alert udp any any -> any any (pcre:"/([a-g]+h){{2}}[a-h]{{{0}}}[x-z]?(.)\\2{{11}}/"; sid:{0};)\n'
    rules.write_text("".join(rule.format(sid) for sid in range(1, 13)))
    # The load is about 1% of a core, and must count as hot on a much faster machine too.
    eager = ["--set", "controller.period=600ms", "--set", "controller.hot=0.0005"]
    run = inspect("lab", "-r", capture, "-S", rules, "--policy", "auto", "--pps", 500, "--threads", 1, *eager)
    assert run.summary["plan"]["policy"] == policy
    assert run.stderr.count("auto: one bucket") == (policy == "rule-split")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sensors", 1, "--at", "50:kill"], "would leave no sensor"),
        (["--at", "150:add"], "from 0 to 100"),
        (["--policy", "grid:0x2"], "is no policy"),
        (["-S", "missing.rules"], "missing.rules"),
        (["-r", "missing.pcap"], "missing.pcap"),
    ],
)
def test_a_lab_that_cannot_run_says_why(inspect, small, arguments, message):
    run = inspect("lab", *small, *arguments, check=False)
    assert run.status != 0 and message in run.stderr


def test_a_truncated_capture_gives_the_alerts_up_to_the_cut(inspect, small, tmp_path):
    cut = tmp_path / "cut.pcap"
    cut.write_bytes(small[1].read_bytes()[:100_001])
    lab, scan = (inspect(command, "-r", cut, *small[2:]) for command in ("lab", "scan"))
    assert_same(lab, scan)
    assert lab.alerts and "cut.pcap" in lab.stderr


def processes_under(folder):
    """The command lines that name a path in `folder`."""
    lines = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            lines.append(entry.read_bytes())
    return [line for line in lines if bytes(folder) in line]


@pytest.fixture
def running(weir, small, tmp_path):
    """A lab in mid-capture, and the folder that holds its scratch folder."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        argv = [str(word) for word in (weir, "lab", *small, "--pps", 500, "--loop", 50, "-l", tmp_path)]
        options = {"env": os.environ | {"TMPDIR": scratch}, "start_new_session": True, "text": True}
        with subprocess.Popen(argv, stderr=subprocess.PIPE, **options) as lab:
            try:
                wait_for(lambda: Run(0, "", "", tmp_path).alerts, "an alert")
                yield lab, Path(scratch)
            finally:
                lab.kill()
                wait_for(lambda: not processes_under(Path(scratch)), "the lab's processes to end")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_lab_leaves_nothing_behind(running, tmp_path, number):
    lab, scratch = running
    assert len(processes_under(scratch)) >= 5
    os.killpg(lab.pid, number)
    assert lab.wait(60) != 0
    wait_for(lambda: not processes_under(scratch) and not list(scratch.iterdir()), "the clean-up")
    if number != signal.SIGKILL:
        summary = Run(0, "", "", tmp_path).summary
        assert (summary["incomplete"], summary["rules"]["loaded"]) == ("interrupted", 5)
        assert {sensor["state"] for sensor in summary["sensors"]} == {"left"}
        assert nonzero(summary["degraded"]) == {}
        assert_adds_up(summary["packets"], summary["packets"]["received"])


def test_top_shows_a_running_lab_and_quits(weir, running):
    config = re.search(r"weir top -c (\S+)", running[0].stderr.readline())[1]
    ours, theirs = pty.openpty()
    with subprocess.Popen([weir, "top", "-c", config], stdin=theirs, stdout=theirs) as top:
        try:
            screen = b""
            while not (b"each second" in screen and b"sensor-2" in screen):
                assert select.select([ours], [], [], 30)[0], screen
                screen += os.read(ours, 65536)
            lines = re.sub(rb"\x1b\[[0-9;?]*[a-zA-Z]", b"\n", screen).decode(errors="replace").splitlines()
            assert max(map(len, lines)) <= 80, screen
            os.write(ours, b"q")
            assert top.wait(30) == 0
        finally:
            top.kill()
            os.close(ours)
            os.close(theirs)
