"""The training loop: `act` begins a step, `store` keeps its result, and `learn` updates."""

import math
import time
from typing import Any

import numpy as np

from ..common.errors import DivergedError, RunError
from ..memory import Batch, Sequences
from .envs.episodes import Step
from .envs.observation_format import as_batch
from .replay.diagnostics import effective_share
from .run import Run
from .signals import Stop


def train_until(run: Run, last_step: int, stop: Stop, deadline: float) -> None:
    """Take whole steps until `last_step` is reached, a signal comes, or `deadline` has passed."""
    progress, online, overlaps = run.progress, not run.settings.offline, run.settings.overlaps
    while progress.step < last_step and stop.signal is None:
        step = progress.step + run.settings.num_envs
        updates = _updates_due(run, step)
        obs = act(run) if online else None
        if overlaps and run.episodes.unplayed is None:  # A step that is resumed has had them.
            _run_updates(run, updates)
        if online:
            store(run, obs)
        advance(run, step)
        if not overlaps:
            _run_updates(run, updates)
        if time.monotonic() > deadline:
            return


def act(run: Run) -> Any:
    """Send each environment an action, and return the observations that it was chosen for."""
    agent, episodes, obs = run.agent, run.episodes, run.episodes.obs
    if episodes.unplayed is not None:  # The run stopped in the middle of this step.
        episodes.send(episodes.unplayed)
    elif run.progress.step < run.warmup:
        episodes.send(agent.act_in_warmup(obs))
    else:
        episodes.send(agent.act(obs))
    return obs


def store(run: Run, obs: Any) -> None:
    """Wait for the environments' steps, and store the transitions in the replay buffer."""
    agent, episodes = run.agent, run.episodes
    steps, ended = episodes.receive()
    rewards = [step.reward for step in steps if step is not None]
    agent.update_statistics(obs, rewards, run.settings.reward_clip)
    for stream, step in enumerate(steps):
        if step is not None:
            error = _first_td_error(run, step) if run.prioritizes_new_steps else None
            run.memory.add(*step, stream, error, episodes.extras[stream])
    for stream, episode in ended.items():
        if steps[stream] is None:  # The environment failed.
            truncate(run, stream)
        else:
            agent.end_episode(stream)
            run.board.add_episode(episodes.taken, episodes.describe(stream, episode))


def truncate(run: Run, stream: int) -> None:
    """Close an abandoned episode at its last stored step, so that the agent bootstraps there."""
    run.memory.end_episode(stream)
    run.agent.end_episode(stream)


def advance(run: Run, step: int) -> None:
    """Set the run's clock, which drives the schedules, the target network and any model."""
    run.progress.step = step
    run.agent.advance(step)
    run.memory.anneal(step, run.settings.steps)
    if run.memories.dyna is not None:
        run.memories.dyna.plan(step)


def learn(run: Run) -> None:
    """Make one gradient update from a sampled batch, and give the memory its TD errors."""
    settings, agent, memory = run.settings, run.agent, run.memory
    n_step = run.n_step
    batch = _sample(run, n_step)
    if settings.memory.hindsight is not None and agent.options.normalize_reward:
        # Relabelled steps earn a goal's reward long before the environment has paid one.
        agent.reward_statistics.widen_scale(batch.reward, n_step)
    td_errors, metrics = agent.update(batch)
    if not math.isfinite(sum(metrics.values())):
        raise diverged(next(f"{k} is {v}" for k, v in metrics.items() if not math.isfinite(v)))
    if settings.priorities.recompute:
        td_errors = _td_errors(run, batch)
    memory.update_priorities(batch.ids.ravel(), td_errors)
    run.progress.updates += 1
    metrics["memory/effective_n_step"] = batch.mean_steps
    if run.progress.updates % 16 == 0:  # Often enough for a mean.
        metrics["memory/effective_sample_size"] = effective_share(batch.weight.ravel())
    run.board.add(metrics)


def diverged(symptom: str) -> RunError:
    return DivergedError(f"{symptom}: learning has diverged. Try a lower agent.lr, or reward_clip")


def _updates_due(run: Run, step: int) -> int:
    every = run.settings.train_every
    rounds = step // every - max(run.progress.step, run.warmup) // every
    return max(0, rounds) * run.settings.updates_per_train


def _run_updates(run: Run, updates: int) -> None:
    if updates and len(run.memory):  # It is empty until a first step has succeeded.
        for _ in range(updates):
            learn(run)


def _sample(run: Run, n_step: int) -> Batch | Sequences:
    size, options = run.batch_size, run.agent.options
    returns = options.gamma, n_step, run.settings.reward_clip
    if not options.recurrent:
        return run.memory.sample(size, *returns)
    length = options.sequence_length
    return run.memory.sample_sequences(size // length, length, options.burn_in, *returns)


def _first_td_error(run: Run, step: Step) -> float:
    """A new transition's one-step TD error."""
    clip = run.settings.reward_clip or math.inf
    reward = min(max(step.reward, -clip), clip)
    discount = 0.0 if step.terminated else run.agent.options.gamma
    columns = (step.obs, step.action, reward, step.next_obs, discount, 1.0, 0)
    return float(_td_errors(run, Batch(*(as_batch([value]) for value in columns)))[0])


def _td_errors(run: Run, batch: Batch | Sequences) -> np.ndarray:
    errors = run.agent.td_errors(batch)
    if not np.isfinite(errors).all():
        raise diverged("a TD error is not finite")
    return errors
