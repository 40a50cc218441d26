"""Opening a run's environments, and agreeing on what they observe."""

import contextlib

from gymnasium import Env

from ...common.errors import UsageError
from ..settings.schema import Settings
from .adapter import Adapter
from .domains import DomainEpisodes
from .episodes import Episodes
from .python_envs import FROM_PYTHON, SUPPLY
from .workers import LocalWorkers, open_adapter

Opened = tuple[Episodes, dict[str, Adapter]]


def open_environments(settings: Settings, stack: contextlib.ExitStack) -> Opened:
    """Those that train, and one of each domain to evaluate in and to read the spaces from."""
    _check_supply(settings)
    kind = DomainEpisodes if settings.domains.variants else Episodes
    variants, options = settings.environments(), settings.eval
    if options.share_env or not (options.episodes or settings.subprocesses):
        episodes = stack.enter_context(contextlib.closing(kind(settings)))
        assert isinstance(episodes.workers, LocalWorkers)
        own = dict(zip(variants, episodes.workers.switches[0].adapters, strict=True))
        return _prepare(episodes, own, _check_alike(settings, own))

    with contextlib.ExitStack() as briefly:
        keeper = stack if options.episodes else briefly
        own = {
            name: keeper.enter_context(contextlib.closing(open_adapter(variant)))
            for name, variant in variants.items()
        }
        masked = _check_alike(settings, own)
    advice = "If there can be only one, add eval.share_env=true"
    try:
        episodes = stack.enter_context(contextlib.closing(kind(settings)))
    except Exception as error:
        if isinstance(error, UsageError) or settings.render:
            raise
        problem = f"a second instance of {settings.env.id} could not be opened: {error!r}"
        raise UsageError(f"{problem}. {advice}") from error
    if isinstance(episodes.workers, LocalWorkers):
        training = {id(x.env.unwrapped) for x in episodes.workers.switches[0].adapters}
        if any(id(adapter.env.unwrapped) in training for adapter in own.values()):
            raise UsageError(f"evaluation would move the instance that is training. {advice}")
    return _prepare(episodes, own, masked)


def _check_alike(settings: Settings, envs: dict[str, Adapter]) -> bool | None:
    """Whether masks are offered, if the settings ask. Domains that differ are refused."""
    (first_name, first), *others = envs.items()
    for name, env in others:
        for kind in ("observation_space", "action_space"):
            ours, theirs = (getattr(adapter.env, kind, None) for adapter in (first, env))
            if ours != theirs:
                raise UsageError(
                    f"domains need equal spaces, but the {kind.replace('_', ' ')} of {first_name} "
                    f"is {ours}, and that of {name} is {theirs}"
                )
        if not env.normalizers.fit(first.normalizers.state()):
            raise UsageError(
                f"domains share their statistics, so {first_name} and {name} need the same "
                "normalizing wrappers"
            )
    return any(env.offers_masks() for env in envs.values()) if settings.env.action_mask else None


def _prepare(episodes: Episodes, envs: dict[str, Adapter], masked: bool | None) -> Opened:
    episodes.first_statistics = next(iter(envs.values())).normalizers.state()
    if masked is not None and next(iter(envs.values())).takes_masks:
        episodes.workers.call("use_masks", [(i, (masked,)) for i in range(episodes.count)])
        for env in envs.values():
            env.use_masks(masked)
    return episodes, envs


def _check_supply(settings: Settings) -> None:
    if not settings.env.id.endswith(FROM_PYTHON):
        return
    if settings.subprocesses:
        raise UsageError("subprocesses=true needs an environment that can be imported by name")
    supply = SUPPLY.get()
    if supply and isinstance(supply.source, Env) and settings.domains.variants:
        raise UsageError("one instance cannot be several domains. Pass its class, or a function")
