"""Starting inputs for the fuzz targets, cut from the shared captures and rules."""

import gzip
import lzma
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import dpkt

LARGEST = 4096
PORTS = {"dcerpc": 135, "dns": 53, "ftp": 21, "http": 80, "sip": 5060, "smb": 445, "smtp": 25, "ssh": 22, "tls": 443}


def frames(capture: Path) -> Iterator[bytes]:
    with capture.open("rb") as file:
        try:
            yield from (frame for _, frame in dpkt.pcap.UniversalReader(file))
        except (ValueError, dpkt.UnpackError):
            return


def conversations(capture: Path) -> Iterator[tuple[int, bytes]]:
    """The server port of a few flows, and their first bytes as the steps that `app_flow` reads."""
    flows: dict[tuple[int, int], bytes] = defaultdict(bytes)
    for frame in frames(capture):
        try:
            segment = dpkt.ethernet.Ethernet(frame).data.data
            ports, payload = (segment.sport, segment.dport), bytes(segment.data)[:1500]
        except (AttributeError, dpkt.UnpackError):
            continue
        to_client = ports[1] not in PORTS.values()
        server, client = ports if to_client else ports[::-1]
        if payload and server in PORTS.values() and len(flows[server, client]) < LARGEST:
            flows[server, client] += struct.pack(">BH", to_client, len(payload)) + payload
    return ((server, steps) for (server, _), steps in list(flows.items())[:4])


def all_seeds(shared: Path) -> Iterator[tuple[str, bytes]]:
    """Each seed with the name of its target."""
    cases = sorted((shared / "conformance" / "cases").iterdir())
    small = [capture for case in cases for capture in case.glob("input.pcap*")]
    names = {port: f"app_{name}" for name, port in PORTS.items()}
    for capture in small + sorted((shared / "traffic" / "captures").iterdir()):
        yield from ((names[port], steps) for port, steps in conversations(capture))
    for capture in small + sorted((shared / "traffic" / "formats").glob("*cap*")):
        start = capture.read_bytes()[:LARGEST]
        yield from ((target, start) for target in ("capture", "decode", "engine"))
    rules = [line for case in cases for line in (case / "input.rules").read_bytes().splitlines()[:3]]
    for packed in sorted((shared / "rules").glob("*.rules.gz")):
        rules += gzip.decompress(packed.read_bytes()).splitlines()[::100]
    text = b"\n".join(rules[:10])
    yield from (("files", b"\0\x20" + gzip.compress(text, mtime=0)), ("files", b"\3\x20" + lzma.compress(text)))
    for rule in rules:
        yield "rules", rule
        options = re.sub(rb"(msg|reference|metadata|classtype|flow):[^;]*;", b"", rule.partition(b"(")[2][:-1])
        yield "detect", options + b"\n" + b"".join(re.findall(rb'"([^"]*)"', options))
