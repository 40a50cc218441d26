"""Writing a command so that it works when it is pasted."""

import os
import shlex
import sys
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]


def command(program: str, *arguments: str) -> str:
    """How to call `program` (train, evaluate or tensorboard) the way that this one was called."""
    script = Path(sys.argv[0])
    beside = Path(sys.executable).with_name
    ours = script.name in ("train.py", "evaluate.py") and script.resolve().parent == _CHECKOUT
    if program != "tensorboard" and ours:
        words = [_shortest(Path(sys.executable)), str(script.with_name(f"{program}.py"))]
    else:
        words = [_shortest(beside(program if program == "tensorboard" else f"relive-{program}"))]
    return shlex.join([*words, *arguments])


def _shortest(program: Path) -> str:
    """A program's bare name if it is on the PATH, or else its path."""
    if str(program.parent) in os.get_exec_path():
        return program.name
    return str(program.relative_to(Path.cwd()) if program.is_relative_to(Path.cwd()) else program)
