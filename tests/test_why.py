"""`weir rules why`, and the advice of `weir rules check`."""

import json
import os
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import probes
import pytest
from conftest import finish, need, read_events
from probes import stream
from synthetic import write

REQUEST = b"GET /Admin/login?user=bob HTTP/1.1\r\nHost: shop.example\r\n\r\n"
BODY = b"." * 150_000 + b"needle" + b"a" * 40
RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(BODY) + BODY
ANY = "any any -> any any"
BOTH = "http any any => any any"
MATCHING = 'http.uri; content:"login";'


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return write(tmp_path_factory.mktemp("why") / "in.pcap", enumerate(stream(80, REQUEST, RESPONSE)))


def why(weir, capture, rules, sid, *flags):
    done = finish([weir, "rules", "why", "--sid", sid, "-r", capture, "-S", rules, "--json", *flags])
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("header", "options", "others", "cause", "words"),
    [
        (f"http {ANY}", MATCHING, "", "alert", "fired"),
        (f"udp {ANY}", "", "", "header", "IP protocol"),
        ("tcp 10.9.0.0/16 any -> any any", "", "", "header", "addresses"),
        ("tcp any any -> any 8080", "", "", "header", "ports"),
        (f"tls {ANY}", "", "", "protocol", "another application protocol"),
        (f"tcp {ANY}", 'dns.query; content:"a";', "", "protocol", "another application protocol"),
        ("http $EXTERNAL_NET any -> $HOME_NET any", MATCHING, "", "direction", "arrow"),
        ("tcp any any -> any 80", "flow:to_client;", "", "direction", "arrow"),
        (f"http {ANY}", f'{MATCHING} http.host; content:"bank";', "", "keyword", '"shop.example" (12 bytes)'),
        (f"http {ANY}", 'content:"admin"; http_uri;', "", "keyword", "on http.uri; it is there in another case"),
        (f"http {ANY}", f"{MATCHING} depth:6;", "", "keyword", "in another place"),
        (
            f"http {ANY}",
            f'{MATCHING} content:"eve"; distance:0;',
            "",
            "keyword",
            'after the match before it"?user=bob"',
        ),
        (f"http {ANY}", 'http.cookie; content:"id";', "", "keyword", "http.cookie was empty or absent"),
        (f"tcp {ANY}", 'content:"GET"; dsize:<20;', "", "keyword", "dsize:<20; failed on the payload"),
        (f"tcp {ANY}", 'content:"Host"; pcre:"/^x/R";', "", "keyword", '": shop.example|0d 0a 0d 0a|"'),
        (f"tcp {ANY}", 'content:"GET"; ttl:1;', "", "keyword", "ttl:1; failed"),
        (f"http {ANY}", f"flowbits:isset,seen; {MATCHING}", "", "flowbit", "seen was not set"),
        (
            f"http {ANY}",
            f"flowbits:isnotset,seen; {MATCHING}",
            f"alert tcp {ANY} (flags:S; flowbits:set,seen; noalert; sid:2;)",
            "flowbit",
            "seen was set",
        ),
        (f"http {ANY}", f"flowint:n,>,3; {MATCHING}", "", "flowint", "flowint n"),
        (f"http {ANY}", f"xbits:isset,bad,track ip_src; {MATCHING}", "", "xbit", "xbit bad"),
        (f"http {ANY}", MATCHING, f'pass http {ANY} (http.host; content:"shop"; sid:2;)', "pass", "1:2"),
        (f"http {ANY}", MATCHING, f"alert tcp {ANY} (flags:SA; bypass; sid:2;)", "bypass", "no longer inspected"),
        (BOTH, f'{MATCHING} http.stat_code; content:"404";', "", "keyword", '"200" (3 bytes)'),
        (BOTH, 'http.stat_code; content:"200"; http.uri; content:"out";', "", "keyword", '"/Admin/login?user=bob"'),
        (BOTH, f'{MATCHING} http.stat_code; content:"200";', "", "alert", "fired"),
        (f"http {ANY}", f"{MATCHING} noalert;", "", "noalert", "never alerts"),
        (f"http {ANY}", f"{MATCHING} threshold:type both,track by_src,count 2,seconds 9;", "", "threshold", ""),
        (f"http {ANY}", f"{MATCHING} detection_filter:track by_src,count 2,seconds 9;", "", "detection_filter", "2"),
        (f"http {ANY}", 'file.data; content:"needle";', "", "limit", "app.response_body.limit"),
        (f"tcp {ANY}", 'content:"needle"; pcre:"/^(a{1,3}){1,9}b|a$/R";', "", "limit", "detect.pcre_match_limit"),
    ],
)
def test_each_cause_is_named(weir, capture, tmp_path, header, options, others, cause, words):
    rules = tmp_path / "test.rules"
    rules.write_text(f"alert {header} ({options} sid:1;)\n{others}\n")
    [verdict] = why(weir, capture, rules, 1, "--set", "flow.timeouts.tcp_new=1h")
    assert verdict["cause"] == cause and words in verdict["reason"] + "".join(verdict.get("saw", [])), verdict


