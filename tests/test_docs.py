"""The manual is true, its examples run, and the layers import one way."""

import importlib
import re
import shlex
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, SMALL, curves, python_blocks, summary

from relive.training.settings import catalog
from relive.training.settings.files import load_choices, load_config
from relive.training.settings.schema import flatten

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NO_KEYS = {"memory.lock", "model.save", "model.save_replay_buffer"}
"""Python's attributes, which look like settings."""


def read(name):
    return (ROOT / "docs" / name).read_text()


def commands(text):
    """Each of the two commands in the shell examples, as its name and its words."""
    shell = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", " ")
    lines = re.findall(r"^python (train|evaluate)\.py(.*)", shell, re.MULTILINE)
    return [(name, shlex.split(words, comments=True)) for name, words in lines]


def quoted(text):
    """What stands between backticks, outside the examples."""
    return re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL))


def test_the_tutorial_runs_and_writes_the_curves_that_the_manual_names(relive):
    shorter = {
        "eval.every=1000": "steps=600 warmup=550 eval.episodes=1",
        "steps=25000": "steps=650",
        "steps=5000": "steps=20 warmup=100 eval.episodes=1",
        "steps=6000": "",
        "seed=range(5)": "seed=range(2)",
        "hydra/launcher=joblib": "",
        "run=outputs/tutorial/per": "run=outputs/tutorial/per episodes=1",
    }
    for name, words in commands(read("tutorial.md")):
        output = relive(name, " ".join(shorter.get(word, word) for word in words), 0)
    assert "cannot tell" in output and Path("outputs/seeds/comparison.png").is_file()
    assert summary("outputs/tutorial/per")["steps"] == 650
    names = {}
    exec(python_blocks("docs/tutorial.md")[0], names)
    assert names["truncated"] and -2000 < names["total"] < 0

    written = {tag for run in Path("outputs/tutorial").iterdir() for tag in curves(run)}
    text = "".join(map(read, ("tutorial.md", "troubleshooting.md", "diagnostics.md")))
    tag = r"(train|eval|q|loss|memory|schedule|speed)/[a-z_]+"
    named = {words for words in quoted(text) if re.fullmatch(tag, words)}
    assert named - written == {
        "loss/q",
        "loss/prediction",
        "loss/constraint",
        "schedule/epsilon",
    } | {f"{phase}/{name}" for phase in ("train", "eval") for name in ("success", "failures")}


def test_the_example_of_a_file_of_settings(relive):
    Path("my.yaml").write_text(re.search(r"```yaml\n(.*?)```", read("config-files.md"), re.S)[1])
    used = yaml.safe_load(relive(*commands(read("config-files.md"))[1], 0))
    assert used["env"]["kwargs"] == {"g": 5} and used["agent"]["lr"] == 3e-4
    assert (used["choices"]["agent"], used["choices"]["memory"]) == ("td3", "per")


def test_the_command_for_the_defaults_of_stable_baselines(relive):
    ((name, words),) = commands(read("from-sb3.md"))
    agent = yaml.safe_load(relive(name, [*words, "--cfg", "job"], 0))["agent"]
    assert (agent["gamma"], agent["tau"], agent["twin"]) == (0.99, 0.005, True)


def test_the_warnings_are_quoted_as_they_are_written():
    source = "".join(path.read_text() for path in (ROOT / "training/advice").glob("*.py"))
    quotes = re.findall(r'^\| "(.*?)" \|', read("troubleshooting.md"), re.MULTILINE)
    assert quotes and [words for words in quotes if words not in source] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_key_choice_and_source_file_that_a_page_names_exists(page):
    keys = {*documented(read("settings.md") + read("search.md")), *catalog.GROUPS}
    sections = "|".join({key.partition(".")[0] for key in keys if "." in key})
    own = r"(env|eval)\.kwargs\.|domains\.variants\.|hydra|memory\.sampler\.newest"
    typed = [word for _, words in commands(page.read_text()) for word in words if "=" in word]
    for word in typed + " ".join(quoted(page.read_text())).split():
        key, equals, value = word.strip("'+").partition("=")
        is_dotted = re.fullmatch(rf"({sections})\.[a-z_.]+", key) and not key.endswith(".py")
        if (word in typed or (is_dotted and key not in NO_KEYS)) and not re.match(own, key):
            assert key in keys, word
        if equals and key in catalog.GROUPS[1:] and re.fullmatch(r"[a-z0-9,-]+", value):
            assert all(catalog.find(key, name) for name in value.split(",")), word
        if re.fullmatch(r"(agents|benchmarks|common|configs|training|tests)/[\w/.]+", word):
            assert (ROOT / word).exists(), word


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


def test_the_readme_leads_to_every_page():
    assert all(f"](docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])


def test_the_bank_example(relive):
    names = {}
    exec(python_blocks("docs/several-memories.md")[0], names)
    assert names["batch"].reward.sum() == 16


def test_every_python_example_is_run_above():
    found = {page.name: len(blocks) for page in PAGES if (blocks := python_blocks(page))}
    del found["memory.md"], found["hindsight.md"]  # tests/memory runs those.
    assert found.pop("change-the-algorithm.md")  # tests/agents/test_manual.py runs them all.
    assert found.pop("diagnostics.md") == 1  # tests/training/test_logs.py runs it.
    assert found.pop("python.md")  # tests/training/test_interface.py runs them all.
    assert found.pop("environments.md") == 1  # tests/training/envs/test_carryover.py runs it.
    assert found.pop("recurrent.md") == 2  # tests/training/test_recurrent.py runs them.
    assert found.pop("offline.md") == 2  # tests/training/offline/test_offline.py runs them.
    assert found.pop("evaluating.md") == 1  # tests/training/test_evaluation.py runs it.
    assert found == {"README.md": 1, "tutorial.md": 1, "training.md": 2, "several-memories.md": 1}


def test_every_link_leads_somewhere():
    for page in PAGES:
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
    training, evaluating = read("settings.md").split("## evaluate.py")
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
