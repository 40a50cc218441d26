"""Print the tables of docs/study.md and draw its figure, after making any run that is missing."""

import sys
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from conditions import CONDITIONS, FIFO, MEMORIES
from rooms import random_success
from runs import outcomes, spell
from tuning import tuned

from relive.training.experiments.estimates import iqm, probability_of_improvement, verdict

sys.path.insert(0, str(Path(__file__).parents[1]))
from harness import ROOT, print_table

MARKS = {"better": " ▲", "worse": " ▼", "unclear": ""}
COLOURS = {"better": "tab:blue", "worse": "tab:red", "unclear": "grey"}
CROWDING = ("room", "room-all", "breakout-scarce", "room-batch", "room-8", "breakout-ample")
PAIRS = [*((memory, "vanilla") for memory in list(MEMORIES)[1:]), ("per-error", "per-max")]
FRESH = range(20, 32)


def reported(name: str, memory: str, field: str = "area") -> np.ndarray:
    return outcomes(name, memory, tuned(name, memory), range(CONDITIONS[name].seeds))[field]


def chance(ours: np.ndarray, theirs: np.ndarray) -> str:
    text = "{:.2f} [{:.2f}, {:.2f}]".format(*probability_of_improvement(ours, theirs))
    return text + MARKS[verdict(ours, theirs)]


def describe(name: str) -> list[str]:
    """The task, the capacity, and the samples that are replayed for each step."""
    task, _, settings, tuned_on, *_ = CONDITIONS[name]
    capacity, batch = settings["memory.capacity"], settings["batch_size"]
    return [
        task if tuned_on else f"{task}, untuned",
        f"{capacity:,}" if capacity < settings["steps"] else "all",
        f"{batch} / {settings['train_every']}",
    ]


def cell(name: str, memory: str, field: str) -> str:
    if memory not in CONDITIONS[name].memories:
        return ""
    ours, theirs = reported(name, memory, field), reported(name, "vanilla", field)
    digits = 0 if theirs.mean() > 50 else 1 if theirs.mean() > 1 else 2
    value, low, high = (f"{x:.{digits}f}" for x in iqm(ours))
    return f"{value} [{low}, {high}]{MARKS[verdict(ours, theirs)]}"


def print_scores(field: str) -> None:
    rows = ([*describe(x), *(cell(x, memory, field) for memory in MEMORIES)] for x in CONDITIONS)
    print_table([f"Task ({field})", "Capacity", "Replay", *MEMORIES], rows)


def print_crowding() -> None:
    rows = []
    for name in CROWDING:
        shares = (f"{reported(name, memory, 'untried').mean():.0%}" for memory in FIFO)
        gain = chance(reported(name, "per-error"), reported(name, "per-max"))
        rows.append([*describe(name), *shares, gain])
    print_table(["Task", "Capacity", "Replay", *FIFO, "Chance that error beats max"], rows)


def print_confirmations() -> None:
    """Each difference that the first seeds showed, on seeds that had no part in finding it."""
    rows = []
    for (name, condition), pair in product(CONDITIONS.items(), PAIRS):
        if pair[0] in condition.memories:
            first = [reported(name, memory) for memory in pair]
            if verdict(*first) != "unclear":
                again = [outcomes(name, x, tuned(name, x), FRESH)["area"] for x in pair]
                rows.append([*describe(name), *pair, chance(*first), chance(*again)])
    print_table(["Task", "Capacity", "Replay", "Memory", "Against", "First", "Fresh seeds"], rows)


def print_options() -> None:
    memories = [memory for memory in MEMORIES if memory != "corrected"]
    names = [name for name, condition in CONDITIONS.items() if condition.tuned_on == name]
    rows = ([CONDITIONS[x].task, *(spell(tuned(x, memory)) for memory in memories)] for x in names)
    print_table(["Tuned on", *memories], rows)


def print_rarity() -> None:
    rooms = {x.task: x.env for name, x in CONDITIONS.items() if name.startswith("room")}
    rows = ([task, f"{random_success(make()):.1%}"] for task, make in rooms.items())
    print_table(["Task", "Random episodes that are rewarded"], rows)


def draw(path: Path) -> None:
    rivals = [memory for memory in MEMORIES if memory != "vanilla"]
    figure, panels = plt.subplots(
        1, len(rivals), figsize=(11, 4.6), sharex=True, sharey=True, layout="constrained"
    )
    for axes, memory in zip(panels, rivals, strict=True):
        for row, name in enumerate(CONDITIONS):
            if memory in CONDITIONS[name].memories:
                ours, theirs = reported(name, memory), reported(name, "vanilla")
                value, low, high = probability_of_improvement(ours, theirs)
                colour = COLOURS[verdict(ours, theirs)]
                axes.plot([low, high], [row, row], color=colour)
                axes.plot(value, row, "o", color=colour)
        axes.axvline(0.5, color="black", linewidth=0.8)
        axes.grid(axis="y", color="0.92")
        axes.set(title=memory, xlim=(-0.05, 1.05), xticks=(0, 0.5, 1))
    labels = ["{}: capacity {}, replay {}".format(*describe(name)) for name in CONDITIONS]
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].invert_yaxis()
    figure.supxlabel(
        "The chance that a run has a larger area than a run of vanilla, with its 95% interval",
        fontsize="medium",
    )
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    print_scores("area")
    print_scores("final")
    print_crowding()
    print_confirmations()
    print_options()
    print_rarity()
    draw(ROOT / "docs/study-map.png")
