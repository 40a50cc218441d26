"""Scoring a saved policy, on seeds that training did not use."""

import contextlib
import functools
import re
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from gymnasium.utils.env_checker import data_equivalence

from ...common.errors import DiskError, UsageError, blaming
from ...common.state import check_state
from ..checkpoints import run_folder
from ..checkpoints.policy_file import load_policy
from ..envs.failures import Failures
from ..logs.console import Console
from ..optional_packages import naming_extras
from ..run import limit_threads
from ..settings.overrides import Change, apply
from ..settings.schema import EnvSettings, EvaluateSettings, Settings, check
from ..settings.seeds import Use, derive
from .controller import Controller, describe_difference, paired_difference
from .players import Player, Processes, opened
from .rollouts import (
    EvaluationProgress,
    Limits,
    Played,
    begun_episodes,
    count_distinct,
    count_failed,
    describe_repeats,
    repeats_one_episode,
    success_rate,
)
from .trace import Trace, write_table

ByDomain = dict[str, list[Played]]


class OtherEnv(NamedTuple):
    """How the environment to score on differs from the one in which the run was evaluated."""

    changes: list[Change]
    """Of `env.kwargs`."""
    id: str | None = None
    arguments: list[str] | None = None
    takes_kwargs: bool = True


def score(
    path: Path,
    options: EvaluateSettings,
    console: Console,
    other: OtherEnv,
    controller: str | Callable[..., Any] | None,
) -> dict[str, Any]:
    if options.render and options.num_envs > 1:
        raise UsageError("render=true shows one environment: leave out num_envs")
    used = ("agent", "domains", "env" if other.id is None else "env.wrappers")
    settings = run_folder.runnable_settings(path, options.trust, used)
    if settings.has_no_env and other.id is None:
        raise UsageError(
            f"{path} learned from logs alone. To score it, name an environment with env="
        )
    envs, suffix = _environments(settings, other)
    limit_threads(1)
    trained = load_policy(path, options.checkpoint, console.say, rebuild=True, trust=options.trust)
    saved = settings.eval
    limits = Limits(options.max_steps or saved.max_steps, options.time_limit or saved.time_limit)
    players = {"policy": Player(trained, limits, tracing=options.trace)}
    if controller is not None:
        players["controller"] = Player(trained, limits, Controller(controller), options.trace)
    env_id, kwargs = other.id or settings.env.id, _shared_kwargs(envs)
    where = env_id + f" with {', '.join(f'{k}={x}' for k, x in kwargs.items()):.200}" * bool(kwargs)
    console.say(f"Evaluating {path} at step {trained.step:,} on {where}.")

    place = functools.cache(lambda: run_folder.writable(path, console.say))
    match = _Match(settings, options, console, len(players) * len(envs))
    played: dict[str, ByDomain] = {who: {} for who in players}
    traces: dict[str, dict[str, dict[int, Trace]]] = {domain: {} for domain in envs}
    for domain, env in envs.items():
        if options.video:
            video = place() / f"evaluation{suffix}{domain and '_'}{domain}.mp4"
            match.record_video(replace(players["policy"], tracing=False), env, video)
        for who in reversed(players):  # A mistake in the controller then costs no waiting.
            player = replace(players[who], traces={})
            played[who][domain] = match.play(who, player, env)
            traces[domain][who] = player.traces

    arguments = settings.env_arguments if other.id is None else other.arguments
    report = {
        "env": env_id,
        "env_kwargs": kwargs,
        **({"env_arguments": arguments} if arguments else {}),
        "checkpoint": options.checkpoint,
        "step": trained.step,
        "seed": options.seed,
        **match.summarize("policy", played["policy"], limits),
    }
    _say_score(report, played["policy"], console)
    if repeats_one_episode(played["policy"]) and envs == settings.environments():
        console.say("Training had this environment too. For other data: +env.kwargs.NAME=VALUE")
    if rival := players.get("controller", players["policy"]).controller:
        summary = match.summarize("controller", played["controller"], limits)
        report["controller"] = {"name": rival.name, **summary}
        _compare(report["controller"], played["policy"], played["controller"], console)
    try:
        run_folder.write_json(file := place() / f"evaluation{suffix}.json", report)
        console.say(f"Wrote {file}")
    except DiskError as error:  # The score is on the screen, and is what was asked for.
        console.say(f"Warning: evaluation{suffix}.json could not be written: {error}")
    for domain in envs if options.trace else ():
        title = f"The first episode on {where}{domain and ', in the domain '}{domain}"
        _write_trace(
            traces[domain], title, place() / f"trace{suffix}{domain and '_'}{domain}", console
        )
    return report


