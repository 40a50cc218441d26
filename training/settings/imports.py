"""Finding the classes that settings name, and the version of the user's code that holds them."""

import ast
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
import xxhash

from ...common.errors import UsageError, suggest

_UNVERSIONED = ("relive", "__main__")
"""A script's edits are mostly those of its settings, such as the seed."""
_VERSIONS: dict[int, tuple[object, list[tuple[Path, str]]]] = {}
"""Each module's sources as first seen, by the id of its spec: an edit waits for the next import."""


def search_in(folder: str | None) -> None:
    """Let modules be imported from `folder`, after everything that is installed."""
    if folder is not None and folder not in sys.path:
        sys.path.append(folder)


def find_module(key: str, name: str) -> ModuleType:
    """Import a user's module. An error inside it keeps its traceback."""
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise UsageError(f"{key}: {name!r} is not a module's name; write module:Class")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UsageError(f"{key}: no module {name} is installed or in the launch folder") from error


def find_class(key: str, path: str, base: type) -> Any:
    """The class at `module:Class` or `module.Class`. Only a subclass of `base` is ever returned."""
    module_name, _, name = path.replace(":", ".").rpartition(".")
    module = find_module(key, module_name or name + ".")
    found = getattr(module, name, None)
    if found is None:
        raise UsageError(f"{key}: {module_name} has no {name}.{suggest(name, dir(module))}")
    if not (inspect.isclass(found) and issubclass(found, base)):
        raise UsageError(f"{key}: {path} is not a subclass of {base.__name__}")
    if inspect.isabstract(found):
        missing = ", ".join(sorted(vars(found)["__abstractmethods__"]))
        raise UsageError(f"{key}: {path} must define {missing}")
    return found


def find_hook(path: str | None) -> Any:
    """The function or the class that `log.hook` names, if it names one."""
    if path is None:
        return None
    module_name, colon, name = path.partition(":")
    if not colon:
        raise UsageError(f"log.hook={path}: write module:function or module:Class")
    module = find_module("log.hook", module_name)
    if (hook := getattr(module, name, None)) is None:
        raise UsageError(f"log.hook: {module_name} has no {name}.{suggest(name, dir(module))}")
    try:
        inspect.signature(hook).bind(None, None)
        if inspect.isclass(hook):
            method: Any = next((x.__call__ for x in hook.__mro__ if "__call__" in vars(x)), None)
            inspect.signature(method).bind(None, None, None)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"log.hook: {path} must be a function of (step, curves), or a class that is made with "
            "(folder, settings) and then called like one"
        ) from error
    return hook


def instantiate(key: str, section: dict[str, Any], base: type, *args: Any) -> Any:
    """Call the class in a section's `_target_`, with its other keys as options."""
    options = dict(section)
    return call(key, find_class(key, str(options.pop("_target_", "")), base), *args, **options)


def call(key: str, maker: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call a class or a function, and report options that it refuses as a mistake in `key`."""
    try:
        inspect.signature(maker).bind(*args, **options)
    except TypeError as error:
        raise UsageError(f"{key}: {getattr(maker, '__name__', maker)}: {error}") from error
    try:
        return maker(*args, **options)
    except (ValueError, TypeError, AssertionError) as error:
        is_part = inspect.isclass(maker) and not issubclass(maker, gym.Env)
        refuses = is_part and isinstance(error, ValueError)
        if not (refuses or maker.__module__.startswith("gymnasium.")):  # More likely a bug in it.
            raise
        # An assertion may have no message but its own line.
        reason = str(error) or traceback.extract_tb(error.__traceback__)[-1].line
        raise UsageError(f"{key}: {reason}") from error


def code_version(modules: Iterable[str]) -> str:
    """A digest of the user's own among these modules and of their imports, apart from comments."""
    sources = sorted({text for _, text in _own_sources(modules)})
    return xxhash.xxh32_hexdigest(ascii(sources).encode()) if sources else ""


def own_files(modules: Iterable[str]) -> set[Path]:
    """The top-level files and packages that hold the same code."""
    return {top for top, _ in _own_sources(modules)}


def _own_sources(modules: Iterable[str]) -> Iterator[tuple[Path, str]]:
    for name in modules:
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec is None or not spec.has_location or name.partition(".")[0] in _UNVERSIONED:
            continue
        root = Path(spec.origin).parents[name.count(".") + (spec.parent == name)]
        if root.name not in ("site-packages", "dist-packages"):
            if id(spec) not in _VERSIONS:
                _VERSIONS[id(spec)] = spec, [*_sources(root, name.split("."), set())]
            yield from _VERSIONS[id(spec)][1]


def _sources(root: Path, parts: list[str], seen: set[Path]) -> Iterator[tuple[Path, str]]:
    """The code in `root` that importing a dotted name may run, with its top file or folder."""
    if parts[0] in _UNVERSIONED:
        return
    for end in range(1, len(parts) + 1):
        path = root.joinpath(*parts[:end])
        for file in {path / "__init__.py", path.with_suffix(".py")} - seen:
            seen.add(file)
            try:
                tree = ast.parse(file.read_bytes())
            except (OSError, SyntaxError):
                continue
            yield root / file.relative_to(root).parts[0], ast.unparse(tree)
            for node in ast.walk(tree):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    above = file.relative_to(root).parts[: -getattr(node, "level", 0)]
                    for alias in node.names:
                        name = f"{getattr(node, 'module', '') or ''}.{alias.name}".strip(".")
                        yield from _sources(root, [*above, *name.split(".")], seen)
