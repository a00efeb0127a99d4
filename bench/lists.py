"""How long does a list of a million entries take to load, and how much memory does it keep?

Each list is loaded by `weir scan`, with one rule that tests it and a capture of one packet. The time is that of the
whole process, less that of a run with a list of one entry. It fails if a million entries take more than 2 seconds.
"""

import json
import random
import struct
import sys
import tempfile
from base64 import b64encode
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import NamedTuple

from bench.harness import Run, arguments, inspect, save, scaled

MILLION = 1_000_000
LIMIT_SECONDS = 2
ONE_PACKET = struct.pack("<IHHiIIIIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1, 1, 0, 60, 60) + bytes(60)
JSON = "dns.query; dataset:isset,d,type string,load list,value_key name,context_key ioc,format"
RNG = random.Random(1)


class Kind(NamedTuple):
    options: str
    line: Callable[[], str]
    file: str = "list"


def domain() -> str:
    return f"{RNG.randbytes(RNG.randrange(4, 10)).hex()}.example"


def indicator() -> str:
    return json.dumps({"name": domain(), "source": "feed", "score": RNG.randrange(100)})


KINDS = {
    "domains": Kind("dns.query; dataset:isset,d,type string,load list", lambda: b64encode(domain().encode()).decode()),
    "sha256": Kind("dns.query; to_sha256; dataset:isset,d,type sha256,load list", lambda: RNG.randbytes(32).hex()),
    "ipv4": Kind("ip.src; dataset:isset,d,type ipv4,load list", lambda: str(IPv4Address(RNG.randbytes(4)))),
    "ipv6": Kind("ip.src; dataset:isset,d,type ip,load list", lambda: str(IPv6Address(RNG.randbytes(16)))),
    "ndjson": Kind(f"{JSON} ndjson", indicator),
    "json": Kind(f"{JSON} json", indicator),
    "iprep": Kind(
        "iprep:any,bad,>,50", lambda: f"{IPv4Address(RNG.randbytes(4))},1,{RNG.randrange(128)}", "iprep.list"
    ),
    "filesha256": Kind("filesha256:list", lambda: RNG.randbytes(32).hex()),
}


def load(name: str, count: int, folder: Path) -> Run:
    kind = KINDS[name]
    lines = [kind.line() for _ in range(count)]
    (folder / kind.file).write_text("[" + ",\n".join(lines) + "]" if name == "json" else "\n".join(lines))
    (folder / "iprep-categories.txt").write_text("1,bad,Bad hosts\n")
    (folder / "a.rules").write_text(f"alert ip any any -> any any ({kind.options}; sid:1;)\n")
    (folder / "one.pcap").write_bytes(ONE_PACKET)
    runs = (inspect("scan", "-r", folder / "one.pcap", "-S", folder / "a.rules", "--threads", 1) for _ in range(3))
    return min(runs, key=seconds)


def seconds(run: Run) -> float:
    return run.loading_cpu_seconds + run.cpu_seconds


def main() -> None:
    count, rows = scaled(MILLION, arguments(__doc__).parse_args().size), []
    with tempfile.TemporaryDirectory() as folder:
        for name in KINDS:
            empty, full = (load(name, entries, Path(folder)) for entries in (1, count))
            kept = full.summary["memory"]["rules"] - empty.summary["memory"]["rules"]
            cost = {"seconds": seconds(full) - seconds(empty), "bytes_each": kept / count}
            rows.append(
                {"list": name, "entries": count, **cost, "peak_mib": (full.peak_bytes - empty.peak_bytes) >> 20}
            )
    save("lists", rows)
    if slow := [row["list"] for row in rows if row["seconds"] * MILLION / count > LIMIT_SECONDS]:
        sys.exit(f"over {LIMIT_SECONDS} s for a million entries: {', '.join(slow)}")


if __name__ == "__main__":
    main()
