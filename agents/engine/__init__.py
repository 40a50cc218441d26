"""The fused engine: record a torch function once, then replay it from one compiled loop.

With small networks torch spends about 90% of an update on overhead, which a replay does not have.
Nothing here knows an algorithm. In the order in which a function passes through:

engine      replays calls, audits the tapes, and falls back to torch
refusals    rejects code that a replay cannot stand for
reads       notes which attributes the function reads, and undoes its Python side effects
recording   lists the function's tensor operations, and undoes them
lowering    turns operations into instructions, with `decompositions` and `matmul_lowering`
stages      divides large instructions among threads, and tiles long loops
tape        allocates the instructions' buffers, and replays them
kernels     execute the instructions
"""

from .engine import Engine, EngineError, StaleTapeError, seeded, to_tensors

__all__ = ["Engine", "EngineError", "StaleTapeError", "seeded", "to_tensors"]
