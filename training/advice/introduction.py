"""What a run says before its first step: what it consists of, and what may surprise its user."""

import math
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from ...agents import Noise, Policy
from ...agents.networks.policy import OtherNetworkError
from ...common.nested import part_name
from ...memory import CompressedStorage, Fifo
from ..checkpoints.trained_policy import NEEDS_WRAPPERS
from ..envs.factory import time_limit
from ..envs.normalizers import SETTLED
from ..envs.python_envs import FROM_PYTHON
from ..logs.console import Console, format_bytes
from ..run import Run
from ..settings import catalog

_UPDATES_A_DAY, _STEPS_A_DAY = 10_000 * 86_400, 50_000 * 86_400
"""About what the smallest networks and the fastest environments manage."""


def introduce(run: Run, folder: Path, console: Console) -> None:
    settings, named, choices = run.settings, run.memories.named, run.settings.choices
    copies = f" × {settings.num_envs}" if settings.num_envs > 1 else ""
    copies += f" on the Ray cluster {settings.remote}" * bool(settings.remote)
    parts = ", ".join(choices[f"memory/{part}"] for part in ("storage", "sampler", "retention"))
    sizes = [f"{m.capacity:,}{f' in {name}' * (len(named) > 1)}" for name, m in named.items()]
    ram = f"room for {', '.join(sizes)}; {format_bytes(run.memory.nbytes)} of RAM"
    storage = next(iter(named.values())).storage
    if isinstance(storage, CompressedStorage):
        small = "; these observations are too small to compress"
        ram += ", and the compressed frames as they come" if storage.compresses else small
    reason = f" ({run.why_not_fused})" if run.why_not_fused else ""
    console.say(f"environment  {settings.env.id}{copies}, seed {settings.seed}")
    if variants := ", ".join(settings.domains.variants):
        every = settings.domains.every
        console.say(f"domains      {variants}; {f'{every:,} steps each' if every else 'together'}")
    options, layers = run.agent.options, f"layers {run.agent.options.hidden}"
    if options.network:
        layers = f"network {options.network} (in place of agent.hidden and agent.layer_norm)"
    layers += f", behind a GRU of {options.state_size}" * options.recurrent
    console.say(f"agent        {choices['agent']}, {layers}")
    for image in run.agent.policy.encode.images:
        channels, height, width = image.shape
        where = f"channels {'last' if image.channels_last else 'first'} (agent.channels)"
        name = part_name("obs", image.route)
        console.say(f"image        {name}: {height}×{width} pixels, {channels} {where}")
    if settings.has_no_env and not run.actions.parts:
        console.say(f"actions      {run.actions.space}, as logged")
    if run.actions.parts:
        console.say(f"actions      {run.actions.describe()}")
    console.say(f"memory       {choices['memory']} ({parts}): {ram}")
    if settings.batch_size == "auto":
        console.say(f"batches      {run.batch_size} transitions (batch_size)")
    if settings.agent.get("ou_theta") == "auto" and isinstance(noise := run.agent.explorer, Noise):
        console.say(
            f"noise        {'white' if noise.theta.min() == 1 else 'pink'} (agent.ou_theta)"
        )
    console.say(f"targets      {_targets(run)}")
    console.say(f"schedules    {settings.schedule_steps:,} steps long (schedule_steps)")
    console.say(f"engine       {run.agent.engine} on {settings.device}{reason}")
    console.say(f"folder       {folder}")
    for note in chain(_preset_notes(run), _agent_notes(run), _env_notes(run), _memory_notes(run)):
        console.say(f"Note: {note}")


def _targets(run: Run) -> str:
    words = f"{run.n_step}-step returns"
    if run.settings.n_step == "auto" and run.n_step > 1:
        when = "in time, or " * run.shortens_returns
        words += f", falling to 1 {when}after a rare heavy penalty"
    words += " (n_step)"
    if run.settings.agent.get("bootstrap") == "auto":
        words += "; the critics' mean until an episode terminates (agent.bootstrap)"
    return words


