"""Files end to end: their records, hash lists, types and the store, from one thread and from a cluster."""

import gzip
import hashlib
import json
import lzma
import random
import sys

import pytest
from conftest import finish, need
from synthetic import write
from test_app import connection, parts, reply

PDF = b"%PDF-1.4\n" + random.Random(1).randbytes(30_000)
# Longer than the inspection limit and than the stream depth.
PROGRAM = b"MZ" + random.Random(2).randbytes(2_500_000)
PAGE = b"".join(b"<p>%d</p>" % number for number in range(40_000))
ESCAPE = b"../../escaped"
FORM_TYPE = b"Content-Type: multipart/form-data; boundary=B\r\n"

RULES = """
alert http any any -> any any (filemd5:known.md5; sid:1;)
alert http any any -> any any (filesha1:known.sha1; sid:2;)
alert http any any -> any any (filesha256:known.sha256; filestore; sid:3;)
alert http any any -> any any (fileext:"pdf"; filemd5:!known.md5; sid:4;)
alert http any any -> any any (file.magic; content:"PDF document"; sid:5;)
alert http any any -> any any (filemagic:"pdf DOCUMENT"; filestore:to_client,file; sid:6;)
alert http any any -> any any (flow:to_server; filename:"escaped"; filestore; sid:7;)
alert http any any -> any any (http.uri; content:"/by-request"; filestore:response,tx; sid:8;)
alert tcp any any -> any any (content:"X-Keep: all"; filestore:both,flow; sid:9;)
"""
STORED = [PROGRAM, PDF, b"one", b"two", b"answer", b"first", b"second"]


def get(path, fields=b""):
    return b"GET %s HTTP/1.1\r\nHost: h\r\n%s\r\n" % (path, fields)


def upload(*files):
    body = parts(*((name, b"", content) for name, content in files))
    return b"POST /up HTTP/1.1\r\nHost: h\r\n%sContent-Length: %d\r\n\r\n%s" % (FORM_TYPE, len(body), body)


def part_of(file, start, end):
    field = b"Content-Range: bytes %d-%d/%d\r\n" % (start, end - 1, len(file))
    return reply(file[start:end], field).replace(b"200 OK", b"206 Partial Content", 1)


