"""A run's settings, checked. Their defaults and meanings are in `configs/`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from ...agents.options import Amount, Checked, Count, Number, Positive, Share, Whole
from ...common.errors import UsageError
from ...memory import Retention, Sampler, Storage
from .overrides import merged

Section = dict[str, Any]
M = TypeVar("M", bound=BaseModel)

MODEL, LOADED = "model", "loaded"
"""The names of the imagined memory and of the fixed one."""
PART_BASES = {"storage": Storage, "sampler": Sampler, "retention": Retention}
NO_ENV = "none"
"""The `env.id` of an offline run that has no environment."""
EVAL_PERIOD = 5000
"""The fewest steps between evaluations that `eval.every=auto` gives."""
LEAST_CAPACITY = 100_000
"""The smallest buffer that `memory.capacity=auto` gives."""


class EnvSettings(Checked):
    id: str
    kwargs: dict[str, Any]
    wrappers: list[str | Section]
    time_limit: Count | None
    stack: Annotated[Count, Field(le=1024)]
    frames: Count
    flatten: bool
    float64: bool
    action_mask: Literal["auto", True, False]
    ignore_late_masks: bool
    max_failures: Whole


class HindsightSettings(Checked):
    strategy: Literal["future", "final"]
    share: Share
    info: Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]


class MemorySettings(Checked):
    capacity: Count
    storage: Section
    sampler: Section
    retention: Section
    hindsight: HindsightSettings | None = None


class AutoCapacity(Checked):
    """What `memory.capacity=auto` came to."""

    wanted: Count
    """For the run's steps, on any machine."""
    chosen: Count
    """Within this machine's RAM."""


class Variant(Checked):
    """How a domain's environment differs from `env`."""

    id: str | None = None
    kwargs: dict[str, Any] = Field(default_factory=dict)
    wrappers: list[str | Section] | None = None
    time_limit: Count | None = None


class DomainSettings(Checked):
    variants: Annotated[
        dict[str, Annotated[Variant, BeforeValidator(lambda given: given or {})]],
        Field(max_length=64),
    ]
    every: Whole
    memory: Literal["separate", "shared"]
    label: bool


class ModelSettings(Checked):
    share: Annotated[Share, Field(lt=1)]
    capacity: Count
    every: Count
    updates: Count
    lr: Positive
    members: Annotated[Count, Field(le=64)]
    hidden: Annotated[list[Count], Field(max_length=64)]
    rollouts: Annotated[Count, Field(le=2**20)]
    horizon: Count
    epsilon: Share


class PrioritySettings(Checked):
    newcomer: Literal["auto", "max", "error"]
    recompute: bool


class ConstraintSettings(Checked):
    reach: Amount | None
    fade_steps: Count | None


_Name = Annotated[str, BeforeValidator(lambda x: str(x) if type(x) is int else x)]
_Names = Annotated[
    list[_Name], BeforeValidator(lambda x: x if isinstance(x, list) else [x]), Field(min_length=1)
]


class ColumnSettings(Checked):
    observation: _Names | None = None
    action: _Names | None = None
    reward: _Name | None = None
    episode: _Name | None = None
    time: _Name | None = None
    terminated: _Name | None = None
    truncated: _Name | None = None
    next_observation: _Names | None = None
    discrete: bool | None = None

    def named(self) -> dict[str, list[str]]:
        given = self.model_dump(exclude={"discrete"}, exclude_none=True)
        return {key: x if isinstance(x, list) else [x] for key, x in given.items()}

    @model_validator(mode="after")
    def _check_overlap(self) -> Self:
        if both := {*(self.observation or ())} & {*(self.action or ())}:
            raise ValueError(f"observation has the action {min(both)}, which is yet to be chosen")
        return self


class LoggedSpaces(Checked):
    observation: Section
    action: Section
    """Both as `describe_space` gives them."""
    stack: Count = 1
    mask_size: Whole = 0


class Logged(Checked):
    """What `load_buffer` was found to hold."""

    size: Count
    spaces: LoggedSpaces | None
    """Only a run without an environment needs them."""


class LogSettings(Checked):
    every: Count
    diagnostics_every: Whole
    hook: str | None


class EvalSettings(Checked):
    every: Whole | Literal["auto"]
    episodes: Whole
    max_steps: Count
    time_limit: Count | None
    kwargs: dict[str, Any]
    share_env: bool
    stop_at: Number | None

    @property
    def period(self) -> int:
        return EVAL_PERIOD if self.every == "auto" else self.every

    def is_enough(self, score: float | None) -> bool:
        return self.stop_at is not None and score is not None and score >= self.stop_at


class CheckpointSettings(Checked):
    every: Whole
    keep: Count
    minutes: Amount


