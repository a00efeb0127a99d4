"""Keywords mean what they mean to Suricata: it judges random rules, and a list of rarer ones."""

import random
import struct
import sys
from collections import Counter

import pytest
from conftest import finish, need, read_events

ALPHABET = b"aaabbA01 \x00\x01\x02"


def content(rng, absolute):
    text = bytes(rng.choices(ALPHABET, k=rng.randint(1, 2)))
    options = [f'content:{"!" * (rng.random() < 0.15)}"|{text.hex(" ")}|"']
    relative = not absolute and rng.random() < 0.7
    skip, span = ("distance", "within") if relative else ("offset", "depth")
    if rng.random() < 0.5:
        options.append(f"{skip}:{rng.randint(-relative, 6)}")
    if rng.random() < 0.5:
        options.append(f"{span}:{len(text) + rng.randint(0, 6)}")
    return options + ["nocase"] * (rng.random() < 0.3)


def number_field(rng, absolute):
    """The width of a number, its offset, and the options that say how it is written."""
    relative = not absolute and rng.random() < 0.7
    form = rng.choice([[], [], ["little"], ["string", "dec"], ["string", "hex"]])
    return rng.randint(1, 2), rng.randint(-2 * relative, 5), ["relative"] * relative + form


def byte_test(rng, absolute):
    width, offset, options = number_field(rng, absolute)
    operator = rng.choice(["<", ">", "=", "!=", "&", "!&", "^", "<=", ">="])
    options += ["bitmask 0x6"] * (rng.random() < 0.2)
    return [",".join(map(str, [f"byte_test:{width}", operator, rng.choice([0, 1, 2, 97]), offset, *options]))]


def byte_jump(rng, absolute):
    width, offset, options = number_field(rng, absolute)
    extras = ["align", "multiplier 2", "from_beginning", f"post_offset {rng.randint(-3, 3)}"]
    options += [extra for extra in extras if rng.random() < 0.25]
    return [",".join(map(str, [f"byte_jump:{width}", offset, *options]))]


def byte_extract(rng, absolute):
    width, offset, options = number_field(rng, absolute)
    name = f"v{rng.randrange(10**6)}"
    use = rng.choice([f'content:"a"; distance:{name}', f"byte_test:1,=,{name},0,relative", f"isdataat:{name},relative"])
    return [",".join(map(str, [f"byte_extract:{width}", offset, name, *options])), use]


def pcre(rng, absolute):
    pattern = rng.choice(["^a", "a+b", r"\d$", "b.a", "^[ab]{2}", r"\x00"])
    flags = "s" + "i" * (rng.random() < 0.3) + "R" * (not absolute and rng.random() < 0.7)
    return [f'pcre:{"!" * (rng.random() < 0.15)}"/{pattern}/{flags}"']


def isdataat(rng, absolute):
    relative = ",relative" * (not absolute and rng.random() < 0.7)
    return [f"isdataat:{'!' * (rng.random() < 0.5)}{rng.randint(1, 12)}{relative}"]


def random_options(rng):
    """A relative keyword comes only straight after one that moves the cursor: see docs/rules.md."""
    makers = [content] * 5 + [byte_test, byte_jump, byte_extract, pcre, isdataat]
    options, moved = [], False
    for maker in rng.choices(makers, k=rng.randint(1, 3)):
        step = maker(rng, not moved)
        moved = maker in (content, pcre, byte_jump) and ':!"' not in step[0]
        options += step
    return "; ".join(options)


def write_datagrams(path, payloads):
    """A raw-IP capture with one flow for each payload."""
    with path.open("wb") as out:
        out.write(struct.pack("<I2H4I", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101))
        for index, payload in enumerate(payloads):
            udp = struct.pack(">4H", 10000 + index, 9, 8 + len(payload), 0) + payload
            ip = struct.pack(">2B3H2BH2I", 0x45, 0, 20 + len(udp), 0, 0, 64, 17, 0, 0x0A000001, 0xC0000201)
            out.write(struct.pack("<4I", 1_700_000_000, index, 20 + len(udp), 20 + len(udp)) + ip + udp)


@pytest.fixture
def verdicts(inspect, shared, tmp_path):
    """Suricata's and weir's alerts for a list of rules, as counts of (rule, source port, destination port)."""
    need("suricata")

    def judge(capture, rules):
        file = tmp_path / "input.rules"
        file.write_text("".join(f"{rule[:-1]} sid:{sid};)\n" for sid, rule in enumerate(rules, 1)))
        flags = ["-r", capture, "-S", file, "-k", "none"]
        # The most alerts that Suricata will give for one packet.
        uncapped = ["--", "--set", "packet-alert-max=255"]
        done = finish([sys.executable, shared / "conformance" / "suricata-scan", *flags, "-l", tmp_path, *uncapped])
        assert done.returncode == 0, done.stderr
        refused = {rule for sid, rule in enumerate(rules, 1) if f" sid:{sid};)" in done.stderr}
        assert len(refused) < len(rules) / 10, done.stderr

        def count(events):
            found = (
                (rules[e["alert"]["signature_id"] - 1], e.get("src_port", 0), e.get("dest_port", 0)) for e in events
            )
            return Counter(key for key in found if key[0] not in refused)

        return count(read_events(tmp_path / "eve.json")), count(inspect("scan", *flags).alerts)

    return judge


