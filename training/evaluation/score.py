"""Scoring a saved policy on episodes that training never saw."""

import contextlib
import functools
import re
import statistics
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from ...common.errors import DiskError
from ..checkpoints import run_folder
from ..checkpoints.policy_file import load_policy
from ..checkpoints.trained_policy import TrainedPolicy
from ..envs.adapter import Adapter
from ..envs.failures import Failures
from ..logs.console import Console
from ..optional_packages import naming_extras
from ..run import limit_threads
from ..settings.schema import EnvSettings, EvaluateSettings
from ..settings.seeds import Use, derive
from .rollouts import EvaluationProgress, Limits, Played, play, success_rate


class OtherEnv(NamedTuple):
    """An environment that Python passes in the place of the run's."""

    section: dict[str, Any]
    """The settings in `env` that it replaces."""
    arguments: list[str] | None


def score(
    path: Path, options: EvaluateSettings, console: Console, other_env: OtherEnv | None
) -> dict[str, Any]:
    used = ("agent", "domains", "env" if other_env is None else "env.wrappers")
    settings = run_folder.runnable_settings(path, options.trust, used)
    stem = "evaluation"
    if other_env is not None:
        other = settings.env.model_copy(update=other_env.section)
        if other != settings.env or settings.env_arguments not in (None, other_env.arguments):
            digest = xxhash.xxh32_hexdigest(ascii(other_env).encode())
            stem += "_" + re.sub(r"[^\w-]+", "-", other.id).strip("-")[:80] + f"_{digest}"
        settings = settings.model_copy(update={"env": other, "env_arguments": other_env.arguments})
    limit_threads(1)
    trained = load_policy(path, options.checkpoint, console.say, rebuild=True, trust=options.trust)
    console.say(f"Evaluating {path} at step {trained.step:,} on {settings.env.id}.")
    saved = settings.eval
    limits = Limits(options.max_steps or saved.max_steps, options.time_limit or saved.time_limit)

    place = functools.cache(lambda: run_folder.writable(path, console.say))

    allowed = settings.env.max_failures if options.max_failures is None else options.max_failures
    failures = Failures(allowed, "max_failures")

    def episodes_in(env: Adapter, watch: Callable[[], object]) -> Iterator[Played]:
        def policy(obs: Any) -> np.ndarray:
            return trained.choose(obs, None if env.mask is None else [env.mask])

        seeds = (derive(settings.seed, Use.TEST_EPISODE, options.seed, i) for i in count())
        return play(policy, env, trained.statistics, seeds, limits, failures, watch)

    def show(_: str) -> None:
        console.show(playing.episode - 1, f"step {playing.steps:,}")

    played: dict[str, list[Played]] = {}
    playing = EvaluationProgress(options.episodes * len(settings.environments()), show)
    for name, variant in settings.environments().items():
        if options.video:  # Before the other is opened, in case there can be only one.
            video = place() / f"{stem}{name and '_'}{name}.mp4"
            with (
                _fitting(variant, "rgb_array", trained) as camera,
                _filming(camera, video) as shoot,
            ):
                next(episodes_in(camera, shoot))
            console.say(f"Wrote the first episode to {video}")
        mode = "human" if options.render else None
        with (
            _fitting(variant, mode, trained) as env,
            console.progress(playing.episode, playing.total, "episodes"),
        ):
            if env.normalizers.of_observations and trained.statistics is None:
                note = "this run saved no statistics of NormalizeObservation, so it starts afresh"
                console.say_once("fresh", f"Warning: {note} and the score may be far too low.")
            played[name] = playing.episodes(episodes_in(env, playing.step), options.episodes)

    domains = {name: _summarize(episodes) for name, episodes in played.items() if name}
    every = [episode for episodes in played.values() for episode in episodes]
    result = _summarize(every)
    for warning in dict.fromkeys(failures.warnings):
        console.say(f"Warning: {warning}")
    if failures.count:
        console.say(f"Episodes that failed, and were replaced by others: {failures.count:,}.")
    if cuts := limits.describe_cuts(every):
        console.say(cuts)
    console.say(
        f"Mean {result['mean']:.5g} ± {result['std']:.3g} (standard deviation) over "
        f"{result['episodes']} episodes, from {min(result['returns']):.5g} to "
        f"{max(result['returns']):.5g}."
    )
    if "success" in result:
        console.say(f"Success in {result['success']:.1%} of them.")
    for name, found in domains.items():
        console.say(f"  {name}: {found['mean']:.5g} ± {found['std']:.3g}")
    about = {"checkpoint": options.checkpoint, "step": trained.step, "seed": options.seed}
    report = {
        "env": settings.env.id,
        **about,
        **result,
        "failures": failures.count,
        "domains": domains,
    }
    report |= {"env_arguments": settings.env_arguments} if settings.env_arguments else {}
    try:
        run_folder.write_json(place() / f"{stem}.json", report)
        console.say(f"Wrote {place() / stem}.json")
    except DiskError as error:  # The score is on the screen, and is what was asked for.
        console.say(f"Warning: {stem}.json could not be written: {error}")
    return report


def _summarize(played: list[Played]) -> dict[str, Any]:
    returns, success = [episode.total for episode in played], success_rate(played)
    return {
        "mean": statistics.fmean(returns),
        "std": statistics.pstdev(returns),
        **({} if success is None else {"success": success}),
        "episodes": len(returns),
        "cut": sum(episode.cut for episode in played),
        "returns": returns,
    }


@contextlib.contextmanager
def _fitting(settings: EnvSettings, mode: str | None, trained: TrainedPolicy) -> Iterator[Adapter]:
    """The environment, if it still has the spaces that the policy was trained on."""
    with contextlib.closing(Adapter(settings, mode)) as env, naming_extras():
        trained.take_over(env)
        yield env


@contextlib.contextmanager
def _filming(camera: Adapter, path: Path) -> Iterator[Callable[[], object]]:
    """Yields a function that adds the environment's present picture to the video."""
    import imageio.v2
    import imageio_ffmpeg  # noqa: F401  # Named here, so that its absence names the extra.

    rate = camera.env.metadata.get("render_fps", 30)
    with imageio.v2.get_writer(path, fps=rate, macro_block_size=2) as writer:
        yield lambda: writer.append_data(camera.env.render())
