"""Makes the profile that guides release builds, from an instrumented weir. `make profile` builds one and runs this.

It reads only every other capture, so that the rest can show whether the gain holds on other traffic.
"""

import os
import re
import tempfile
from pathlib import Path

from bench import inputs
from bench.harness import ROOT, WEIR, Word, call

PROFILE = ROOT / ".cargo" / "profile.profdata"
HEADER = ":ir\n"
LOGS: list[Word] = ["--logs", "all"]
# The matchers must stay comparable with each other, and a lab tries few of the balancer's inputs and links.
UNGUIDED = r"weir_(matcher|balancer|port|dpdk)[.0-9]"
# A function that is in the profile and seldom ran is optimised for size. Other traffic may need it more.
LEAST_COUNT = 1000


def is_busy(record: str) -> bool:
    """Of one function in LLVM's text format."""
    counts = re.search(r"# Counter Values:\n([\d\n]+)", record)
    return counts is not None and max(map(int, counts[1].split())) >= LEAST_COUNT


def main() -> None:
    compiler = call("rustc", "-vV")
    profdata = "llvm-profdata-" + re.findall(r"LLVM version: (\d+)", compiler)[0]
    trace, bulk = inputs.half_of_trace(0, copies=8), inputs.bulk(150)
    runs: list[list[Word]] = [
        ["scan", "-r", trace, "--threads", 1, "-k", "none"],
        ["scan", "-r", trace, "--threads", 1, *LOGS, "-k", "none"],
        ["scan", "-r", trace, "--threads", 2, "--midstream"],
        ["scan", "-r", bulk, "--threads", 1, *LOGS],
        ["lab", "-r", trace, "--sensors", 2, "--at", "50:add", *LOGS, "-k", "none"],
        ["lab", "-r", bulk, "--sensors", 2],
    ]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LLVM_PROFILE_FILE"] = f"{folder}/%p.profraw"
        for number, words in enumerate(runs):
            call(WEIR, *words, "-S", inputs.rules(), "-l", Path(folder, str(number)))
        text = call(profdata, "merge", "--text", f"--no-function={UNGUIDED}", *Path(folder).glob("*.profraw"))
        records = filter(is_busy, text.partition(HEADER)[2].split("\n\n"))
        Path(folder, "busy").write_text(HEADER + "\n\n".join(records))
        call(profdata, "merge", "-o", PROFILE, Path(folder, "busy"))
    PROFILE.with_suffix(".rustc").write_text(compiler)
    print(f"wrote {PROFILE}")


if __name__ == "__main__":
    main()
