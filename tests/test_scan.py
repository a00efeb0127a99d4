"""`weir scan`: its inputs, its settings, its failures and its signals."""

import csv
import gzip
import json
import os
import pty
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import synthetic
from conftest import ROOT, finish, need, read_events, unavailable, wait_for


def udp(payload, src="10.0.0.1", sport=40000):
    return synthetic.udp(src, "192.0.2.1", payload, (sport, 7000))


def tcp(payload, sport):
    return synthetic.tcp("10.0.0.1", "192.0.2.1", (sport, 7000), synthetic.ACK, 1, 1, payload)


def pcap(frames, start=0):
    with tempfile.TemporaryDirectory() as folder:
        timed = [(start + index / 1000, frame) for index, frame in enumerate(frames)]
        return synthetic.write(Path(folder, "capture"), timed).read_bytes()


RULE = 'alert udp any any -> any any (msg:"needle"; content:"needle"; sid:1;)\n'
NEEDLES = [udp(b"a needle", src=f"10.0.0.{host}") for host in range(1, 11)]


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def rules(write):
    return write("local.rules", RULE)


@pytest.fixture
def capture(write):
    return write("needles.pcap", pcap(NEEDLES))


def adds_up(summary):
    packets = summary["packets"]
    return packets["received"] == packets["inspected"] + sum(packets["dropped"].values())


def test_a_scan_writes_its_three_files_and_a_short_summary(inspect, capture, rules):
    run = inspect("scan", "-r", capture, "-S", rules)
    assert run.sids == {1: 10}
    assert len((run.logs / "fast.log").read_text().splitlines()) == run.summary["alerts"] == 10
    assert run.summary["rules"] == {"loaded": 1, "skipped": 0}
    assert [line.split()[0] for line in run.stderr.splitlines()] == ["engine", "packets", "rules", "alerts"]


@pytest.mark.parametrize("packed", [False, True])
def test_every_format_gives_its_packet_count(inspect, shared, write, rules, packed):
    formats = shared / "traffic" / "formats"
    with (formats / "packets.tsv").open() as table:
        expected = {row["file"]: int(row["packets"]) for row in csv.DictReader(table, delimiter="\t")}
    for name, count in expected.items():
        path = write("packed.gz", gzip.compress((formats / name).read_bytes())) if packed else formats / name
        packets = inspect("scan", "-r", path, "-S", rules).summary["packets"]
        assert (name, packets["received"], packets["inspected"]) == (name, count, count)
    assert len(expected) >= 26


def test_a_folder_is_read_in_order_of_packet_time(inspect, write):
    write("day/a.pcap", pcap([udp(b"second")], start=2))
    folder = write("day/b.pcap", pcap([udp(b"first")], start=1)).parent
    first = write("first.rules", 'alert udp any any -> any any (content:"first"; flowbits:set,a; sid:1;)')
    second = write("second.rules", 'alert udp any any -> any any (content:"second"; flowbits:isset,a; sid:2;)')
    assert inspect("scan", "-r", folder, "-S", first, "-S", second).sids == {1: 1, 2: 1}


def test_filtered_packets_are_accounted_for(inspect, capture, rules):
    run = inspect("scan", "-r", capture, "-S", rules, "-f", "src host 10.0.0.3")
    assert [alert["src_ip"] for alert in run.alerts] == ["10.0.0.3"]
    assert run.summary["packets"]["dropped"]["filtered"] == 9 and adds_up(run.summary)


def test_a_truncated_capture_gives_the_alerts_before_the_cut(inspect, write, rules):
    run = inspect("scan", "-r", write("cut.pcap", pcap(NEEDLES)[:-5]), "-S", rules)
    assert run.sids == {1: 9}
    assert "cut.pcap: the capture is truncated after 9 packets" in run.stderr
    assert "truncated" in run.summary["incomplete"]


def test_a_corrupt_capture_gives_its_alerts_and_fails(inspect, write, rules):
    run = inspect("scan", "-r", write("bad.pcap", pcap(NEEDLES) + b"\x7f" * 64), "-S", rules, check=False)
    assert (run.status, run.sids) == (1, {1: 10})
    assert "bad.pcap: the capture is corrupt after 10 packets" in run.stderr.splitlines()[-1]


