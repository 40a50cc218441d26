"""Finding and calling the classes and functions that settings name."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

import gymnasium as gym

from ...common.errors import UsageError, suggest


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


def find_attribute(key: str, path: str) -> Any:
    """What `module:name` names."""
    module_name, colon, name = path.partition(":")
    if not colon:
        raise UsageError(f"{key}={path}: write module:Class or module:function")
    module = find_module(key, module_name)
    if (found := getattr(module, name, None)) is None:
        raise UsageError(f"{key}: {module_name} has no {name}.{suggest(name, dir(module))}")
    return found


def find_class(key: str, path: str, base: type) -> Any:
    """The class at `module:Class` or `module.Class`. Only a subclass of `base` is ever returned."""
    module_name, _, name = path.replace(":", ".").rpartition(".")
    found = find_attribute(key, f"{module_name or name + '.'}:{name}")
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
    hook = find_attribute("log.hook", path)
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
