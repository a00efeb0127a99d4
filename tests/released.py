"""Makes `data/release-0.1.0.tar.gz`: all that a cluster of that release stores, when it is killed in mid-capture.

    python tests/released.py PATH-OF-THE-RELEASED-WEIR

The archive also holds, in `expected.json`, the records that the release itself goes on to write from those files.
"""

import base64
import contextlib
import json
import os
import shutil
import signal
import socket
import sqlite3
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path

import synthetic
from conftest import finish, free_port, read_events, wait_for
from nodes import Cluster
from synthetic import ACK, RST, SYN
from test_outputs import Postgres

ARCHIVE = Path(__file__).parent / "data" / "release-0.1.0.tar.gz"
ROUNDS = 60
SETTINGS = {"analysis": {"flows": True, "scans": {"enabled": True}}}
OPTIONS = [
    'content:"arm"; xbits:set,armed,track ip_pair,expire 600; hostbits:set,seen;',
    'content:"ping"; metadata:kind plain, kind early;',
    'content:"ping"; xbits:isset,armed,track ip_pair; target:dest_ip; classtype:trojan-activity;',
    'content:"ping"; hostbits:isnotset,seen; xbits:toggle,odd,track ip_dst,expire 600; metadata:kind held;',
    'content:"ping"; xbits:isset,odd,track ip_dst; target:src_ip;',
    'content:"ping"; threshold:type threshold,track by_dst,count 7,seconds 600;',
    'content:"ping"; threshold:type limit,track by_src,count 1,seconds 600; tag:session,2,packets;',
    'content:"ping"; threshold:type both,track by_both,count 18,seconds 600;',
    'content:"ping"; threshold:type threshold,track by_flow,count 11,seconds 600;',
    'content:"ping"; detection_filter:track by_rule,count 55,seconds 600;',
]
RULES = "".join(f'alert udp any any -> any any (msg:"r{n}"; {it} sid:{n};)\n' for n, it in enumerate(OPTIONS, 1))


def traffic():
    """Each of the correlator's tables gets entries early on which decide the alerts at the end."""

    def refused(second, src, dst, port):
        yield second, synthetic.tcp(src, dst, (50000, port), SYN, 1)
        yield second + 0.001, synthetic.tcp(dst, src, (port, 50000), RST | ACK, 0, 2)

    yield 0, synthetic.udp("10.0.0.1", "192.0.2.1", b"arm", (1000, 7000))
    for n in range(ROUNDS):
        yield n + 0.1, synthetic.udp(f"10.0.0.{n % 3 + 1}", "192.0.2.1", b"ping")
        if n % 2 == 0:
            yield from refused(n + 0.2, "10.0.1.1", f"192.0.2.{n + 10}", 22)
        if n % 4 == 0:
            yield from refused(n + 0.3, "10.0.1.2", "192.0.2.2", 1000 + n)
    for second in (0.5, ROUNDS - 0.5):
        for n in range(16):
            yield from refused(second + n / 100, "10.0.1.3", "192.0.2.3", int(second) * 100 + n + 1)


def etcdctl(cluster, *command):
    done = finish(["etcdctl", "--endpoints", cluster.url, "-wjson", *command])
    return done.returncode == 0 and json.loads(done.stdout)


def etcd_call(cluster, route, **request):
    with urllib.request.urlopen(f"{cluster.url}/v3/{route}", json.dumps(request).encode(), timeout=30) as answer:
        return json.load(answer)


def to_postgres(cluster, postgres):
    cluster.config["outputs"]["postgres"] = {
        "url": f"postgresql://weir@127.0.0.1:{postgres.port}/postgres",
        "password_file": str(postgres.folder / "password"),
        "ca_file": str(postgres.folder / "data" / "server.crt"),
    }


def server_of(postgres):
    return ["-Uweir", "-h", postgres.folder, "-p", str(postgres.port), "postgres"]


def resume(cluster, postgres):
    """Starts a controller on the files in the cluster's folder, with no rules of its own, and gives its status."""
    shutil.copy(cluster.folder / "postgres.sql", postgres.folder)
    postgres.run(postgres.programs / "psql", "-Xq", "-vON_ERROR_STOP=1", "-fpostgres.sql", *server_of(postgres))
    cluster.config |= {**SETTINGS, "rules": {"files": []}}
    to_postgres(cluster, postgres)
    cluster.start_etcd()
    wait_for(lambda: etcdctl(cluster, "get", "/"), "etcd")
    lease = etcd_call(cluster, "lease/grant", TTL=600)["ID"]
    for entry in json.loads((cluster.folder / "etcd.json").read_text()):
        # The controller's own key would send the commands to a port that is no longer its own.
        if not entry["key"].startswith("/weir/v1/controllers/"):
            key = base64.b64encode(entry["key"].encode()).decode()
            etcd_call(cluster, "kv/put", key=key, value=entry["value"], lease=lease if entry["leased"] else 0)
    cluster.start("controller", "controller")
    status = cluster.until(lambda status: status["alerts"], "the store")
    etcd_call(cluster, "lease/revoke", ID=lease)
    return status