def warn_of_long_work(run: Run, say: Callable[[str], object]) -> None:
    """Name a setting that would keep even a fast machine busy for more than a day."""
    settings, options = run.settings, run.settings.eval
    rounds = max(0, settings.steps - settings.warmup) // settings.train_every
    updates = rounds * settings.updates_per_train
    if settings.updates_per_train > 1 and updates > _UPDATES_A_DAY:
        say(
            f"Warning: updates_per_train={settings.updates_per_train} makes {updates:,} updates, "
            f"which would take {_in_words(updates / _UPDATES_A_DAY)} or more."
        )
    every = 0 if options.every == "auto" else options.every  # That leaves out long evaluations.
    evaluations = -(-settings.steps // (every or settings.steps))
    lengths = sum(
        min(time_limit(env.env) or options.max_steps, options.time_limit or math.inf)
        for env in run.eval_envs.values()
    )
    if (steps := evaluations * options.episodes * lengths) > _STEPS_A_DAY:
        say(
            f"Warning: eval.episodes={options.episodes} with eval.every={options.every} makes up "
            f"to {steps:,} steps of evaluation, which could take {_in_words(steps / _STEPS_A_DAY)}."
        )


def _in_words(days: float) -> str:
    return f"{days / 365:,.0f} years" if days >= 730 else f"{days:.1f} days"


def _preset_notes(run: Run) -> Iterator[str]:
    env, agent = run.settings.choices["env"], run.settings.choices["agent"]
    tuned = [] if _is_from_logs(run) else catalog.tuned_agents(env)
    if tuned and run.agent.options.recurrent:
        yield f"agent.recurrent=true has settings of its own, in place of those tuned for {env}."
    elif (
        tuned
        and agent in {*catalog.names("agent")} - {*tuned}
        and env not in catalog.names("tuned")
    ):
        others = " and ".join(f"agent={name}" for name in tuned)
        yield f"{env} has tuned settings for {others}, but not for {agent}."


def _is_from_logs(run: Run) -> bool:
    return run.settings.offline or run.settings.constraint.reach is not None


def _agent_notes(run: Run) -> Iterator[str]:
    options, policy = run.agent.options, run.agent.policy
    if options.scale_obs and options.normalize_obs:
        yield "agent.scale_obs has no effect beside agent.normalize_obs=true."
    elif options.scale_obs and not any(part.is_scaled for part in policy.encode.vectors):
        yield "agent.scale_obs has no effect, because no observation is a float with finite bounds."
    for key in ("lr", "sigma", "epsilon"):
        first, last = (getattr(options, name, None) for name in (key, f"{key}_final"))
        if isinstance(first, float) and isinstance(last, float) and first < last:
            yield (
                f"agent.{key} will rise from {first:g} to {last:g}. To keep it low, set "
                f"agent.{key}_final too."
            )
    if not _can_be_rebuilt(policy):
        yield (
            "this agent makes its policy with code of its own. To load it from Python, use "
            "load_policy(run, rebuild=True)."
        )


def _can_be_rebuilt(policy: Policy) -> bool:
    """Whether the saved policy acts as the live one does."""
    try:
        Policy.from_state(policy.state(), policy.spec.body)
    except OtherNetworkError:
        return False
    return True


def _env_notes(run: Run) -> Iterator[str]:
    normalizers = run.normalizers
    if run.settings.env.id.endswith(FROM_PYTHON):
        yield (
            "this environment cannot be imported by name. To resume or evaluate the run, pass it "
            "again from Python."
        )
    if run.form.mask_size:
        yield "the environment gives action masks, which are obeyed unless env.action_mask=false."
    if normalizers:
        yield (
            f"the statistics of normalizing wrappers stop moving after {SETTLED} steps, so that "
            "the replay buffer stays true."
        )
    if normalizers.of_observations:
        why = "the saved policy takes raw observations" if run.recipe else NEEDS_WRAPPERS
        yield f"{why}. In an environment with those wrappers, use load_policy(run).for_env(env)."
    if normalizers.of_rewards:
        yield "returns and scores are in the environment's own reward, before NormalizeReward."
    yield from _unused_frames(run)


def _unused_frames(run: Run) -> Iterator[str]:
    env = run.settings.env
    if env.frames == 1:
        return
    stacks = "It stacks nothing itself: env.stack does." * (env.stack == 1)
    if "frames" not in run.settings.memory.storage:
        yield (
            f"env.frames={env.frames} has no effect with this storage, which holds every stack "
            f"whole. memory/storage=shared holds each frame once. {stacks}".strip()
        )
    elif stacks and len(run.form.raw_space.shape or ()) == 1:
        yield f"env.frames={env.frames} only tells the storage of an existing stack. {stacks}"


def _memory_notes(run: Run) -> Iterator[str]:
    settings, memory = run.settings, next(iter(run.memories.own.values()))
    if settings.memory.capacity < (wanted := settings.wanted_capacity or 0):
        yield (
            f"a buffer for all {wanted:,} steps would take too much of the RAM, so it holds "
            f"{settings.memory.capacity:,}. To choose another size, set memory.capacity."
        )
    if settings.steps > settings.schedule_steps:
        yield (
            f"steps={settings.steps} goes beyond this run's schedules, which end by step "
            f"{settings.schedule_steps:,}. An extended run or sweep keeps its schedules, so "
            f"a new run with schedule_steps={settings.steps} may learn more."
        )
    arrivals = 0 if settings.offline else settings.steps
    arrivals += 0 if settings.load_buffer_share else run.progress.preloaded
    if type(memory.retention) is not Fifo and arrivals <= memory.capacity:
        yield (
            f"this memory will never forget anything in {settings.steps:,} steps, so its "
            f"retention rule has no effect. Try memory.capacity={max(1, arrivals // 4)}."
        )
