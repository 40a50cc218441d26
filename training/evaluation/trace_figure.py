"""The figure of one episode: a panel for each signal, with the controller beside the policy."""

import math
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ...common.errors import writing
from .figures import COLOURS, STYLE
from .trace import Trace

_LOOKS = {"policy": COLOURS[1], "controller": COLOURS[2]}
_MAX_PANELS, _MAX_LABELS, _FRAMES = 20, 120, 8
"""Each of the actions, the observations and the info has at most `_MAX_PANELS` panels."""
_WIDTH = 12

Signals = dict[str, dict[str, np.ndarray]]
"""Each player's value at each of its steps, by the signal's name."""


@writing()
@matplotlib.rc_context(STYLE)
def draw_trace(traces: dict[str, Trace], title: str, path: Path) -> None:
    signals, sections = _signals(traces), ("action", "obs", "info")
    arrays = {name: array for trace in traces.values() for name, array in trace.arrays.items()}
    lines = {"reward": signals["reward"]}
    lines["return so far"] = {player: np.cumsum(x) for player, x in signals["reward"].items()}
    maps: list[Signals] = []
    for section in sections:
        names = [name for name in signals if name.partition("/")[0] == section]
        own = _with_own_panels(names, arrays)
        lines |= {name: signals[name] for name in names if name in own}
        if rest := {name: signals[name] for name in names if name not in own}:
            maps.append(rest)

    columns = 1 if len(lines) <= 6 else 2 if len(lines) <= 12 else 3 if len(lines) <= 21 else 4
    images = [name for name, frames in traces["policy"].frames.items() if frames]
    heights = [0.7 + 1.35 * math.ceil(len(lines) / columns)]
    heights += [0.9 + 0.115 * min(len(rows), _MAX_LABELS) for rows in maps]
    heights += [0.3 + 1.7 * len(traces)] * len(images)
    figure = Figure((_WIDTH, sum(heights) + 0.3))
    figure.suptitle(textwrap.fill(title, 150), fontsize=10)
    parts = iter(figure.subfigures(len(heights), height_ratios=heights, squeeze=False).flat)
    steps = max(trace.steps for trace in traces.values())
    _draw_lines(next(parts), lines, columns, steps)
    for rows in maps:
        _draw_map(next(parts), rows, [*traces], steps)
    for name in images:
        _draw_frames(next(parts), name, {k: x.frames.get(name, {}) for k, x in traces.items()})
    figure.savefig(path, dpi=110)


def _signals(traces: dict[str, Trace]) -> Signals:
    """A step without a finite number is NaN. Text and pixels have no signal."""
    found: Signals = {}
    for player, trace in traces.items():
        for name, values in trace.values.items():
            numbers = {step: x for step, x in values.items() if not isinstance(x, str)}
            if numbers and trace.arrays[name] not in trace.frames:
                signal = np.array([numbers.get(step, np.nan) for step in range(trace.steps)], float)
                found.setdefault(name, {})[player] = np.where(np.isinf(signal), np.nan, signal)
    return found


def _with_own_panels(names: list[str], arrays: dict[str, str]) -> set[str]:
    """Whole arrays, the smallest first, for as long as there is room."""
    sizes, chosen = Counter(arrays[name] for name in names), set[str]()
    for size in sorted({*sizes.values()}):
        more = {name for name in names if sizes[arrays[name]] == size}
        if len(chosen | more) <= _MAX_PANELS:
            chosen |= more
    return chosen


