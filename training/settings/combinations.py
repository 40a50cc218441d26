"""Refusing settings that do not go together, and completing those of the agent."""

from typing import Any, Literal

from torch.nn import Module

from ...agents import Agent, AgentOptions
from ...agents.options import Checked
from ...common.checkpoints import MAIN, NAME
from ...common.errors import UsageError, blaming
from ...common.state import check_state
from .imports import find_class
from .overrides import overlaps
from .schema import LOADED, MODEL, Section, Settings, check, flatten
from .upgrade import without_foreign_keys

_ONLINE: Section = {
    "model": None, "domains.variants": {}, "warmup": 0, "num_envs": 1, "train_every": 1,
    "updates_per_train": 1, "subprocesses": False, "render": False, "load_buffer_share": 0,
    "constraint.fade_steps": None, "priorities.newcomer": "auto", "remote": None,
}  # fmt: skip
_OF_AN_ENV: Section = {
    "eval.episodes": 0, "eval.every": 0, "eval.time_limit": None, "eval.kwargs": {},
    "env.kwargs": {}, "env.wrappers": [], "env.time_limit": None, "env.max_failures": 0,
    "env.action_mask": "auto", "env.ignore_late_masks": False, "eval.share_env": False,
    "memory.hindsight": None,
}  # fmt: skip
"""The keys that need training in an environment, or any environment, with their idle values."""


class _Engine(Checked):
    engine: Literal["auto", "fused", "torch"]


def check_settings(data: Any) -> Settings:
    """Settings that go together, with every option of the agent. Its classes are imported."""
    settings = check(Settings, data)
    with blaming("a setting"):
        check_state(settings.model_dump())
    if not settings.domains.variants and (settings.domains.every or settings.domains.label):
        raise UsageError("there are no domains: add domains=gravities, or domains.variants")
    for name in settings.domains.variants:
        if not NAME.fullmatch(name) or name.lower() in (MAIN, MODEL, LOADED):
            raise UsageError(
                f"domains.variants: {name!r} cannot be a name. Use up to 40 letters a-z, digits "
                f"and _, beginning with a letter, and not {MAIN}, {MODEL} or {LOADED}"
            )
    if settings.eval.share_env and (settings.num_envs > 1 or settings.steps_elsewhere):
        raise UsageError(
            "eval.share_env=true means one instance, in this process: it cannot go with "
            "num_envs above 1, subprocesses=true or remote="
        )
    if settings.remote is not None and settings.render:
        raise UsageError("render=true cannot show an environment that runs on a cluster")
    if settings.offline and settings.overlap is True:
        raise UsageError("overlap cannot be used with offline=true, which collects no steps")
    _check_eval_kwargs(settings)
    _check_offline(settings)
    if settings.eval.stop_at is not None and not settings.eval.episodes:
        raise UsageError("eval.stop_at needs evaluations, but eval.episodes is 0")
    settings = with_all_options(settings)
    if (network := settings.agent["network"]) is not None:
        find_class("agent.network", network, Module)
    return settings


def _check_eval_kwargs(settings: Settings) -> None:
    keys = dict(flatten(settings.eval.kwargs))
    if keys and settings.eval.share_env:
        raise UsageError(
            "eval.kwargs needs a second instance of the environment, so it cannot go with "
            "eval.share_env=true or with an instance from Python. Pass a class or a function"
        )
    for name, variant in settings.domains.variants.items():
        for key, _ in flatten(variant.kwargs):
            if overlaps(key, keys):
                raise UsageError(
                    f"both eval.kwargs and the domain {name} set {key}. Leave it to the domains, "
                    f"and score the finished run with evaluate.py +env.kwargs.{key}=VALUE"
                )


def _check_offline(settings: Settings) -> None:
    values, offline = dict(flatten(settings.model_dump())), settings.offline
    if not offline and settings.constraint.reach is not None and not settings.constraint.fade_steps:
        raise UsageError(
            "constraint.reach would hold an online run back: add constraint.fade_steps"
        )
    for applies, idle_values, reason in (
        (offline, _ONLINE, "with offline=true, which collects no steps"),
        (offline, {"eval.stop_at": None}, "with offline=true, where no score chooses the policy"),
        (settings.has_no_env, _OF_AN_ENV, "without env="),
        (settings.constraint.reach is None, {"constraint.fade_steps": None}, "without a reach"),
    ):
        for key, idle in idle_values.items() if applies else ():
            if key not in values or values[key] != idle:
                raise UsageError(f"{key} cannot be used {reason}")


def with_all_options(settings: Settings) -> Settings:
    _, engine, options = agent_settings(settings)
    agent = {"_target_": settings.agent["_target_"], "engine": engine, **options.model_dump()}
    return settings.model_copy(update={"agent": agent})


def agent_settings(settings: Settings) -> tuple[type[Agent[Any]], str, AgentOptions]:
    """The agent's class, engine and options."""
    options = dict(settings.agent)
    cls = find_class("agent", str(options.pop("_target_", "")), Agent)
    engine = check(_Engine, {"engine": options.pop("engine", None)}, "agent.").engine
    options = without_foreign_keys(options, cls.Options.model_fields)
    return cls, engine, check(cls.Options, options, "agent.")
