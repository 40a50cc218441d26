"""The interpreter: one compiled loop that executes a segment of the tape, on any number of threads.

A segment is a table of tasks, in stages. Each thread goes through all stages, and executes the
tasks that no other has claimed. So none waits for a thread that is asleep or has no core.
"""

from ....common.compiled import inlined_kernel, vector_kernel
from . import instruction as code
from .atomics import atomic_load, atomic_max, yield_core
from .copies import convert, copy
from .elementwise import each
from .instruction import CODE, DEPTH, SHEETS, WIDTH, integers, place
from .matmul import dots, summed_tiles, tiles
from .rows import extreme, norm, norm_back, pick, total

PROGRESS, FAILED, START, STOP, COUNT = range(5)
"""A task's fields: 2 * lap - 1 once claimed and 2 * lap once done, the last lap in which it failed,
the addresses of its instructions, and how many tasks its stage has."""
TASK_BYTES = 64
"""A cache line, so that threads do not contend for neighbours."""
_SPINS = 200_000
"""How often a waiting thread looks before it offers its core to others: for about 0.1 ms."""


@vector_kernel
def play(stage: int, end: int, lap: int, thread: int) -> bool:
    """Play the tasks between two addresses for the `lap`-th time. False for a bad index."""
    while stage < end:
        count = integers(stage)[COUNT]
        for n in range(thread, thread + count):  # Its own first, whose data its cache holds.
            task = integers(stage + n % count * TASK_BYTES)
            if atomic_max(task, 2 * lap - 1) < 2 * lap - 1:
                if not _execute(task[START], task[STOP]):
                    task[FAILED] = lap
                atomic_max(task, 2 * lap)
        for n in range(count):
            task, spins = integers(stage + n * TASK_BYTES), 0
            while atomic_load(task) < 2 * lap:
                if (spins := spins + 1) > _SPINS:
                    yield_core()
            if task[FAILED] >= lap:
                return False
        stage += count * TASK_BYTES
    return True


@inlined_kernel
def _execute(start: int, stop: int) -> bool:
    """Execute the instructions between two addresses."""
    for address in range(start, stop, 8 * WIDTH):
        op = integers(address)
        kind = op[CODE]
        for sheet in range(op[SHEETS]):
            if kind == code.EACH:
                each(op, sheet)
            elif kind == code.COPY:
                copy(op, sheet)
            elif kind == code.TILES:
                tiles(op, sheet)
            elif kind == code.DOTS:
                dots(op, sheet)
            elif kind == code.SUM:
                total(op, sheet)
            elif kind == code.CONVERT:
                convert(op, sheet)
            elif kind == code.EXTREME:
                extreme(op, sheet)
            elif kind == code.NORM:
                norm(op, sheet)
            elif kind == code.NORM_BACK:
                norm_back(op, sheet)
            elif kind == code.SUMMED_TILES:
                summed_tiles(op, sheet)
            elif kind == code.COUNT:
                integers(op[place(0)])[0] += op[DEPTH]
            elif not pick(op, sheet, kind == code.SCATTER_ADD):
                return False
    return True
