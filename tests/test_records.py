"""Protocol logs, judged by Suricata 8's cases, by its records of real traffic and by its schema."""

import json
import sys

import jsonschema_rs
import pytest
from conftest import finish, need

AGREEING = ["flow", "dns", "http", "tls", "ssh", "ftp", "ftp_data", "sip"]
# Fields that weir adds, and the schema does not allow.
OWN_FIELDS = ["record_id"]


def passes(*argv):
    done = finish([sys.executable, *argv], timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def logged(inspect, trace):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        return inspect("scan", "-r", trace, "-k", "none", "--logs", "all", "--threads", 1)


def test_the_cases_of_suricata_8_pass(weir, shared):
    passes(shared / "verify" / "run", "--tier", "logs", "--min", "0.92", "--", weir, "scan")


def test_the_records_of_real_traffic_agree_with_suricata_8(shared, trace, logged, tmp_path):
    need("suricata8")
    verify = shared / "verify"
    passes(verify / "suricata8-scan", "-r", trace, "-l", tmp_path, "--logs", "all")
    types = [f"--type={name}" for name in AGREEING]
    passes(verify / "log-agreement", tmp_path / "eve.json", logged.logs / "eve.json", "--min=0.96", *types)


def test_every_record_is_valid_under_the_schema(shared, logged):
    validator = jsonschema_rs.validator_for(json.loads((shared / "verify" / "eve-schema.json").read_text()))
    records = [event for event in logged.events if event["event_type"] != "stats"]
    assert {record["event_type"] for record in records} >= {*AGREEING, "smtp", "anomaly"}
    standard = ({name: value for name, value in record.items() if name not in OWN_FIELDS} for record in records)
    faults = {
        f"{error.instance_path}: {error.message}" for record in standard for error in validator.iter_errors(record)
    }
    assert sorted(faults)[:10] == []
