"""Log records: the same from any cluster as from one thread, and exactly once in eve.json."""

import json
import time
from collections import Counter

import pytest
import records
from conftest import finish, need
from records import all_written, assert_same, figures

SCHEDULE = ["20:add", "35:policy=rule-split", "50:restart-controller", "65:policy=flow-split", "80:drain"]
RULES = """
alert dns any any -> any any (msg:"name"; dns.query; content:".com"; sid:1;)
alert http any any -> any any (msg:"agent"; http.user_agent; content:"Mozilla"; sid:2;)
alert tls any any -> any any (msg:"name"; tls.sni; content:"."; sid:3;)
alert tcp any any -> any any (msg:"raw"; flow:established,to_client; content:"HTTP/1.1 200"; sid:4;)
"""


@pytest.fixture(scope="module")
def real(trace, tmp_path_factory):
    rules = tmp_path_factory.mktemp("rules") / "test.rules"
    rules.write_text(RULES)
    return ["-r", trace, "-S", rules, "-k", "none"]


@pytest.fixture(scope="module")
def one_thread(inspect, real):
    return inspect("scan", *real, "--logs", "all", "--threads", 1)


@pytest.fixture(scope="module")
def expected(one_thread):
    return records.logs(one_thread.events, stats=True)


@pytest.fixture(scope="module")
def small(weir, tmp_path_factory):
    capture = tmp_path_factory.mktemp("small") / "flows.pcap"
    assert finish([weir, "gen", "--flows", 300, "-o", capture]).returncode == 0
    return capture


def types(run):
    return Counter(event["event_type"] for event in run.events)


def test_the_summary_counts_each_record_by_type(one_thread):
    logs, written = one_thread.summary["logs"], types(one_thread)
    assert written.pop("alert") > 0 and written.pop("stats") == 1
    assert {"flow", "dns", "http", "tls", "fileinfo"} <= written.keys()
    assert logs["types"] == {name: all_written(count) for name, count in written.items()}
    assert figures(logs) == all_written(written.total())


def test_logs_are_off_unless_asked_for_and_change_no_alert(inspect, real, one_thread):
    run = inspect("scan", *real, "--threads", 1)
    assert types(run).keys() == {"alert"}
    assert_same(records.alerts(run.events), records.alerts(one_thread.events))


def test_threads_change_no_record(inspect, real, expected):
    run = inspect("scan", *real, "--logs", "all", "--threads", 3, "--set", "logs.memory=1MiB")
    assert_same(records.logs(run.events, stats=True), expected)


@pytest.mark.parametrize(
    "flags",
    [
        ["--sensors", 3, "--threads", 2],
        ["--sensors", 2, "--policy", "rule-split"],
        ["--policy", "grid:2x2"],
        ["--sensors", 2, "--policy", "auto", "--set", "logs.memory=1MiB", "--set", "logs.spool_limit=0"],
        ["--set", "outputs.rotate_size=1MiB", *(word for step in SCHEDULE for word in ("--at", step))],
    ],
    ids=["flow-split", "rule-split", "grid", "auto-with-little-memory", "resized-and-rotated"],
)
def test_a_lab_writes_exactly_the_records_of_one_thread(inspect, real, one_thread, expected, flags):
    need("etcd")
    run = inspect("lab", *real, "--logs", "all", *flags)
    events = records.in_folder(run.logs)
    assert_same(records.logs(events, stats=True), expected)
    assert run.summary["logs"] == one_thread.summary["logs"]
    assert_same(records.alerts(events), records.alerts(one_thread.events))


@pytest.mark.parametrize("command", ["scan", "lab"])
def test_logs_need_no_rules_and_only_the_chosen_types_are_written(inspect, small, command):
    need("etcd")
    run = inspect(command, "-r", small, "--logs", "dns, TLS", "--set", "outputs.host=east")
    assert types(run).keys() == {"dns", "tls"}
    assert {event["host"] for event in run.events} == {"east"}


@pytest.mark.parametrize("text", ["logs: dns,tls", "logs: [dns, tls]", "logs:\n  types:\n    - dns\n    - tls"])
def test_the_config_takes_a_list_or_a_text_and_the_flag_overrides_it(inspect, small, tmp_path, text):
    (tmp_path / "weir.yaml").write_text(text)
    flags = ["scan", "-r", small, "-c", tmp_path / "weir.yaml"]
    assert types(inspect(*flags)).keys() == {"dns", "tls"}
    assert types(inspect(*flags, "--logs", "flow")).keys() == {"flow"}
    assert "rule" in inspect(*flags, "--logs", "none", check=False).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--logs", "dns,htpp"], "`htpp` is not a type of record; did you mean `http`?"),
        (["--logs", "all", "--set", "outputs.eve.enabled=false"], "outputs.eve.enabled is false"),
        (["--logs", "all", "--set", "logs.destination=redis"], "logs.redis.url: it must be set"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_read(inspect, small, flags, message):
    run = inspect("scan", "-r", small, *flags, check=False)
    assert run.status != 0 and message in run.stderr
    assert list(run.logs.iterdir()) == []


def test_a_later_scan_can_add_to_the_records_of_an_earlier_one(weir, small, tmp_path):
    counts = []
    for _ in range(2):
        done = finish([weir, "scan", "-r", small, "--logs", "dns", "-l", tmp_path, "--set", "outputs.append=true"])
        assert done.returncode == 0, done.stderr
        counts.append(len(records.in_folder(tmp_path)))
    assert counts[1] == 2 * counts[0] > 0


def unknown_fields(value, schema, path=""):
    """Where `value` departs from the part of JSON Schema that the `stats` object uses."""
    kinds = {"object": dict, "integer": int, "string": str}
    if not isinstance(value, kinds[schema["type"]]):
        yield path
    elif isinstance(value, dict):
        for key, inner in value.items():
            known = schema["properties"].get(key)
            yield from unknown_fields(inner, known, f"{path}.{key}") if known else [f"{path}.{key}"]


def test_stats_come_periodically_when_asked_for_by_name(inspect, small, shared):
    need("etcd")
    started = time.time()
    flags = ["--logs", "stats,dns", "--set", "logs.stats_interval=1s"]
    run = inspect(
        "lab", "-r", small, "--pps", inspect("scan", "-r", small, *flags).summary["packets"]["received"] // 3, *flags
    )
    *periodic, closing = (event for event in run.events if event["event_type"] == "stats")
    assert len(periodic) >= 2 and periodic[0]["timestamp"][:4] >= str(time.gmtime(started - 86400).tm_year)
    uptimes = [event["stats"]["uptime"] for event in periodic]
    assert uptimes == sorted(set(uptimes))
    assert closing["stats"]["decoder"]["pkts"] == run.summary["packets"]["inspected"]
    assert closing["stats"]["weir"]["logs"] == all_written(types(run)["dns"])
    schema = json.loads((shared / "verify" / "eve-schema.json").read_text())
    for event in (*periodic, closing):
        assert list(unknown_fields(event, schema)) == [".stats.weir"]
