"""Single files: writes that survive a crash, and reads that report damage."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from .errors import DamagedError, RefusedError

PARTIAL = ".partial"
"""The ending of a file or folder that is still being written."""


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, which then replaces `path` in one step.

    An exception or a crash leaves either the old contents or the new.
    """
    temporary = path.with_name(path.name + PARTIAL)
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: Path, data: bytes | memoryview) -> None:
    with atomic_write(path) as temporary:
        temporary.write_bytes(data)


def sync_folder(folder: Path) -> None:
    """Make the names in `folder` survive a power cut. Windows cannot, and need not."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def regular_file(path: Path, size: int | None = None) -> Path:
    """`path`, if it is an ordinary file of that size. A link could lead out of the folder."""
    with reading(path):
        found = path.lstat()
    if not stat.S_ISREG(found.st_mode):
        raise DamagedError(f"{path} is a link or a special file")
    if size is not None and found.st_size != size:
        raise DamagedError(f"{path} has {found.st_size} bytes, not {size}")
    return path


def read_file(path: Path) -> bytes:
    with reading(path):
        return regular_file(path).read_bytes()


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong while interpreting saved data as damage to `path`."""
    try:
        yield
    except (DamagedError, RefusedError):
        raise
    except FileNotFoundError as error:
        raise DamagedError(f"{error.filename or path} is missing") from error
    except PermissionError as error:
        raise RefusedError(f"no permission to read {error.filename or path}") from error
    except (
        OSError, ValueError, TypeError, LookupError, AttributeError,
        ArithmeticError, AssertionError, RecursionError,
    ) as error:  # fmt: skip
        raise DamagedError(f"{path} is not valid ({type(error).__name__}: {error})") from error
