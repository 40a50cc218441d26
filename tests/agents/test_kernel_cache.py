"""Compiled kernels on disk, whatever state the cache is in."""

import subprocess
import sys

import numba
import pytest
from helpers import CHILD_ENV
from llvmlite import binding

from relive.common.compiled import kernel

pytestmark = pytest.mark.trains

PROGRAM = """
import gymnasium, numpy as np
from relive.memory.fields import Field
assert Field("x", gymnasium.spaces.Box(0, 1, (2,))).one(np.ones(2, "f")).sum() == 2
"""


def half(x):
    return x / 2


def compiles():
    """Whether a fresh copy of a kernel had to be compiled."""
    fresh = kernel(half)
    with numba.core.event.install_recorder("numba:compile") as events:
        assert fresh(1.0) == 0.5
    return bool(events.buffer)


@pytest.mark.parametrize(
    "harm", [lambda data: b"", lambda data: data[:-9], lambda data: data[:999] + b"?" + data[1000:]]
)
def test_a_damaged_entry_is_compiled_again_and_mended(harm, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert compiles()
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(harm(entry.read_bytes()))
    assert compiles() and not compiles()


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert compiles() and compiles()


def test_two_processes_fill_an_empty_cache_together(tmp_path):
    env = CHILD_ENV | {"NUMBA_CACHE_DIR": str(tmp_path)}
    both = [subprocess.Popen([sys.executable, "-c", PROGRAM], env=env) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert {path.suffix for path in tmp_path.iterdir()} == {".kernel"}


def test_another_cpu_has_entries_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert compiles() and not compiles()
    features = binding.get_host_cpu_features()
    features["avx512f"] = not features.get("avx512f")
    monkeypatch.setattr(binding, "get_host_cpu_features", lambda: features)
    assert compiles()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_edit_to_a_constant_in_another_file_is_seen(newline, tmp_path):
    (tmp_path / "program.py").write_text(
        "from constants import X\nfrom relive.common.compiled import kernel\n"
        "@kernel\ndef read():\n    return X\nraise SystemExit(read())\n",
        newline=newline,
    )
    env = CHILD_ENV | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for value in (3, 40):
        (tmp_path / "constants.py").write_text(f"X = {value}\n", newline=newline)
        assert subprocess.call([sys.executable, tmp_path / "program.py"], env=env) == value
