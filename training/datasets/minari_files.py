"""Local Minari datasets. Nothing is downloaded."""

import contextlib
import json
import shutil
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box

from ...common.conversions import find_conversion
from ...common.nested import list_parts, map_parts
from ...common.spaces import integer_range
from ...memory.fields import check_outcomes
from ..optional_packages import naming_extras
from .logged_spaces import logged_actions
from .steps import Spaces, Steps

PREFIX = "minari:"
_METADATA = "metadata.json"


def is_dataset(source: str) -> bool:
    """Whether `source` is `minari:ID`, a dataset's folder, or the `data` folder in it."""
    return source.startswith(PREFIX) or _data_folder(Path(source)) is not None


def write(
    name: str, steps: Steps, spaces: Spaces, raw_space: Space[Any], spec: EnvSpec | None
) -> Path:
    """Returns the dataset's folder. `spec` lets Minari make the environment again."""
    convert = find_conversion(spaces.observation, raw_space)
    assert convert is not None

    def observations(episode: Steps) -> Any:
        seen = spaces.fields.obs.unpack(np.concatenate([episode.obs, episode.next_obs[-1:]]))
        return map_parts(lambda part, x: x.astype(part.dtype), raw_space, convert(seen))

    with _minari() as minari:
        if (folder := _locate(minari, name)).exists():
            raise ValueError(f"{folder} already exists. Choose another name or version")
        episodes = [
            minari.data_collector.EpisodeBuffer(
                observations=observations(episode),
                actions=episode.action.astype(spaces.action.dtype),
                rewards=episode.reward.astype(float),
                terminations=episode.terminated,
                truncations=episode.truncated,
                infos=spaces.unpack_extras(episode),
            )
            for episode in steps.episodes()
        ]
        try:
            minari.create_dataset_from_buffers(
                name.removeprefix(PREFIX), episodes, spec, algorithm_name="Relive",
                observation_space=raw_space, action_space=spaces.action,
                jpeg_encoding=False,  # Or images would change.
            )  # fmt: skip
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    return folder


def read(source: str, spaces: Spaces, own_bounds: bool = False) -> Steps:
    """With `own_bounds`, the spaces are those that `describe` found."""
    with _open(source) as (dataset, stated):
        if not own_bounds:
            _check_space("observation", dataset.observation_space, spaces.observation)
            _check_space("action", dataset.action_space, spaces.action)
        episodes = [_steps(episode, spaces) for episode in dataset.iterate_episodes()]
    if not episodes:
        raise ValueError("it holds no steps")
    steps = Steps(*map(np.concatenate, zip(*episodes, strict=True)))
    if stated not in (None, len(steps.reward)):
        raise ValueError(f"Minari reads {len(steps.reward):,} of its {stated:,} steps")
    return steps


def describe(source: str) -> tuple[int, Callable[[], tuple[Any, Any]]]:
    with _open(source) as (dataset, _):
        if not (size := int(dataset.total_steps)):
            raise ValueError("it holds no steps")
        observation, action = dataset.observation_space, dataset.action_space
        if isinstance(action, Box):
            actions = [episode.actions for episode in dataset.iterate_episodes()]
            action = logged_actions(np.concatenate(actions), discrete=False)
    return size, lambda: (observation, action)


@contextlib.contextmanager
def _open(source: str) -> Iterator[tuple[Any, int | None]]:
    """The dataset, and how many steps it says that it has."""
    with _minari() as minari:
        path = _locate(minari, source) if source.startswith(PREFIX) else Path(source)
        if (folder := _data_folder(path)) is None:
            raise ValueError(
                f"there is no dataset in {path}. `minari download` fetches public ones"
            )
        try:
            about = json.loads((folder / _METADATA).read_bytes())
            # Without them, Minari would make whichever environment the file names.
            if not {"observation_space", "action_space"} <= about.keys():
                raise ValueError(f"its {_METADATA} does not describe its spaces")
            if about.get("data_format") in ("arrow", "parquet"):
                import pyarrow  # noqa: F401  # As for h5py.
            yield minari.MinariDataset(folder), about.get("total_steps")
        except (OSError, LookupError, AssertionError, TypeError, AttributeError) as error:
            raise ValueError(f"Minari cannot read it ({error!r})") from error


@contextlib.contextmanager
def _minari() -> Iterator[Any]:
    with naming_extras(), warnings.catch_warnings():
        import h5py  # noqa: F401  # Named here, so that its absence names the extra.
        import minari.data_collector

        warnings.filterwarnings("ignore", module="minari")  # It asks for an author and a link.
        yield minari


def _locate(minari: Any, name: str) -> Path:
    name = name.removeprefix(PREFIX)
    try:
        minari.dataset.minari_dataset.parse_dataset_id(name)
    except (ValueError, TypeError) as error:
        raise ValueError(f"a Minari id looks like pendulum/mine-v0, not {name}") from error
    return Path(minari.storage.get_dataset_path(name))


def _data_folder(path: Path) -> Path | None:
    return next(
        (folder for folder in (path / "data", path) if (folder / _METADATA).is_file()), None
    )


def _check_space(kind: str, theirs: Any, ours: Any) -> None:
    """Observations' bounds and the widths of numbers vary between versions, and mean the same."""

    def same(a: Any, b: Any) -> bool:
        if type(a) is not type(b) or a.shape != b.shape:
            return False
        if isinstance(a, Box):
            return kind == "observation" or np.allclose([a.low, a.high], [b.low, b.high])
        return np.array_equal(integer_range(a), integer_range(b))

    found, wanted = dict(list_parts(theirs)), dict(list_parts(ours))
    if found.keys() != wanted.keys() or not all(same(found[x], wanted[x]) for x in wanted):
        raise ValueError(f"its {kind} space is {theirs}, but here it is {ours}")


def _steps(episode: Any, spaces: Spaces) -> Steps:
    flat = (np.ravel(x) for x in (episode.rewards, episode.terminations, episode.truncations))
    reward, terminated, truncated = check_outcomes(*flat)
    count, (_, part) = len(reward), next(list_parts(episode.observations))
    if len(part) != count + 1:
        raise ValueError(
            f"episode {episode.id} has {len(part):,} observations for {count:,} steps, "
            "and needs one more than it has steps"
        )
    obs = spaces.fields.obs.many(episode.observations, (count + 1,))
    action = spaces.fields.action.many(episode.actions, (count,))
    found = spaces.extras.keys() & (episode.infos or {}).keys()
    if missing := sorted(spaces.extras.keys() - {*found, *spaces.optional}):
        raise ValueError(f"its infos have no {missing[0]}, which this run keeps with each step")
    # Minari's own collector puts the info of the reset first.
    infos = {name: map_parts(lambda x: x[-count:], episode.infos[name]) for name in found}
    if len(early := np.flatnonzero((terminated | truncated)[:-1])):
        raise ValueError(f"episode {episode.id} ends in row {early[0]:,}, but has {count:,} steps")
    truncated[-1:] |= ~terminated[-1:]
    extras = spaces.pack_extras(infos, count)
    return Steps(obs[:-1], action, reward, obs[1:], terminated, truncated, extras)
