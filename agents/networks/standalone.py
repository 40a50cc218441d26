"""A policy written in torch alone, so that it can be exported. It mirrors `Policy.__call__`."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from ...common.nested import LEGAL, part_at
from ...common.spaces import integer_range
from .choices import Choices
from .encoder import Image, Vector
from .policy import Policy
from .statistics import GAIN, LIMIT, MEAN, Readings


class Standalone(nn.Module):
    """From each part of a batch of observations, by its route, to the environment's actions."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        encode, choices = policy.encode, policy.choices
        self.network = policy.network
        self.routes = [part.route for part in encode.parts]
        self.vectors = nn.ModuleList(map(_Vector, encode.vectors))
        self.images = nn.ModuleList(map(_Image, encode.images))
        self.legal = _Legal(choices) if choices is not None and encode.mask_size else None
        self.has_mask = encode.has_mask
        self.finish = _Scale(policy.action_space) if choices is None else _Best(choices)

    def forward(self, obs: Any) -> Tensor:
        parts = [part_at(obs, route) for route in self.routes]
        columns = [vector(x) for vector, x in zip(self.vectors, parts, strict=False)]
        if self.legal is not None:
            columns.append(self.legal(obs[LEGAL] if self.has_mask else None, parts[0].shape[0]))
        found = [torch.cat(columns, dim=1)] if columns else []
        found += [
            image(x) for image, x in zip(self.images, parts[len(self.vectors) :], strict=True)
        ]
        actions: Tensor = self.finish(self.network(found[0] if len(found) == 1 else tuple(found)))
        return actions


class Constants(nn.Module):
    """A module whose arrays are written into the exported graph."""

    def keep(self, **arrays: Any) -> None:
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(np.array(array)))

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name)


class OneHot(Constants):
    """Of each number of a Discrete or MultiDiscrete part, side by side."""

    def __init__(self, space: Any) -> None:
        super().__init__()
        ranges = [
            np.arange(a, b + 1) for a, b in zip(*map(np.ravel, integer_range(space)), strict=True)
        ]
        source = np.repeat(np.arange(len(ranges)), [len(values) for values in ranges])
        self.keep(source=source, values=np.concatenate(ranges))

    def forward(self, x: Tensor) -> Tensor:
        hot: Tensor = rows(x.long()).index_select(1, self.source) == self.values
        return hot.float()


def rows(x: Tensor) -> Tensor:
    return x.flatten(1) if x.ndim > 1 else x[:, None]


class _Normalize(Constants):
    def __init__(self, readings: Readings, *trailing: int) -> None:
        super().__init__()
        mean, gain = (readings.table[row].reshape(-1, *trailing) for row in (MEAN, GAIN))
        self.keep(mean=mean, gain=gain)

    def forward(self, x: Tensor) -> Tensor:
        normal: Tensor = (x.float().double() - self.mean) * self.gain
        return normal.float().clamp(-LIMIT, LIMIT)


class _Vector(Constants):
    def __init__(self, part: Vector) -> None:
        super().__init__()
        self.convert: nn.Module | None = None
        if part.readings is not None:
            self.convert = _Normalize(part.readings)
        elif part.offsets is not None:
            self.convert = OneHot(part.space)
        centre, radius = part.affine or np.float32([0, 1])  # type: ignore[arg-type, misc]
        self.keep(centre=centre, radius=radius)

    def forward(self, x: Tensor) -> Any:
        if self.convert is not None:
            return self.convert(rows(x))
        return (rows(x).float() - self.centre) / self.radius


class _Image(Constants):
    def __init__(self, part: Image) -> None:
        super().__init__()
        self.shape, self.channels_last = part.shape, part.channels_last
        self.gain, self.peak = part.gain, int(part.peak)
        self.normalize = None if part.readings is None else _Normalize(part.readings, 1, 1)
        self.has_background = part.background is not None
        if part.background is not None:
            self.keep(background=part.background.mean.astype(np.float32))

    def forward(self, x: Tensor) -> Any:
        x = x.float()
        x = (x.movedim(-1, -3) if self.channels_last else x).reshape(-1, *self.shape)
        if self.has_background:
            return (x - self.background).abs()
        if self.normalize is not None:
            return self.normalize(x)
        return x.clamp(max=self.peak // self.gain) * self.gain if self.gain > 1 else x


class _Legal(Constants):
    """As `Choices.legal`, through matrices of zeros and ones."""

    def __init__(self, choices: Choices) -> None:
        super().__init__()
        sizes = choices.sizes
        dimension = np.repeat(np.arange(len(sizes)), sizes)
        starts = np.cumsum(sizes) - sizes
        if choices.is_listed:
            needs = choices.digits() + starts
        else:
            picks = np.arange(choices.width)
            needs = np.where(picks < sizes[:, None], starts[:, None] + picks, -1).reshape(-1, 1)
        self.needed = needs.shape[1]
        """How many of a mask's truths each output needs."""
        self.keep(
            dimension=dimension,
            belongs=np.eye(len(sizes), dtype=np.float32)[dimension],
            needs=(needs.T[:, None] == np.arange(sizes.sum())[:, None]).sum(0, np.float32),
            every=choices.all_legal(1),
        )

    def forward(self, mask: Tensor | None, count: int) -> Any:
        if mask is None:
            return self.every.expand(count, -1)
        allowed = (mask.float() != 0).float()
        has_none = ((allowed @ self.belongs) == 0).float().index_select(1, self.dimension)
        return ((allowed + has_none) @ self.needs >= self.needed).float()


class _Best(Constants):
    def __init__(self, choices: Choices) -> None:
        super().__init__()
        self.branches, self.width = choices.branches, choices.width
        self.is_listed, self.shape = choices.is_listed, choices.space.shape
        self.dtype = _torch_type(choices.space.dtype)
        self.keep(low=choices.low, digits=choices.digits() if choices.is_listed else 0)

    def forward(self, outputs: Tensor) -> Any:
        index = outputs.reshape(-1, self.branches, self.width).argmax(2)
        digits = self.digits.index_select(0, index[:, 0]) if self.is_listed else index
        return (digits + self.low).reshape(-1, *self.shape).to(self.dtype)


class _Scale(Constants):
    def __init__(self, space: Any) -> None:
        super().__init__()
        assert isinstance(space, Box)
        self.shape, self.size, self.dtype = space.shape, space.low.size, _torch_type(space.dtype)
        self.keep(low=space.low.ravel().astype(float), high=space.high.ravel().astype(float))

    def forward(self, outputs: Tensor) -> Tensor:
        unit = outputs[:, : self.size].tanh().double()
        actions = self.low + (unit + 1) / 2 * (self.high - self.low)
        actions = torch.minimum(torch.maximum(actions, self.low), self.high)
        actions = actions if self.dtype.is_floating_point else actions.round()
        return torch.reshape(actions, (-1, *self.shape)).to(self.dtype)


def _torch_type(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype
