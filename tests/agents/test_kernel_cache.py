"""Compiled kernels on disk, whatever state the cache is in."""

import subprocess
import sys

import numba
import numpy as np
import pytest
from helpers import CHILD_ENV

from relive.agents.networks import units
from relive.common.compiled import kernel

ROWS = np.full((1, 2), 3, np.float32)
PROGRAM = """
import gymnasium, numpy as np
from relive.memory.fields import Field
assert Field("x", gymnasium.spaces.Box(0, 1, (2,))).one(np.ones(2, "f")).sum() == 2
"""


def compiles():
    """Whether a fresh copy of a kernel had to be compiled."""
    fresh = kernel(units.to_unit.py_func)
    with numba.core.event.install_recorder("numba:compile") as events:
        assert fresh(ROWS, ROWS[0] - 2, ROWS[0] + 1).tolist() == [[0.5, 0.5]]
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