class Settings(Checked):
    choices: dict[str, str]
    """The name that was chosen in each group of `configs/`."""
    env: EnvSettings
    agent: Section
    memory: MemorySettings
    domains: DomainSettings
    model: ModelSettings | None
    steps: Count
    warmup: Whole
    seed: Whole
    num_envs: Annotated[Count, Field(le=1024)]
    subprocesses: bool
    remote: Annotated[str, Field(min_length=1)] | None
    overlap: Literal["auto", True, False]
    batch_size: Annotated[Count, Field(le=2**20)] | Literal["auto"]
    train_every: Count
    updates_per_train: Count
    n_step: Count | Literal["auto"]
    reward_clip: Positive | None
    schedule_steps: Count
    priorities: PrioritySettings
    log: LogSettings
    eval: EvalSettings
    checkpoint: CheckpointSettings
    device: str
    threads: Annotated[Count, Field(le=1024)]
    render: bool
    load_buffer: str | None
    load_buffer_share: Annotated[Share, Field(lt=1)]
    load_buffer_ordered: bool
    load_agent: str | None
    offline: bool
    constraint: ConstraintSettings
    columns: ColumnSettings
    label: str | None
    launch_folder: str | None
    """Where the user's own modules are looked for."""
    env_arguments: list[str] | None
    """The arguments of an environment that Python passed without a name, if they are known."""
    auto_capacity: AutoCapacity | None
    logged: Logged | None

    @property
    def has_no_env(self) -> bool:
        return self.env.id == NO_ENV

    @property
    def stack(self) -> int:
        """The observations that the agent sees at once. Logs may have come stacked."""
        spaces = self.logged.spaces if self.logged else None
        return max(self.env.stack, spaces.stack if spaces else 1)

    @property
    def shares_env(self) -> bool:
        """Whether evaluations interrupt a training episode. An offline run has none."""
        return self.eval.share_env and not self.offline

    @property
    def steps_elsewhere(self) -> bool:
        return self.subprocesses or self.remote is not None

    @property
    def overlaps(self) -> bool:
        """Never a matter of where the environments are, which must not change a run's result."""
        return self.num_envs > 1 if self.overlap == "auto" else self.overlap

    @property
    def wanted_capacity(self) -> int | None:
        """None if a preset or the user has set the capacity, perhaps by editing a saved file."""
        auto = self.auto_capacity
        return auto.wanted if auto and auto.chosen == self.memory.capacity else None

    def with_capacity(self, capacity: int) -> "Settings":
        """These settings with the automatic capacity that the RAM allows."""
        if (wanted := self.wanted_capacity) is None:
            return self
        memory = self.memory.model_copy(update={"capacity": capacity})
        auto = AutoCapacity(wanted=wanted, chosen=capacity)
        return self.model_copy(update={"memory": memory, "auto_capacity": auto})

    def environments(self, evaluating: bool = False) -> dict[str, EnvSettings]:
        """Each domain's environment, by name. Without domains there is one, named ""."""
        found, count, base = {}, len(self.domains.variants), self.env
        if evaluating:
            base = base.model_copy(update={"kwargs": merged(base.kwargs, self.eval.kwargs)})
        for index, (name, variant) in enumerate(self.domains.variants.items()):
            env = base.model_dump() | variant.model_dump(exclude_none=True)
            env["kwargs"] = merged(base.kwargs, variant.kwargs)
            if self.domains.label:
                label = "relive.training.envs.wrappers:Labelled"
                env["wrappers"].append({"_target_": label, "index": index, "count": count})
                env["wrappers"][-1] |= {"flatten": self.env.flatten, "float64": self.env.float64}
            found[name] = EnvSettings(**env)
        return found or {"": base}


class EvaluateSettings(Checked):
    run: str
    checkpoint: str
    episodes: Count
    max_steps: Count | None
    max_failures: Whole | None
    time_limit: Count | None
    seed: Whole
    render: bool
    video: bool
    trace: bool
    env: str | None
    controller: str | None
    num_envs: Annotated[Count, Field(le=1024)]
    baseline: str | None
    target: float | None
    references: str | None
    buffer: bool
    export: str | None
    memory: str | None
    trust: bool


class SearchSettings(Checked):
    trials: Annotated[Count, Field(le=10_000)]
    prune: bool
    finalists: Annotated[Count, Field(le=100)]
    seeds: Annotated[Count, Field(le=100)]
    parallel: Count | None


def check(model: type[M], data: Any, prefix: str = "") -> M:
    """`data` as a `model`, or a UsageError that names the first key at fault."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
        key = prefix + ".".join(str(part) for part in fault["loc"])
        reason = str(fault["ctx"]["error"]) if fault["type"] == "value_error" else fault["msg"]
        if fault["type"] == "value_error" and not fault["loc"]:  # Keys that do not go together.
            raise UsageError(prefix + reason) from error
        if not key:
            raise UsageError("it holds no settings") from error
        if fault["type"] in ("missing", "extra_forbidden"):
            state = "missing" if fault["type"] == "missing" else "not a setting"
            raise UsageError(f"{key} is {state}") from error
        raise UsageError(f"{key}={fault['input']!s:.80}: {reason}") from error


def flatten(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
