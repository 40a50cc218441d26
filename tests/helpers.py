"""What several test files need."""

import ast
import functools
import json
import os
import re
from pathlib import Path

import numpy as np
import safetensors.numpy
import yaml
from gymnasium.spaces import Box, Discrete
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from relive.common.checkpoints import list_checkpoints
from relive.common.state import seal
from relive.memory import Memory
from relive.training.plan import settings_for
from relive.training.settings.overrides import read_change
from relive.training.settings.request import Request

ROOT = Path(__file__).parent.parent
SMALL = (
    "agent.hidden=[16,16] batch_size=16 train_every=1 warmup=50 eval.every=0 eval.episodes=1 "
    "eval.max_steps=50 schedule_steps=100000"
)
"""The schedules are fixed, so that an extended run equals a longer one."""
IDLE = f"{SMALL} agent.engine=torch"
"""For runs that hardly learn, of which recording the update would be the larger part."""
CHILD_ENV = {**os.environ, "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}"}


@functools.cache
def _wording():
    files = (path for folder in ("common", "training") for path in (ROOT / folder).rglob("*.py"))
    nodes = [node for path in files for node in ast.walk(ast.parse(path.read_text()))]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    said = (x for x in nodes if isinstance(x, ast.Constant) and x not in docstrings)
    return "\n".join(str(node.value) for node in said)


def omits(output, words):
    """Whether `words` were not said. They must be words that Relive can say."""
    assert words in _wording(), f"no message has the words {words!r} any more"
    return words not in output


def counting_memory(capacity, count=0, seed=0, **parts):
    """One endless episode, in which step i goes from observation [i] to [i + 1] and pays i."""
    memory = Memory(capacity, Box(-np.inf, np.inf, (1,)), Discrete(3), seed, **parts)
    add_counting(memory, 0, count)
    return memory


def add_counting(memory, start, stop):
    steps = np.arange(start, stop)
    never = np.zeros(len(steps), bool)
    memory.extend(steps[:, None], steps % 3, steps, steps[:, None] + 1, never, never)


def assert_same(ours, theirs):
    """Two batches, or two datasets."""
    for name, a, b in zip(ours._fields, ours, theirs, strict=True):
        np.testing.assert_array_equal(a, b, err_msg=name, strict=True)


def weights(run):
    return safetensors.numpy.load_file(list_checkpoints(Path(run))[0] / "agent.safetensors")


def assert_same_run(run, other):
    np.testing.assert_equal(weights(run), weights(other))


def assert_resumes(relive, command, stop, end):
    command = f"schedule_steps={end} {command}"
    relive.train(f"{command} steps={end} out=whole")
    relive.train(f"{command} steps={stop} out=parts")
    output = relive.train(f"resume=parts steps={end}")
    assert omits(output, "could not be restored")
    assert_same_run("whole", "parts")


def curves(run):
    """Each tag's (step, value) points, in the order of the files and with nothing purged."""
    found = {}
    for path in sorted(Path(run).glob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                found.setdefault(value.tag, []).append((event.step, value.simple_value))
    return found


def summary(run):
    return json.loads(Path(run, "summary.json").read_text())


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def flip_byte(path, where=0.5):
    data = bytearray(path.read_bytes())
    data[int(where * (len(data) - 1))] ^= 0x55
    path.write_bytes(data)


def forge(manifest, change):
    """Edit a manifest's state and seal it again, as someone would who meant harm."""
    body = json.loads(manifest.read_text())
    change(body["state"])
    manifest.write_text(seal(body["kind"], body["state"]))


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def compose(groups, words=()):
    """A new run's settings."""
    return settings_for(Request(groups, [read_change(word) for word in words]))


def saved_settings(run):
    return yaml.safe_load(Path(run, "config.yaml").read_text())
