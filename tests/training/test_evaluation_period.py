"""By default, evaluation takes no more steps than training. The period here is 50, for speed."""

import re

import pytest
from helpers import IDLE, assert_same_run, summary

from relive.training.settings import schema

TASK = f"env=Pendulum-v1 {IDLE} warmup=1000 eval.every=auto eval.episodes=10"


@pytest.fixture(autouse=True)
def short_period(monkeypatch):
    monkeypatch.setattr(schema, "EVAL_PERIOD", 50)


@pytest.mark.parametrize(
    ("length", "more", "expected"),
    [
        (2, "steps=160", [50, 100, 150, 160]),
        (10, "steps=300", [100, 200, 300]),
        (10, "steps=250", [100, 250]),
        (10, "steps=300 num_envs=3", [102, 201, 300]),
        (6, "steps=400 domains.variants={a:{},b:{}}", [200, 400]),
        (99, "steps=300 eval.time_limit=5", [50, 100, 150, 200, 250, 300]),
    ],
)
def test_long_evaluations_come_less_often(relive, length, more, expected):
    relive.train(f"{TASK} schedule_steps=1 env.time_limit={length} {more} out=run")
    assert summary("run")["eval_steps"] == expected


def test_a_period_that_is_set_is_obeyed(relive):
    relive.train(f"{TASK} env.time_limit=10 steps=100 eval.every=50 out=run")
    assert summary("run")["eval_steps"] == [50, 100]


def test_an_extended_run_keeps_the_period_and_the_closing_line_has_all_its_time(relive):
    command = f"{TASK} env.time_limit=10 eval.share_env=true warmup=290"
    assert "at most one in 100 steps" in relive.train(f"{command} steps=300 out=whole")
    relive.train(f"{command} steps=170 out=parts")
    before, output = summary("parts")["total_seconds"], relive.train("resume=parts steps=300")
    assert_same_run("whole", "parts")
    found = summary("parts")
    assert found["eval_steps"] == [100, 170, 200, 300]
    assert re.search(r"300 steps in (\S+) s", output)[1] == f"{found['total_seconds']:.1f}"
    assert found["total_seconds"] > max(before, found["train_seconds"] + found["eval_seconds"])
