"""An episode's last info, in TensorBoard, episodes.csv, the summary and comparisons."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, curves, summary
from toy_envs import Walk

from relive.training.logs.episode_table import MAX_COLUMNS, EpisodeTable

REPORTER = f"env=test_info:Reporter {SMALL} env.time_limit=7"


class Reporter(Walk):
    """Succeeds where it ends right of zero, and says nothing of success elsewhere."""

    def step(self, action):
        obs, _, *flags, _ = super().step(action)
        info = {"x": obs[:1], "=cost": {"fuel": np.int8(2)}, "why": '=1+1\n"é"', "all": obs}
        info |= {"never": np.nan} | ({"is_success": np.True_} if obs[0] > 0 else {})
        return obs, float(obs[0] > 0 and self.left % 7 == 0), *flags, info


def rows(run):
    with Path(run, "episodes.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_numbers_become_curves_and_text_stays_text(relive):
    relive.train(f"{REPORTER} steps=70 log.every=70 out=run")
    found, table = curves("run"), rows("run")
    assert [row["step"] for row in table] == [str(7 * n) for n in range(1, 11)]
    assert {row["info/why"] for row in table} == {'\'=1+1\n"é"'}
    assert found["info/x"][0][1] == pytest.approx(np.mean([float(r["info/x"]) for r in table]))
    assert found["info/=cost/fuel"] == [(70, 2)]
    won = [float(row["info/x"]) > 0 for row in table]
    won = won[won.index(True) :]  # Until then, nothing shows that there is such a thing.
    assert found["train/success"][0][1] == pytest.approx(np.mean(won)) and 0 < np.mean(won) < 1
    assert "info/never" not in found and "info/all" not in table[0]


@pytest.mark.parametrize("torn", [0, 3, 30])
def test_a_killed_run_resumes_to_the_same_table(relive, torn):
    relive.train(f"{REPORTER} num_envs=2 steps=120 checkpoint.every=10 checkpoint.keep=99 out=run")
    table = Path("run/episodes.csv")
    whole = table.read_bytes()
    for checkpoint in sorted(Path("run/checkpoints").iterdir())[3 if torn else 0 :][1:]:
        shutil.rmtree(checkpoint)
    Path("run/summary.json").unlink()
    table.write_bytes(whole[: len(whole) - torn])
    relive.train("resume=run")
    assert table.read_bytes() == whole


def test_a_table_that_a_spreadsheet_saved_is_kept_aside(tmp_path):
    (tmp_path / "episodes.csv").write_text("step;env\n5;0\n")
    EpisodeTable(tmp_path, 10).close()
    assert (tmp_path / "episodes_until_10.csv").read_text() == "step;env\n5;0\n"


def test_ever_new_keys_do_not_widen_the_table_for_ever(tmp_path):
    table = EpisodeTable(tmp_path, 0)
    for step in range(5):
        table.add({"step": step} | {f"info/{step}.{i}": 1 for i in range(70)})
    table.close()
    assert table.is_full and [len(row) for row in rows(tmp_path)] == [MAX_COLUMNS] * 5


def test_success_is_reported_wherever_a_score_is(relive):
    command = f"{REPORTER.replace('episodes=1', 'episodes=20')} steps=60"
    output = relive.train(f"{command} out=all/0")
    relive.train(f"{command} memory=per out=all/1")
    rate = summary("all/0")["eval_success"]
    assert 0 < rate < 1 and f"success   {rate:.0%}" in output
    assert curves("all/0")["eval/success"][0][1] == pytest.approx(rate)
    relive.evaluate("run=all/0 episodes=20")
    assert 0 < json.loads(Path("all/0/evaluation.json").read_text())["success"] < 1
    assert f"{rate:.0%}" in relive.evaluate("run=all")
    first = json.loads(Path("all/comparison.json").read_text())["groups"][0]
    assert first["success"]["by_seed"] == [rate]
    assert "success_low" in Path("all/comparison.csv").read_text()

    relive.train(f"env=toy_envs:Walk {SMALL} steps=60 out=silent")
    assert "eval_success" not in summary("silent")
