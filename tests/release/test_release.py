"""What each release saved, and what its users wrote, still work. `record.py` made the runs."""

import importlib
import json
import runpy
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import ROOT, omits, summary, weights

SCRIPTS = {
    "0.1.0": "users_script.py",
    "0.2.0": "users_script_0_2.py",
    "0.3.0": "users_script_0_3.py",
}


def open_archive(version):
    return tarfile.open(ROOT / "tests" / "fixtures" / f"{version}.tar.xz")


def recorded(version):
    with open_archive(version) as archive:
        return json.load(archive.extractfile("recorded.json"))


RECORDED = {version: recorded(version) for version in SCRIPTS}
RUNS = [(version, name) for version in SCRIPTS for name in RECORDED[version]["runs"]]
each_run = pytest.mark.parametrize(("version", "name"), RUNS)


@pytest.fixture(autouse=True)
def users_folder(relive, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)


def unpack(version, name=""):
    with open_archive(version) as archive:
        archive.extractall(".", [m for m in archive if m.name.startswith(name)], filter="data")


def read(path):
    return json.loads(Path(path).read_text())


def assert_ends_as_it_would_have(name):
    """Not to the bit: another CPU or engine rounds differently."""
    found = weights(name)
    for key, expected in safetensors.numpy.load_file(f"{name}.safetensors").items():
        if key.endswith(".table"):  # Its later rows have other meanings now.
            found[key], expected = found[key][:4], expected[:4]
        np.testing.assert_allclose(found[key], expected, rtol=2e-3, atol=2e-4, err_msg=key)
    assert summary(name)["steps"] == 100


@each_run
def test_a_run_evaluates_to_the_same_score(relive, version, name):
    unpack(version, name)
    expected = read(f"{name}/evaluation.json")
    relive.evaluate(f"run={name} episodes=3")
    assert read(f"{name}/evaluation.json")["returns"] == pytest.approx(expected["returns"], 1e-3)


@each_run
def test_a_run_resumes_and_groups_with_its_sibling(relive, no_figures, version, name):
    unpack(version, name)
    output = relive.train(f"resume={name}")
    assert "Resuming at step 70" in output and omits(output, "could not be restored")
    assert_ends_as_it_would_have(name)
    relive.evaluate("run=.")
    assert all(group["seeds"] == [0, 1] for group in read("comparison.json")["groups"])


@pytest.mark.parametrize(
    ("version", "name"), [(v, x) for v, x in RUNS if "load_" not in RECORDED[v]["runs"][x]]
)
def test_repeating_its_first_command_continues_a_run(relive, version, name):
    unpack(version, name)
    command = RECORDED[version]["runs"][name]
    assert "Resuming at step 70" in relive.train(f"{command} out={name}")
    assert_ends_as_it_would_have(name)


@pytest.mark.parametrize("name", RECORDED["0.2.0"]["runs"])
def test_a_new_run_takes_its_networks_with_only_the_environment_named(relive, name):
    unpack("0.2.0", name)
    users = ("env", "+env", "domains", "+domains", "agent.network", "agent=users", "+agent")
    words = [x for x in RECORDED["0.2.0"]["runs"][name].split() if x.startswith(users)]
    quick = "steps=1 eval.episodes=0 agent.engine=torch"
    assert "Starting from" in relive.train(f"{' '.join(words)} {quick} load_agent={name}")


@pytest.mark.parametrize(
    ("version", "runs", "left"), [("0.1.0", 8, 7), ("0.2.0", 4, 3), ("0.3.0", 4, 3)]
)
def test_repeating_a_sweep_finishes_its_runs_and_adds_none(relive, version, runs, left):
    unpack(version, "sweep")
    folders = sorted(Path("sweep").glob("*/config.yaml"))
    output = relive.train(RECORDED[version]["sweep"])
    assert f"{runs} runs in sweep, of which {left} are still" in output
    assert sorted(Path("sweep").glob("*/config.yaml")) == folders
    assert omits(relive.evaluate("run=sweep"), "Left out")


@pytest.mark.parametrize("version", SCRIPTS)
def test_a_script_computes_what_it_did(version):
    unpack(version)
    found = runpy.run_path(Path(__file__).with_name(SCRIPTS[version]))["found"]
    assert len(found) > 8
    for name, values in found.items():
        expected = RECORDED[version]["found"][name]
        np.testing.assert_allclose(values, expected, rtol=1e-4, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("module", "names"),
    {
        "agents": "DDPG DQN SAC TD3 Agent AgentOptions DDPGOptions DQNOptions Inputs Learner Noise "
        "Policy Rainbow RainbowOptions SACOptions Update build_agent",
        "agents.exploration": "Noise",
        "agents.learner": "Learner",
        "memory": "LAP Batch CompressedStorage DamagedError Fifo FullStorage Hindsight Memory "
        "MemoryBank Proportional Rank RefusedError Reservoir Retention RewardRetention Sampler "
        "Sequences SharedStorage Storage Surprise Transitions Uniform pour",
        "training": "Evaluation Result RunError UsageError evaluate load_policy train",
    }.items(),
)
def test_the_public_names_are_where_they_were(module, names):
    found = importlib.import_module(f"relive.{module}")
    assert all(callable(getattr(found, name)) for name in names.split())


@pytest.mark.parametrize("name", ["poured", "kept"])
def test_a_run_that_used_load_buffer_needs_that_data_no_more(relive, name):
    test_a_run_evaluates_to_the_same_score(relive, "0.2.0-load_buffer", name)
    assert "Resuming at step 70" in relive.train(f"resume={name}")
    assert_ends_as_it_would_have(name)
