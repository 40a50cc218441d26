"""The checked types of settings, and the options that every agent has."""

import contextlib
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _number(value: Any) -> Any:
    """Neither true nor false is a number, but 1e6 is, although YAML reads it as text."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    with contextlib.suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


Whole = Annotated[int, BeforeValidator(_number), Field(ge=0, le=2**62)]
Count = Annotated[Whole, Field(ge=1)]
Number = Annotated[float, BeforeValidator(_number)]
Amount = Annotated[Number, Field(ge=0)]
Positive = Annotated[Amount, Field(gt=0)]
Share = Annotated[Amount, Field(le=1)]
Rate = Annotated[Share, Field(gt=0)]
Convolution = Annotated[list[Count], Field(min_length=3, max_length=3)]
"""A layer's number of filters, their size and their stride."""
Convolutions = Annotated[list[Convolution], Field(min_length=1, max_length=64)]
Hidden = Annotated[list[Count], Field(max_length=64)]
Channels = Literal["auto", "first", "last", "shorter"]


class Checked(BaseModel):
    """Settings with no unknown keys. Their values and meanings are in `configs/`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class AgentOptions(Checked):
    """The files in `configs/agent` say what each option means, and have the same defaults."""

    hidden: Hidden = [64, 64]
    layer_norm: bool = True
    network: str | None = None
    recurrent: bool = False
    state_size: Annotated[Count, Field(le=4096)] = 64
    sequence_length: Annotated[Count, Field(le=1000)] = 32
    burn_in: Annotated[Count, Field(le=1000)] = 8
    convolutions: Convolutions | None = None
    channels: Channels = "auto"
    normalize_obs: bool = True
    subtract_background: bool = False
    normalize_reward: bool = True
    heavy_tails: bool = True
    scale_obs: bool = False
    convolve_stacks: bool = True
    gamma: Share = 0.99
    loss: Literal["huber", "mse"] = "mse"
    lr: Positive = 1e-3
    lr_final: Amount | None = 5e-5
    lr_steps: Count = 100_000
    weight_decay: Amount = 0.0
    max_grad_norm: Positive | None = 10.0
    tau: Rate = 1.0
    target_every: Whole = 250

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.subtract_background and not self.normalize_obs:
            raise ValueError("subtract_background needs normalize_obs=true")
        for key in ("state_size", "sequence_length", "burn_in"):
            if not self.recurrent and getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} needs agent.recurrent=true")
        return self