def test_a_suppression_and_a_missed_handshake_are_named(weir, capture, tmp_path):
    rules, tuning = tmp_path / "test.rules", tmp_path / "threshold.config"
    rules.write_text(f"alert http {ANY} ({MATCHING} sid:1;)\n")
    tuning.write_text("suppress gen_id 1, sig_id 1, track by_src, ip 10.0.0.1\n")
    assert why(weir, capture, rules, "1:1", "--threshold", tuning)[0]["cause"] == "suppress"
    late = write(tmp_path / "late.pcap", enumerate(stream(80, REQUEST)[3:]))
    assert "flow.midstream=true" in why(weir, late, rules, 1)[0]["reason"]


@pytest.mark.parametrize(("sid", "words"), [(1, "test.rules:1: sid 1 is skipped"), (7, "no rule has sid 7")])
def test_a_rule_that_does_not_run_is_an_error(weir, capture, tmp_path, sid, words):
    rules = tmp_path / "test.rules"
    rules.write_text(f"alert tcp {ANY} (lua:a.lua; sid:1;)\nalert tcp {ANY} (sid:2;)\n")
    done = finish([weir, "rules", "why", "--sid", sid, "-r", capture, "-S", rules])
    assert done.returncode != 0 and words in done.stderr, done.stderr


def test_it_agrees_with_the_probes_of_every_protocol(weir, shared, tmp_path):
    """A near miss must be put down to a test of the rule, not to what is left when none is seen to fail."""
    rules = [
        (probe, sid)
        for module in probes.modules()
        for probe in probes.of(module)
        for sid in range(1, len(probe.hit) + len(probe.miss) + 1)
    ]

    def fault(index, probe, sid):
        folder = tmp_path / str(index)
        capture, *flags = (flag for flag in probe.lay_out(shared, folder)[1:] if flag not in ("-l", folder))
        causes = {verdict["cause"] for verdict in why(weir, capture, folder / "input.rules", sid, *flags)}
        is_silenced = "bypass" in probe.rules()
        is_right = ("alert" in causes) == (sid <= len(probe.hit)) and (is_silenced or "bypass" not in causes)
        return None if is_right else f"{folder} {sid}: {causes}"

    chosen = random.Random(1).sample(rules, min(len(rules), int(os.environ.get("RULES", 200))))
    assert [found for index, rule in enumerate(chosen) if (found := fault(index, *rule))] == []


CAUSES = {"setter": {"flowbit", "xbit"}, "repeat": {"threshold", "detection_filter"}, "keyword": {"keyword"}}


NO_TESTS = "msg sid rev classtype reference metadata target priority flowbits xbits threshold detection_filter noalert"


def cut_short(rule, keywords, sid):
    """The rule with only its first detection keywords."""
    header, _, body = rule.partition("(")
    options = re.findall(r"\s*((?:\\.|[^;])+);", body)
    tests = [option for option in options if option.partition(":")[0] not in NO_TESTS.split()]
    return f"{header}({''.join(f'{test}; ' for test in tests[:keywords])}sid:{sid};)\n"


def refuted(shared, capture, doubts, folder):
    """Those of the (rule, client, verdict) that Suricata contradicts."""
    rules = folder / "doubts.rules"
    spans = [verdict.get("keywords", [0]) for *_, verdict in doubts]
    rules.write_text(
        "".join(
            cut_short(rule, span[0], 2 * index + 1) + cut_short(rule, span[-1] + 1, 2 * index + 2)
            for index, ((rule, *_), span) in enumerate(zip(doubts, spans, strict=True))
        )
    )
    scan = [sys.executable, shared / "verify" / "suricata8-scan", "-r", capture, "-S", rules, "-l", folder]
    # By default Suricata drops the alerts of a packet after the fifteenth.
    assert finish([*scan, "--logs", "flow", "--", "--set", "packet-alert-max=255"]).returncode == 0
    fired, speaks = set(), {}
    for event in read_events(folder / "eve.json"):
        ends = {f"{event[f'{end}_ip']}:{event.get(f'{end}_port', 0)}" for end in ("src", "dest")}
        if "alert" in event:
            fired |= {(event["alert"]["signature_id"], end) for end in ends}
        else:
            speaks |= dict.fromkeys(ends, event.get("app_proto", "failed"))

    def is_confirmed(index, client, verdict):
        if verdict["cause"] == "protocol":
            return speaks[client] == "failed"
        passes_those_before = (2 * index + 1, client) in fired or verdict.get("keywords", [9])[0] <= 1
        return verdict["cause"] == "keyword" and passes_those_before and (2 * index + 2, client) not in fired

    return [doubt for index, doubt in enumerate(doubts) if not is_confirmed(index, *doubt[1:])]


