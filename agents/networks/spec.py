"""The description of a policy's encoder and network, which a policy file holds."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..options import Channels, Convolutions, Count, Positive


class NetworkSpec(NamedTuple):
    """How an agent's networks differ from a plain perceptron that reads raw observations."""

    normalize_obs: bool = False
    subtract_background: bool = False
    convolve_stacks: bool = False
    channels: Channels = "auto"
    convolutions: Convolutions | None = None
    layer_norm: bool = False
    body: Callable[[int, int], Any] | None = None
    """Makes a module, from its numbers of inputs and outputs, to use in the perceptron's place."""
    dueling: bool = False
    streams: Count = 1
    """With 2, a dueling network's value has a last hidden layer of its own."""
    noisy: bool = False
    quantiles: Count = 1
    """How many quantiles each output is the mean of."""
    heavy_tails: bool = False
    """Whether a Q-network or a critic ends in `HeavyTails`."""
    knee: Positive = 5.0
    """The value from which that grows exponentially. A low one reaches long returns sooner."""
    gaussian: bool = False
    """Whether an actor has as many outputs again, for log standard deviations."""
    recurrent: bool = False
    """Whether the networks also read the summary of a `History`."""
    state_size: Count = 64


PLAIN = NetworkSpec()
