"""Time stamps that jump change no alert, and outputs show them as they are."""

import signal
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest
import synthetic
from conftest import unavailable, wait_for
from nodes import FLOWS, PACKETS, PINGS, nonzero, write_traffic
from sites import open_site

RULES = """
alert udp any any -> any 7000 (content:"ping"; threshold:type limit, track by_src, count 1, seconds 60; sid:1;)
alert udp any any -> any 7000 (content:"ping"; sid:2;)
"""
DAY = 86400
PINGS_AN_HOUR = 720
# What is added to the stamp of the nth packet, and the counter that must notice.
ERRORS = {
    "one-a-year-ahead": (lambda n: 365 * DAY * (n == 20), "time_strays"),
    "some-a-year-behind": (lambda n: -365 * DAY * (300 <= n < 303), "time_strays"),
    "set-back-a-day": (lambda n: -DAY * (n >= 365), "time_steps"),
    "set-back-ten-minutes-twice": (lambda n: -600 * (n // 250), "time_steps"),
}


def write_in_this_order(path, packets):
    pieces = [synthetic.write(path, [packet]).read_bytes() for packet in packets]
    path.write_bytes(pieces[0][:24] + b"".join(piece[24:] for piece in pieces))
    return path


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp()


def stamps(alerts, sid):
    found = (alert for alert in alerts if alert["alert"]["signature_id"] == sid)
    return [round(seconds(alert["timestamp"]) - synthetic.EPOCH, 3) for alert in found]


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "time.rules").write_text(RULES)
    return tmp_path / "time.rules"


@pytest.mark.parametrize(
    ("command", "error"),
    [("scan", error) for error in ERRORS] + [("lab", "one-a-year-ahead"), ("lab", "set-back-a-day")],
)
def test_a_once_a_minute_rule_alerts_once_a_minute(inspect, rules, tmp_path, command, error):
    wrong, counter = ERRORS[error]
    written = [n * 5.001 + wrong(n) for n in range(PINGS_AN_HOUR)]
    ping = synthetic.udp("10.0.0.1", "10.0.0.2", b"ping")
    capture = write_in_this_order(tmp_path / "in.pcap", [(stamp, ping) for stamp in written])
    resize = ["--sensors", 1, "--at", "60:add"] if command == "lab" else []
    run = inspect(command, "-r", capture, "-S", rules, *resize)
    assert stamps(run.alerts, 1) == [round(stamp, 3) for stamp in written[::12]]
    assert stamps(run.alerts, 2) == [round(stamp, 3) for stamp in written]
    assert {seconds(alert["flow"]["start"]) for alert in run.alerts} == {synthetic.EPOCH}
    assert run.summary["counters"][counter] > 0
    assert any("time stamps are unreliable" in warning for warning in run.summary["warnings"])


def test_a_real_pause_ends_flows_and_slight_disorder_keeps_its_stamps(inspect, rules, tmp_path):
    written = [0.5, 0.3, 0.9, DAY, DAY + 1]
    ping = synthetic.udp("10.0.0.1", "10.0.0.2", b"ping")
    run = inspect("scan", "-r", write_in_this_order(tmp_path / "in.pcap", [(at, ping) for at in written]), "-S", rules)
    assert (stamps(run.alerts, 1), stamps(run.alerts, 2)) == ([0.5, DAY], written)
    assert len({alert["flow_id"] for alert in run.alerts}) == 2
    assert not any("time stamps" in warning for warning in run.summary["warnings"])


def start_balancer(site, clock, source):
    """Its wall clock is off by what the file `clock` says."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if not library:
        unavailable("libfaketime is not installed")
    faked = [f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={clock}", "FAKETIME_NO_CACHE=1"]
    faked += ["FAKETIME_DONT_FAKE_MONOTONIC=1", "FAKETIME_FORCE_MONOTONIC_FIX=0"]
    config = ["-c", site.folder / "weir.yaml", "--set", "cluster.name=balancer"]
    site.spawn("balancer", "env", *faked, site.weir, "balancer", *config, *source)
    site.until_tapped()


def set_clock(clock, offset):
    clock.with_suffix(".new").write_text(f"{offset:+d}")
    clock.with_suffix(".new").replace(clock)


@pytest.mark.parametrize(
    "source",
    [["-i", "tap0"], ["--set", "balancer.input.devices=['net_pcap0,rx_iface_in=tap0']"]],
    ids=["kernel", "dpdk"],
)
def test_a_balancers_clock_may_jump_and_may_differ_after_a_restart(weir, tmp_path, source):
    capture, clock, third = write_traffic(tmp_path / "in.pcap"), tmp_path / "clock", PACKETS // 3
    with open_site(weir, tmp_path) as site:
        site.start_all()
        set_clock(clock, 0)
        start_balancer(site, clock, source)
        with site.sending(capture, 0, third, pps=500):
            site.until(lambda status: status["packets"]["inspected"] >= 4 * FLOWS, "open connections")
            set_clock(clock, 3600)
            time.sleep(1)
            set_clock(clock, 0)
        site.until_accounted(third)
        site.signal("balancer", signal.SIGTERM)
        site.processes["balancer"].wait(60)
        if source[0] != "-i":  # only DPDK's stamps come from the faked clock
            set_clock(clock, 7200)
        start_balancer(site, clock, source)
        wait_for(lambda: site.log("balancer").count("following plan") >= 2, "the plan")
        with site.sending(capture, third, PACKETS, pps=1000):
            pass
        expected = {1: FLOWS, 3: FLOWS, 4: PINGS, 5: PINGS // 7}
        status = site.until_accounted(PACKETS)
        alerts = site.until_alerts(sum(expected.values()))
        assert Counter(alert["alert"]["signature_id"] for alert in alerts) == expected
        assert nonzero(status["degraded"]) == {}
        assert any("time stamps are unreliable" in warning for warning in status["warnings"])
        ahead = seconds(alerts[-1]["timestamp"]) - time.time()
        assert abs(ahead - int(clock.read_text())) < 600
