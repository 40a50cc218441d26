"""Relive's own wrappers, and putting on those that `env.wrappers` lists."""

import copy
import inspect
from collections import deque
from collections.abc import Mapping
from types import SimpleNamespace, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten_space

from ...common.errors import RunError, UsageError
from ...common.nested import is_nested, list_parts, map_parts
from ...common.spaces import integer_range
from ..settings.imports import call, find_class
from .observation_format import Observer
from .old_gym import check_reset, check_step

Env = gym.Env[Any, Any]
_KEY, _DOMAIN = "env.wrappers", "domain"


def layers(env: Env) -> list[Any]:
    """The wrappers of `env`, outermost first, and then the environment inside them."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def is_built_in(thing: object) -> bool:
    """Whether the class of `thing` is Gymnasium's or Relive's, rather than a user's."""
    return type(thing).__module__.partition(".")[0] in ("gymnasium", "relive")


def wrap(env: Env, wrapper: str | dict[str, Any]) -> Env:
    """Settings have only lists. A wrapper gets tuples where it asks for them or refuses a list."""
    options = {"_target_": wrapper} if isinstance(wrapper, str) else dict(wrapper)
    cls = find_class(_KEY, str(options.pop("_target_", "")), gym.Wrapper)
    options = with_tuples(cls, options)
    all_tuples = {name: _as_tuple(value) for name, value in options.items()}
    try:
        wrapped: Env = call(_KEY, cls, env, **copy.deepcopy(options))
    except (UsageError, TypeError, ValueError, AssertionError):
        if all_tuples == options:
            raise
        wrapped = call(_KEY, cls, env, **all_tuples)
    return wrapped