def deliver(cluster):
    """Has a sensor deliver the spool, and gives the status and what eve.json then says."""
    cluster.start("sensor", "worker")
    wait_for(lambda: not list((cluster.folder / "worker" / "spool").glob("*/*.hits")), "the spool")

    def is_done(status):
        collector = status["collector"]
        is_behind = any(output["behind"] for output in collector["outputs"])
        return status["settled"] and status["sensors"] and not collector["held"] and not is_behind

    status = cluster.until(is_done, "the held hits")
    fields = ("event_type", "flow_id", "src_ip", "dest_ip", "pcap_cnt", "alert", "host")
    events = read_events(cluster.folder / "logs" / "eve.json")
    records = [[*map(event.get, fields), event.get("flow", {}).get("alerted")] for event in events]
    return status, sorted(records, key=lambda record: json.dumps(record, sort_keys=True))


def stored_state(folder):
    """The section of each entry of the correlator's state."""
    with contextlib.closing(sqlite3.connect(f"file:{folder}/logs/alerts.db?mode=ro", uri=True)) as store:
        return sorted(key[0] for (key,) in store.execute("SELECT key FROM state"))


def run_and_kill(cluster, postgres):
    packets, port = list(traffic()), free_port()
    cluster.rules.write_text(RULES)
    cluster.config |= {**SETTINGS, "rules": {"files": [cluster.rules.name]}, "controller": {"policy": "grid:1x1"}}
    cluster.config["engine"] = {"flood": {"connections": 12, "window": "2s"}}
    cluster.config["cluster"]["lease"] = "60s"
    to_postgres(cluster, postgres)
    cluster.start_etcd()
    cluster.start("controller", "controller")
    cluster.start("sensor", "worker", "--set", f"cluster.metrics_port={port}")
    cluster.until(lambda status: status["settled"] and status["sensors"], "a plan")
    cluster.start("sensor", "spare")
    cluster.until(lambda status: status["settled"] and len(status["sensors"]) == 2, "the spare")
    cluster.start("balancer", "balancer", "-r", synthetic.write(cluster.folder / "in.pcap", packets), "--pps", 20)
    cluster.until(lambda status: status["alerts"] > 40, "alerts")
    # Its watermark stands still, so hits are held.
    cluster.signal("spare", signal.SIGSTOP)
    cluster.until(lambda status: status["collector"]["held"] > 80, "held hits")
    cluster.kill("controller")

    def inspected():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=10) as page:
            return f"weir_sensor_inspected_packets_total {len(packets)}\n" in page.read().decode()

    wait_for(inspected, "the end of the capture")
    keys = [
        {"key": base64.b64decode(entry["key"]).decode(), "value": entry["value"], "leased": "lease" in entry}
        for entry in etcdctl(cluster, "get", "--prefix", "/weir/")["kvs"]
    ]
    (cluster.folder / "etcd.json").write_text(json.dumps(keys, indent=1))
    cluster.signal("worker", signal.SIGTERM)
    assert cluster.processes.pop("worker").wait(60) == 0
    dump = postgres.run(postgres.programs / "pg_dump", "--no-owner", *server_of(postgres))
    (cluster.folder / "postgres.sql").write_text("".join(it for it in dump.splitlines(True) if it[:2] != "--"))
    (cluster.folder / "logs" / "alerts.db-shm").unlink()


@contextlib.contextmanager
def servers(weir, folder):
    """The working folder is the cluster's, so that no stored path is this host's."""
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as database, contextlib.chdir(folder):
        postgres = Postgres(Path(database), max(Path("/usr/lib/postgresql").glob("*/bin")))
        cluster = Cluster(weir, folder, "sockets")
        try:
            postgres.start()
            yield cluster, postgres
        finally:
            cluster.close()
            postgres.stop()


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=synthetic.EPOCH, deep=False)


def main(weir):
    os.environ |= {"TZ": "UTC", "WEIR_CONFIG": os.devnull}
    with tempfile.TemporaryDirectory() as scratch:
        first, second = Path(scratch, "first"), Path(scratch, "second")
        with servers(weir, first) as (cluster, postgres):
            run_and_kill(cluster, postgres)
        parts = ["logs", "worker", "etcd.json", "postgres.sql"]
        shutil.copytree(first, second, ignore=lambda at, names: set(names) - set(parts) if at == str(first) else [])
        sections = stored_state(second)
        assert set(sections) == set(range(9)), "each part of the state must be there"
        with servers(weir, second) as (cluster, postgres):
            before = resume(cluster, postgres)
            _, records = deliver(cluster)
        expected = {"sections": sections, "status": before, "records": records}
        (first / "expected.json").write_text(json.dumps(expected))
        for file in (it for part in [*parts, "expected.json"] for it in [first / part, *(first / part).rglob("*")]):
            text = file.read_bytes() if file.is_file() else b""
            assert scratch.encode() not in text and socket.gethostname().encode() not in text, file
        with tarfile.open(ARCHIVE, "w:gz") as archive:
            for part in [*parts, "expected.json"]:
                archive.add(first / part, part, filter=anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
