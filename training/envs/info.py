"""What an environment reports in the `info` of an episode's last step."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...common.errors import RunError
from ...memory.fields import FLOAT32_MAX

SUCCESS = "is_success"
MAX_TEXT = 200
_MAX_DEPTH = 4

Info = dict[str, float | str]


def read_info(info: Any) -> Info:
    """The single numbers and the text in `info`. A nested dict's keys are joined by slashes."""
    return dict(_entries(info, "", _MAX_DEPTH)) if isinstance(info, Mapping) else {}


def read_numbers(info: Any, keys: Sequence[str]) -> Info:
    """The numbers that `memory.hindsight.info` keeps with every step."""
    found = read_info({key: info.get(key) for key in keys} if isinstance(info, Mapping) else {})
    for key in keys:
        value = found.get(key, "")
        if isinstance(value, str) or not abs(value) <= FLOAT32_MAX:
            raise RunError(
                f"memory.hindsight.info names {key}, which is not one finite number in this "
                f"step's info: {info!r:.300}"
            )
    return found


def _entries(info: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, float | str]]:
    for key, value in info.items():
        name = prefix + _printable(str(key))
        if getattr(value, "shape", None) in ((), (1,), (1, 1)) and hasattr(value, "item"):
            value = value.item()
        if isinstance(value, Mapping) and depth > 1:
            yield from _entries(value, f"{name}/", depth - 1)
        elif isinstance(value, str):
            yield name, _printable(value)
        elif isinstance(value, int) and value.bit_length() <= 64:
            yield name, int(value)
        elif isinstance(value, float | np.floating):
            yield name, float(value)


def _printable(text: str) -> str:
    return text[:MAX_TEXT].encode("utf-8", "backslashreplace").decode()
