"""What a node boots from and what it runs. Both are kept in out/kubernetes until their sources change."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from conftest import ROOT, finish
from containers import BASE_IMAGE, succeeds

from . import CACHE, HERE

DEPLOY = ROOT / "deploy"
NAME = "weir-kubernetes-test"


def run(*argv):
    done = finish(argv, timeout=3600)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout.strip()


def cached(kind, sources, make):
    """The folder that `make(folder, scratch)` has filled from these files."""
    digest = hashlib.sha256(b"".join(it.read_bytes() for it in sources)).hexdigest()[:16]
    folder = CACHE / f"{kind}-{digest}"
    if not folder.exists():
        for outdated in CACHE.glob(f"{kind}-*"):
            shutil.rmtree(outdated)
        if not (succeeds("docker", "image", "inspect", BASE_IMAGE) or succeeds("docker", "pull", BASE_IMAGE)):
            run(DEPLOY / "offline-images", "runtime")
        unfinished = CACHE / f"{kind}-unfinished"
        unfinished.mkdir()
        with tempfile.TemporaryDirectory() as scratch:
            make(unfinished, Path(scratch))
        unfinished.rename(folder)
    return folder


def node_root():
    sources = [HERE / "Dockerfile", DEPLOY / "lab" / "bin" / "install"]

    def make(folder, context):
        for source in sources:
            shutil.copy(source, context)
        run("docker", "build", "--tag", f"{NAME}:node", context)
        container = run("docker", "create", f"{NAME}:node")
        try:
            run("docker", "export", "--output", context / "root.tar", container)
        finally:
            run("docker", "rm", container)
        run("tar", "--extract", "--file", context / "root.tar", "--directory", folder)

    return cached("root", sources, make)


def pod_images(weir):
    """An archive of the chart's two images, made as the manual says, and of one that holds a pod's namespaces."""

    def make(folder, context):
        shutil.copytree(DEPLOY / "lab", context / "deploy" / "lab")
        (context / "deploy" / "prebuilt").mkdir()
        shutil.copy(weir, context / "deploy" / "prebuilt" / "weir")
        dockerfile = shutil.copy(DEPLOY / "Dockerfile", context)
        for target, tag in ("etcd", "etcd"), ("prebuilt", "weir"):
            run("docker", "build", "--file", dockerfile, "--target", target, "--tag", f"{NAME}:{tag}", context)
        pause = f'FROM {NAME}:etcd\nUSER 65535\nCMD ["sleep", "infinity"]'
        subprocess.run(
            ["docker", "build", "--quiet", "--tag", f"{NAME}:pause", "-"],
            input=pause.encode(),
            capture_output=True,
            check=True,
        )
        tags = [f"{NAME}:{tag}" for tag in ("weir", "etcd", "pause")]
        run("docker", "save", "--output", folder / "images.tar", *tags)
        # Their layers stay, for the next build.
        run("docker", "image", "rm", "--no-prune", *tags)

    sources = [weir, DEPLOY / "Dockerfile", *sorted((DEPLOY / "lab" / "bin").iterdir())]
    return cached("images", sources, make) / "images.tar"