CONNECTIONS = [
    [get(b"/a.exe"), reply(PROGRAM)],
    [get(b"/a.pdf"), reply(PDF)],
    [get(b"/gzip"), reply(gzip.compress(PAGE), b"Content-Encoding: gzip\r\n")],
    [get(b"/lzma"), reply(lzma.compress(PAGE, lzma.FORMAT_ALONE), b"Content-Encoding: lzma\r\n")],
    [get(b"/ranged"), part_of(PAGE, 200_000, len(PAGE))],
    [get(b"/ranged"), part_of(PAGE, 0, 200_000)],
    [upload((ESCAPE, b"one"), (b"other", b"." * 150_000), (ESCAPE + b"2", b"two")), reply(b"")],
    [get(b"/by-request"), reply(b"answer"), get(b"/not-asked-for"), reply(b"no")],
    [get(b"/1", b"X-Keep: all\r\n"), reply(b"first"), get(b"/2"), reply(b"second")],
]
WHOLE = {"/a.exe": PROGRAM, "/a.pdf": PDF, "/gzip": PAGE, "/lzma": PAGE, "/ranged": PAGE, "../../escaped2": b"two"}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The flags for a capture, and for rules with their lists."""
    folder = tmp_path_factory.mktemp("files")
    frames = [frame for port, talk in enumerate(CONNECTIONS, 40_000) for frame in connection((port, 80), talk)]
    capture = write(folder / "files.pcap", [(number / 1000, frame) for number, frame in enumerate(frames)])
    (folder / "files.rules").write_text(RULES)
    for algorithm in ("md5", "sha1", "sha256"):
        (folder / f"known.{algorithm}").write_text(f"{hashlib.new(algorithm, PROGRAM).hexdigest()}  a.exe\n")
    return ["-r", capture], ["-S", folder / "files.rules"]


@pytest.fixture(scope="module")
def scanned(inspect, inputs):
    return inspect("scan", *inputs[0], *inputs[1], "--logs", "fileinfo", "--threads", 1)


def files(run):
    return [event["fileinfo"] for event in run.events if event["event_type"] == "fileinfo"]


def store(run):
    return {path.relative_to(run.logs): path.read_bytes() for path in run.logs.glob("filestore/*/*")}


def lines(events):
    return sorted(json.dumps(event, sort_keys=True) for event in events)


def passes(*argv):
    done = finish([sys.executable, *argv])
    assert done.returncode == 0, done.stdout + done.stderr


def test_records_have_the_hashes_of_whole_files_with_or_without_rules(inspect, inputs, scanned):
    for run in (scanned, inspect("scan", *inputs[0], "--logs", "fileinfo")):
        whole = {file["filename"]: file for file in files(run) if "start" not in file}
        for name, content in WHOLE.items():
            hashes = {algorithm: hashlib.new(algorithm, content).hexdigest() for algorithm in ("md5", "sha1", "sha256")}
            assert whole[name] == whole[name] | hashes | {"state": "CLOSED", "size": len(content)}


def test_hashes_and_types_are_matched(scanned):
    assert scanned.sids == dict.fromkeys(range(1, 10), 1) | {7: 2}
    [file] = next(alert["files"] for alert in scanned.alerts if alert["alert"]["signature_id"] == 1)
    assert (file["filename"], file["md5"]) == ("/a.exe", hashlib.md5(PROGRAM).hexdigest())


def test_chosen_files_are_stored_under_their_hashes_and_nowhere_else(scanned):
    names = {hashlib.sha256(content).hexdigest(): content for content in STORED}
    assert {str(path): content for path, content in store(scanned).items()} == {
        f"filestore/{name[:2]}/{name}": content for name, content in names.items()
    }
    assert {file["sha256"] for file in files(scanned) if file["stored"]} == set(names)
    assert not list(scanned.logs.parent.parent.rglob("escaped*"))


def test_alerts_and_the_store_are_the_same_without_logs(inspect, inputs, scanned):
    run = inspect("scan", *inputs[0], *inputs[1], "--threads", 3)
    assert (lines(run.events), store(run)) == (lines(scanned.alerts), store(scanned))


def test_the_store_keeps_to_its_limits_and_counts_what_it_leaves_out(inspect, inputs):
    limits = ["--set", "filestore.max_size=16KiB", "--set", "app.whole_files.max_stored_size=1MiB"]
    run = inspect("scan", *inputs[0], *inputs[1], *limits)
    assert sorted(store(run).values()) == [b"answer", b"first", b"second", b"two"]
    assert "larger than filestore.max_size" in run.stderr
    assert run.summary["counters"]["files.too_large"] == 1


@pytest.mark.parametrize("with_rules", [False, True])
def test_a_cluster_that_is_resized_in_mid_file_gives_the_same(inspect, inputs, with_rules):
    """The sensors have the lists only from the rule set, and each step falls within the long download."""
    need("etcd")
    flags = [*inputs[0], *inputs[1] * with_rules, "--logs", "fileinfo,http"]
    steps = ["10:add", "25:policy=rule-split", "45:policy=flow-split", "60:drain", "65:add", "70:drain"]
    alone = inspect("scan", *flags, "--threads", 1)
    cluster = inspect("lab", *flags, "--sensors", 1, "--pps", 1000, *(f"--at={step}" for step in steps))
    assert (lines(files(cluster)), cluster.sids, store(cluster)) == (lines(files(alone)), alone.sids, store(alone))
    assert not any(cluster.summary["degraded"].values())


def test_the_field_cases_of_files_pass(weir, shared):
    cases = ["body-brotli", "body-zstd", "http-ranges", "smb-out-of-order"]
    passes(shared / "conformance" / "run", "--cases", shared / "field" / "cases", *cases, "--", weir, "scan")
