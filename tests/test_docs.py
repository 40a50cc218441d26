"""The manual is true, its examples run, and the layers import one way."""

import ast
import importlib
import re

import pytest
import yaml
from helpers import ROOT, SMALL, python_blocks

from relive.training.config import catalog
from relive.training.config.compose import load_choices, load_config
from relive.training.config.settings import flatten


def test_the_policy_example(relive):
    relive.train(f"env=Pendulum {SMALL} steps=60 out=outputs/four")
    names = {}
    relive.evaluate("run=outputs/four export=policy.onnx")
    for block in python_blocks("docs/training.md"):
        exec(block, names)
    assert names["action"].shape == (1,) and abs(names["action"][0]) <= 2
    assert names["actions"][0] == pytest.approx(names["action"], abs=1e-5)


def test_the_readme_learns_its_own_environment(relive, capsys):
    (example,) = python_blocks("README.md")
    exec(example, {})
    assert capsys.readouterr().out.splitlines()[-2:] == re.findall("  # (.*)", example)


@pytest.mark.parametrize(
    ("folder", "banned"),
    [
        ("common", {"memory", "agents", "training", "torch", "hydra"}),
        ("memory", {"agents", "training", "torch", "hydra"}),
        ("agents", {"training", "hydra"}),
    ],
)
def test_imports_point_one_way(folder, banned):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or "", *(n.name for n in node.names)]
                assert not banned & {part for name in names for part in name.split(".")}, path


def test_the_other_layers_use_only_the_memorys_stated_interface():
    for path in [*(ROOT / "training").rglob("*.py"), *(ROOT / "agents").rglob("*.py")]:
        assert set(re.findall(r"from \.+memory\.([\w.]+)", path.read_text())) <= {"toolkit"}, path


def test_the_bank_example(relive):
    names = {}
    exec(python_blocks("docs/several-memories.md")[0], names)
    assert names["batch"].reward.sum() == 16


def test_every_python_example_is_run_above():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    found = {page.name: len(blocks) for page in pages if (blocks := python_blocks(page))}
    del found["memory.md"], found["hindsight.md"]  # tests/memory runs those.
    assert found.pop("change-the-algorithm.md")  # tests/agents/test_manual.py runs them all.
    assert found.pop("python.md")  # tests/training/test_interface.py runs them all.
    assert found == {"README.md": 1, "training.md": 2, "several-memories.md": 1}


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
                assert anchor in slugs, page


def documented(text):
    """Each key in the tables that have defaults, with those defaults."""
    rows = re.findall(r"^\| `([\w.]+)` \|([^|]*)\|[^|]*\|$", text, re.MULTILINE)
    return {key: [*map(yaml.safe_load, re.findall("`(.*?)`", cell))] for key, cell in rows}


def test_the_page_of_settings_has_every_key_and_default_and_no_other():
    training, evaluating = (ROOT / "docs/settings.md").read_text().split("## evaluate.py")
    assert documented(evaluating) == {k: [x] for k, x in load_config("evaluate").items()}
    for group in catalog.GROUPS[1:]:
        line = re.search(rf"^\| `{group}` .*", training, re.MULTILINE)[0]
        assert all(f"`{name}`" in line for name in catalog.names(group))
    parts = [{group: name} for group in ("agent", *catalog.PARTS) for name in catalog.names(group)]
    parts.append({"memory": "her"})
    found = {}
    for config in [*map(load_choices, parts), {"model": load_choices({"model": "dyna"})["model"]}]:
        for key, value in flatten(config):
            if not re.match(r"choices|model$|.*_target_", key) and value not in ("???", "huber"):
                found[key] = [*found.get(key, []), value]
    listed = documented(training)
    assert listed.pop("env.id") == [] and listed.keys() == found.keys()
    for key, values in found.items():
        assert all(x in listed[key] for x in values) and all(x in values for x in listed[key]), key


@pytest.mark.parametrize("package", ["memory", "agents", "training"])
def test_what_a_package_lists_exists(package):
    module = importlib.import_module(f"relive.{package}")
    assert module.__all__ and all(getattr(module, name) for name in module.__all__)
