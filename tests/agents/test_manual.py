"""The examples of "Change the algorithm" run as printed, on the fused engine."""

import re
import runpy
from pathlib import Path

import pytest
from helpers import ROOT, SMALL, assert_resumes, python_blocks, summary

PAGE = "docs/change-the-algorithm.md"
COMMANDS = re.findall(r"^python train.py (.*)", (ROOT / PAGE).read_text(), re.MULTILINE)


@pytest.fixture(autouse=True)
def users_files(relive):
    for block in python_blocks(PAGE):
        Path(block.split()[1]).write_text(block)


@pytest.mark.parametrize("command", COMMANDS)
def test_an_example_trains_resumes_and_evaluates(relive, command):
    assert_resumes(relive, f"{command.removesuffix(' memory=per')} {SMALL} memory=per", 70, 90)
    assert summary("whole")["engine"] == "fused"
    relive.evaluate("run=whole episodes=1")


def test_the_new_agent_learns(relive):
    relive.train(f"{COMMANDS[-1]} steps=12000 eval.every=2000 eval.stop_at=150 out=run")
    assert summary("run")["eval_return"] >= 150


def test_the_plain_loop_learns():
    assert runpy.run_path(ROOT / "examples" / "plain_dqn.py")["returns"].mean() > 100
