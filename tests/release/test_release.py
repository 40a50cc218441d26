"""What release 0.1.0 saved, and what its users wrote, still work. `record.py` made the runs."""

import json
import runpy
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import ROOT, summary, weights

ARCHIVE = ROOT / "tests" / "fixtures" / "0.1.0.tar.xz"
with tarfile.open(ARCHIVE) as archive:
    RECORDED = json.load(archive.extractfile("recorded.json"))
each_run = pytest.mark.parametrize("name", RECORDED["runs"])


@pytest.fixture(autouse=True)
def users_folder(relive, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)


def unpack(name):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(".", [m for m in archive if m.name.startswith(name)], filter="data")


def read(path):
    return json.loads(Path(path).read_text())


def assert_ends_as_it_would_have(name):
    """Not to the bit: another CPU or engine rounds differently."""
    found = weights(name)
    for key, expected in safetensors.numpy.load_file(f"{name}.safetensors").items():
        np.testing.assert_allclose(found[key], expected, rtol=2e-3, atol=2e-4, err_msg=key)
    assert summary(name)["steps"] == 100


@each_run
def test_a_run_evaluates_to_the_same_score(relive, name):
    unpack(name)
    expected = read(f"{name}/evaluation.json")
    relive.evaluate(f"run={name} episodes=3")
    assert read(f"{name}/evaluation.json")["returns"] == pytest.approx(expected["returns"], 1e-3)


@each_run
def test_a_run_resumes_and_groups_with_its_sibling(relive, no_figures, name):
    unpack(name)
    output = relive.train(f"resume={name}")
    assert "Resuming at step 70" in output and "could not be restored" not in output
    assert_ends_as_it_would_have(name)
    relive.evaluate("run=.")
    assert all(group["seeds"] == [0, 1] for group in read("comparison.json")["groups"])


@each_run
def test_repeating_its_first_command_continues_a_run(relive, name):
    unpack(name)
    assert "Resuming at step 70" in relive.train(f"{RECORDED['runs'][name]} out={name}")
    assert_ends_as_it_would_have(name)


def test_repeating_a_sweep_finishes_its_runs_and_adds_none(relive):
    unpack("sweep")
    folders = sorted(Path("sweep").glob("*/config.yaml"))
    assert "8 runs in sweep, of which 7 are still" in relive.train(RECORDED["sweep"])
    assert sorted(Path("sweep").glob("*/config.yaml")) == folders
    assert "Left out" not in relive.evaluate("run=sweep")


def test_a_script_computes_what_it_did():
    unpack("ddpg")
    found = runpy.run_path(Path(__file__).with_name("users_script.py"))["found"]
    assert found.keys() == RECORDED["found"].keys()
    for name, expected in RECORDED["found"].items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-4, atol=1e-4, err_msg=name)
