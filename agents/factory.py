"""Making an agent, and choosing the engine that runs its torch code."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space

from ..common.nested import map_parts
from ..memory import Batch, Sequences
from .agent import Agent
from .networks.policy import sample_observations
from .options import AgentOptions


def build_agent(
    cls: type[Agent[Any]],
    observation_space: Space[Any],
    action_space: Space[Any],
    options: AgentOptions | None = None,
    seed: int | np.random.SeedSequence = 0,
    engine: str = "auto",
    device: str = "cpu",
    batch_size: int = 4,
) -> tuple[Agent[Any], str | None]:
    """The agent, and why `auto` could not take the fused engine, if it could not.

    The update is tried on `batch_size` transitions. Smaller batches run on torch.
    """
    if engine not in ("auto", "fused", "torch"):
        raise ValueError(f"engine must be auto, fused or torch, not {engine!r}")
    agent = cls(observation_space, action_space, options, seed, device)
    if engine == "torch":
        return agent, None
    agent.policy.forward, agent.policy.history_step = agent.forward, agent.history_step
    agent.batch_size = batch_size
    if agent.device.type != "cpu":
        obstacle: str | None = f"the device is {device}"
    else:
        rng = agent.rng.bit_generator.state
        try:
            obstacle = next(filter(None, _obstacles(agent, batch_size)), None)
        except Exception as error:  # It may need a real batch, or a value that `advance` sets.
            obstacle = f"{cls.__name__} fails on a trial batch ({error!r})"
        agent.rng.bit_generator.state = rng
    if obstacle is None:
        agent.torch_engine.fused, agent.torch_engine.strict = True, engine == "fused"
    elif engine == "fused":
        raise ValueError(f"agent.engine=fused is not possible: {obstacle}. Use agent.engine=auto")
    return agent, obstacle


def _obstacles(agent: Agent[Any], rows: int) -> Iterator[str | None]:
    """Try to record each branch of the update, and acting."""
    engine, policy = agent.torch_engine, agent.policy
    first = policy.at_start(sample_observations(policy.observation_space, 1))
    inputs = agent.inputs(_trial_batch(agent, rows))
    extras = agent.improve_extras(len(inputs.reward))

    yield engine.obstacle(policy.outputs, (first,))
    yield engine.obstacle(agent.update_function, (inputs, *extras))
    for at, flag in enumerate(extras):
        if isinstance(flag, bool):
            yield engine.obstacle(
                agent.update_function, (inputs, *extras[:at], not flag, *extras[at + 1 :])
            )
    # Code that reads the step or the learning rate is found now, and not after the first step.
    present = agent.step, agent.lr
    agent.step, agent.lr = 1, agent.lr if agent.options.lr_final is None else agent.lr / 2
    later = engine.obstacle(agent.update_function, (inputs, *extras))
    agent.step, agent.lr = present
    yield later


def _trial_batch(agent: Agent[Any], rows: int) -> Batch | Sequences:
    policy, length = agent.policy, agent.options.sequence_length
    shape: tuple[int, ...] = (rows,)
    whole_shape = shape
    if agent.options.recurrent:
        count = max(1, rows // length)
        shape, whole_shape = (count, length), (count, agent.options.burn_in + length)
    picks = np.arange(np.prod(whole_shape)).reshape(whole_shape) % 4
    obs = map_parts(lambda part: part[picks], sample_observations(policy.observation_space, 4))
    actions = np.array([copy.deepcopy(policy.action_space).sample()] * 4)[picks]
    ones, ids = np.ones(shape, np.float32), np.arange(np.prod(shape)).reshape(shape)
    if agent.options.recurrent:
        steps = obs, actions, picks, obs, picks == 0
        return Sequences(*steps, ones, ones, ids % length, ones, ids)
    return Batch(obs, actions, ones, obs, ones, ones, ids)
