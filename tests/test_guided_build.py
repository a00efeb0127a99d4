"""The wrapper that gives release builds their profile, with the real compiler."""

import subprocess

import pytest
from conftest import ROOT, finish, need

CARGO = ROOT / ".cargo"


@pytest.fixture
def compile_to_ir(tmp_path):
    need("rustc")
    source = tmp_path / "a crate.rs"
    source.write_text("#[inline(never)] pub fn double(x: u32) -> u32 { x * 2 }")

    def compile_to_ir(*flags, rustc="rustc"):
        package = ["env", "CARGO_PKG_NAME=sample", "CARGO_PKG_VERSION=1.0.0"]
        crate = [source, "--crate-name=sample", "--crate-type=lib", "--emit=llvm-ir=-"]
        done = finish([*package, CARGO / "guided-rustc", rustc, *crate, *flags])
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return compile_to_ir


def test_only_release_builds_are_guided(compile_to_ir):
    if subprocess.check_output(["rustc", "-vV"]) != (CARGO / "profile.rustc").read_bytes():
        pytest.skip("the profile is for another compiler: run `make profile`")
    guided = ["ProfileSummary" in compile_to_ir("-C", f"opt-level={level}") for level in (0, 1, 3)]
    assert guided == [False, False, True]


def test_symbols_do_not_depend_on_cargos_salt(compile_to_ir):
    def are_alike(level):
        return len({compile_to_ir("-C", f"opt-level={level}", "-C", f"metadata={salt}") for salt in "ab"}) == 1

    assert (are_alike(3), are_alike(1)) == (True, False)


def test_another_compiler_builds_without_the_profile(compile_to_ir, tmp_path):
    other = tmp_path / "other-rustc"
    other.write_text('#!/bin/sh\n[ "$1" != -vV ] || exec echo rustc 9.0.0\nexec rustc "$@"\n')
    other.chmod(0o755)
    code = compile_to_ir("-C", "opt-level=3", rustc=other)
    assert "double" in code and "ProfileSummary" not in code
