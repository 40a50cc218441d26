"""The reports' figures, each as a PNG and as a PDF with real text."""

import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

COLOURS = ("#555555", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
"""Grey for the baseline, then Okabe and Ito's, which colour-blind readers can tell apart."""
STYLE: Any = {
    "font.size": 9, "axes.titlesize": 9, "axes.spines.top": False, "axes.spines.right": False,
    "axes.grid": True, "axes.axisbelow": True, "grid.alpha": 0.25, "legend.frameon": False,
    "pdf.fonttype": 42, "text.parse_math": False, "figure.constrained_layout.use": True,
}  # fmt: skip


class Curve(Protocol):
    """A learning curve: at each of `steps`, a value and the two ends of its interval."""

    @property
    def label(self) -> str: ...
    @property
    def steps(self) -> Sequence[int]: ...
    @property
    def curve(self) -> Sequence[Any]: ...


@matplotlib.rc_context(STYLE)
def draw_curves(panels: Mapping[str, Sequence[Curve]], stem: Path) -> None:
    """A group has the same look in every panel, so one legend serves all."""
    labels = dict.fromkeys(row.label for rows in panels.values() for row in rows)
    looks = itertools.cycle(itertools.product(("-", "--", ":", "-."), COLOURS))
    styles, lines = dict(zip(labels, looks, strict=False)), {}
    columns = len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 4
    width = max(5, 3.2 * columns)
    across = max(1, min(len(labels), int(width / (0.7 + 0.07 * max(map(len, labels))))))
    height = 2.6 * math.ceil(len(panels) / columns) + 0.2 * math.ceil(len(labels) / across) + 0.3
    figure = Figure((width, height))
    for index, (title, rows) in enumerate(panels.items()):
        axes = figure.add_subplot(math.ceil(len(panels) / columns), columns, index + 1)
        for row in rows:
            dashes, colour = styles[row.label]
            value, low, high = np.array(row.curve, float).reshape(-1, 3).T
            marker = "o" if len(value) < 3 else ""
            (lines[row.label],) = axes.plot(row.steps, value, dashes + marker, color=colour)
            axes.fill_between(row.steps, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.set(
            title=textwrap.fill(title, 36, break_on_hyphens=False),
            xlabel="Environment steps",
            xlim=(0, None),
        )
        axes.set_ylabel("" if index % columns else "Return (IQM, 95% interval)")
        _count_along_x(axes)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=across)
    _save(figure, stem)


@matplotlib.rc_context(STYLE)
def draw_histograms(memories: dict[str, dict[str, np.ndarray]], stem: Path) -> None:
    """A row for each memory. Counts are on a log scale, because what is rare often matters."""
    columns = max(map(len, memories.values()))
    figure = Figure((2.5 * columns, 2.3 * len(memories)))
    for row, (name, samples) in enumerate(memories.items()):
        for column, (title, values) in enumerate(samples.items()):
            axes = figure.add_subplot(len(memories), columns, row * columns + column + 1)
            axes.hist(values.astype(float), 40, color=COLOURS[1], log=True)
            axes.set(xlabel=title, ylim=(0.7, None), ylabel="" if column else f"Count in {name}")
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
            axes.minorticks_off()
            if values.dtype.kind in "iu":
                _count_along_x(axes)
    _save(figure, stem)


def _count_along_x(axes: Axes) -> None:
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))


def _save(figure: Figure, stem: Path) -> None:
    for ending in (".png", ".pdf"):
        figure.savefig(f"{stem}{ending}", dpi=150, bbox_inches="tight")
