"""What release 0.1.0 stored is opened whole, and what cannot be read is kept, counted and named."""

import json
import sqlite3
import tarfile
from contextlib import closing

import pytest
import released
import test_faults
import test_outputs
from conftest import finish, read_events, wait_for
from nodes import nonzero

cluster, postgres = test_faults.cluster, test_outputs.postgres


@pytest.fixture
def expected(tmp_path):
    """Unpacks the release's files into the cluster's folder."""
    with tarfile.open(released.ARCHIVE) as archive:
        archive.extractall(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


def query(folder, sql, *values):
    with closing(sqlite3.connect(folder / "logs" / "alerts.db")) as store, store:
        return store.execute(sql, values).fetchall()


def test_a_cluster_goes_on_from_the_files_of_the_release_as_the_release_would(cluster, postgres, expected, tmp_path):
    status, before = released.resume(cluster, postgres), expected["status"]
    assert query(tmp_path, "PRAGMA user_version") == [(2,)]
    assert released.stored_state(tmp_path) == expected["sections"]
    for key in ("alerts", "policy", "rule_set", "plan"):
        assert status[key] == before[key] or before[key].items() <= status[key].items()
    for key in ("held", "waiting_for", "by_severity"):
        assert status["collector"][key] == before["collector"][key]
    for kind in ("sensors", "balancers"):
        assert {node["name"] for node in status[kind]} == {node["name"] for node in before[kind]}

    status, records = released.deliver(cluster)
    assert records == expected["records"]
    assert (status["rules"]["loaded"], status["rule_set"]) == (len(released.OPTIONS), before["rule_set"])
    assert nonzero(status["degraded"]).keys() <= {"sensors_died", "balancers_died"}
    alerts = [record for record in records if record[0] == "alert"]
    assert postgres.query("SELECT count(*) FROM weir_alerts") == [str(len(alerts))]
    assert len((tmp_path / "logs" / "fast.log").read_text().splitlines()) == len(alerts)


def test_a_store_of_the_release_is_searched_without_being_migrated(weir, expected, tmp_path):
    found = finish([weir, "alerts", "-l", tmp_path / "logs", "--json"]).stdout.splitlines()
    assert len(found) == expected["status"]["alerts"]
    written = [it for it in read_events(tmp_path / "logs" / "eve.json") if it["event_type"] == "alert"]
    assert [json.loads(line)["alert"] for line in found][: len(written)] == [it["alert"] for it in written]
    assert query(tmp_path, "PRAGMA user_version") == [(1,)]


def test_a_migration_that_fails_changes_nothing(cluster, expected, tmp_path):
    query(tmp_path, "INSERT INTO state VALUES (x'08ff', x'')")
    before = query(tmp_path, "SELECT * FROM state")
    cluster.start_etcd()
    cluster.start("controller", "controller")
    assert cluster.processes["controller"].wait(60) == 1
    assert "alerts.db: a stored record is damaged" in cluster.log("controller")
    assert (query(tmp_path, "SELECT * FROM state"), query(tmp_path, "PRAGMA user_version")) == (before, [(1,)])


def test_spool_files_that_cannot_be_read_are_kept_counted_and_named(cluster, expected, tmp_path):
    spool = tmp_path / "worker" / "spool"
    files = sorted(spool.glob("*/*.hits"), key=lambda file: int(file.stem))
    newer = spool / "00000000000000ab" / "1.hits"
    newer.parent.mkdir()
    unreadable = {
        files[3]: files[3].read_bytes()[:-1],
        files[5]: files[5].read_bytes().replace(b"weir-hits\1", b"weir-hits\7"),
        newer: b"weir-hits\7 from a later release",
    }
    for file, content in unreadable.items():
        file.write_bytes(content)
    cluster.start_etcd()
    cluster.start("controller", "controller")
    cluster.start("sensor", "worker")
    wait_for(lambda: set(spool.glob("*/*.hits")) <= set(unreadable), "the other files")
    assert {file: file.read_bytes() for file in spool.glob("*/*.hits")} == unreadable

    status = cluster.until(lambda status: status["degraded"].get("spool_files_unreadable") == 3, "the count")
    assert status["alerts"] > expected["status"]["alerts"]
    for file, why in zip(unreadable, ("damaged", "format 7", "format 7"), strict=True):
        assert any(str(file) in warning and why in warning for warning in status["warnings"])
        file.unlink()
    cluster.until(lambda status: not status["warnings"], "the warnings to end")
    wait_for(lambda: not list(spool.iterdir()), "the folders to go")