def test_the_near_misses_of_a_thousand_rules_get_their_cause(weir, inspect, shared, et_open, tmp_path):
    """The generator shares no code with the detector, and says what it left out of each flow. That can spoil another
    test too, or the protocol; where `why` names such a cause, Suricata must confirm it."""
    need("suricata8")
    count = int(os.environ.get("RULES", 1000))
    lines = [line for line in et_open.read_text().splitlines() if line.startswith("alert")]
    chosen = {int(re.search(r"sid:(\d+)", line)[1]): line for line in random.Random(1).sample(lines, count * 11 // 10)}
    tested = set(re.findall(r"flowbits:isset,([^;]+);", "".join(chosen.values())))
    setters = [line for line in lines if tested & set(re.findall(r"flowbits:set,([^;]+);", line))]
    rules, capture, listing = (tmp_path / name for name in ("sample.rules", "proof.pcap", "misses.json"))
    rules.write_text("\n".join(dict.fromkeys([*chosen.values(), *setters])))
    done = finish([weir, "gen", "--from-rules", rules, "-o", capture, "--list-near-misses", listing])
    assert done.returncode == 0, done.stderr
    misses = [miss for miss in map(json.loads, listing.read_text().splitlines()) if miss["sid"] in chosen][:count]
    assert len(misses) == count

    def ask(miss):
        hosts = [miss[end].rpartition(":")[0].strip("[]") for end in ("client", "server")]
        verdicts = why(weir, capture, rules, miss["sid"], "-f", "host {} and host {}".format(*hosts))
        return next((verdict for verdict in verdicts if f"{miss['client']} " in verdict["flow"]), verdicts[0])

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(ask, misses))
    alerts = inspect("scan", "-r", capture, "-S", rules).alerts
    fired = {(alert["alert"]["signature_id"], alert.get("flow_id")) for alert in alerts}
    as_built, doubts = 0, []
    for miss, verdict in zip(misses, verdicts, strict=True):
        assert (verdict["cause"] == "alert") == ((miss["sid"], verdict["flow_id"]) in fired), (miss, verdict)
        if verdict["cause"] in CAUSES[miss["lacks"]] and miss["keyword"] in verdict.get("keywords", [None]):
            as_built += 1
        elif verdict["cause"] not in ("alert", "noalert"):
            doubts.append((chosen[miss["sid"]], miss["client"], verdict))
    print(f"as built: {as_built}; for Suricata to confirm: {len(doubts)}; the others match all the same")
    assert as_built > 0.8 * count
    assert refuted(shared, capture, doubts, tmp_path) == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ('http.method; content:"GET ";', "a space, which http.method never holds"),
        ('http.host; content:"a|0d 0a|";', "|0a|, which http.host never holds"),
        ('http.uri; content:"/admin"; bsize:5;', "allows 5 bytes, but the contents need 6"),
        ('content:"abc"; content:"de"; distance:2; dsize:<7;', "dsize allows 6 bytes, but the contents need 7"),
        ("xbits:isset,owned,track ip_src;", "xbit owned is tested by sid 1 but never set"),
        ('http.urii; content:"a";', "did you mean `http.uri`?"),
        ('contnet:"a";', "did you mean `content`?"),
        ('http.method; content:"GET"; http.uri; content:"/admin"; bsize:6;', "2 rules loaded, 0 skipped, 0 warnings"),
        ('http.method; content:!"GET "; http.uri; content:"ab"; content:"bc"; bsize:3;', "0 skipped, 0 warnings"),
    ],
)
def test_check_warns_of_rules_that_can_never_match(weir, tmp_path, options, words):
    rules = tmp_path / "test.rules"
    rules.write_text(f"alert tcp {ANY} ({options} sid:1;)\nalert tcp {ANY} (sid:2;)\n")
    assert words in finish([weir, "rules", "check", rules]).stdout
