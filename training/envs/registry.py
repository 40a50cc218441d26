"""Finding a Gymnasium id, also one that its package registers only on request."""

import functools
import importlib
import importlib.util
import pkgutil
import warnings
from importlib.metadata import entry_points

import gymnasium as gym

from ...common.errors import UsageError
from ..optional_packages import naming_extras, not_installed

_REGISTER_ON_IMPORT = {"minigrid-": "minigrid", "babyai-": "minigrid", "panda": "panda_gym"}
"""The package behind the ids that begin like this."""
_ATARI = "ale_py"
_ROOT = "__root__"
"""What Gymnasium's plugins call the namespace of the ids that have none."""


def find_id(name: str) -> str | None:
    """The registered id that `name` means: in any case, and the newest version if it has none."""
    if name.upper().startswith("ALE/") or "noframeskip" in name.lower():
        _register_atari()
    if found := _look_up(name):
        return found
    _register_more(name.lower())
    return _look_up(name)


def is_atari(env_id: str) -> bool:
    """Whether it is one of the Arcade Learning Environment's own ids, however it is spelled."""
    module, _, name = env_id.rpartition(":")
    found = find_id(name) if module.partition(".")[0] in ("", _ATARI) else None
    return found is not None and str(gym.spec(found).entry_point).startswith(f"{_ATARI}.")


def _look_up(name: str) -> str | None:
    for env_id in sorted(gym.registry, key=lambda env_id: -(gym.registry[env_id].version or 0)):
        if name.lower() in (env_id.lower(), env_id.rpartition("-v")[0].lower()):
            return env_id
    return None


def _register_more(name: str) -> None:
    namespace, has_namespace, _ = name.partition("/")
    _load_plugins(namespace if has_namespace else _ROOT)
    if _look_up(name):
        return
    if namespace == "minatar" and not any(x.namespace == "MinAtar" for x in gym.registry.values()):
        raise not_installed("MinAtar", "minatar")
    for start, package in _REGISTER_ON_IMPORT.items():
        if name.startswith(start):
            if importlib.util.find_spec(package) is None:
                raise UsageError(f"{package} is not installed. Run: pip install {package}")
            importlib.import_module(package)
            return
    if importlib.util.find_spec(_ATARI):  # An id such as Breakout-v4 does not show its package.
        _register_atari()


def _load_plugins(namespace: str) -> None:
    """Call the entry points that register ids, as Gymnasium itself did until version 1.0."""
    named = [x for x in entry_points(group="gymnasium.envs") if x.name.lower() == namespace]
    for plugin in (*named, *entry_points(group=f"gymnasium.envs.{namespace}")):
        try:
            _load_once(plugin.value)
        except Exception as error:  # The id may well be another package's.
            warnings.warn(f"{plugin.module} could not register its ids: {error!r}", stacklevel=2)


@functools.cache  # Gymnasium warns of each id that is registered again.
def _load_once(target: str) -> None:
    pkgutil.resolve_name(target)()


def _register_atari() -> None:
    with naming_extras():
        import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
