"""The global random generators, from which home-made environments often draw.

A subprocess has torch's only if its environment imports torch.
"""

import contextlib
import random
import sys
from collections.abc import Iterator

import numpy as np

from ...common.state import State


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def global_generators() -> State:
    version, words, gauss = random.getstate()
    state = {"python": [version, np.array(words), gauss], "numpy": [*np.random.get_state()]}  # noqa: NPY002
    torch = sys.modules.get("torch")
    return state | {"torch": torch.get_rng_state().numpy() if torch else None}


def set_global_generators(state: State) -> None:
    version, words, gauss = state["python"]
    random.setstate((version, tuple(words.tolist()), gauss))
    np.random.set_state(tuple(state["numpy"]))  # noqa: NPY002
    if state["torch"] is not None:
        torch = sys.modules["torch"]
        torch.set_rng_state(torch.tensor(state["torch"]))


@contextlib.contextmanager
def own_global_generators() -> Iterator[None]:
    """Leave the global generators as they were, since a training episode may be using them."""
    saved = global_generators()
    try:
        yield
    finally:
        set_global_generators(saved)
