"""The commands of every walk-through in docs/guides run as written, and print what it shows.

A guide is one bash session, in an empty folder and a network of its own that has only loopback.

- A `sh` block is run whole, and must succeed.
- In a `console` block, `$ ` starts a command, which may go on after a backslash or as a here-document. The lines up to
  the next command are its output, both streams together. If none are shown, only its success is checked. It must fail
  if they hold one of weir's errors, which start with `weir: `.
- In that output `...` stands for any text, and alone on its line for any lines. Dates with their times, 16-digit hex
  names, `user@host` and the amount of space between words are not compared.
- A reader is slower than a script, so a command that only looks is repeated until its output is right.
"""

import os
import re
import select
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import ROOT, need, unavailable

GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
ONLY_LOOKS = ("weir status", "weir alerts", "weir rules history", "cat ", "cut ", "grep ", "head ", "tail ", "wc ")
VARYING = r"\b\d{4}-\d\d-\d\d[ T]\d\d:\d\d[\d:.]*(Z|[+-]\d{4})?|\b[0-9a-f]{16}\b|(?<= by )\S+@\S+"
COMMAND = re.compile(r"^\$ (.*<<-? ?'?(\w+)'?.*\n(?:.*\n)*?\2|(?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
PATIENCE = 120


def steps(text):
    """Each command with the output that is shown for it."""
    for kind, block in re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        if kind in ("sh", "bash", "shell"):
            yield f"trap 'failed=1' ERR; failed=0\n{block}\ntrap - ERR; [ $failed = 0 ]", ""
        elif kind == "console":
            assert block.startswith("$ "), f"a console block must start with a command:\n{block}"
            yield from ((command, shown) for command, _, shown in COMMAND.findall(block))


def agrees(shown, printed):
    def lines(text):
        return [" ".join(re.sub(VARYING, "_", line).split()) for line in text.splitlines() if line.strip()]

    def pattern(line):
        return r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"

    return not shown.strip() or bool(
        re.fullmatch("".join(map(pattern, lines(shown))), "\n".join([*lines(printed), ""]))
    )


@contextmanager
def session(weir):
    """Gives a function that runs a command, and returns whether it succeeded and what it printed."""
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as home:  # sockets need short paths
        folder, output = Path(home, "work"), Path(home, "output")
        folder.mkdir()
        Path(home, "weir").symlink_to(weir)
        environment = {"PATH": f"{home}:{os.environ['PATH']}", "HOME": home, "WEIR_CONFIG": os.devnull, "TZ": "UTC"}
        argv = ["unshare", "--map-root-user", "--net", "sh", "-c", "ip link set lo up && echo up && exec bash"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(argv, **pipes, cwd=folder, env=environment, start_new_session=True) as shell:

            def run(command):
                output.unlink(missing_ok=True)
                print(f"{{ {command}\n}} >{output} 2>&1 </dev/null; echo $?", file=shell.stdin, flush=True)
                assert select.select([shell.stdout], [], [], PATIENCE)[0], f"{command} does not end"
                return shell.stdout.readline() == "0\n", output.read_text()

            if shell.stdout.readline() != "up\n":
                unavailable("cannot make a network namespace")
            try:
                yield run
            finally:
                os.killpg(shell.pid, signal.SIGKILL)


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_runs_as_written(weir, guide):
    commands = list(steps(guide.read_text()))
    assert any(shown for _, shown in commands), "it has no console block that shows output"
    need("unshare", "ip", "etcd")
    with session(weir) as run:
        for command, shown in commands:
            is_refused = any(line.startswith("weir: ") for line in shown.splitlines())
            deadline = time.monotonic() + (PATIENCE / 4 if command.startswith(ONLY_LOOKS) else 0)
            while True:
                succeeded, printed = run(command)
                if succeeded != is_refused and agrees(shown, printed):
                    break
                assert time.monotonic() < deadline, f"$ {command}\n{printed}\n--- the guide shows:\n{shown}"
                time.sleep(0.2)


def test_only_what_a_guide_leaves_open_may_differ():
    shown = "plan ... is in force\n...\nset  0123456789abcdef, 3 rules\n"
    assert agrees(shown, "plan 12 is in force\na\nb\nset fedcba9876543210, 3 rules\n")
    assert not agrees(shown, "plan 12 is in force\nset fedcba9876543210, 4 rules\n")
    assert not agrees(shown, "plan 12 is in force\nset fedcba9876543210, 3 rules\nwarning\n")
