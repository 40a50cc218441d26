"""A trained policy as one torch module, with a named input for each part of an observation."""

from typing import Any

import torch
from gymnasium.spaces import Dict, Discrete, MultiDiscrete
from torch import Tensor, nn

from ...agents.networks.standalone import Constants, OneHot, Standalone, rows
from ...common.nested import list_parts
from ..checkpoints.trained_policy import TrainedPolicy
from ..envs.masks import KEY

OUTPUT, _WHOLE = "action", "observation"


class Graph(Constants):
    """It mirrors `TrainedPolicy.batch`. The last input is the mask, if that is given apart."""

    def __init__(self, trained: TrainedPolicy) -> None:
        super().__init__()
        form = trained.form
        self.policy, self.form = Standalone(trained.policy), form
        self.routes, spaces = zip(*list_parts(form.raw_space), strict=True)
        self.takes_mask = bool(form.mask_size) and not form.reads_own_mask
        self.normalizes = trained.normalization is not None
        if trained.normalization is not None:
            self.keep(
                **dict(zip(("mean", "std", "low", "high"), trained.normalization, strict=True))
            )
        self.columns = nn.ModuleList(
            OneHot(space) if isinstance(space, Discrete | MultiDiscrete) else nn.Identity()
            for space in (spaces if form.flattens else ())
        )

    def input_names(self) -> list[str]:
        """A Dict's keys, joined by slashes where it is nested. Anything else is `observation`."""
        is_dict = isinstance(self.form.raw_space, Dict) and (OUTPUT,) not in self.routes
        start = () if is_dict else (_WHOLE,)
        names = ["/".join(map(str, (*start, *route))) for route in self.routes]
        return names + [KEY] * self.takes_mask

    def forward(self, *inputs: Tensor) -> Any:
        parts = list(inputs[: len(self.routes)])
        mask = inputs[-1] if self.takes_mask else None
        if self.normalizes:
            normal = (parts[0].double() - self.mean) / self.std
            parts = [torch.minimum(torch.maximum(normal, self.low), self.high)]
        if self.form.reads_own_mask:
            mask = self._own_mask(parts)
        seen: Any = {}
        if self.form.flattens:
            pairs = zip(self.columns, parts, strict=True)
            seen = torch.cat([rows(column(part)).float() for column, part in pairs], dim=1)
        elif self.routes == ((),):
            seen = parts[0]
        else:
            for route, part in zip(self.routes, parts, strict=True):
                nest = seen
                for key in route[:-1]:  # A dict by position serves for a tuple.
                    nest = nest.setdefault(key, {})
                nest[route[-1]] = part
        return self.policy(self.form.assemble(seen, mask))

    def _own_mask(self, parts: list[Tensor]) -> Tensor:
        own = [x for route, x in zip(self.routes, parts, strict=True) if route[0] == KEY]
        is_stack = sum(rows(x).shape[1] for x in own) > self.form.mask_size
        return torch.cat([rows(x[:, -1] if is_stack else x).float() for x in own], dim=1)
