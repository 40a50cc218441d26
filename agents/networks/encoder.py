"""From an environment's observations to what a network reads, in training and in an export."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, MultiBinary

from ...common.nested import LEGAL, Route, list_parts, part_at
from ...common.spaces import integer_range
from ...common.state import State
from ..options import AgentOptions
from .arrays import Array, HoldsArrays, astype, exact_rows, namespace, rows
from .choices import Choices
from .spec import PLAIN, NetworkSpec
from .statistics import Background, RunningStats
from .units import centre_and_radius, is_bounded, to_unit

MIN_IMAGE_SIDE = 8

Encoded = Any
"""One array. With an image among other parts, a tuple: the vector, and then each image.

The summary of a recurrent policy's `History` is one more part, at the end."""


class Vector(HoldsArrays):
    """A part that is no image. Discrete values become one-hot, and other arrays flat float32.

    Unless they are normalized, bytes are divided by their upper bound, and with `scale` each float
    that has finite bounds is mapped to -1..1.
    """

    def __init__(self, route: Route, space: Space[Any], scale: bool, normalize: bool) -> None:
        self.route, self.space = route, space
        self.size = self.columns = math.prod(space.shape or ())
        self.offsets: Array = None
        self.affine: Array = None
        self.stats: RunningStats | None = None
        self.is_scaled = False
        if isinstance(space, Box):
            if normalize and space.dtype != bool:
                self.stats = RunningStats(self.size)
            elif space.dtype == np.uint8:
                peak = np.full(self.size, max(1, space.high.max()), np.float32)
                self.affine = np.array([np.zeros_like(peak), peak])
            elif scale:
                self.affine, self.is_scaled = centre_and_radius(space), any(is_bounded(space))
        elif not isinstance(space, MultiBinary):
            low, high = (bound.reshape(-1) for bound in integer_range(space))
            ends = np.cumsum(high - low + 1)
            self.offsets, self.size = ends - 1 - high, int(ends[-1])

    def observe(self, obs: np.ndarray) -> None:
        if self.stats is not None:
            self.stats.add(exact_rows(obs, self.columns))

    def __call__(self, obs: Array) -> Array:
        if self.offsets is not None:
            xp, count = namespace(obs), obs.shape[0]
            one_hot = xp.zeros((count, self.size), dtype=xp.float32)
            one_hot[xp.arange(count)[:, None], rows(obs, self.columns, "int64") + self.offsets] = 1
            return one_hot
        if self.stats is not None:
            return self.stats.normalize(exact_rows(obs, self.columns))
        x = rows(obs, self.columns)
        return x if self.affine is None else to_unit(x, self.affine)


