"""The node's place among the host's cgroups, and what it must leave as it is."""

import hashlib
import re
import stat
from contextlib import suppress
from pathlib import Path

from conftest import ROOT, finish

CGROUPS = Path("/sys/fs/cgroup")
NAME = "weir-kubernetes-" + hashlib.sha256(bytes(ROOT)).hexdigest()[:8]
# The kernel changes these by itself.
RESTLESS = re.compile(r"kernel/(ns_last_pid|perf_event_max_sample_rate|tainted|hung_task_warnings)")
# Docker changes its rules whenever anyone starts a container.
DOCKERS = re.compile(r"docker|\bbr-[0-9a-f]{12}", re.IGNORECASE)


def cgroups():
    """The node's cgroup in each hierarchy, and where the node sees it."""
    if (CGROUPS / "cgroup.controllers").exists():
        return {CGROUPS / NAME: CGROUPS}
    groups = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        hierarchy = CGROUPS / (controllers.removeprefix("name=") or "unified")
        if hierarchy.is_dir():
            groups[hierarchy / own.lstrip("/") / NAME] = hierarchy
    return groups


def make_cgroup(group):
    group.mkdir()
    for name in "cpuset.cpus", "cpuset.mems":
        if (group / name).exists() and (group.parent / name).exists():
            (group / name).write_text((group.parent / name).read_text())
    # On a busy host, the node's many processes would otherwise share the time of one.
    if (group / "cpu.shares").exists():
        (group / "cpu.shares").write_text(str(8 * 1024))


def remove_cgroup(group):
    """Whether it is gone. It stays while a process is in it."""
    with suppress(OSError):
        for child in sorted((it for it in group.rglob("*") if it.is_dir()), reverse=True):
            child.rmdir()
        group.rmdir()
    return not group.exists()


def firewall():
    rules = []
    for command in ["iptables-save"], ["ip6tables-save"], ["iptables-legacy-save"], ["nft", "list", "tables"]:
        done = finish(command)
        assert done.returncode == 0, done.stderr
        # A table without rules may come and go with Docker's.
        lines = [re.sub(r"\[\d+:\d+\]", "", it) for it in done.stdout.splitlines() if not DOCKERS.search(it)]
        rules += [it for it in lines if not re.match(r"[#*]|COMMIT|:\w+ ACCEPT|table ip6? raw", it)]
    return rules


def sysctls():
    values = {}
    for path in Path("/proc/sys").rglob("*"):
        # Some can only be written, and some go with their interface.
        with suppress(OSError):
            if path.is_file() and path.stat().st_mode & stat.S_IWUSR and not RESTLESS.search(str(path)):
                # Reading this one has effects.
                values[str(path)] = "" if path.name == "stat_refresh" else path.read_text()
    return values
