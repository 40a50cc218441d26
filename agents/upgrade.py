"""Converting the agents and policies that earlier releases saved to today's form."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from ..common.state import State


def upgrade_policy(state: State, network: nn.Module | None = None) -> State:
    """With the `network` that is to take the weights, those are converted too."""
    if "spec" in state:
        return state
    statistics = state.get("statistics")
    spec = {
        "body": None,
        **state.get("design", {}),
        "dueling": state["dueling"],
        "gaussian": state.get("gaussian", False),
        "convolve_stacks": state.get("stacks", False),
        "normalize_obs": statistics is not None,
        "channels": "shorter",
    }
    new = {} if network is None else _new_sigmas(network)
    return {
        "fingerprint": None,
        **state,
        "spec": spec,
        "statistics": statistics and _upgrade_encoder(statistics),
        "weights": {name: x.detach().numpy() for name, x in new.items()} | state["weights"],
    }


def upgrade_agent(state: State, agent: Any) -> State:
    """What was not saved then is left as `agent` has it."""
    if "attributes" in state:
        return state
    state = {"updates_made": 0, "attributes": {}, "is_shown_steps": True, **state}
    encoder, rewards = state.get("statistics") or agent.state()["statistics"]
    scale = rewards["squares"] / rewards["sizes"] if rewards["squares"] else 1.0
    rewards = agent.reward_statistics.state() | rewards | {"scale": scale}
    state["statistics"] = [_upgrade_encoder(encoder), rewards]
    for name, learner in agent.learners.items():
        state[name] = learner.state() | state[name]
        if new := _new_sigmas(learner.online):
            is_old = np.concatenate(
                [[key not in new] * x.numel() for key, x in learner.online.named_parameters()]
            )
            for row in ("online", "target", "adam_mean", "adam_square"):
                whole = learner.state()[row].copy()
                whole[is_old], state[name][row] = state[name][row], whole
    space = agent.policy.action_space
    if isinstance(space, Discrete) and "held" in state["explorer"]:  # Actions, and not indices.
        held = [(at, action - int(space.start)) for at, action in state["explorer"]["held"]]
        state["explorer"] = {"held": held}
    return state


def _upgrade_encoder(state: State) -> State:
    """A table's fifth row counted outliers. Now it is their fence, and three more measure them."""
    readings = []
    for saved in state["readings"]:
        table = np.pad(np.reshape(saved["table"], (5, -1)), ((0, 3), (0, 0)))
        table[4] = np.inf
        readings.append({**saved, "table": table, "sampled": 0, "sample": np.zeros(0)})
    return {"backgrounds": [], **state, "readings": readings}


def _new_sigmas(network: nn.Module) -> dict[str, Tensor]:
    """Layers that compute their weights had no noise."""
    return {name: x for name, x in network.named_parameters() if ".added_noise." in name}
