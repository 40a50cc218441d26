"""A trained policy as one torch module, with a named input for each part of an observation."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Dict
from torch import Tensor, nn

from ...agents.networks.encoder import Vector
from ...agents.networks.history import RecurrentState
from ...common.nested import list_parts
from ...memory.fields import Field
from ..checkpoints.trained_policy import TrainedPolicy
from ..envs.masks import KEY

OUTPUT, _WHOLE = "action", "observation"
STATE, NEXT_STATE = "recurrent_state", "next_recurrent_state"


class Graph(nn.Module):
    """`TrainedPolicy.batch` on tensors. After the observation come any mask and any state."""

    def __init__(self, trained: TrainedPolicy) -> None:
        super().__init__()
        self.form = form = trained.form
        self.policy = trained.policy.with_tensors()
        self.network, self.history = self.policy.network, self.policy.history
        self.is_recurrent = self.history is not None
        self.routes, spaces = zip(*list_parts(form.raw_space), strict=True)
        self.takes_mask = bool(form.mask_size) and not form.reads_own_mask
        numbers = trained.normalization
        self.normalization = None if numbers is None else [*torch.tensor(numbers)]
        vectors = [Vector((), space, False, False) for space in spaces if form.flattens]
        self.one_hots = [None if x.offsets is None else x.with_tensors() for x in vectors]
        held = (Field("obs", part, form.float64).dtype for _, part in list_parts(form.space))
        self.dtypes = [torch.float64 if x == np.float64 else torch.float32 for x in held]
        """The precision in which the run stored each part's floats. The raw parts come first."""
        self.action_routes = [route for route, _ in list_parts(trained.action_space)]
        self.action_parts = [
            x._replace(columns=torch.tensor(x.columns), lowest=torch.tensor(x.lowest))
            for x in trained.actions.parts
        ]

    def output_names(self) -> list[str]:
        """The agent's action, any parts of the environment's, such as `action/0`, and any state."""
        parts = ["/".join(map(str, (OUTPUT, *route))) for route in self.action_routes if route]
        return [OUTPUT, *parts] + [NEXT_STATE] * self.is_recurrent

    def input_names(self) -> list[str]:
        """A Dict's keys, joined by slashes where it is nested. Anything else is `observation`."""
        keys = {"/".join(map(str, route)) for route in self.routes}
        taken = self.output_names() + [STATE] * self.is_recurrent
        is_dict = isinstance(self.form.raw_space, Dict) and keys.isdisjoint(taken)
        start = () if is_dict else (_WHOLE,)
        names = ["/".join(map(str, (*start, *route))) for route in self.routes]
        return names + [KEY] * self.takes_mask + [STATE] * self.is_recurrent

    def forward(self, *inputs: Tensor) -> Any:
        parts = [x.float() if x.dtype == torch.uint8 else x for x in inputs[: len(self.routes)]]
        mask = inputs[len(self.routes)] if self.takes_mask else None
        if self.normalization is not None:
            mean, std, low, high = self.normalization
            parts = [((parts[0].double() - mean) / std).clip(low, high)]
        if self.form.reads_own_mask:
            mask = self._own_mask(parts)
        seen: Any = {}
        if self.form.flattens:
            pairs = zip(self.one_hots, parts, strict=True)
            columns = [one_hot(x) if one_hot else _rows(x) for one_hot, x in pairs]
            seen = torch.cat([x.to(self.dtypes[0]) for x in columns], dim=1)
        elif self.routes == ((),):
            seen = _as_stored(parts[0], self.dtypes[0])
        else:
            for route, part, dtype in zip(self.routes, parts, self.dtypes, strict=False):
                nest = seen
                for key in route[:-1]:  # A dict by position serves for a tuple.
                    nest = nest.setdefault(key, {})
                nest[route[-1]] = _as_stored(part, dtype)
        carried = RecurrentState(inputs[-1])
        actions = self.policy.act_recurrently(self.policy, carried, self.form.assemble(seen, mask))
        parts = [x.read(actions).to(getattr(torch, x.dtype)) for x in self.action_parts]
        return actions, *parts, *[carried.state] * self.is_recurrent

    def _own_mask(self, parts: list[Tensor]) -> Tensor:
        own = [x for route, x in zip(self.routes, parts, strict=True) if route[0] == KEY]
        is_stack = sum(_rows(x).shape[1] for x in own) > self.form.mask_size
        return torch.cat([_rows(x[:, -1] if is_stack else x).float() for x in own], dim=1)


def _rows(x: Tensor) -> Tensor:
    return x.reshape(x.shape[0], -1)


def _as_stored(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype) if x.is_floating_point() else x
