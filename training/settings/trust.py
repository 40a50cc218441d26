"""Which code a saved run may run.

People share run folders, whose settings name classes and functions. This user's own runs are
recognized by a list outside those folders, with a digest of the code that each one named.
"""

import contextlib
import hashlib
import importlib.util
import inspect
import sys
from pathlib import Path

import platformdirs

from ...common.errors import UsageError
from .imports import find_module, search_in
from .schema import PART_BASES, EnvSettings, Settings, Variant

ALL, HOOK, REMOTE = ("",), "log.hook", "remote"
_OURS = ("relive.agents.", "relive.common.", "relive.memory.", "relive.training.")
"""In a clone, `relive.outputs` and its other folders can be imported too."""


def named_code(settings: Settings) -> dict[str, str]:
    """Each class, function registering module or cluster that the settings name, by its key."""
    agent = settings.agent
    found = {"agent": agent.get("_target_"), "agent.network": agent.get("network")}
    found |= {f"memory.{x}": getattr(settings.memory, x).get("_target_") for x in PART_BASES}
    found |= {HOOK: settings.log.hook, REMOTE: settings.remote}
    envs: dict[str, EnvSettings | Variant] = {"env": settings.env}
    envs |= {f"domains.variants.{name}": x for name, x in settings.domains.variants.items()}
    for key, env in envs.items():
        found[f"{key}.id"] = env.id if {":", "$"} & {*(env.id or "")} else None
        for index, wrapper in enumerate(env.wrappers or ()):
            path = wrapper if isinstance(wrapper, str) else wrapper.get("_target_")
            found[f"{key}.wrappers.{index}"] = path
    return {key: str(path) for key, path in found.items() if path is not None}


def named_modules(settings: Settings, keys: tuple[str, ...] = ALL) -> set[str]:
    """The modules that take part in training, as a hook does not, under some of the keys."""
    code = {key: x for key, x in named_code(settings).items() if key not in (HOOK, REMOTE)}
    return {_module(path) for key, path in code.items() if key.startswith(keys)}


def calls_alike(ours: Settings, theirs: Settings) -> bool:
    """Whether two runs name the same code, and give their environments the same arguments."""
    return _calls(ours) == _calls(theirs)


def remember(settings: Settings) -> None:
    """Note that this user has started a run with this code. A read-only home only costs a flag."""
    is_ours = all(f"{x}.".startswith(_OURS) for x in named_modules(settings))
    if settings.log.hook or settings.remote or not is_ours:
        with contextlib.suppress(OSError):
            (mark := _mark(settings)).parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def admit(settings: Settings, run: Path, trust: bool, keys: tuple[str, ...] = ALL) -> Settings:
    """Make the code of the saved run in `run` importable, or refuse it before any of it runs.

    Only the keys that begin with one of `keys` will be used.
    """
    here: str | None = str(Path.cwd())
    if trust or _is_own(settings):
        search_in(here)
        if settings.launch_folder is not None and Path(settings.launch_folder).is_dir():
            search_in(settings.launch_folder)
            return settings
        return settings.model_copy(update={"launch_folder": here})
    if Path.cwd().is_relative_to(run := run.resolve()):
        here = None
    search_in(here)
    code = {key: path for key, path in named_code(settings).items() if key.startswith(keys)}
    objections = {key: _objection(key, path, run) for key, path in code.items()}
    if refused := [f"\n  {key}: {code[key]} {why}" for key, why in objections.items() if why]:
        elsewhere = settings.launch_folder not in (None, here)
        raise UsageError(
            f"{run} is not known as a run that you started, and it would run:{''.join(refused)}\n"
            + f"It would also import modules from {settings.launch_folder}. " * elsewhere
            + "Read its settings and that code, and add trust=true if you trust them"
        )
    return settings.model_copy(update={"launch_folder": here})


def _objection(key: str, path: str, run: Path) -> str | None:
    """Why a stranger may not name `path`. A class of the wrong kind is refused where it is used."""
    if key == REMOTE:
        return "is a cluster, whose answers can run code here"
    parts = (module := _module(path)).split(".")
    if "$" in path or not all(part.isidentifier() for part in parts):
        return "is not of the form module:name"
    if parts[0] in sys.stdlib_module_names or "__main__" in path[1:]:
        return "belongs to Python or to a program"
    if parts[0] == "relive" and not f"{module}.".startswith(_OURS):
        return "is no part of Relive"
    if parts[0] not in ("relive", "__main__"):
        if not (places := _places(parts[0])):
            return "is neither installed nor in the current folder"
        if any(place.is_relative_to(run) or run.is_relative_to(place) for place in places):
            return "came with the run"
    if key == HOOK:
        return "would be given the run's curves"
    if key.endswith(".id"):
        maker = getattr(find_module(key, module), path.rpartition(":")[2], None)
        is_local = _is_local(module) and _is_local(str(getattr(maker, "__module__", "")))
        if callable(maker) and not (inspect.isclass(maker) or is_local):
            return "is an installed function, which would be called with env.kwargs"
    return None


def _module(path: str) -> str:
    return path.partition(":")[0] if ":" in path else path.rpartition(".")[0]


def _places(package: str) -> list[Path]:
    """The file or folders from which a top-level module would be imported. Nothing is imported."""
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # One that was made in Python, and has no file.
        return []
    places = [] if spec is None else spec.submodule_search_locations or [spec.origin or ""]
    return [Path(place).resolve() for place in places if place]


def _is_local(module: str) -> bool:
    """Whether a module lies in the current folder, where a clone also has Relive itself."""
    package = module.partition(".")[0]
    return package not in ("", "relive") and any(
        place.parent == Path.cwd() for place in _places(package)
    )


def _is_own(settings: Settings) -> bool:
    with contextlib.suppress(OSError):
        return _mark(settings).exists()
    return False


def _calls(settings: Settings) -> object:
    envs = [*settings.environments().values()]
    envs += settings.environments(evaluating=True).values() if settings.eval.kwargs else ()
    return named_code(settings), [(env.id, env.kwargs) for env in envs]


def _mark(settings: Settings) -> Path:
    digest = hashlib.sha256(ascii((settings.launch_folder, _calls(settings))).encode())
    return platformdirs.user_data_path("relive") / "started" / digest.hexdigest()
