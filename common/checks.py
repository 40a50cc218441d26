"""Checks of the numbers that callers pass as options."""

import math
from numbers import Real
from typing import Any

from .errors import RefusedError
from .ram import ram_limit


def real(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """`value` as a finite float from `low` to `high`, or a ValueError that names it."""
    if type(value) is float and low <= value < high:
        return value
    if not _is_number(value) or not low <= float(value) <= high:
        span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a number {span}, not {value!r}")
    return float(value)


def whole(name: str, value: Any, low: int = 1, high: int = 2**62) -> int:
    """`value` as an int from `low` to `high`, or a ValueError that names it. 1e6 is whole."""
    if type(value) is int and low <= value <= high:
        return value
    if not _is_number(value) or value != int(value) or not low <= value <= high:
        span = f"from {low} to {high}" if high < 2**62 else f"of at least {low}"
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}")
    return int(value)


def check_fits(what: str, nbytes: int) -> None:
    """Refuse early what the system would grant now, and kill the process for hours later."""
    total, whose = ram_limit()
    if nbytes > total:
        raise RefusedError(
            f"{what} needs {nbytes / 1e9:,.1f} GB of RAM, but {whose} has {total / 1e9:.1f} GB"
        )


def _is_number(value: Any) -> bool:
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    return value.bit_length() < 1000 if isinstance(value, int) else math.isfinite(value)