@pytest.mark.parametrize("seed", range(4))
def test_random_payload_rules_match_as_in_suricata(verdicts, tmp_path, seed):
    rng = random.Random(seed)
    payloads = [bytes(rng.choices(ALPHABET, k=rng.randint(1, 24))) for _ in range(60)]
    write_datagrams(tmp_path / "input.pcap", payloads)
    rules = [f"alert udp any any -> any any ({random_options(rng)};)" for _ in range(500)]
    expected, found = verdicts(tmp_path / "input.pcap", rules)
    assert len(expected) > 2000
    differences = {
        rule: (payloads[port - 10000], key in expected)
        for key in expected.keys() ^ found.keys()
        for rule, port, _ in [key]
    }
    assert not differences, "\n".join(f"{rule} {case}" for rule, case in differences.items())


RARER_RULES = """
alert ip any any -> any any (fragoffset:>0;)
alert ip any any -> any any (fragoffset:185;)
alert ip any any -> any any (fragbits:M+;)
alert ip any any -> any any (fragbits:!D; ttl:1;)
alert ip any any -> any any (tos:192;)
alert ip any any -> any any (id:1;)
alert ip any any -> any any (sameip;)
alert ip any any -> any any (ip_proto:igmp;)
alert ip any any -> any any (ip_proto:>100;)
alert ipv6 any any -> any 53 ()
alert udp !10.0.0.0/8 any -> any 123 ()
alert udp any any -> any any (flow:only_frag;)
alert udp any any -> any 123 (flow:established;)
alert udp any any -> any 123 (flow:stateless;)
alert icmp any any -> any any (icmp_seq:1;)
alert icmp any any -> any any (icmp_id:1;)
alert icmp any any -> any any (itype:3; flow:to_client;)
alert tcp any any -> any any (flags:F+; window:0;)
alert tcp any any -> any any (tcp.mss:<1300;)
alert tcp any any -> any any (stream_size:client,=,1; stream_size:server,>,1; dsize:>0;)
alert tcp any any -> any 22 (dsize:>1000;)
alert tcp any any -> any any (app-layer-protocol:ssh;)
alert tcp any any -> any 80 (app-layer-protocol:!http;)
alert tls any any -> any any (tls.version:1.0;)
alert tls any any -> any any (tls.version:1.3;)
alert tls any any -> any any (ssl_version:sslv3;)
alert tls any any -> any any (ssl_state:client_keyx;)
alert tls any any -> any any (tls_cert_notbefore:<2015-01-01;)
alert tls any any -> any any (flow:to_client; tls_cert_notafter:2020-01-01<>2021-06-01T12:00:00;)
alert tls any any -> any any (flow:to_client; tls_cert_valid;)
alert tls any any -> any any (tls.cert_chain_len:3;)
alert tls any any -> any any (tls.subject:"O=Google";)
alert tls any any -> any any (tls.issuerdn:!"CN=";)
alert tls any any -> any any (tls.sni; to_uppercase; content:"GOOGLE";)
alert dns any any -> any any (dns.opcode:!0;)
alert dns any any -> any any (dns.query; content:"www"; dotprefix; content:".com"; endswith;)
alert ssh any any -> any any (ssh.protoversion:2_compat;)
alert ssh any any -> any any (ssh.softwareversion:"OpenSSH_7.4";)
alert http any any -> any any (urilen:>400,raw;)
alert http any any -> any any (http.uri; url_decode; content:"://";)
alert http any any -> any any (http.user_agent; content:!"Mozilla"; http.host; bsize:<12;)
alert http any any -> any any (http.header; content:"gzip"; content:!"keep-alive"; nocase;)
alert http any any -> any any (http.request_header; content:"Accept"; http.request_header; content:"Range";)
alert http any any -> any any (http.request_line; pcrexform:"^GET (\\S+)"; content:".png"; endswith;)
alert http any any -> any any (content:"POST"; http_method; content:"Cookie|3a|";)
alert http any any -> any any (file.data; content:"GIF89a"; startswith;)
alert http any any -> any any (file.data; bsize:<50;)
alert http any any -> any any (http.stat_code; content:"200"; file.data; content:"</html>"; nocase;)
alert http any any -> any any (http.request_body; content:"="; http.content_type; content:"form";)
alert http any any -> any any (fileext:"js";)
alert http any any -> any any (filesize:<100;)
alert ftp-data any any -> any any (flow:to_client; ftpdata_command:retr;)
""".strip().splitlines()


def test_rarer_keywords_fire_on_the_same_flows_of_real_traffic(verdicts, trace):
    any_tls = "alert tls any any -> any any (flow:established;)"
    expected, found = verdicts(trace, [*RARER_RULES, any_tls])
    # weir also finds TLS behind upgrades and tunnels that Suricata 7 does not follow.
    unseen = {key[1:] for key in found if key[0] == any_tls and key not in expected}
    found = {key: count for key, count in found.items() if key[1:] not in unseen or key in expected}
    flows = Counter(rule for rule, *_ in expected)
    assert len(flows) > 0.8 * len(RARER_RULES)
    wrong = Counter(rule for rule, *_ in expected.keys() ^ found.keys())
    astray = [f"{rule} {count} of {flows[rule]}" for rule, count in wrong.items() if count > 1 + flows[rule] // 16]
    assert not astray, "\n".join(astray)
