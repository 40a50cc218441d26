"""The reports' figures, each as a PNG and as a PDF with real text."""

import itertools
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

COLOURS = ("#555555", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
"""Grey for the baseline, then Okabe and Ito's, which colour-blind readers can tell apart."""
STYLE: Any = {
    "font.size": 9, "axes.titlesize": 9, "axes.spines.top": False, "axes.spines.right": False,
    "axes.grid": True, "axes.axisbelow": True, "grid.alpha": 0.25, "legend.frameon": False,
    "pdf.fonttype": 42, "text.parse_math": False, "figure.constrained_layout.use": True,
}  # fmt: skip
_COLUMN, _PAGE = 3.25, 6.75
"""The widths, in inches, of a column and of the text in a paper with two columns."""
_PAPER: Any = STYLE | {
    "font.size": 7, "axes.titlesize": 7, "lines.linewidth": 1.1, "lines.markersize": 3,
    "legend.columnspacing": 1.2, "legend.handletextpad": 0.5,
}  # fmt: skip


class Curve(Protocol):
    """A learning curve: at each of `steps`, a value and the two ends of its interval."""

    @property
    def short_label(self) -> str: ...
    @property
    def steps(self) -> Sequence[int]: ...
    @property
    def curve(self) -> Sequence[Any]: ...


@matplotlib.rc_context(_PAPER)
def draw_curves(panels: Mapping[str, Sequence[Curve]], stem: Path) -> None:
    """A group has the same look in every panel, so one legend serves all."""
    looks = _looks(row.short_label for rows in panels.values() for row in rows)
    columns = 1 if len(panels) == 1 else 2 if len(panels) <= 6 else 4
    down, width = math.ceil(len(panels) / columns), _COLUMN if columns <= 2 else _PAGE
    titles = [_wrapped(title, width / columns - 0.4) for title in panels]
    each = (2 if columns == 1 else 1.2) + 0.12 * max(title.count("\n") for title in titles)
    measure = "Return (IQM, 95% interval)" if columns == 1 else "Return (IQM)"
    figure = _with_legend(width, each * down + 0.2, looks)
    for index, (title, rows) in enumerate(zip(titles, panels.values(), strict=True)):
        axes = figure.add_subplot(down, columns, index + 1)
        for row in rows:
            _draw_band(axes, row.steps, row.curve, looks[row.short_label])
        is_lowest = index + columns >= len(panels)
        axes.set(title=title, xlim=(0, None), xlabel="Steps" * is_lowest)
        axes.set_ylabel("" if index % columns else measure)
        _count_along_x(axes, 5 if columns == 1 else 3)
    _save(figure, stem, 300)


@matplotlib.rc_context(_PAPER)
def draw_aggregate(
    methods: Sequence[Any], thresholds: Sequence[float], curves: Sequence[Curve], stem: Path
) -> None:
    """Scores and chances of improvement above performance profiles, in the colours of `curves`."""
    every = _looks(x.short_label for x in (*curves, *methods))
    looks = {method.short_label: every[method.short_label] for method in methods}
    labels = [_wrapped(label, 1.1) for label in looks]
    bars = 0.5 + len(methods) * (0.18 + 0.1 * max(label.count("\n") for label in labels))
    figure = _with_legend(_COLUMN, bars + 1.7, looks)
    halves: Any = figure.subfigures(2, 1, height_ratios=(bars, 1.7))
    (scores, chances), profiles = halves[0].subplots(1, 2, sharey=True), halves[1].subplots()
    for row, (method, look) in enumerate(zip(methods, looks.values(), strict=True)):
        _draw_band(profiles, thresholds, method.profile, look)
        for axes, estimate in ((scores, method.iqm), (chances, method.beats_baseline)):
            value, *ends = np.array(estimate or [np.nan] * 3, float)
            axes.plot(ends, [row, row], color=look["color"], alpha=0.4, lw=6, solid_capstyle="butt")
            axes.plot(value, row, "|", color=look["color"], markersize=8, clip_on=False)
    scores.set_yticks(range(len(methods)), labels)
    scores.set(xlabel="Normalized IQM", ylim=(len(methods) - 0.5, -0.5))
    scores.locator_params("x", nbins=3)
    chances.set(xlabel="P(improvement)", xlim=(0, 1), xticks=(0, 0.5, 1))
    chances.axvline(0.5, color=COLOURS[0], linewidth=0.6)
    profiles.set(xlabel="Normalized score τ", ylabel="Share of runs above τ", xmargin=0)
    flat = min(sum(math.isclose(share, 1) for share, *_ in x.profile) for x in methods)
    profiles.set_xlim(left=thresholds[max(0, flat - 5)])
    _save(figure, stem, 300)


def _looks(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    pairs = itertools.cycle(itertools.product(("-", "--", ":", "-."), COLOURS))
    looks = ({"linestyle": dashes, "color": colour} for dashes, colour in pairs)
    return dict(zip(dict.fromkeys(labels), looks, strict=False))


def _with_legend(width: float, height: float, looks: dict[str, dict[str, Any]]) -> Figure:
    """A figure with `height` for its axes, and below them a legend that is no wider than it."""
    labels = [_wrapped(label, width - 0.5) for label in looks]
    figure, lines = Figure((width, height)), [Line2D([], [], **look) for look in looks.values()]
    for across in range(min(len(labels), 8), 0, -1):
        legend = figure.legend(lines, "-" * len(lines), loc="outside lower center", ncols=across)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)  # Matplotlib would leave out one that begins with _.
        box = legend.get_window_extent()
        if box.width / figure.dpi <= width or across == 1:
            break
        legend.remove()
    figure.set_figheight(height + box.height / figure.dpi)
    return figure


def _wrapped(text: str, inches: float) -> str:
    return textwrap.fill(text, int(inches * 17))


def _draw_band(axes: Axes, x: Sequence[float], estimates: Any, look: dict[str, Any]) -> None:
    value, low, high = np.array(estimates, float).reshape(-1, 3).T
    axes.plot(x, value, marker="o" if len(value) < 3 else "", **look)
    axes.fill_between(x, low, high, color=look["color"], alpha=0.15, linewidth=0)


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


def _count_along_x(axes: Axes, ticks: int = 5) -> None:
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=True))


def _save(figure: Figure, stem: Path, dpi: int = 150) -> None:
    for ending in (".png", ".pdf"):
        figure.savefig(f"{stem}{ending}", dpi=dpi, bbox_inches="tight", pad_inches=0.02)