def test_a_capture_without_packets_is_fine(inspect, write, rules):
    run = inspect("scan", "-r", write("empty.pcap", pcap([])), "-S", rules)
    assert run.summary["packets"]["received"] == 0 and (run.logs / "eve.json").read_bytes() == b""


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-r local.rules -S local.rules", "local.rules: not a pcap or pcapng capture"),
        ("-r absent.pcap -S local.rules", "absent.pcap: No such file"),
        ("-r needles.pcap -S absent.rules", "absent.rules: No such file"),
        ("-r needles.pcap -S unknown.rules", "no rule could be loaded"),
        ("-r needles.pcap", "name them with -S"),
        ("-i absent0 -S local.rules", "cannot capture on absent0"),
        ("-r needles.pcap -S local.rules -f prot", "capture filter `prot`"),
        ("-r needles.pcap -S local.rules -c absent.yaml", "cannot read absent.yaml"),
        ("-r needles.pcap -S local.rules -c typo.yaml", "typo.yaml:3: unknown key `flow.midstraem`; did you mean"),
        ("-r needles.pcap -S local.rules --set memory.limt=1GiB", "did you mean `memory.limit`?"),
        ("-r needles.pcap -S local.rules --set memory.limit=lots", "--set memory.limit"),
        ("-r needles.pcap -S local.rules --set sensor.cpus=1023", "core 1023 does not exist"),
        ("-r needles.pcap -S local.rules --set sensor.priority=99", "99 is not between -20 and 19"),
        ("-r needles.pcap -S local.rules --var HOME_NET=nonsense", "nonsense"),
    ],
)
@pytest.mark.usefixtures("capture", "rules")
def test_bad_input_fails_with_its_cause(inspect, write, tmp_path, monkeypatch, flags, message):
    write("unknown.rules", "alert udp any any -> any any (no_such_keyword; sid:1;)")
    write("typo.yaml", "# tuning\nflow:\n  midstraem: true\n")
    monkeypatch.chdir(tmp_path)
    run = inspect("scan", *flags.split(), check=False)
    assert run.status == 1 and message in run.stderr.splitlines()[-1]
    assert not (run.logs / "summary.json").exists()


def test_flags_win_over_set_which_wins_over_the_file(inspect, write, capture):
    rules = write("home.rules", RULE.replace("udp any", "udp $HOME_NET"))
    config = write("weir.yaml", f"\ufeffrules:\r\n  files: {rules}\r\n  vars:\r\n    HOME_NET: 10.0.0.1\r\n")
    flags = ["scan", "-r", capture, "-c", config]
    layers = [[], ["--set", "rules.vars.HOME_NET=10.0.0.2"], ["--var", "HOME_NET=[10.0.0.2/31,!10.0.0.2]"]]
    for host, layer in enumerate(layers, 1):
        flags[1:1] = layer
        assert [alert["src_ip"] for alert in inspect(*flags).alerts] == [f"10.0.0.{host}"]


def test_the_commented_config_changes_nothing(inspect, capture, rules):
    assert inspect("scan", "-r", capture, "-S", rules, "-c", ROOT / "deploy" / "weir.yaml").sids == {1: 10}


def test_a_skipped_rule_is_named_and_its_text_cannot_steer_the_terminal(inspect, write, capture):
    rules = write("mixed.rules", RULE + "alert udp any any -> any any (\x1b[2Jodd; sid:2;)\n")
    run = inspect("scan", "-r", capture, "-S", rules)
    assert run.summary["rules"] == {"loaded": 1, "skipped": 1}
    assert "mixed.rules:2" in run.stderr and "\x1b" not in run.stderr


SILENT_TRAFFIC = {
    "-k none": lambda n: tcp(b"data", sport=n)[:-1] + b"!",
    "--midstream": lambda n: tcp(b"data", sport=n),
    "HOME_NET": lambda n: udp(b"data", src="198.51.100.1", sport=n),
}


@pytest.mark.parametrize("setting", SILENT_TRAFFIC)
def test_silence_is_explained_by_the_setting_to_change(inspect, write, rules, setting):
    capture = write("quiet.pcap", pcap(map(SILENT_TRAFFIC[setting], range(2000, 4000))))
    run = inspect("scan", "-r", capture, "-S", rules)
    warnings = [warning for warning in run.summary["warnings"] if setting in warning]
    assert not run.alerts and warnings and f"warning: {warnings[0]}" in run.stderr