def _environments(settings: Settings, other: OtherEnv) -> tuple[dict[str, EnvSettings], str]:
    """Each domain's environment, and the end of the files' names if they are not the run's own."""
    own, envs = settings.environments(evaluating=True), {}
    for domain, env in own.items():
        section = env.model_dump() | {"stack": settings.stack}
        section |= {} if other.takes_kwargs else {"kwargs": {}}
        section |= {"id": other.id} if other.id not in (None, settings.env.id) else {}
        apply(config := {"env": section}, other.changes)
        envs[domain] = check(EnvSettings, config["env"], "env.")
        with blaming("env.kwargs"):
            check_state(envs[domain].kwargs)
    if envs == own and (other.id is None or settings.env_arguments in (None, other.arguments)):
        return own, ""
    first, *rest = envs.values()
    if all(env == first for env in rest):  # What set the domains apart has been overridden.
        envs = {"": first}
    name = re.sub(r"[^\w-]+", "-", other.id or settings.env.id).strip("-")[:80]
    return envs, f"_{name}_{xxhash.xxh32_hexdigest(ascii((envs, other.arguments)).encode())}"


def _shared_kwargs(envs: dict[str, EnvSettings]) -> dict[str, Any]:
    first, *rest = (env.kwargs for env in envs.values())
    return {key: x for key, x in first.items() if all((key, x) in each.items() for each in rest)}


class _Match:
    """Has each player play the same seeds, in an environment of its own."""

    def __init__(
        self, settings: Settings, options: EvaluateSettings, console: Console, rounds: int
    ) -> None:
        self._seed, self._options, self._console = settings.seed, options, console
        limit = settings.env.max_failures if options.max_failures is None else options.max_failures
        self._failures = {who: Failures(limit, "max_failures") for who in ("policy", "controller")}
        self._progress = EvaluationProgress(options.episodes * rounds, lambda _: self._show())

    def play(self, who: str, player: Player, env: EnvSettings) -> list[Played]:
        options, console, progress = self._options, self._console, self._progress
        with contextlib.ExitStack() as stack:
            if options.num_envs > 1:
                processes = Processes(
                    player, env, self._seeds(), min(options.num_envs, options.episodes)
                )
                stack.callback(processes.close)

                def play(seed: int) -> Played | Exception:
                    self._show()
                    return processes.play(seed)
            else:
                adapter = stack.enter_context(
                    _shown(player, env, "human" if options.render else None)
                )
                play = functools.partial(player.play, adapter, progress.step)
                if adapter.normalizers.of_observations and player.trained.statistics is None:
                    note = (
                        "this run saved no statistics of NormalizeObservation, so it starts afresh"
                    )
                    console.say_once("fresh", f"Warning: {note} and the score may be far too low.")
            with console.progress(progress.episode, progress.total, "episodes"):
                each = begun_episodes(play, self._seeds(), self._failures[who])
                played = progress.episodes(each, options.episodes)
            if options.num_envs > 1 and not processes.repeats_its_episodes():
                console.say_once(
                    "carryover",
                    "Note: this environment ignores its seed, or keeps values from one episode to "
                    "the next, so its episodes may depend on num_envs.",
                )
        return played

    def record_video(self, player: Player, env: EnvSettings, path: Path) -> None:
        with _shown(player, env, "rgb_array") as camera, naming_extras():
            import imageio.v2
            import imageio_ffmpeg  # noqa: F401  # Named here, so that its absence names the extra.

            def shoot() -> None:
                if (frame := camera.env.render()) is None:
                    raise _cannot_draw(env, "its render() returns no picture")
                writer.append_data(np.asarray(frame))

            rate = camera.env.metadata.get("render_fps", 30)
            with imageio.v2.get_writer(path, fps=rate, macro_block_size=2) as writer:
                play = functools.partial(player.play, camera, shoot)
                next(begun_episodes(play, self._seeds(), self._failures["policy"]))
        self._console.say(f"Wrote the first episode to {path}")

    def summarize(self, who: str, played: ByDomain, limits: Limits) -> dict[str, Any]:
        """A player's part of the report. Failed and cut episodes are mentioned on the screen."""
        failures, every = self._failures[who], [x for each in played.values() for x in each]
        notes = [f"Warning: {warning}" for warning in dict.fromkeys(failures.warnings)]
        if failed := count_failed(every):
            notes.append(
                f"The environment failed in {failed:,} of the {len(every):,} episodes. Each of "
                "those counts as no better than the worst that was finished."
            )
        for note in filter(None, [*notes, limits.describe_cuts(every)]):
            self._console.say(note if who == "policy" else f"With the controller: {note}")
        domains = {name: _summarize(episodes) for name, episodes in played.items() if name}
        return {**_summarize(every), "failures": failures.count, "domains": domains}

    def _seeds(self) -> Iterator[int]:
        return (derive(self._seed, Use.TEST_EPISODE, self._options.seed, i) for i in count())

    def _show(self) -> None:
        steps = self._progress.steps
        self._console.show(self._progress.episode - 1, f"step {steps:,}" * bool(steps))


