"""The collector's alerts in a real Redis and at a Kafka endpoint."""

import json

import pytest
import test_faults
import test_outputs
from brokers import Kafka, Redis
from conftest import finish, read_events
from nodes import nonzero

capture, cluster, scan = test_faults.capture, test_faults.cluster, test_outputs.scan


def without_repeats(records):
    """In the order of the store, and as eve.json has them."""
    by_id = {record.pop("record_id"): record for record in records}
    return [by_id[key] for key in sorted(by_id, key=lambda key: int(key.rpartition("-")[2]))]


@pytest.mark.parametrize(("name", "server"), [("redis", Redis), ("kafka", Kafka)])
def test_a_broker_that_stops_mid_run_is_reported_and_then_gets_every_alert(cluster, capture, tmp_path, name, server):
    def output(status):
        return next((it for it in status["collector"]["outputs"] if it["name"] == name), {})

    with server(tmp_path) as broker:
        cluster.config["outputs"][name] = broker.settings[name]
        cluster.start_all(sensors=1)
        cluster.replay(capture, pps=1000)
        cluster.until(lambda status: status["alerts"] > output(status)["behind"], "the first alerts to arrive")
        broker.stop()
        status = cluster.until(lambda status: status["finished"] and output(status)["error"], "the fault")
        assert output(status)["behind"] > 0
        broker.start()
        status = cluster.until(lambda it: output(it)["behind"] == 0 and not output(it)["error"], "the backlog")
        assert nonzero(status["degraded"]) == {}
        alerts = read_events(tmp_path / "logs" / "eve.json")
        assert without_repeats(broker.records()) == alerts
        assert len(alerts) == status["alerts"]


def test_kafka_gets_alerts_by_flow_and_one_that_is_too_large_is_not_given_up(weir, scan, tmp_path):
    with Kafka(tmp_path) as kafka:

        def run(*properties):
            settings = {"brokers": kafka.brokers.split(","), "topic": "weir.{type}", "properties": properties}
            outputs = {"kafka": settings, "append": True, "host": "h" * 1000}
            return finish([weir, *scan, "-l", tmp_path / "logs", f"--set=outputs={json.dumps(outputs)}"])

        failed = run("message.max.bytes=1000")
        assert (failed.returncode, "too large" in failed.stderr) == (1, True), failed.stderr
        assert run().returncode == 0
        messages = kafka.messages("weir.alert")
    assert all(key == str(record["flow_id"]) for _, key, record in messages)
    assert without_repeats(record for _, _, record in messages) == read_events(tmp_path / "logs" / "eve.json")


def test_a_bad_broker_setting_is_named_and_no_password_is_shown(inspect, scan):
    run = inspect(*scan, "--set=outputs.redis.url=http://a:hunter2@127.0.0.1", check=False)
    assert (run.status, "outputs.redis.url: " in run.stderr, "hunter2" in run.stderr) == (1, True, False)
