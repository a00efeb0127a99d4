"""Build the fuzz targets with libFuzzer's instrumentation, and run each for a time."""

import argparse
import os
import re
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz.seeds import LARGEST, all_seeds

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "out" / "fuzz"
WEIR = Path(os.environ.get("WEIR") or ROOT / "target" / "release" / "weir")
# The program `app` is one target for each protocol, by the name of its folder.
PROTOCOLS = [folder.name for folder in (ROOT / "sensor" / "app" / "src" / "protocols").iterdir()]
PROGRAMS = [source.stem for source in (ROOT / "fuzz" / "fuzz_targets").glob("*.rs")]
# A data channel is known only by its announcement in another flow, so `engine` covers it.
TARGETS = sorted({*PROGRAMS, *(f"app_{name}" for name in PROTOCOLS)} - {"app", "app_ftp_data"})
COVERAGE = ["level=4", "inline-8bit-counters", "pc-table", "trace-compares"]


def build() -> Path:
    """Return the folder of the binaries. Naming the host keeps the instrumentation out of build scripts."""
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    flags = ["-Cpasses=sancov-module", *(f"-Cllvm-args=-sanitizer-coverage-{option}" for option in COVERAGE)]
    command = [
        "cargo",
        "build",
        "-p",
        "weir-fuzz",
        "--examples",
        "--features=targets",
        "--profile",
        "fuzz",
        "--target",
        host,
    ]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"RUSTFLAGS": " ".join(flags)}, check=True)
    return ROOT / "target" / host / "fuzz" / "examples"


def plant_seeds() -> None:
    for target in TARGETS:
        (WORK / target).mkdir(parents=True, exist_ok=True)
    shared = ROOT.parent / "shared"
    if not shared.is_dir():
        print(f"{shared} is missing, so the targets start from nothing", file=sys.stderr)
        return
    for target, seed in all_seeds(shared, WEIR):
        if target in TARGETS:
            (WORK / target / f"seed-{zlib.crc32(seed):08x}").write_bytes(seed)
    # A parser is seldom reached by chance.
    if bare := [name for name in TARGETS if name.startswith("app_") and not any((WORK / name).iterdir())]:
        print(f"no capture has a seed for {', '.join(bare)}", file=sys.stderr)


def run(binaries: Path, target: str, seconds: int) -> bool:
    log = WORK / f"{target}.log"
    program, _, protocol = target.partition("_") if target.startswith("app_") else (target, "", "")
    options = [f"-max_total_time={seconds}", f"-max_len={2 * LARGEST}", "-timeout=30", "-print_final_stats=1"]
    with log.open("wb") as output:
        argv = [str(binaries / program), str(WORK / target), f"-artifact_prefix={WORK / target}-", *options]
        env = os.environ | {"PROTOCOL": protocol}
        clean = subprocess.run(argv, env=env, stdout=output, stderr=output, check=False).returncode == 0
    inputs = re.findall(r"executed_units: (\d+)", log.read_text(errors="replace"))
    print(f"{target}: {'clean' if clean else f'FAILED, see {log}'}; {''.join(inputs[-1:])} inputs", flush=True)
    return clean


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"default: all of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=300, help="for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at a time")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    binaries = build()
    if not all((WORK / target).exists() for target in TARGETS):
        plant_seeds()
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda target: run(binaries, target, args.seconds), args.targets or TARGETS))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
