"""Real rules and traffic, from the test data beside the repository (or at `$WEIR_SHARED`), unpacked once."""

import gzip
import math
import os
import re
import sys
import tempfile
from pathlib import Path

from bench.harness import OUT, ROOT, WEIR, Word, call, scaled

SHARED = Path(os.environ.get("WEIR_SHARED") or ROOT.parent / "shared")
INPUTS = OUT / "inputs"
TRACE_PACKETS = 136_907


def shared(path: str) -> Path:
    if not (SHARED / path).exists():
        sys.exit(f"{SHARED / path} is missing: set WEIR_SHARED to the folder of test rules and traffic")
    return SHARED / path


def workfile(name: str) -> Path:
    INPUTS.mkdir(parents=True, exist_ok=True)
    return INPUTS / name


def rules(name: str = "et-open") -> Path:
    """`et-open`, `snort2-community` or `snort3-community`, with any commented-out rules enabled."""
    path = workfile(f"{name}.rules")
    text = gzip.decompress(shared(f"rules/{name}.rules.gz").read_bytes())
    # Another experiment may be reading it.
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(re.sub(rb"(?m)^# ?(?=alert )", b"", text))
    partial.rename(path)
    return path


def made_once(name: str, script: str, *flags: Word) -> Path:
    """A capture from one of the shared scripts. One that was cut short is not kept."""
    path = workfile(name)
    if not path.exists():
        partial = path.with_suffix(".partial")
        call(sys.executable, shared(f"traffic/{script}"), partial, *flags)
        partial.rename(path)
    return path


def trace(copies: int = 1) -> Path:
    """Ordinary traffic, with fresh addresses in each copy."""
    return made_once(f"trace-{copies}.pcap", "make-trace", f"--copies={copies}")


def half_of_trace(half: int, copies: int) -> Path:
    """The same from every other capture: half 0 is for tuning, and half 1 for checking."""
    with tempfile.TemporaryDirectory() as folder:
        for capture in sorted(shared("traffic/captures").iterdir())[half::2]:
            Path(folder, capture.name).symlink_to(capture.resolve())
        return made_once(f"half-{half}-{copies}.pcap", "make-trace", f"--copies={copies}", f"--captures={folder}")


def bulk(megabytes: int) -> Path:
    """Long transfers: by bytes 75% TLS, 15% QUIC and 10% plain HTTP."""
    return made_once(f"bulk-{megabytes}.pcap", "make-bulk", f"--megabytes={megabytes}")


def generated(name: str, *flags: Word) -> Path:
    """A capture or a rule set from `weir gen`."""
    call(WEIR, "gen", *flags, "-o", workfile(name))
    return workfile(name)


def share_of_trace(size: float) -> list[Word]:
    """Flags that give `weir gen` ordinary traffic: `size` copies of the trace, which may be a fraction."""
    return ["-r", trace(math.ceil(size)), "--packets", scaled(TRACE_PACKETS, size)]