def _draw_lines(figure: SubFigure, lines: Signals, columns: int, steps: int) -> None:
    for index, (name, players) in enumerate(lines.items()):
        axes = figure.add_subplot(math.ceil(len(lines) / columns), columns, index + 1)
        is_whole = not any(np.nan_to_num(x % 1).any() for x in players.values())
        for player, values in players.items():
            look: dict[str, Any] = {"color": _LOOKS[player], "zorder": 2 + (player != "policy")}
            look["linewidth"] = 1.6 if player == "policy" else 0.9  # Both show where they agree.
            if is_whole or name.startswith("action"):  # These hold until the next step.
                axes.stairs(values, baseline=None, **look)
            else:
                is_sparse = np.isnan(values).any() or len(values) < 3
                axes.plot(values, marker="." * bool(is_sparse), **look)
        axes.set_title(_shortened(name, 150 // columns), loc="left", pad=3)
        axes.set(xlim=(-0.01 * steps, 1.01 * steps))
        axes.xaxis.set_major_locator(MaxNLocator(12 // columns + 2, integer=True, steps=[1, 2, 5]))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=is_whole, min_n_ticks=1))
        if index >= len(lines) - columns:
            axes.set_xlabel("Step")
    if len(players := lines["reward"]) > 1:
        keys = [Line2D([], [], color=_LOOKS[player]) for player in players]
        figure.legend(keys, [*players], loc="outside upper center", ncols=2)


def _draw_map(figure: SubFigure, rows: Signals, players: list[str], steps: int) -> None:
    """A row for each signal. Its colours span its own range, which both players share."""
    grid = np.full((len(players), len(rows), steps), np.nan)
    for row, signal in enumerate(rows.values()):
        for player, values in signal.items():
            grid[players.index(player), row, : len(values)] = values
    known = np.ma.masked_invalid(grid)
    low, high = known.min((0, 2))[:, None], known.max((0, 2))[:, None]
    scaled = (known - low) / np.where(high > low, high - low, 1)
    panels = figure.subplots(1, len(players), sharey=True, squeeze=False)[0]
    extent = 0, steps, len(rows) - 0.5, -0.5
    for axes, player, values in zip(panels, players, scaled, strict=True):
        image = axes.imshow(
            values, aspect="auto", interpolation="nearest", vmin=0, vmax=1, extent=extent
        )
        axes.set(title=player, xlabel="Step")
        axes.grid(False)
    every = math.ceil(len(rows) / _MAX_LABELS)
    ranges = zip(rows, low.filled(np.nan).flat, high.filled(np.nan).flat, strict=True)
    labels = [f"{_shortened(name, 40)}  [{least:.3g}, {most:.3g}]" for name, least, most in ranges]
    panels[0].set_yticks(range(0, len(rows), every), labels[::every], fontsize=7)
    bar = figure.colorbar(image, ax=panels, aspect=max(10, min(len(rows), 60)), pad=0.01)
    bar.set_ticks([0, 1], labels=["row's lowest", "row's highest"])


def _draw_frames(figure: SubFigure, name: str, frames: dict[str, dict[int, np.ndarray]]) -> None:
    figure.suptitle(_shortened(name, 150), x=0.01, ha="left", fontsize=9)
    panels = figure.subplots(len(frames), _FRAMES, squeeze=False)
    for axes in panels.flat:
        axes.set_axis_off()
    kept = [*max(frames.values(), key=lambda images: max(images, default=-1))]
    steps = [kept[i] for i in np.linspace(0, len(kept) - 1, min(len(kept), _FRAMES), dtype=int)]
    for row, (player, images) in zip(panels, frames.items(), strict=True):
        for axes, step in zip(row, filter(images.__contains__, steps), strict=False):
            axes.imshow(_picture(images[step]), cmap="gray", interpolation="nearest")
            axes.set_title(f"{player}, step {step:,}", color=_LOOKS[player], fontsize=8)


def _picture(image: np.ndarray) -> Any:
    """The shortest axis holds the channels. Unless there are three, each is a shade of grey."""
    image = np.nan_to_num(image.astype(float), posinf=0, neginf=0)
    image = (image - image.min()) / (np.ptp(image) or 1)
    if image.ndim == 2:
        return image
    image = np.moveaxis(image, 2 - int(np.argmin(image.shape[::-1])), 2)
    count = image.shape[2]
    return image if count == 3 else np.max(image * np.arange(1, count + 1), axis=2)


def _shortened(name: str, width: int) -> str:
    name = " ".join(name.encode(errors="backslashreplace").decode().split())
    return name if len(name) <= width else f"{name[: width // 2]}…{name[-width // 2 + 1 :]}"
