"""From an environment's observations to what a network reads."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, MultiBinary

from ...common.nested import LEGAL, Route, batch_length, list_parts, part_at
from ...common.spaces import integer_range
from ...common.state import State
from .choices import Choices
from .statistics import Background, Readings
from .units import centre_and_radius, is_bounded, to_unit

MIN_IMAGE_SIDE = 8

Encoded = Any
"""One array. With an image among other parts, a tuple: the vector, and then each image."""


class Vector:
    """A part that is no image. Discrete values become one-hot, and other arrays flat float32.

    Unless they are normalized, bytes are divided by their upper bound, and with `scale` each float
    that has finite bounds is mapped to -1..1.
    """

    def __init__(self, route: Route, space: Space[Any], scale: bool) -> None:
        self.route, self.space = route, space
        self.size = math.prod(space.shape or ())
        self.offsets: np.ndarray | None = None
        self.affine: tuple[np.ndarray, np.ndarray] | None = None
        self.readings: Readings | None = None
        self.is_scaled = False
        if isinstance(space, Box):
            if space.dtype == np.uint8:
                peak = np.full(self.size, max(1, space.high.max()), np.float32)
                self.affine = np.zeros_like(peak), peak
            elif scale:
                self.affine, self.is_scaled = centre_and_radius(space), any(is_bounded(space))
        elif not isinstance(space, MultiBinary):
            low, high = (bound.reshape(-1) for bound in integer_range(space))
            ends = np.cumsum(high - low + 1)
            self.offsets, self.size = ends - 1 - high, int(ends[-1])

    def normalize(self) -> None:
        if isinstance(self.space, Box) and self.space.dtype != bool:
            self.readings = Readings(self.size)

    def observe(self, obs: np.ndarray) -> None:
        if self.readings is not None:
            self.readings.add(_rows(obs))

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        if self.readings is not None:
            return self.readings.normalize(_rows(obs))
        if self.offsets is not None:
            one_hot = np.zeros((len(obs), self.size), np.float32)
            one_hot[np.arange(len(obs))[:, None], obs.reshape(len(obs), -1) + self.offsets] = 1
            return one_hot
        return _rows(obs) if self.affine is None else to_unit(_rows(obs), *self.affine)


class Image:
    """A part that gets convolutions, channels first. Bytes stay bytes, also on the way to a GPU.

    To normalize, dim bytes are multiplied to fill their range, and other numbers are treated as
    readings with one mean and spread for each channel.
    """

    def __init__(self, route: Route, space: Box, shape: tuple[int, int, int]) -> None:
        self.route, self.space, self.shape = route, space, shape
        self.peak = max(1.0, float(space.high.max())) if space.dtype == np.uint8 else 1.0
        """What the network divides it by."""
        self.channels_last = len(space.shape) > 2 and space.shape[-3] > space.shape[-1]
        self.readings: Readings | None = None
        self.brightest: int | None = None
        self.background: Background | None = None

    def subtract_background(self) -> None:
        if self.space.dtype != np.uint8:
            raise ValueError(f"subtract_background needs images of bytes, not {self.space.dtype}")
        self.background = Background(self.shape)
        self.peak /= 4  # Differences are smaller than the pixels themselves.

    def normalize(self) -> None:
        if self.space.dtype == np.uint8:
            self.brightest = 0 if self.background is None else None
        elif self.space.dtype != bool:
            self.readings = Readings(self.shape[0])

    @property
    def gain(self) -> int:
        return max(1, int(self.peak) // self.brightest) if self.brightest else 1

    def observe(self, obs: np.ndarray) -> None:
        if self.background is not None:
            self.background.add(self._arranged(obs))
        elif self.brightest is not None:
            self.brightest = max(self.brightest, int(obs.max()))
        elif self.readings is not None:
            self.readings.add(self._pixels(self._arranged(obs)))

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        images = self._arranged(obs)
        if self.background is not None:
            return self.background.subtract(images)
        if self.readings is not None:
            pixels = self.readings.normalize(self._pixels(images))
            return pixels.reshape(len(obs), *self.shape[1:], -1).transpose(0, 3, 1, 2)
        if (gain := self.gain) > 1:
            return np.asarray(np.minimum(images, int(self.peak) // gain) * gain)
        return images

    def _arranged(self, obs: np.ndarray) -> np.ndarray:
        return (np.moveaxis(obs, -1, -3) if self.channels_last else obs).reshape(-1, *self.shape)

    def _pixels(self, images: np.ndarray) -> np.ndarray:
        return _rows(images.transpose(0, 2, 3, 1).reshape(-1, self.shape[0]))


class Encoder:
    """Turns a batch of observations into a network's input.

    All parts that are no images are joined into one vector of `size` numbers. It goes on with
    `mask_size` more, which say which of the `choices` are legal, and are not learned from.
    """

    def __init__(
        self, space: Space[Any], scale: bool, choices: Choices | None = None, stacks: bool = False
    ) -> None:
        self.choices, self.is_normalized = choices, False
        self.has_mask = choices is not None and isinstance(space, Dict) and LEGAL in space.spaces
        self.vectors: list[Vector] = []
        self.images: list[Image] = []
        for route, part in list_parts(space):
            if shape := image_shape(part, stacks):
                self.images.append(Image(route, part, shape))
            elif not (self.has_mask and route == (LEGAL,)):
                self.vectors.append(Vector(route, part, scale))
        self.parts: list[Vector | Image] = [*self.vectors, *self.images]
        self.size, self.mask_size = sum(vector.size for vector in self.vectors), 0
        if choices is not None and (self.has_mask or choices.is_ragged):
            self.mask_size = choices.branches * choices.width
        self.image = self.images[0].shape if self.images else None
        """(channels, height, width) of the first image."""
        self.peak = self.images[0].peak if self.images else 1.0
        self._is_plain = [part.route for part in self.parts] == [()] and not self.mask_size

    def __call__(self, obs: Any) -> Encoded:
        if self._is_plain:
            return self.parts[0](obs)
        columns = [vector(part_at(obs, vector.route)) for vector in self.vectors]
        columns += [self.legal(obs)] if self.mask_size else []
        found = [np.concatenate(columns, axis=1)] if columns else []
        found += [image(part_at(obs, image.route)) for image in self.images]
        return found[0] if len(found) == 1 else tuple(found)

    def legal(self, obs: Any) -> np.ndarray:
        """(n, `mask_size`)."""
        assert self.choices is not None
        if self.has_mask:
            return self.choices.legal(obs[LEGAL])
        return self.choices.all_legal(batch_length(obs))

    def subtract_background(self) -> None:
        """Call this before a network is made, since it changes the images' `peak`."""
        if not self.images:
            raise ValueError("subtract_background is set, but the observation has no image")
        for image in self.images:
            image.subtract_background()

    def normalize(self) -> None:
        """From now on, use the statistics of what `observe` is shown."""
        self.is_normalized = True
        for part in self.parts:
            part.normalize()
        goals = [x for x in self.vectors if x.route in (("achieved_goal",), ("desired_goal",))]
        # Hindsight puts one in the other's place, so a goal that never moves must not become 0.
        if len(goals) == 2 and goals[0].size == goals[1].size and all(x.readings for x in goals):
            goals[1].readings = goals[0].readings

    def observe(self, obs: Any) -> None:
        for part in self.parts:
            part.observe(part_at(obs, part.route) if part.route else obs)

    def state(self) -> State:
        readings = [part.readings.state() for part in self.parts if part.readings is not None]
        state: State = {"readings": readings, "brightest": [x.brightest for x in self.images]}
        backgrounds = [x.background.state() for x in self.images if x.background is not None]
        return state | ({"backgrounds": backgrounds} if backgrounds else {})

    def restore(self, state: State) -> None:
        ours = [part.readings for part in self.parts if part.readings is not None]
        for readings, saved in zip(ours, state["readings"], strict=True):
            readings.restore(saved)
        for image, brightest in zip(self.images, state["brightest"], strict=True):
            image.brightest = None if brightest is None else int(brightest)
        backgrounds = [x.background for x in self.images if x.background is not None]
        for background, saved in zip(backgrounds, state.get("backgrounds", []), strict=True):
            background.restore(saved)


def count_rows(inputs: Encoded) -> int:
    return len(inputs[0] if type(inputs) is tuple else inputs)


def image_shape(space: Space[Any], stacks: bool) -> tuple[int, int, int] | None:
    """An image is a Box of three axes, channels on the shorter end, or of two axes of bytes.

    With `stacks`, a fourth axis before those three counts frames, which become more channels.
    """
    if not isinstance(space, Box):
        return None
    if len(space.shape) == 2 and space.dtype == np.uint8:
        channels, (height, width) = 1, space.shape
    elif len(space.shape) not in ((3, 4) if stacks else (3,)):
        return None
    elif space.shape[-3] <= space.shape[-1]:
        channels, height, width = space.shape[-3:]
    else:
        height, width, channels = space.shape[-3:]
    channels *= math.prod(space.shape[:-3])
    return (channels, height, width) if min(height, width) >= MIN_IMAGE_SIDE else None


def _rows(obs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(obs if obs.ndim == 2 else obs.reshape(len(obs), -1), np.float32)