@contextlib.contextmanager
def _shown(player: Player, env: EnvSettings, mode: str | None) -> Iterator[Any]:
    """The environment in a render mode. A refusal that only the mode causes points to the trace."""
    with contextlib.ExitStack() as stack:
        try:
            adapter = stack.enter_context(opened(player, env, mode))
        except UsageError as error:
            if mode is None:
                raise
            with opened(player, env):
                raise _cannot_draw(env, f"it cannot be made with render_mode={mode!r}") from error
        yield adapter


def _cannot_draw(env: EnvSettings, reason: str) -> UsageError:
    return UsageError(
        f"{env.id} cannot draw itself: {reason}. "
        "Use trace=true to plot an episode's observations, actions and rewards"
    )


def _summarize(played: list[Played]) -> dict[str, Any]:
    returns, success = [episode.total for episode in played], success_rate(played)
    return {
        "mean": statistics.fmean(returns),
        "std": statistics.pstdev(returns),
        **({} if success is None else {"success": success}),
        "episodes": len(returns),
        "distinct_episodes": count_distinct(played),
        "cut": sum(episode.cut for episode in played),
        "failed": count_failed(played),
        "returns": returns,
    }


def _say_score(report: dict[str, Any], played: ByDomain, console: Console) -> None:
    mean, total, distinct = (report[key] for key in ("mean", "episodes", "distinct_episodes"))
    if repeats_one_episode(played):
        console.say(f"Mean {mean:.5g}. {describe_repeats(total // len(played), len(played) > 1)}")
    elif total == 1:
        console.say(f"Mean {mean:.5g}, of one episode.")
    else:
        console.say(
            f"Mean {mean:.5g} ± {report['std']:.3g} (standard deviation) over {total} episodes, "
            f"from {min(report['returns']):.5g} to {max(report['returns']):.5g}."
        )
        if distinct <= total / 2:
            console.say(f"Only {distinct:,} of them differ, and the others repeat those.")
    if "success" in report:
        console.say(f"Success in {report['success']:.1%} of them.")
    for name, found in report["domains"].items():
        spread = f" ± {found['std']:.3g}" if found["distinct_episodes"] > 1 else ", in one episode"
        console.say(f"  {name}: {found['mean']:.5g}{spread}")


def _compare(report: dict[str, Any], ours: ByDomain, theirs: ByDomain, console: Console) -> None:
    """Say the paired differences, in all and by domain, and add them to `report`."""
    pairs: dict[str, list[tuple[Played, Played]]] = {}
    for domain, episodes in theirs.items():
        by_seed = {x.seed: x for x in episodes if not x.failure}
        pairs[domain] = [
            (x, by_seed[x.seed]) for x in ours[domain] if x.seed in by_seed and not x.failure
        ]
    differences = {domain: [a.total - b.total for a, b in each] for domain, each in pairs.items()}
    every = [x for each in differences.values() for x in each]
    same = "the same episodes"
    if len(every) < report["episodes"]:
        same = f"its episodes, of which both finished {len(every):,}"
    elif not all(
        data_equivalence(a.first_obs, b.first_obs, exact=True) for a, b in chain(*pairs.values())
    ):
        same = "the same seeds, from which the environment began other episodes"
    success = f", with success in {report['success']:.1%}" if "success" in report else ""
    console.say(f"The controller {report['name']} scores {report['mean']:.5g} on {same}{success}.")
    failed = [count_failed(chain(*each.values())) for each in (ours, theirs)]
    if failed[0] != failed[1]:
        console.say(
            f"The policy's episodes failed {failed[0]:,} times and the controller's {failed[1]:,} "
            "times, so their returns cannot rank them."
        )
    elif every:
        repeats = repeats_one_episode(ours) and repeats_one_episode(theirs)
        report["difference"] = paired_difference(every, repeats)
        console.say(describe_difference(report["difference"]))
    for domain, found in report["domains"].items():
        if differences[domain] and failed[0] == failed[1]:
            found["difference"] = paired_difference(differences[domain], repeats=False)
            console.say(f"  {domain}: {describe_difference(found['difference'])}")


def _write_trace(
    by_seed: dict[str, dict[int, Trace]], title: str, stem: Path, console: Console
) -> None:
    from .trace_figure import draw_trace  # Late, since matplotlib takes a while.

    (seed,) = by_seed["policy"]
    traces = {who: by_seed[who][seed] for who in reversed(by_seed) if seed in by_seed[who]}
    if len(traces) < len(by_seed):
        console.say(
            "The trace lacks the controller, since the first episode failed for one of them."
        )
    write_table(traces, table := stem.with_suffix(".csv"))
    draw_trace(traces, title, figure := stem.with_suffix(".png"))
    console.say(f"Wrote the first episode to {table} and {figure}")
