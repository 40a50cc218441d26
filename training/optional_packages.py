"""Optional packages, and what to say when one is missing."""

import contextlib
import shlex
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, requires
from pathlib import Path

import gymnasium as gym

from ..common.errors import UsageError

_EXTRAS = {
    "Box2D": "box2d", "mujoco": "mujoco", "ale_py": "atari", "cv2": "atari", "pygame": "video",
    "imageio": "video", "imageio_ffmpeg": "video", "minari": "minari", "h5py": "minari",
    "PIL": "minari", "pyarrow": "minari", "onnx": "onnx", "onnxruntime": "onnx",
    "onnxscript": "onnx", "duckdb": "tables", "ray": "remote",
}  # fmt: skip
"""The extra that installs each module."""
_PROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"
"""Only a clone has it."""


@contextlib.contextmanager
def naming_extras() -> Iterator[None]:
    """Turn a missing optional package into the command that installs it."""
    try:
        yield
    except (gym.error.DependencyNotInstalled, ModuleNotFoundError) as error:
        missing = error if isinstance(error, ImportError) else error.__cause__ or error.__context__
        package = (getattr(missing, "name", None) or "").partition(".")[0]
        if package in _EXTRAS:
            raise not_installed(package, _EXTRAS[package]) from error
        if isinstance(error, ModuleNotFoundError) and package not in ("jax", "flax"):
            raise  # Most likely the user's own import, and its traceback says where.
        raise UsageError(f"env: {error}") from error


def not_installed(package: str, extra: str) -> UsageError:
    advice = f'In the folder of Relive, run: pip install ".[{extra}]"'
    if not _PROJECT.exists() and (needed := _requirements(extra)):
        advice = f"Run: pip install {shlex.join(needed)}"
    return UsageError(f"{package} is not installed. {advice}")


def _requirements(extra: str) -> list[str]:
    """An extra's packages by their own names, since pip might look for `relive[extra]` on PyPI."""
    try:
        lines = [line.replace('"', "'").partition(";") for line in requires("relive") or ()]
    except PackageNotFoundError:
        return []
    return [name.strip() for name, _, marker in lines if f"extra == '{extra}'" in marker]
