"""The fused engine: record a torch function once, then replay it from one compiled loop.

With small networks torch spends about 90% of an update on overhead, which a replay does not have.
Nothing here knows an algorithm. In the order in which a function passes through:

engine      decides, call by call, between a replay and torch
recording   runs the function once, lists its operations, and undoes them
watching    follows its Python code, and notes in a `footprint` the values that it can reach
guards      check before each replay that those values have not changed
lowering    turns operations into instructions, with `rewrites`, `program` and `products`
tape        gives the instructions their buffers, cuts long ones into `strips`, and replays them
kernels     carry out the instructions
"""

from .engine import Engine, seeded, to_tensors

__all__ = ["Engine", "seeded", "to_tensors"]
