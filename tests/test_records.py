"""Protocol logs, judged by Suricata 8's cases, by its records of real traffic and by its schema."""

import json
import re

import jsonschema_rs
import pytest
from conftest import need, read_events, wait_for
from test_conformance import passes
from test_offload import connect_a_server, download, network, scanning  # noqa: F401

# Of Suricata 8's cases. docs/records.md gives the reason for each.
DIFFERENT = {
    "bug-4953",
    "bug-5464-verdict-06",
    "decode-erspan-typeI-01",
    "http-gap-simple",
    "http-gap-whole-body",
    "mqtt-frames-xpdu",
    "nfs-bug-5140",
    "stream-async-6063-cli-02",
    "tcp-rst-unacked-stream-12",
    "vxlan-decoder-01",
    "vxlan-decoder-03",
}
# Recall, precision and equal fields each reach 95%, but where weir reads what Suricata leaves out or misreads.
LEAST_AGREEMENT = {"all": 99, "krb5": 93, "mqtt": 0, "nfs": 91, "pgsql": 84}
# Rules whose alerts show a transaction of each protocol.
PROBES = [
    ("http", "filesize:>0"),
    ("dns", "dns.opcode:0"),
    ("tls", "tls.cert_chain_len:>0"),
    ("ssh", 'ssh.proto; content:"2"'),
    ("ftp", "ftp.reply_received:yes"),
    ("smtp", 'email.to; content:"@"'),
    ("sip", 'sip.protocol; content:"2"'),
    ("smb", "filesize:>0"),
    ("dcerpc", "dcerpc.opnum:0-99"),
    ("quic", 'quic.sni; content:"."'),
    ("websocket", "websocket.opcode:text"),
    ("mdns", 'mdns.queries.rrname; content:"."'),
    ("krb5", "krb5_msg_type:13"),
    ("ldap", "ldap.request.operation:0"),
    ("nfs", "nfs.version:3"),
    ("snmp", "snmp.version:1"),
    ("ike", "ike.exchtype:34"),
    ("dhcp", "dhcp.leasetime:>0"),
    ("mqtt", "mqtt.type:PUBLISH"),
    ("pgsql", 'pgsql.query; content:" "'),
]
# Types that the trace lacks, or has little of.
CASES = ["dnp3", "enip", "http2", "doh2", "modbus", "pop3", "rfb", "bittorrent-dht"]


@pytest.fixture(scope="module")
def judged(shared, trace, tmp_path_factory):
    """Suricata 8's records of the trace."""
    need("suricata8")
    folder = tmp_path_factory.mktemp("suricata")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        passes(shared / "verify" / "suricata8-scan", "-r", trace, "-l", folder, "--logs", "all")
    return folder / "eve.json"


def test_the_cases_of_suricata_8_pass(weir, shared):
    report = passes(shared / "verify" / "run", "--min=0.97", "--", weir, "scan")
    assert set(re.findall(r"^FAIL (\S+)", report, re.MULTILINE)) <= DIFFERENT, report


def test_the_records_of_real_traffic_agree_with_suricata_8(inspect, shared, trace, judged, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    logged = inspect("scan", "-r", trace, "-k", "none", "--logs", "all")
    report = passes(shared / "verify" / "log-agreement", judged, logged.logs / "eve.json", "--min=0.95")
    rows = re.findall(r"^(\w+) +\d+ +\d+ +(\S+)% +(\S+)% +(\S+)%$", report, re.MULTILINE)
    weak = [kind for kind, *shares in rows if min(map(float, shares)) < LEAST_AGREEMENT.get(kind, 95)]
    assert len(rows) > 30 and not weak, report


def faults(shared, records):
    validator = jsonschema_rs.validator_for(json.loads((shared / "verify" / "eve-schema.json").read_text()))
    errors = (error for record in records if record["event_type"] != "stats" for error in validator.iter_errors(record))
    return {f"{[key for key in error.instance_path if isinstance(key, str)]}: {error.message}" for error in errors}


def test_every_record_is_as_valid_under_the_schema_as_suricatas_own(inspect, shared, trace, judged, tmp_path):
    rule = "alert {} any any -> any any (flowbits:set,traffic/id/a; {}; sid:{};)\n"
    (tmp_path / "test.rules").write_text("".join(rule.format(*row, sid) for sid, row in enumerate(PROBES, 1)))
    logged = inspect("scan", "-r", trace, "-S", tmp_path / "test.rules", "-k", "none", "--logs", "all")
    assert set(logged.sids) == set(range(1, len(PROBES) + 1))
    records = list(logged.events)
    needs = {path.parent: json.loads(path.read_text())["needs"] for path in shared.glob("verify/cases/*/case.json")}
    for word in CASES:
        for case in sorted(case for case in needs if word in needs[case])[:2]:
            capture = next(case.glob("input.pcap*"))
            records += inspect("scan", "-r", capture, "-k", "none", "--midstream", "--logs", "all").events
    refusal = inspect("scan", "-r", trace, "--logs", "other", check=False).stderr
    types = set(re.findall(r"\w+", refusal.partition("there are all, none, ")[2]))
    assert {record["event_type"] for record in records} == types | {"alert"}
    for record in records:
        # Alerts keep version 2's form, of which this schema has only a part.
        record.get("dns", {}).pop("answer", None)
        record.get("mqtt", {}).get("disconnect", {}).pop("sent_reason_code", None)
    # The schema lacks members of mDNS, IKE, LDAP, RDP and SNMP that Suricata writes too.
    assert sorted(faults(shared, records) - faults(shared, read_events(judged)))[:10] == []


def test_an_alert_on_live_traffic_names_its_interface(weir, network, tmp_path):  # noqa: F811
    connect_a_server(network, "hub")
    rule = 'alert http any any -> any any (http.method; content:"GET"; sid:1;)'
    with scanning(weir, network, tmp_path, rule, "-i", "tap0") as (run, _):
        download(network, "hub", "10.78.0.2")
        wait_for(lambda: run.alerts, "an alert", 20)
    assert {(alert["in_iface"], alert["ip_v"]) for alert in run.alerts} == {("tap0", 4)}