def costly_rules(count):
    return "".join(
        f'alert udp any any -> any any (msg:"costly"; pcre:"/[a-z]{{{20 + n % 9}}}[0-9]{{2}}x{n}|\\d\\d/"; sid:{n};)\n'
        for n in range(100, 100 + count)
    )


def test_the_profile_puts_the_costliest_rule_first(inspect, write, rules):
    capture = write("text.pcap", pcap([udp(b"abcdefgh" * 170)] * 500 + NEEDLES))
    run = inspect("scan", "-r", capture, "-S", rules, write("costly.rules", costly_rules(1)), "--profile-rules")
    profile = run.summary["profile"]
    assert [(rule["sid"], rule["checks"], rule["matches"]) for rule in profile["rules"]] == [(100, 510, 0), (1, 10, 10)]
    assert profile["checks_per_packet"] == pytest.approx(520 / 510)
    assert run.stdout.splitlines()[1].split()[0] == "100" and "rules checked per packet" in run.stdout


def test_reading_a_file_never_sheds(inspect, write, rules):
    capture = write("text.pcap", pcap([udp(b"abcdefgh" * 170)] * 500 + NEEDLES))
    eager = ["--set", "sensor.overload={shed_above: 1, restore_below: 0, shed_after: 0s}", "--threads", 2]
    run = inspect("scan", "-r", capture, "-S", rules, write("costly.rules", costly_rules(100)), *eager)
    assert run.sids == {1: 10} and not any(run.summary["degraded"].values())


