"""Protocol logs, judged by Suricata 8's cases, by its records of real traffic and by its schema."""

import json

import jsonschema_rs
from conftest import need, wait_for
from test_conformance import passes
from test_offload import connect_a_server, download, network, scanning  # noqa: F401

AGREEING = ["flow", "dns", "http", "tls", "ssh", "ftp", "ftp_data", "sip", "smb", "fileinfo", "arp"]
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
]


def test_the_cases_of_suricata_8_pass(weir, shared):
    passes(shared / "verify" / "run", "--tier", "logs", "--min", "0.92", "--", weir, "scan")


def test_the_records_of_real_traffic_agree_with_suricata_8(inspect, shared, trace, tmp_path, monkeypatch):
    need("suricata8")
    monkeypatch.setenv("TZ", "UTC")
    logged = inspect("scan", "-r", trace, "-k", "none", "--logs", "all")
    verify = shared / "verify"
    passes(verify / "suricata8-scan", "-r", trace, "-l", tmp_path, "--logs", "all")
    types = [f"--type={name}" for name in AGREEING]
    passes(verify / "log-agreement", tmp_path / "eve.json", logged.logs / "eve.json", "--min=0.96", *types)


def test_every_record_is_valid_under_the_schema(inspect, shared, trace, tmp_path):
    rule = "alert {} any any -> any any (flowbits:set,traffic/id/a; {}; sid:{};)\n"
    (tmp_path / "test.rules").write_text("".join(rule.format(*row, sid) for sid, row in enumerate(PROBES, 1)))
    logged = inspect("scan", "-r", trace, "-S", tmp_path / "test.rules", "-k", "none", "--logs", "all")
    assert set(logged.sids) == set(range(1, len(PROBES) + 1))
    validator = jsonschema_rs.validator_for(json.loads((shared / "verify" / "eve-schema.json").read_text()))
    records = [event for event in logged.events if event["event_type"] != "stats"]
    assert {record["event_type"] for record in records} >= {*AGREEING, "smtp", "anomaly"}
    for record in records:
        # Alerts keep version 2's form, of which this schema has only a part.
        record.get("dns", {}).pop("answer", None)
    faults = {
        f"{error.instance_path}: {error.message}" for record in records for error in validator.iter_errors(record)
    }
    assert sorted(faults)[:10] == []


def test_an_alert_on_live_traffic_names_its_interface(weir, network, tmp_path):  # noqa: F811
    connect_a_server(network, "hub")
    rule = 'alert http any any -> any any (http.method; content:"GET"; sid:1;)'
    with scanning(weir, network, tmp_path, rule, "-i", "tap0") as (run, _):
        download(network, "hub", "10.78.0.2")
        wait_for(lambda: run.alerts, "an alert", 20)
    assert {(alert["in_iface"], alert["ip_v"]) for alert in run.alerts} == {("tap0", 4)}
