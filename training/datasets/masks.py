"""Action masks in other tools' data: as `info["action_mask"]`, which is about a step's outcome."""

import numpy as np
from gymnasium.spaces import MultiBinary

from ...memory import Memory
from ..envs.masks import KEY
from ..envs.observation_format import Form
from .steps import Spaces, Steps


def outside_spaces(form: Form, like: Memory) -> Spaces:
    """Those of a file with the environment's own observations. It may lack the masks."""
    apart = form.mask_size and not form.reads_own_mask
    masks = {KEY: MultiBinary(form.mask_size)} if apart else {}
    return Spaces(form.raw_space, like.action_space, like.extras | masks, optional=[*masks])


def take_apart(steps: Steps, stored: Spaces, form: Form, outside: Spaces) -> Steps:
    """Steps as a run stores them, in the `outside` spaces."""
    count, packed = len(steps.reward), []
    for column in (steps.obs, steps.next_obs):
        raw, masks = form.split(stored.fields.obs.unpack(column))
        packed.append(outside.fields.obs.many(raw, (count,)))
    extras = stored.unpack_extras(steps) | dict.fromkeys(outside.optional, masks)
    return steps._replace(
        obs=packed[0], next_obs=packed[1], extras=outside.pack_extras(extras, count)
    )


def add_steps(steps: Steps, outside: Spaces, form: Form, memory: Memory) -> None:
    """A step's own mask is that of the step before. An episode's first allows everything."""
    extras, before, after = outside.unpack_extras(steps), None, None
    if outside.optional:
        after = extras.pop(KEY)
        is_first = np.append(True, (steps.terminated | steps.truncated)[:-1])
        before = np.where(is_first[:, None], 1, np.roll(after, 1, axis=0))
    unpack, ends = outside.fields.obs.unpack, (steps.terminated, steps.truncated)
    obs, next_obs = form.join(unpack(steps.obs), before), form.join(unpack(steps.next_obs), after)
    memory.extend(obs, steps.action, steps.reward, next_obs, *ends, extras=extras)
