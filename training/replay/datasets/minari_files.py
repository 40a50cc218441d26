"""Local Minari datasets. Nothing is downloaded."""

import contextlib
import json
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from ....memory.toolkit import Field, check_outcomes
from ...envs.adapter import Observer
from ...envs.making import naming_extras
from .steps import Steps

PREFIX = "minari:"
_METADATA = "metadata.json"


def is_dataset(source: str) -> bool:
    """Whether `source` is `minari:ID`, a dataset's folder, or the `data` folder in it."""
    return source.startswith(PREFIX) or _data_folder(Path(source)) is not None


def write(
    name: str, steps: Steps, observe: Observer, action_space: Space[Any], spec: EnvSpec | None
) -> Path:
    """Returns the dataset's folder. `spec` lets Minari make the environment again."""
    with _minari() as minari:
        if (folder := _locate(minari, name)).exists():
            raise ValueError(f"{folder} already exists. Choose another name or version")
        episodes = [
            minari.data_collector.EpisodeBuffer(
                observations=_raw(np.concatenate([episode.obs, episode.next_obs[-1:]]), observe),
                actions=episode.action.astype(action_space.dtype),
                rewards=episode.reward.astype(float),
                terminations=episode.terminated,
                truncations=episode.truncated,
            )
            for episode in steps.episodes()
        ]
        try:
            minari.create_dataset_from_buffers(
                name.removeprefix(PREFIX), episodes, spec, algorithm_name="Relive",
                observation_space=observe.raw_space, action_space=action_space,
                jpeg_encoding=False,  # Or images would change.
            )  # fmt: skip
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    return folder


def read(source: str, observe: Observer, action_space: Space[Any]) -> Steps:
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
            dataset = minari.MinariDataset(folder)
            _check_space("observation", dataset.observation_space, observe.raw_space)
            _check_space("action", dataset.action_space, action_space)
            episodes = [_steps(e, observe, action_space) for e in dataset.iterate_episodes()]
        except (OSError, LookupError, AssertionError, TypeError, AttributeError) as error:
            raise ValueError(f"Minari cannot read it ({error!r})") from error
    if not episodes:
        raise ValueError("it holds no steps")
    return Steps(*map(np.concatenate, zip(*episodes, strict=True)))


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
    """Observations' bounds and float widths vary between versions, and change no meaning."""
    if isinstance(ours, spaces.Box) and isinstance(theirs, spaces.Box):
        same = ours.shape == theirs.shape and (
            kind == "observation" or np.allclose([ours.low, ours.high], [theirs.low, theirs.high])
        )
    elif isinstance(ours, spaces.Dict | spaces.Tuple):
        same = type(ours) is type(theirs) and spaces.flatdim(ours) == spaces.flatdim(theirs)
    else:
        same = ours == theirs
    if not same:
        raise ValueError(f"its {kind} space is {theirs}, but here it is {ours}")


def _steps(episode: Any, observe: Observer, action_space: Space[Any]) -> Steps:
    flat = (np.ravel(x) for x in (episode.rewards, episode.terminations, episode.truncations))
    reward, terminated, truncated = check_outcomes(*flat)
    count, seen = len(reward), episode.observations
    if observe.space is not observe.raw_space:
        seen = [observe(raw) for raw in iterate(batch_space(observe.raw_space, count + 1), seen)]
    if len(seen) != count + 1:
        raise ValueError(
            f"episode {episode.id} has {len(seen):,} observations for {count:,} steps, "
            "and needs one more than it has steps"
        )
    obs = observe.field.many(seen, (count + 1,))
    action = Field("actions", action_space).many(episode.actions, (count,))
    truncated[-1:] |= ~terminated[-1:]
    return Steps(obs[:-1], action, reward, obs[1:], terminated, truncated)


def _raw(obs: np.ndarray, observe: Observer) -> Any:
    """Observations as the environment gave them, with any Dict or Tuple put together again."""
    space = observe.raw_space
    if observe.space is space:
        return obs.astype(space.dtype)
    each = [spaces.unflatten(space, flat) for flat in obs]
    empty: Any = create_empty_array(space, len(obs))
    return concatenate(space, each, empty)