def test_compiled_rules_are_cached_and_a_damaged_cache_is_rebuilt(inspect, write, capture, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    many = "".join(f'alert udp any any -> any any (content:"word{n}"; sid:{n};)\n' for n in range(2, 2000))
    flags = ["scan", "-r", capture, "-S", write("many.rules", RULE + many), "--matcher", "hyperscan"]
    inspect(*flags, "--set", 'detect.cache_dir=""')
    assert not (tmp_path / "cache").exists()
    inspect(*flags)
    cached = [path for path in (tmp_path / "cache" / "weir").rglob("*") if path.is_file()]
    for path in cached:
        path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    assert cached and inspect(*flags).sids == {1: 10}


def test_a_full_disk_never_passes_for_success(weir, write, rules, tmp_path):
    need("prlimit")
    capture = write("many.pcap", pcap(NEEDLES * 2000))
    done = finish(["prlimit", "--fsize=200000", weir, "scan", "-r", capture, "-S", rules, "-l", tmp_path / "logs"])
    assert done.returncode == 1 and str(tmp_path / "logs") in done.stderr.splitlines()[-1]


def test_a_terminal_gets_a_progress_bar(weir, write, rules, tmp_path):
    capture = write("long.pcap", pcap([udp(b"hay")] * 20_000))
    ours, theirs = pty.openpty()
    argv = [weir, "scan", "-r", capture, "-S", rules, "-l", tmp_path]
    with subprocess.Popen(argv, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as child:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert child.returncode == 0 and b"% " in shown and b"packets, 0 alerts" in shown


@contextmanager
def running(argv, logs, **options):
    """A scan that has started. Gives the process, and a function that reads what it has logged."""
    log = logs.with_suffix(".log")
    with log.open("w") as stderr, subprocess.Popen([*map(str, argv), "-l", logs], stderr=stderr, **options) as child:
        try:
            wait_for(lambda: "engine started" in log.read_text() or child.poll() is not None, "the engine")
            assert child.poll() is None, log.read_text()
            yield child, log.read_text
        finally:
            child.kill()


def test_an_interrupted_capture_keeps_its_alerts_and_fails(weir, rules, tmp_path):
    logs, (source, sink) = tmp_path / "logs", os.pipe()
    os.write(sink, pcap(NEEDLES))
    with running([weir, "scan", "-r", "-", "-S", rules], logs, stdin=source) as (child, log):
        wait_for(lambda: len(read_events(logs / "eve.json")) == 10, "alerts from a pipe that stays open")
        child.send_signal(signal.SIGINT)
        os.close(sink)
        assert child.wait(30) == 1 and "interrupted" in log()
    os.close(source)
    assert json.loads((logs / "summary.json").read_text())["incomplete"] == "interrupted"


@pytest.mark.parametrize(
    ("tunables", "is_advised"), [({}, True), ({"GLIBC_TUNABLES": "glibc.malloc.hugetlb=0"}, False)]
)
def test_the_heap_is_on_huge_pages_unless_declined(weir, write, tmp_path, tunables, is_advised):
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    if not setting.exists() or "[madvise]" not in setting.read_text():
        pytest.skip("this kernel takes no advice on huge pages")
    lines = (f'alert udp any any -> any any (content:"needle {sid}"; sid:{sid};)\n' for sid in range(1, 20_000))
    source, sink = os.pipe()
    os.write(sink, pcap(NEEDLES))
    argv = [weir, "scan", "-r", "-", "-S", write("many.rules", "".join(lines))]
    with running(argv, tmp_path / "logs", stdin=source, env=os.environ | tunables) as (child, _):
        areas = Path(f"/proc/{child.pid}/smaps").read_text().splitlines()
        assert any("hg" in line.split() for line in areas if line.startswith("VmFlags:")) == is_advised
        assert Path(f"/proc/{child.pid}/comm").read_text().strip() == Path(weir).name[:15]
    os.close(source)
    os.close(sink)


# Without such a host, Linux 6.1 gives the order as 11, later ones as -1, and others not at all.
@pytest.mark.parametrize(
    ("order", "gibibytes", "is_allowed"),
    [(9, 3, False), (0, 3, False), (9, 4, True), (11, 3, True), (-1, 3, True), (None, 3, True)],
)
def test_a_short_scan_spares_huge_pages_if_the_host_takes_them_back(
    weir, rules, tmp_path, order, gibibytes, is_allowed
):
    need("unshare", "mount")
    if "THP_enabled:\t1" not in Path("/proc/self/status").read_text():
        pytest.skip("this process gets no huge pages")
    # The hole reads as 200 million empty packets, which keep the scan running until it is killed.
    capture = tmp_path / "sparse.pcap"
    capture.write_bytes(pcap(NEEDLES))
    os.truncate(capture, gibibytes << 30)
    parameters = tmp_path / "module/page_reporting/parameters"
    parameters.mkdir(parents=True)
    if order is not None:
        (parameters / "page_reporting_order").write_text(f"{order}\n")
    script = 'mount --bind "$0" /sys/module && exec "$@"'
    guest = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path / "module"]
    if subprocess.run([*guest, "true"], check=False).returncode:
        unavailable("mount namespaces are not allowed")
    with running([*guest, weir, "scan", "-r", capture, "-S", rules], tmp_path / "logs") as (child, _):
        assert ("THP_enabled:\t1" in Path(f"/proc/{child.pid}/status").read_text()) == is_allowed


SENDER = """
import socket, sys, time
frame, count, gap = bytes.fromhex(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
    link.bind(("wire", 0))
    for _ in range(count):
        link.send(frame)
        time.sleep(gap)
"""


@pytest.fixture
def tap():
    """The prefix that runs a command in a network of its own, where `wire` leads only to `tap`."""
    need("unshare", "nsenter", "ip")
    script = "ip link add wire type veth peer name tap && ip link set wire up && ip link set tap up && echo up && cat"
    argv = ["unshare", "--map-root-user", "--net", "sh", "-c", script]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        if holder.stdout.readline() != "up\n":
            unavailable("cannot make a network namespace")
        yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]


def send(tap, frame, count=1, gap=0.0):
    done = finish([*tap, sys.executable, "-c", SENDER, frame.hex(), count, gap])
    assert done.returncode == 0, done.stderr


