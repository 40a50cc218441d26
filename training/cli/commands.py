"""The train and evaluate commands, from their arguments to their exit codes."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ...common.errors import UsageError
from ..api import run_request
from ..logs.command_line import command
from ..logs.console import Console
from ..plan import make_plan
from ..reports import LITERAL, report
from ..settings.files import settings_text
from ..settings.overrides import key_of, read_change, split
from ..settings.request import read_request
from ..signals import Stop


class _Flags(argparse.ArgumentParser):
    """Hydra's flags."""

    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self.add_argument("-m", "--multirun", action="store_true")
        self.add_argument("-c", "--cfg", choices=["job"])
        self.add_argument("-cn", "--config-name")
        self.add_argument("-cd", "--config-dir", "-cp", "--config-path")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See --help")


def train(arguments: Sequence[str]) -> int:
    """Returns the exit code: 0, or 128 plus the number of the signal that stopped the run."""
    flags, words = _Flags().parse_known_args(arguments)
    words = [*_config_word(flags.config_name, flags.config_dir, words), *words]
    if flags.multirun:
        if flags.cfg:
            raise UsageError("--cfg job shows one run's settings: leave out -m")
        from ..experiments.sweep import sweep

        return sweep(words)
    request = read_request(words)
    if flags.cfg:
        print(settings_text(make_plan(request).settings), end="")
        return 0
    stopped_by = run_request(request, command("train", *arguments), Console(), Stop()).signal
    return 0 if stopped_by is None else 128 + stopped_by


def evaluate(arguments: Sequence[str]) -> int:
    literal, words = split(arguments, LITERAL)
    given = {key: value for key, value in literal.items() if value is not None}
    report(given, [read_change(word) for word in words], Console())
    return 0


def _config_word(name: str | None, folder: str | None, words: list[str]) -> list[str]:
    if name is None:
        if folder is not None:
            raise UsageError("--config-dir needs --config-name, to say which file in it")
        return []
    if "config" in map(key_of, words):
        raise UsageError("--config-name and config= mean the same: give just one")
    file = name if name.endswith((".yaml", ".yml")) else f"{name}.yaml"
    return [f"config={Path(folder or '', file)}"]
