import os
import sys

import pytest
from helpers import CHILD_ENV
from hypothesis import HealthCheck, settings

from relive.training.cli import main as cli
from relive.training.experiments import comparison
from relive.training.run import limit_threads

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
limit_threads(1)
os.environ.update(CHILD_ENV)  # So that a fork server imports this checkout, whatever is installed.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "relive" in item.fixturenames:
            item.add_marker("trains")


class Commands:
    """The two commands, run in this process, in an empty folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, name, line, code):
        arguments = line.split() if isinstance(line, str) else line
        found = cli.main(name, arguments)
        out, err = self.capsys.readouterr()
        assert found == code, out + err
        return err if code in (cli.FAILED, cli.MISUSED) else out

    def train(self, line, code=0):
        """Returns what it printed: on stderr if it is expected to fail."""
        return self("train", line, code)

    def evaluate(self, line="", code=0):
        return self("evaluate", line, code)


@pytest.fixture(autouse=True, scope="session")
def own_list_of_runs(tmp_path_factory):
    """So that the tests' runs stay out of the list of those that the user has started."""
    CHILD_ENV["XDG_DATA_HOME"] = os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture
def no_figures(monkeypatch):
    """A comparison's figure takes longer than the rest of it, and other tests draw it."""
    monkeypatch.setattr(comparison, "draw_curves", lambda *_: None)
    monkeypatch.setattr(comparison, "draw_aggregate", lambda *_: None)


@pytest.fixture
def relive(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    return Commands(capsys)
