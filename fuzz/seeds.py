"""Starting inputs for the fuzz targets, cut from the shared captures and rules."""

import gzip
import json
import lzma
import re
import struct
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dpkt

LARGEST = 4096
FLOWS_OF_A_KIND = 3
# One for each of the keywords of the target `lists`, in their order.
LISTS = [
    b"ZXZpbA==\n# a comment\n",
    b"0123456789abcdef" * 2,
    b"0123456789abcdef" * 4,
    b"192.0.2.7\r\n",
    b"2001:db8::1\n192.0.2.7\n",
    b'ZXZpbA==,7\n"Z29vZA==";200\n',
    b'{"a": "evil", "b": [1, null]}\n{"a": "\\u00e9"}\n',
    b'{"b": [{"a": {"a": "192.0.2.7"}, "actor": "x"}]}',
    b"0123456789abcdef" * 2 + b"  name\n",
    b"0123456789ABCDEF" * 4,
    b"1,CnC,Command and control\n\n192.0.2.0/24,1,120\n2001:db8::/32,1,80\n",
]


def frames(capture: Path) -> Iterator[bytes]:
    with capture.open("rb") as file:
        try:
            yield from (frame for _, frame in dpkt.pcap.UniversalReader(file))
        except (ValueError, dpkt.UnpackError):
            return


def flow_records(capture: Path, weir: Path) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as logs:
        scan = [str(weir), "scan", "-r", str(capture), "-l", logs, "-k", "none", "--midstream", "--logs", "flow"]
        subprocess.run(scan, capture_output=True, check=False)
        eve = Path(logs, "eve.json")
        return [json.loads(line) for line in eve.read_bytes().splitlines()] if eve.exists() else []


def conversations(capture: Path, weir: Path) -> Iterator[tuple[str, bytes]]:
    """The first bytes of a few flows, as the target `app` reads them, under each protocol that weir finds there."""
    names: dict[tuple[int, int], set[str]] = {}
    flows: dict[tuple[int, int], bytes] = {}
    taken: Counter[str] = Counter()
    for record in flow_records(capture, weir):
        spoken = {record[key].replace("-", "_") for key in ("app_proto", "app_proto_orig") if key in record}
        taken.update(spoken)
        if "src_port" in record and any(taken[name] <= FLOWS_OF_A_KIND for name in spoken):
            ports = (record["src_port"], record["dest_port"])
            names[ports], flows[ports] = spoken, struct.pack(">BH", record["proto"] == "UDP", ports[1])
    for frame in frames(capture):
        try:
            segment = dpkt.ethernet.Ethernet(frame).data.data
            ports, payload = (segment.sport, segment.dport), bytes(segment.data)[:1500]
        except (AttributeError, IndexError, dpkt.UnpackError):
            continue
        to_client = ports not in flows
        key = (ports[1], ports[0]) if to_client else ports
        if payload and key in flows and len(flows[key]) < LARGEST:
            flows[key] += struct.pack(">BH", to_client, len(payload)) + payload
    return ((f"app_{name}", steps) for key, steps in flows.items() for name in names[key])


def all_seeds(shared: Path, weir: Path) -> Iterator[tuple[str, bytes]]:
    """Each seed with the name of its target."""
    cases = sorted(case for corpus in ("conformance", "field", "verify") for case in shared.glob(f"{corpus}/cases/*"))
    small = [capture for case in cases for capture in case.glob("input.pcap*")]
    for capture in small + sorted((shared / "traffic" / "captures").iterdir()):
        yield from conversations(capture, weir)
    for capture in small + sorted((shared / "traffic" / "formats").glob("*cap*")):
        start = capture.read_bytes()[:LARGEST]
        yield from ((target, start) for target in ("capture", "decode", "engine"))
    yield from (("lists", bytes([choice]) + text) for choice, text in enumerate(LISTS))
    rules = [line for case in cases for file in case.glob("*.rules") for line in file.read_bytes().splitlines()[:3]]
    for packed in sorted((shared / "rules").glob("*.rules.gz")):
        rules += gzip.decompress(packed.read_bytes()).splitlines()[::100]
    text = b"\n".join(rules[:10])
    yield from (("files", b"\0\x20" + gzip.compress(text, mtime=0)), ("files", b"\3\x20" + lzma.compress(text)))
    for rule in rules:
        yield "rules", rule
        options = re.sub(rb"(msg|reference|metadata|classtype|flow):[^;]*;", b"", rule.partition(b"(")[2][:-1])
        yield "detect", options + b"\n" + b"".join(re.findall(rb'"([^"]*)"', options))