def with_tuples(maker: Any, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, with tuples for lists where the annotations or defaults of `maker` have them."""
    parameters, converted = inspect.signature(maker).parameters, dict(options)
    function = inspect.unwrap(maker.__init__ if inspect.isclass(maker) else maker)
    for name in options.keys() & parameters.keys():
        # One by one, since another annotation may name what only a type checker imports.
        annotated = SimpleNamespace(__annotations__={name: parameters[name].annotation})
        try:
            hint = get_type_hints(annotated, getattr(function, "__globals__", {}))[name]
        except (NameError, AttributeError, SyntaxError, TypeError):
            hint = Any
        converted[name] = _as_annotated(options[name], hint)
        if isinstance(parameters[name].default, tuple) and converted[name] == options[name]:
            converted[name] = _as_tuple(options[name])
    return converted


def _as_annotated(value: Any, hint: Any) -> Any:
    kind, args = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        members = [x for x in args if list in (x, get_origin(x))] or args
        return next((x for m in members if (x := _as_annotated(value, m)) != value), value)
    if isinstance(value, Mapping) and len(args) == 2:
        return {key: _as_annotated(item, args[1]) for key, item in value.items()}
    if not isinstance(value, list) or not args:
        return _as_tuple(value) if kind is tuple else value
    hints = args if len(args) == len(value) and ... not in args else args[:1] * len(value)
    return (tuple if kind is tuple else list)(map(_as_annotated, value, hints))


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value


class Conforming(gym.Wrapper[Any, Any, Any, Any]):
    """Gives a home-made environment Gymnasium's interface, before a wrapper trips over it.

    The environment's attributes show through, since the wrapper above may use `self.env.name`.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._refused = refused_reset_arguments(env)

    def reset(self, **kwargs: Any) -> Any:
        accepted = {name: x for name, x in kwargs.items() if name not in self._refused}
        return check_reset(self.env.reset(**accepted))

    def step(self, action: Any) -> Any:
        return check_step(self.env.step(action))

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("env"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_inner = "_refused" in vars(self) and name not in vars(self)
        object.__setattr__(self.env if is_inner else self, name, value)


def refused_reset_arguments(env: Env) -> set[str]:
    """Which of `seed` and `options` the `reset` of `env` does not take."""
    parameters = inspect.signature(env.reset).parameters
    takes_all = any(x.kind is x.VAR_KEYWORD for x in parameters.values())
    return set() if takes_all else {"seed", "options"} - parameters.keys()


class Borrowed(gym.Wrapper[Any, Any, Any, Any]):
    """A caller's instance, which stays open when the run closes its environments."""

    def close(self) -> None:
        pass


class Stacked(gym.ObservationWrapper[Any, Any, Any]):
    """`env.stack`: each part gains a first axis, oldest first, padded with the first frame.

    The values are those of Gymnasium's `FrameStackObservation`. But that keeps no copy of an array
    that the environment reuses, and takes discrete values for measurements.
    """

    def __init__(self, env: Env, count: int) -> None:
        super().__init__(env)
        self.stack_size, self._check = count, Observer(env.observation_space)
        self.observation_space = stacked_space(env.observation_space, count)
        self._frames: deque[Any] = deque(maxlen=count)

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._frames.clear()
        return super().reset(**kwargs)

    def observation(self, observation: Any) -> Any:
        try:
            frame = map_parts(_precise, self._check(observation), observation)
        except ValueError as error:
            raise RunError(f"from the environment, {error}") from error
        self._frames.extend([frame] * (1 if self._frames else self.stack_size))
        return map_parts(lambda *frames: np.array(frames), *self._frames)


def _precise(checked: Any, raw: Any) -> Any:
    """Floats stay as wide as they came, since the run decides what it keeps of them."""
    is_float = np.asarray(checked).dtype.kind == "f"
    return np.array(raw).reshape(np.shape(checked)) if is_float else checked


def stacked_space(space: Any, count: int) -> gym.Space[Any]:
    if isinstance(space, Dict):
        return Dict([(key, stacked_space(part, count)) for key, part in space.items()])
    if isinstance(space, Tuple):
        return Tuple(stacked_space(part, count) for part in space)
    if isinstance(space, MultiBinary):
        return MultiBinary((count, *space.shape))
    bounds = (space.low, space.high) if isinstance(space, Box) else integer_range(space)
    low, high = (np.array([bound] * count) for bound in bounds)
    if isinstance(space, Box):
        return Box(low, high, dtype=low.dtype.type)
    return MultiDiscrete(high - low + 1, space.dtype, start=low)


class Labelled(gym.ObservationWrapper[Any, Any, Any]):
    """`domains.label`: flattens each observation, and appends the domain's one-hot `index`.

    Without `flatten`, one that has parts or several axes keeps them, in a Dict with the `domain`.
    """

    def __init__(
        self, env: Env, index: int, count: int, flatten: bool = True, float64: bool = False
    ):
        super().__init__(env)
        space: Any = env.observation_space
        self._index, self._label = index, np.eye(count, dtype=np.float32)[index]
        self._flattens = flatten or not (is_nested(space) or len(space.shape) > 1)
        self._nests = not isinstance(space, Dict) or _DOMAIN in space.spaces
        if self._flattens:
            self._observe = Observer(space, True, float64)
            flat: Any = flatten_space(Tuple([self._observe.space, Discrete(count)]))
            boxes = (part.low.dtype for _, part in list_parts(space) if isinstance(part, Box))
            dtype: Any = np.result_type(np.float32, *(boxes if float64 else ())).type
            self.observation_space = Box(dtype(flat.low), dtype(flat.high), dtype=dtype)
        else:
            self.observation_space = Dict(list(self._beside(space, Discrete(count)).items()))

    def observation(self, observation: Any) -> Any:
        if not self._flattens:
            return self._beside(observation, self._index)
        flat: Any = gym.spaces.flatten(self._observe.space, self._observe(observation))
        return np.concatenate([flat, self._label], dtype=self.observation_space.dtype)

    def _beside(self, nest: Any, label: Any) -> dict[Any, Any]:
        return ({"observation": nest} if self._nests else dict(nest.items())) | {_DOMAIN: label}
