"""Opening a run's environments, and agreeing on what they observe."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from gymnasium import Env

from ...common.errors import UsageError
from ...common.spaces import build_space
from ...common.state import State
from ..settings.schema import EnvSettings, Settings
from ..settings.trust import named_modules
from .action_format import ActionFormat
from .adapter import Adapter
from .episodes import Episodes
from .failures import Failures, attempt
from .normalizers import Normalizers
from .observation_format import ObservationFormat
from .python_envs import ENV_SOURCE, FROM_PYTHON
from .remote import connected
from .workers import LocalWorkers, ProcessWorkers, Workers
from .wrappers import stacked_space

_ONE_INSTANCE = "If there can be only one, add eval.share_env=true"


class EvalEnvs(dict[str, Adapter]):
    """An instance of each domain, by its name, to evaluate in and to read the spaces from."""

    def __init__(self, is_separate: bool) -> None:
        self._is_separate = is_separate
        self._states: dict[str, Any] = {}
        self.like_training: dict[str, Adapter] = self
        """Instances without `eval.kwargs`, for the rewards and the time limit of training."""
        self.workers: Workers | None = None
        """More instances, where the training ones are, to play several episodes at once."""

    def remember(self) -> None:
        """Keep their `state()` after a whole evaluation, since an interrupted one is repeated."""
        if self._is_separate:
            self._states = {name: env.carryover.state() for name, env in self.items()}

    def state(self) -> State:
        return self._states

    def restore(self, state: State) -> None:
        self._states = state
        for name in state if self._is_separate else ():
            self[name].carryover.restore(state[name])


class Formats(NamedTuple):
    """What a run takes from an `Adapter`, where it has none."""

    form: ObservationFormat
    actions: ActionFormat
    normalizers: Normalizers


def logged_formats(settings: Settings) -> Formats | None:
    if settings.logged is None or (spaces := settings.logged.spaces) is None:
        return None
    env, observation = settings.env, build_space(spaces.observation)
    if env.stack not in (1, spaces.stack):
        if spaces.stack > 1:
            raise UsageError(f"env.stack={env.stack}, but load_buffer has stacks of {spaces.stack}")
        observation = stacked_space(observation, env.stack)
    form = ObservationFormat(observation, env.flatten, spaces.mask_size, env.float64)
    return Formats(form, ActionFormat(build_space(spaces.action)), Normalizers(Env()))


def open_environments(
    settings: Settings, failures: Failures, stack: contextlib.ExitStack
) -> tuple[Episodes, EvalEnvs]:
    if settings.has_no_env:
        return Episodes(settings, failures, LocalWorkers), EvalEnvs(is_separate=False)
    _check_source(settings)
    variants, options = settings.environments(), settings.eval
    kind: Callable[..., Workers] = ProcessWorkers if settings.subprocesses else LocalWorkers
    envs = EvalEnvs(is_separate=bool(options.episodes) and not settings.shares_env)
    if settings.shares_env or not (
        options.episodes or settings.steps_elsewhere or settings.offline
    ):
        episodes = stack.enter_context(contextlib.closing(Episodes(settings, failures, kind)))
        envs.update(zip(variants, _local_adapters(episodes), strict=True))
        masked = _agree(settings, envs, failures)
    else:
        with contextlib.ExitStack() as briefly:
            keeper = stack if options.episodes else briefly
            if options.kwargs:
                envs.like_training = _open(
                    variants, stack if settings.memory.hindsight else briefly
                )
                envs.update(_open_with_eval_kwargs(settings, keeper, envs.like_training))
            else:
                envs.update(_open(variants, keeper))
            masked = _agree(settings, envs, failures)
        if settings.remote is not None:  # Only now, since this sends what has been imported.
            modules = named_modules(settings, ("env", "domains"))
            kind = stack.enter_context(connected(settings.remote, modules))
        episodes = _second_instance(settings, failures, kind)
        stack.callback(episodes.close)
        if settings.steps_elsewhere and settings.num_envs > 1:
            evaluated = [*settings.environments(evaluating=True).values()]
            envs.workers = kind(evaluated, [None] * settings.num_envs)
            stack.callback(envs.workers.close)
        training = {id(adapter.env.unwrapped) for adapter in _local_adapters(episodes)}
        if any(id(adapter.env.unwrapped) in training for adapter in envs.values()):
            raise UsageError(
                f"evaluation would move the instance that is training. {_ONE_INSTANCE}"
            )
    episodes.masked = masked
    episodes.first_statistics = next(iter(envs.values())).normalizers.state()
    if settings.offline and episodes.first_statistics:
        raise UsageError("normalizing wrappers learn nothing with offline=true: leave them out")
    for env in envs.values() if masked else ():
        env.use_masks()
    return episodes, envs


def _open(variants: dict[str, EnvSettings], stack: contextlib.ExitStack) -> dict[str, Adapter]:
    return {k: stack.enter_context(contextlib.closing(Adapter(x))) for k, x in variants.items()}


def _open_with_eval_kwargs(
    settings: Settings, stack: contextlib.ExitStack, like_training: dict[str, Adapter]
) -> dict[str, Adapter]:
    try:
        envs = _open(settings.environments(evaluating=True), stack)
    except UsageError as error:
        raise UsageError(f"with eval.kwargs laid over it, {error}") from error
    for name, env in envs.items():
        _check_alike("eval.kwargs", {"training": like_training[name], "evaluation": env})
    return envs


def _second_instance(
    settings: Settings, failures: Failures, kind: Callable[..., Workers]
) -> Episodes:
    try:
        return Episodes(settings, failures, kind)
    except Exception as error:
        if isinstance(error, UsageError) or settings.render:
            raise
        problem = f"a second instance of {settings.env.id} could not be opened: {error!r}"
        raise UsageError(f"{problem}. {_ONE_INSTANCE}") from error


def _local_adapters(episodes: Episodes) -> list[Adapter]:
    workers = episodes.workers
    return (
        workers.workers[0].adapters if isinstance(workers, LocalWorkers) and episodes.count else []
    )


def _agree(settings: Settings, envs: EvalEnvs, failures: Failures) -> bool:
    """Refuse domains that differ, and return whether observations come with action masks."""
    _check_alike("domains", envs)
    every = dict.fromkeys([*envs.like_training.values(), *envs.values()])
    return settings.env.action_mask is True or any(_offers_masks(env, failures) for env in every)


def _check_alike(key: str, envs: dict[str, Adapter]) -> None:
    """Refuse environments in which one policy cannot act."""
    (first_name, first), *others = envs.items()
    for name, env in others:
        for kind in ("observation_space", "action_space"):
            ours, theirs = (getattr(adapter.env, kind, None) for adapter in (first, env))
            if ours != theirs:
                raise UsageError(
                    f"{key} need equal spaces, but the {kind.replace('_', ' ')} of {first_name} "
                    f"is {ours}, and that of {name} is {theirs}"
                )
        if not env.normalizers.fit(first.normalizers.state()):
            raise UsageError(
                f"{key}: {first_name} and {name} share their statistics, so they need the same "
                "normalizing wrappers"
            )


def _offers_masks(env: Adapter, failures: Failures) -> bool:
    seeds = itertools.count()
    while isinstance(found := attempt(env.offers_masks, next(seeds)), Exception):
        failures.tolerate(found)
    return found


def _check_source(settings: Settings) -> None:
    if not settings.env.id.endswith(FROM_PYTHON):
        return
    if settings.steps_elsewhere:
        key = "subprocesses=true" if settings.remote is None else "remote="
        raise UsageError(f"{key} needs an environment that can be imported by name")
    current = ENV_SOURCE.get()
    if current and isinstance(current.source, Env) and settings.domains.variants:
        raise UsageError("one instance cannot be several domains. Pass its class, or a function")
