"""What a train command asks for: a new run, an old one continued, or a branch of one."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...agents.options import Amount, Checked
from ...common.errors import UsageError
from ..replay.datasets.minari_files import PREFIX as MINARI
from ..saving import run_folder
from . import catalog
from .compose import FOLDER_KEYS, amend, compose
from .overrides import as_path, split
from .settings import CHANGEABLE, Settings, check, fixed_differences


@dataclass(frozen=True)
class Plan:
    settings: Settings
    folder: Path | None
    """None for a new one under `outputs/`."""
    buffer_timeout: float
    continuing: bool = False
    """Whether `folder` already holds this run."""
    branch_from: Path | None = None


@dataclass(frozen=True)
class Request:
    """A command line, sorted: the choice in each group, other settings, and where it works."""

    groups: dict[str, str]
    overrides: list[str]
    out: Path | None
    resume: str | None
    load_buffer: str | None
    buffer_timeout: float

    def buffer_path(self) -> str | None:
        """Absolute, so that a run killed before its first checkpoint can restart from anywhere."""
        name, out = self.load_buffer, self.out
        if name is None or name.startswith(MINARI):
            return name
        if name == "latest" and out is not None and run_folder.is_run(out):
            return run_folder.read_settings(out).load_buffer  # What was the latest when it began.
        path = run_folder.find_run("load_buffer", name) if name == "latest" else as_path(name)
        return str(path.absolute())


class _Timeout(Checked):
    load_buffer_timeout: Amount


def read_request(arguments: Sequence[str]) -> Request:
    # Other spellings of memory/sampler= and so on, so that the old part's options go with it.
    swaps = {
        part.replace("/", ".") + ending: part
        for part in catalog.PARTS
        for ending in ("", "._target_")
    }
    literal = (*catalog.GROUPS, *swaps, *FOLDER_KEYS, "load_buffer_timeout")
    given, overrides = split(arguments, literal)
    groups = {swaps.get(k, k): v for k, v in given.items() if swaps.get(k, k) in catalog.GROUPS}
    waiting = check(_Timeout, {"load_buffer_timeout": given.get("load_buffer_timeout", 0)})
    out = as_path(given["out"]) if "out" in given else None
    resume, source = given.get("resume"), given.get("load_buffer")
    return Request(groups, overrides, out, resume, source, waiting.load_buffer_timeout)


def make_plan(arguments: Sequence[str], stack: contextlib.ExitStack) -> Plan:
    """Decide, and write nothing. A folder that is continued is claimed until `stack` closes."""
    request = read_request(arguments)
    groups, overrides, out = request.groups, request.overrides, request.out
    timeout = request.buffer_timeout
    if request.resume is None:
        settings = compose(groups, overrides, request.buffer_path())
        return Plan(settings, out, timeout, _claim_if_same(out, settings, stack))

    path = run_folder.find_run("resume", request.resume)
    if request.load_buffer is not None:
        raise UsageError("resume= continues a run and load_buffer= starts a new one: give just one")
    if run_folder.is_run(path):
        if out is not None and out.resolve() != path.resolve():
            raise UsageError(
                "resume= continues a run in its own folder; to branch, name a checkpoint"
            )
        stack.enter_context(run_folder.claim(path))
    saved = run_folder.read_settings(path)
    settings = amend(saved, groups, overrides)
    renamed = [
        f"{group} ({saved.choices[group]} to {settings.choices[group]})"
        for group in groups
        if saved.choices[group] != settings.choices[group]
    ]
    check_same_run(path, renamed + fixed_differences(saved, settings))
    if run_folder.is_run(path):
        return Plan(settings, path, timeout, continuing=True)
    return Plan(settings, out, timeout, _claim_if_same(out, settings, stack), branch_from=path)


def _claim_if_same(out: Path | None, settings: Settings, stack: contextlib.ExitStack) -> bool:
    """Whether `out` already holds a run with these settings. Any other contents are refused."""
    if out is None:
        return False
    if not run_folder.is_run(out):
        run_folder.check_unused(out)
        return False
    stack.enter_context(run_folder.claim(out))
    check_same_run(out, fixed_differences(run_folder.read_settings(out), settings))
    return True


def check_same_run(path: Path, changed: list[str]) -> None:
    if changed:
        shown = ", ".join(changed[:4]) + (" and more" if len(changed) > 4 else "")
        raise UsageError(
            f"the run in {path} cannot change {shown}. It may change {', '.join(CHANGEABLE)}.\n"
            f"For other settings, start a new run from its experience with load_buffer={path}"
        )
