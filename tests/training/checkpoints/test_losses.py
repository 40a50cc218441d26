"""What is lost or cannot be written is said aloud."""

import os
from pathlib import Path

import pytest
from helpers import IDLE, contents, flip_byte, omits

from relive.training import load_policy, train

RUN = f"env=CartPole {IDLE} steps=20 out=run"


@pytest.mark.parametrize("harm", [flip_byte, Path.unlink])
def test_a_lost_best_policy(relive, harm):
    relive.train(RUN)
    harm(Path("run/best.safetensors"))
    code = 1 if harm is flip_byte else 2
    assert "best" in relive.evaluate("run=run checkpoint=best", code=code)
    assert "will hold the best policy from step 20 on" in relive.train("resume=run steps=30")
    assert Path("run/damaged_best.safetensors").exists() == (harm is flip_byte)
    assert load_policy("run", "best").step == 30
    assert omits(relive.train("resume=run steps=40"), "Warning")


@pytest.mark.parametrize("harm", [lambda path: os.truncate(path, 50), Path.unlink])
@pytest.mark.parametrize("name", ["events", "episodes.csv"])
def test_lost_curves(relive, harm, name):
    relive.train(f"{RUN} env.time_limit=5")
    harm(*Path("run").glob(f"{name}*"))
    said = relive.train("resume=run steps=30")
    assert f"curves will have a gap before step 20. Missing or cut short: {name}" in said
    assert omits(relive.train("resume=run steps=40"), "Warning")


def test_a_branch_has_lost_nothing(relive):
    relive.train(RUN)
    assert omits(relive.train("resume=run/checkpoints/step_000000020 steps=30 out=b"), "Warning")
    assert omits(relive.train("resume=b steps=40"), "Warning")


@pytest.mark.parametrize(
    ("words", "file"),
    [
        ("run=all/a episodes=1", "evaluation.json"),
        ("run=all/a buffer=true", "buffer.png"),
        ("run=all", "comparison.csv"),
    ],
)
def test_a_read_only_run_is_evaluated(relive, monkeypatch, words, file):
    relive.train(f"{RUN} out=all/a")
    before, access = contents("all"), os.access
    # Permissions would not stop root, as whom tests often run.
    monkeypatch.setattr(
        os, "access", lambda path, mode: Path(path).parts[0] != "all" and access(path, mode)
    )
    assert "is read-only" in relive.evaluate(words)
    assert contents("all") == before and len([*Path("outputs").glob(f"*/{file}")]) == 1


def test_outputs_that_links_to_nothing_is_an_error(relive):
    Path("outputs").symlink_to("purged")
    assert "outputs" in relive.train(f"env=CartPole {IDLE} steps=5", code=1)
    with pytest.raises(OSError, match="outputs"):
        train("CartPole", {"steps": 5})


def test_a_flipped_bit_in_any_chunk_leaves_a_checkpoint_to_resume_from(relive, monkeypatch):
    monkeypatch.setattr("relive.common.chunks._MAX_ROWS", 16)
    relive.train(f"env=CartPole {IDLE} steps=80 checkpoint.every=20 checkpoint.keep=3 out=run")
    oldest, older, newest = sorted(Path("run/checkpoints").iterdir())
    chunks = [next(path.glob("memory/table.reward-0000-*")) for path in (oldest, older, newest)]
    assert chunks[0].samefile(chunks[2])
    for chunk in newest.glob("memory/*.bin"):
        assert not any(chunk.samefile(other) for other in older.glob("memory/*.bin"))
    flip_byte(chunks[2])
    assert f"Using {older.name}" in relive.train("resume=run steps=90")
