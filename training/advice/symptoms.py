"""Signs that learning has gone wrong although nothing has failed, each with a likely cure."""

from collections.abc import Iterator

import numpy as np
from gymnasium.spaces import Dict

from ...memory import Memory
from ...memory.batch import read_transitions
from ...memory.links import NONE, successors
from ..evaluation.rollouts import Limits
from ..logs.board import RECENT
from ..logs.progress import Progress
from ..run import Run
from .action_bounds import wide_bounds
from .hidden_state import PAST, what_history_predicts

_STATES = 128
_LEAST_STEPS = 1000
"""Steps after the warm-up, before which no symptom is reported."""


def symptoms(run: Run) -> Iterator[tuple[str, str]]:
    """Each symptom as a topic and a warning. Looking for them has no side effects."""
    memories = [x for x in run.memories.named.values() if len(x) and not x.imagined]
    if run.progress.step < run.settings.warmup + _LEAST_STEPS or not memories:
        return
    records = np.concatenate(
        [m.table.records[: len(m)][["reward", "terminated"]] for m in memories]
    )
    limit = run.settings.reward_clip or np.inf
    rewards, ends = np.clip(records["reward"], -limit, limit), records["terminated"]
    obs = _some_observations(memories[0])
    relabels = run.settings.memory.hindsight is not None
    if rewards.min() == rewards.max() and not (relabels or (ends.any() and rewards[0])):
        yield "reward", _nothing_to_learn(run, float(rewards[0]))
    elif rewards.any() and not (relabels or getattr(run.agent, "copies", False)):
        yield from _impossible_values(run, run.agent.value(obs), rewards, ends)
    if run.agent.policy.choices is None and not run.agent.options.recurrent:
        yield from _stuck_actions(run, run.agent.policy(obs))
    if run.agent.options.recurrent:
        yield from _broken_episodes(memories[0])
    elif (
        not (relabels or run.memories.dyna)
        and run.settings.env.stack == run.settings.env.frames == 1
    ):
        yield from _hidden_state(run, memories[0])
    if not run.settings.offline:
        if run.agent.policy.choices is None:
            yield from wide_bounds(run.agent.policy, memories[0])
        yield from _collapse(run.progress)
        yield from _needs_exploration(run)


def _some_observations(memory: Memory) -> object:
    slots = np.unique(np.linspace(0, len(memory) - 1, _STATES).astype(np.int64))
    return read_transitions(memory.table, memory.storage, slots).obs


def _nothing_to_learn(run: Run, reward: float) -> str:
    seen = f"every reward in the replay buffer is {reward:g}, and no episode in it has terminated"
    cure = "agent.noise=ou agent.sigma=0.8" if "sigma" in run.settings.agent else "warmup=20000"
    cure = "agent.epsilon_hold=20" if "epsilon_hold" in run.settings.agent else cure
    if isinstance(run.form.raw_space, Dict) and "desired_goal" in run.form.raw_space.spaces:
        cure = "memory=her"
    cure = "columns.terminated" if run.settings.offline else cure
    return (
        f"{seen if reward else 'no reward has been seen in the replay buffer'}, so there is "
        f"nothing to learn from. Try {cure}, or a reward for getting closer"
    )


def _impossible_values(
    run: Run, values: np.ndarray, rewards: np.ndarray, ends: np.ndarray
) -> Iterator[tuple[str, str]]:
    """No return exceeds that of the best reward at every step, and then the best ending."""
    if (gamma := run.agent.options.gamma) == 1:
        return
    low, high = (
        float(end(rewards[~ends], initial=0)) / (1 - gamma) + float(end(rewards[ends], initial=0))
        for end in (np.min, np.max)
    )
    if not low - 2 * (high - low) <= (mean := float(values.mean())) <= high + 2 * (high - low):
        cure = "agent.layer_norm=true, a lower agent.lr, or a lower agent.gamma"
        if run.agent.options.layer_norm:
            cure = "a lower agent.lr or agent.gamma, or agent.weight_decay=0.1"
        possible = f"the rewards allow returns only from {low:.3g} to {high:.3g}"
        yield "values", f"Q values average {mean:.3g}, but {possible}. Try {cure}"


def _stuck_actions(run: Run, actions: np.ndarray) -> Iterator[tuple[str, str]]:
    unit = run.agent.policy.scale.to_unit(actions)
    stuck = np.flatnonzero((unit > 0.98).all(axis=0) | (unit < -0.98).all(axis=0))
    if len(stuck):
        is_sac = run.settings.choices["agent"] == "sac"
        cure = "a lower agent.actor_lr" if is_sac else "a lower agent.actor_lr, or agent=sac"
        which = "the action" if unit.shape[1] == 1 else f"action {', '.join(map(str, stuck))}"
        where = f"{which} is stuck at a bound, whatever the observation"
        yield "actions", f"{where}. Unless that is the best policy, try {cure}"


def _hidden_state(run: Run, memory: Memory) -> Iterator[tuple[str, str]]:
    if what := what_history_predicts(memory, run.agent.policy):
        words = (
            f"the last {PAST} steps predict the {what} far better than the present observation "
            "does, so the task has a delay or a hidden state. Try agent.recurrent=true"
        )
        yield "history", words


def _broken_episodes(memory: Memory) -> Iterator[tuple[str, str]]:
    """Where a step has been forgotten, a recurrent agent's state begins anew."""
    table = memory.table
    unlinked = successors(table.records, table.size, np.arange(table.size)) == NONE
    if (share := float(np.mean(unlinked & ~(table.terminated | table.truncated)))) > 0.1:
        words = (
            f"{share:.0%} of the steps in the replay buffer have lost their successors, so the "
            "agent cannot learn to remember. Try memory/retention=fifo, or a larger memory.capacity"
        )
        yield "history", words


def _collapse(progress: Progress) -> Iterator[tuple[str, str]]:
    """Half of the gain is lost, and that is more than the episodes differ among themselves."""
    if (score := progress.score) is None:
        return
    best, worst = max(progress.eval_curve), min(progress.eval_curve)
    noise = max(2 * float(np.std(progress.eval_returns)), abs(best) / 10)
    if best - score > max((best - worst) / 2, noise):
        fall = f"the score has fallen from {best:.4g} to {score:.4g}"
        yield "score", f"{fall}. Try a lower agent.lr, or use the earlier policy: checkpoint=best"


def _needs_exploration(run: Run) -> Iterator[tuple[str, str]]:
    """The policy alone does far worse than with random actions, as when it walks into a wall."""
    score, options = run.progress.score, run.settings.eval
    if score is None or len(run.board.recent) < RECENT or run.settings.domains.variants:
        return
    if options.kwargs:
        return  # Evaluation has another task.
    returns, lengths = np.transpose(run.board.recent)
    (env,) = run.eval_envs.values()
    if lengths.max() > Limits(options.max_steps, options.time_limit).steps_in(env):
        return  # Evaluation has less time to collect rewards.
    usual = float(returns.mean())
    if usual - score > max(
        2 * returns.std(), 2 * np.std(run.progress.eval_returns), abs(usual) / 10
    ):
        words = (
            f"the policy scores {score:.4g} without exploration, but the last {RECENT} training "
            f"episodes averaged {usual:.4g}, so it may be getting stuck. Try training for longer"
        )
        if run.agent.policy.choices is not None and run.agent.options.gamma > 0.9:
            words += ", or agent.gamma=0.9, which makes a wasted step cost more"
        yield "stuck", words