def test_live_alerts_come_at_once_and_logs_reopen_on_sighup(weir, tap, rules, tmp_path):
    logs = tmp_path / "logs"
    eve = logs / "eve.json"
    with running([*tap, weir, "scan", "-i", "tap", "-S", rules, "-f", "ip"], logs) as (child, _):
        send(tap, NEEDLES[0])
        wait_for(lambda: read_events(eve), "the first alert")
        eve.rename(logs / "rotated.json")
        child.send_signal(signal.SIGHUP)
        wait_for(eve.exists, "a new log")
        send(tap, NEEDLES[1], count=5)
        wait_for(lambda: len(read_events(eve)) == 5, "the later alerts")
        child.send_signal(signal.SIGTERM)
        assert child.wait(30) == 0
    summary = json.loads((logs / "summary.json").read_text())
    assert len(read_events(logs / "rotated.json")) == 1
    assert summary["packets"]["inspected"] == summary["alerts"] == 6 and adds_up(summary)


def test_workers_get_their_cores_and_their_priority(weir, tap, rules, tmp_path):
    cores = sorted(os.sched_getaffinity(0))[:2]
    settings = ["--set", f"sensor.cpus={cores}", "--set", "sensor.priority=19"]
    with running([*tap, weir, "scan", "-i", "tap", "-S", rules, *settings], tmp_path / "logs") as (child, _):
        threads = {
            (task / "comm").read_text().strip(): int(task.name) for task in Path(f"/proc/{child.pid}/task").iterdir()
        }
        workers = [threads[name] for name in sorted(threads) if name.startswith("worker")]
        assert [os.sched_getaffinity(worker) for worker in workers] == [{core} for core in cores]
        assert {os.getpriority(os.PRIO_PROCESS, worker) for worker in workers} == {19}


def test_load_levels_rise_under_overload_and_fall_after_it(weir, tap, write, rules, tmp_path):
    logs, costly = tmp_path / "logs", write("costly.rules", costly_rules(150))
    # Low marks, so that this traffic is an overload on a fast machine too.
    marks = "shed_above: 30, restore_below: 15, shed_after: 200ms, restore_after: 1s"
    overload = f"sensor.overload={{shed: [long-flows, payload], {marks}}}"
    argv = [*tap, weir, "scan", "-i", "tap", "-S", rules, costly, "--threads", 1, "--set", overload]
    with running(argv, logs) as (child, log):
        wait_for(lambda: send(tap, udp(b"abcdefgh" * 170), 1000, 0.0005) or "load level 2" in log(), "shedding")
        wait_for(lambda: "load level 0" in log().rpartition("load level 2")[2], "full inspection")
        send(tap, NEEDLES[5])
        wait_for(lambda: read_events(logs / "eve.json"), "an alert after the overload")
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == 0
    steps = [line.partition("load level ")[2] for line in log().splitlines() if "load level" in line]
    assert steps[steps.index("2: shedding payload") - 1] == steps[0] == "1: shedding long-flows"
    assert steps[-2:] == ["1: restoring payload", "0: restoring long-flows"]
    assert json.loads((logs / "summary.json").read_text())["degraded"]["shed_payload"] > 0


@pytest.mark.usefixtures("capture", "rules")
def test_suricatas_flags_mean_the_same(weir, inspect, write, tmp_path, monkeypatch):
    write("more.rules", RULE.replace("sid:1", "sid:2"))
    write("odd.rules", RULE.replace("content", "no_such_keyword").replace("sid:1", "sid:3"))
    write("weir.yaml", "rules: {files: [local.rules]}")
    write("filter.bpf", "# two hosts\r\nsrc host 10.0.0.3 # one\r\nor src host 10.0.0.4\r\n")
    monkeypatch.chdir(tmp_path)
    run = inspect("-v", "-c", "weir.yaml", "-r", "needles.pcap", "-s", "more.rules", "-F", "filter.bpf")
    assert run.sids == {1: 2, 2: 2}
    tested = inspect("scan", "-T", "-c", "weir.yaml", "-s", "more.rules")
    assert "2 rules loaded" in tested.stderr and not list(tested.logs.iterdir())
    for flags, status, message in [
        ("-T -c weir.yaml -s odd.rules", 1, "1 rule loaded, 1 skipped"),
        ("-c weir.yaml --af-packet", 1, "--af-packet needs an interface"),
        ("-c weir.yaml --af-packet=absent0", 1, "cannot capture on absent0"),
        ("-c weir.yaml", 2, "required"),
    ]:
        done = finish([weir, "scan", *flags.split()])
        assert done.returncode == status and message in done.stderr, done.stderr
