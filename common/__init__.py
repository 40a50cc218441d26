"""What the memory, the agents and the training all use. This package imports none of them."""

VERSION = "0.3.0"
