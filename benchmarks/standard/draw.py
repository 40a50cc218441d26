"""Print the table of the runs in runs.csv, and draw their learning curves against minutes."""

import sys
from pathlib import Path
from statistics import median

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from run import SEEDS, read_runs

sys.path.insert(0, str(Path(__file__).parents[1]))
from harness import ROOT, print_table

ZOO = {
    "sac": {"HalfCheetah": 9535, "Walker2d": 3863, "Ant": 4616},
    "td3": {"HalfCheetah": 9656, "Hopper": 3606, "Walker2d": 4718, "Ant": 5813},
}
"""What the RL Zoo of Stable-Baselines3 publishes."""
COLOURS = {"sac": "C0", "td3": "C1", "dqn": "C2", "rainbow": "C4"}
Runs = list[dict[str, str]]


def number(x: float) -> str:
    return f"{x:,.0f}" if abs(x) >= 100 else f"{x:.1f}"


def table_row(env: str, agent: str, runs: Runs) -> list[str]:
    scores = [float(run["score"]) for run in runs]
    minutes = median(float(run["minutes"]) for run in runs)
    ratios = [float(x["peer_minutes"]) / float(x["minutes"]) for x in runs if x["peer_minutes"]]
    zoo = ZOO.get(agent, {}).get(env)
    return [
        env,
        f"`{agent}`",
        f"{int(runs[0]['steps']):,}",
        f"{minutes:.1f}",
        f"{median(ratios):.0f}×" if ratios else "",
        "; ".join(map(number, scores)),
        number(median(scores)),
        number(zoo) if zoo else "",
    ]


def draw(axes: Axes, env: str, agent: str, runs: Runs) -> None:
    for run in runs:
        curve = np.array(run["curve"].split(), float)
        minutes = (np.arange(len(curve)) + 0.5) / len(curve) * float(run["minutes"])
        label = agent if run is runs[0] else None
        axes.plot(minutes, curve, color=COLOURS[agent], linewidth=1.2, label=label)
    if agent == "sac":
        axes.axhline(ZOO[agent][env], color="grey", linestyle="--", label="the zoo's SAC")
    axes.set_title(env)
    axes.legend(frameon=False, fontsize="small")


def main() -> None:
    runs = sorted(read_runs(), key=lambda run: int(run["seed"]))
    groups = {key: [x for x in runs if (x["env"], x["agent"]) == key] for key in SEEDS}
    groups = {key: found for key, found in groups.items() if found}
    header = "Task", "Agent", "Steps", "Minutes", "SB3 / Relive", "Each seed", "Median", "The zoo"
    print_table(header, (table_row(*key, found) for key, found in groups.items()))

    envs = list(dict.fromkeys(env for env, _ in groups))
    rows = -(-len(envs) // 3)
    figure = plt.figure(figsize=(11, 2.7 * rows + 0.3), layout="constrained")
    panels = {env: figure.add_subplot(rows, 3, i) for i, env in enumerate(envs, 1)}
    for (env, agent), found in groups.items():
        draw(panels[env], env, agent, found)
    figure.supxlabel("minutes on one core")
    figure.supylabel("return of training episodes")
    figure.savefig(ROOT / "docs" / "standard.png", dpi=90)


if __name__ == "__main__":
    main()
