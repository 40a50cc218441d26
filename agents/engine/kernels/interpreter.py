"""The interpreter: one compiled loop that executes a segment of the tape."""

from ....common.compiled import vector_kernel
from . import instruction as code
from .copying import convert, copy
from .elementwise import each
from .instruction import CODE, DEPTH, SHEETS, WIDTH, integers, place
from .product import dots, summed_tiles, tiles
from .rows import extreme, norm, norm_back, pick, total


@vector_kernel
def play(start: int, stop: int) -> None:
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
                raise ValueError("an index is out of bounds, such as an action outside its space")