class Image(HoldsArrays):
    """A part that gets convolutions, channels first. Bytes stay bytes, also on the way to a GPU.

    To normalize, dim bytes are multiplied to fill their range, and other numbers get one mean and
    spread for each channel.
    """

    def __init__(self, route: Route, space: Box, spec: NetworkSpec) -> None:
        self.route, self.space = route, space
        self.channels_last, self.shape = _layout(space.shape, spec)
        is_bytes = space.dtype == np.uint8
        self.peak = max(1.0, float(space.high.max())) if is_bytes else 1.0
        """What the network divides it by."""
        self.stats: RunningStats | None = None
        self.brightest: int | None = None
        self.background: Background | None = None
        if spec.subtract_background:
            if not is_bytes:
                raise ValueError(f"subtract_background needs images of bytes, not {space.dtype}")
            self.background = Background(self.shape)
            self.peak /= 4  # Differences are smaller than the pixels themselves.
        elif spec.normalize_obs and is_bytes:
            self.brightest = 0
        elif spec.normalize_obs and space.dtype != bool:
            self.stats = RunningStats(self.shape[0])

    def observe(self, obs: np.ndarray) -> None:
        if self.background is not None:
            self.background.add(self._channels_first(obs))
        elif self.brightest is not None:
            self.brightest = max(self.brightest, int(obs.max()))
        elif self.stats is not None:
            self.stats.add(self._pixels(self._channels_first(obs)))

    def __call__(self, obs: Array) -> Array:
        images = self._channels_first(obs)
        if self.background is not None:
            return self.background.subtract(images)
        if self.stats is not None:
            pixels = self.stats.normalize(self._pixels(images))
            return namespace(obs).moveaxis(pixels.reshape(-1, *self.shape[1:], self.shape[0]), 3, 1)
        if self.brightest and (gain := int(self.peak) // self.brightest) > 1:
            return images.clip(max=int(self.peak) // gain) * gain
        return astype(images, "float32") if images.dtype == namespace(obs).float64 else images

    def _channels_first(self, obs: Array) -> Array:
        images = namespace(obs).moveaxis(obs, -1, -3) if self.channels_last else obs
        return images.reshape(-1, *self.shape)

    def _pixels(self, images: Array) -> Array:
        pixels = namespace(images).moveaxis(images, 1, 3).reshape(-1, self.shape[0])
        return exact_rows(pixels, self.shape[0])


class Encoder(HoldsArrays):
    """Turns a batch of observations into a network's input.

    All parts that are no images are joined into one vector of `size` numbers. It goes on with
    `mask_size` more, which say which of the `choices` are legal, and are not learned from.
    """

    def __init__(
        self,
        space: Space[Any],
        scale: bool,
        choices: Choices | None = None,
        spec: NetworkSpec = PLAIN,
    ) -> None:
        self.choices = choices
        self.has_mask = choices is not None and isinstance(space, Dict) and LEGAL in space.spaces
        self.vectors: list[Vector] = []
        self.images: list[Image] = []
        for route, part in list_parts(space):
            if _is_image(part, spec):
                self.images.append(Image(route, part, spec))
            elif not (self.has_mask and route == (LEGAL,)):
                self.vectors.append(Vector(route, part, scale, spec.normalize_obs))
        for key in ("subtract_background", "convolutions"):
            if getattr(spec, key) and not self.images:
                raise ValueError(f"{key} is set, but the observation has no image")
        self.parts: list[Vector | Image] = [*self.vectors, *self.images]
        self.size, self.mask_size = sum(vector.size for vector in self.vectors), 0
        if choices is not None and (self.has_mask or choices.is_ragged):
            self.mask_size = choices.branches * choices.width
            self._values = int(choices.sizes.sum())
        self.summary_size = 0
        self.summary: Array = None
        """While a recurrent policy chooses actions, its summary of the episodes so far."""
        self._is_one_part = [part.route for part in self.parts] == [()] and not self.mask_size

        goals = [x for x in self.vectors if x.route in (("achieved_goal",), ("desired_goal",))]
        # Hindsight puts one in the other's place, so a goal that never moves must not become 0.
        if len(goals) == 2 and goals[0].size == goals[1].size and all(x.stats for x in goals):
            goals[1].stats = goals[0].stats

    def __call__(self, obs: Any) -> Encoded:
        if self._is_one_part and self.summary is None:
            return self.parts[0](obs)
        columns = [vector(part_at(obs, vector.route)) for vector in self.vectors]
        columns += [self.legal(obs)] if self.mask_size else []
        found = [namespace(columns[0]).concatenate(columns, 1)] if columns else []
        found += [image(part_at(obs, image.route)) for image in self.images]
        found += [] if self.summary is None else [self.summary]
        return found[0] if len(found) == 1 else tuple(found)

    def legal(self, obs: Any) -> Array:
        """(n, `mask_size`): 1 for each output that stands for a legal action."""
        assert self.choices is not None
        if self.has_mask:
            return self.choices.legal(obs[LEGAL])
        part = part_at(obs, self.parts[0].route)
        return self.choices.legal(namespace(part).ones((part.shape[0], self._values)))

    def observe(self, obs: Any) -> None:
        """Count a batch of observations towards the running statistics."""
        for part in self.parts:
            part.observe(part_at(obs, part.route) if part.route else obs)

    def state(self, with_samples: bool = True) -> State:
        """The samples are real observations, which a policy file should not give away."""
        return {
            "readings": [x.stats.state(with_samples) for x in self.parts if x.stats],
            "brightest": [x.brightest for x in self.images],
            "backgrounds": [x.background.state() for x in self.images if x.background],
        }

    def restore(self, state: State) -> None:
        holders = [x.stats for x in self.parts] + [x.background for x in self.images]
        saved = state["readings"] + state["backgrounds"]
        for holder, values in zip(filter(None, holders), saved, strict=True):
            holder.restore(values)
        for image, brightest in zip(self.images, state["brightest"], strict=True):
            image.brightest = None if brightest is None else int(brightest)


def with_summary(obs: Encoded, summary: Array) -> Encoded:
    return *(obs if isinstance(obs, tuple) else [obs]), summary


def count_rows(inputs: Encoded) -> int:
    return len(inputs[0] if type(inputs) is tuple else inputs)


def has_image(space: Space[Any], options: AgentOptions) -> bool:
    spec = NetworkSpec(convolve_stacks=options.convolve_stacks, channels=options.channels)
    return any(_is_image(part, spec) for _, part in list_parts(space))


def _is_image(space: Space[Any], spec: NetworkSpec) -> bool:
    """An image is a Box of three axes, or of two axes of bytes. A stack of frames has one more."""
    if not isinstance(space, Box):
        return False
    fewest, most = 2 if space.dtype == np.uint8 else 3, 4 if spec.convolve_stacks else 3
    if not fewest <= len(space.shape) <= most:
        return False
    return min(_layout(space.shape, spec)[1][1:]) >= MIN_IMAGE_SIDE


def _layout(shape: tuple[int, ...], spec: NetworkSpec) -> tuple[bool, tuple[int, int, int]]:
    """Whether the channels come last, and (channels, height, width). Frames count as channels."""
    if len(shape) == 2:
        return False, (1, shape[0], shape[1])
    *frames, first, middle, last = shape
    if spec.channels == "auto":  # Two equal sides are a square's. Gymnasium puts channels last.
        is_last = first == middle or (middle != last and first >= last)
    else:
        is_last = first > last if spec.channels == "shorter" else spec.channels == "last"
    channels, height, width = (last, first, middle) if is_last else (first, middle, last)
    return is_last, (channels * math.prod(frames), height, width)
