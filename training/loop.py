"""The training loop: `collect` acts and stores, and `learn` samples and updates."""

import math
import time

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
    progress, every = run.progress, run.settings.train_every
    while progress.step < last_step and stop.signal is None:
        learned_to = max(progress.step, run.warmup)
        if not run.settings.offline:
            collect(run)
        advance(run, progress.step + run.settings.num_envs)
        rounds = progress.step // every - learned_to // every
        if rounds > 0 and not len(run.memory):  # Every step so far has failed.
            rounds = 0
        for _ in range(rounds * run.settings.updates_per_train):
            learn(run)
        if time.monotonic() > deadline:
            return


def collect(run: Run) -> None:
    """Take one step in each environment, and store the transitions in the replay buffer."""
    agent, episodes, obs = run.agent, run.episodes, run.episodes.obs
    if episodes.unplayed is not None:  # The run stopped in the middle of this step.
        actions = episodes.unplayed
    elif run.progress.step < run.warmup:
        actions = agent.act_in_warmup(obs)
    else:
        actions = agent.act(obs)

    steps, ended = episodes.step(actions)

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
        agent.reward_statistics.cover(batch.reward, n_step)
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


def _sample(run: Run, n_step: int) -> Batch | Sequences:
    size, options = run.settings.batch_size, run.agent.options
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
