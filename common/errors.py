"""Failures that get a short message instead of a traceback."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class DamagedError(ValueError):
    """Saved data is cut short, changed, missing or inconsistent."""


class RefusedError(ValueError):
    """A request that cannot be met although no file is damaged, so an older save won't help."""


class UsageError(Exception):
    """A mistake in the command, in a file that it names, or in the user's environment."""


class RunError(Exception):
    """Training cannot go on. The checkpoints that exist are good."""


class DivergedError(RunError):
    """Learning has produced numbers that are not finite, as it would again with these settings."""


class DiskError(OSError):
    """A file could not be written: the disk is full, say."""


MISTAKES = (UsageError, RefusedError)
FAILURES = (RunError, DiskError, DamagedError)


@contextlib.contextmanager
def blaming(key: str) -> Iterator[None]:
    """Report the libraries' refusals as a mistake in the setting `key`."""
    try:
        yield
    except ValueError as error:
        raise UsageError(f"{key}: {error}") from error


@contextlib.contextmanager
def writing() -> Iterator[None]:
    """Around Relive's own files, whose trouble needs no traceback as an environment's would."""
    try:
        yield
    except OSError as error:
        raise DiskError(str(error)) from error


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choices nearest to a mistyped `name`, or nothing."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(name.lower(), by_lower, cutoff=0.7)
    return f" Did you mean {' or '.join(by_lower[match] for match in close)}?" if close else ""
