"""The manual's Python examples run, and the layers import one way."""

import ast
import runpy
from pathlib import Path

import pytest
from helpers import ROOT, SMALL, assert_same_run, python_blocks

from relive.memory import Memory


def test_the_memory_example(relive):
    names = {}
    exec(python_blocks("docs/memory.md")[0], names)
    assert names["batch"].obs.shape == (64, 4)


def test_the_custom_sampler_works_from_the_command_line_and_from_python(relive):
    Path("combined.py").write_text(python_blocks("docs/memory.md")[1])
    command = f"env=CartPole {SMALL} memory/sampler=combined:Combined memory.sampler.newest=4"
    relive.train(f"{command} steps=120 out=whole")
    relive.train(f"{command} steps=77 out=parts")
    relive.train("resume=parts steps=120")
    assert_same_run("whole", "parts")
    memory = Memory.load("parts", sampler=runpy.run_path("combined.py")["Combined"]())
    assert memory.sample(9).ids[:4].tolist() == memory.dataset().ids[:-5:-1].tolist()


def test_the_policy_example(relive):
    relive.train(f"env=Pendulum {SMALL} steps=60 out=outputs/four")
    names = {}
    exec(python_blocks("docs/training.md")[0], names)
    assert names["action"].shape == (1,) and abs(names["action"][0]) <= 2


@pytest.mark.parametrize(
    ("folder", "banned"),
    [("memory", {"agents", "training", "torch", "hydra"}), ("agents", {"training", "hydra"})],
)
def test_imports_point_one_way(folder, banned):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or "", *(n.name for n in node.names)]
                assert not banned & {part for name in names for part in name.split(".")}, path
