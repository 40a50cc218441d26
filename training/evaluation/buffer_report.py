"""What a saved buffer holds: on the screen, and as JSON and a figure."""

from pathlib import Path
from typing import Any

import numpy as np

from ...common.checkpoints import MAIN, choose, read_memories
from ...common.errors import RefusedError, writing
from ...common.state import State, read_arrays
from ...memory import Sampler
from ...memory.links import run_lengths
from ...memory.serialization import build_part, read_table
from ...memory.table import Table
from ..checkpoints import run_folder
from ..logs.console import Console
from .figures import draw_histograms

_Description = tuple[dict[str, Any], dict[str, np.ndarray]]
"""Figures, and the values that are drawn."""
_QUANTILES = {"min": 0, "median": 0.5, "max": 1}


def describe_buffer(path: Path, name: str | None, console: Console) -> dict[str, Any]:
    def read(saved: dict[str, State]) -> dict[str, _Description]:
        chosen = saved if name is None else {name: choose(saved, name, path)}
        return {member: _describe(state) for member, state in chosen.items()}

    found = read_memories(path, read, console.say)
    for member, (figures, _) in found.items():
        for line in _in_words("the buffer" if [*found] == [MAIN] else member, figures):
            console.say(line)
    # A saved memory's folder may hold nothing else, or it could not be saved to again.
    whole_run = run_folder.is_run(path) or run_folder.is_checkpoint(path)
    stem = path / "buffer" if whole_run else Path(f"{path.resolve()}_buffer")
    stem = run_folder.writable(stem.parent, console.say) / stem.name
    report = {member: figures for member, (figures, _) in found.items()}
    run_folder.write_json(Path(f"{stem}.json"), report)
    if drawn := {member: values for member, (_, values) in found.items() if values}:
        with writing():
            draw_histograms(drawn, stem)
    console.say(f"Wrote {stem}.json{', .png and .pdf' if drawn else ''}")
    return report


def _describe(state: State) -> _Description:
    """From the table alone: the observations stay on the disk."""
    table = read_table(state)
    figures: dict[str, Any] = {
        "size": table.size,
        "capacity": table.capacity,
        "offered": table.arrivals,
        "imagined": bool(state["imagined"]),
        **{part: str(state[part]["type"]) for part in ("storage", "sampler", "retention")},
    }
    if not table.size:
        return figures, {}
    slots = np.arange(table.size)
    values = {
        "reward": table.rewards,
        "episode_length": run_lengths(table.records, table.size),
        "age": table.ages(slots),
        "replays": table.replays,
        "td_error": table.errors,
    }
    if (priorities := _priorities(state["sampler"], table, slots)) is not None:
        values["priority"] = priorities / priorities.mean()
    for key, column in values.items():
        figures[key] = {name: float(np.quantile(column, q)) for name, q in _QUANTILES.items()}
        figures[key]["mean"] = float(column.mean(dtype=float))
    figures["episodes"] = len(values["episode_length"])
    figures["terminated"] = int(table.terminated.sum())
    figures["truncated"] = int((table.truncated & ~table.terminated).sum())
    figures["reward_shares"] = table.reward_shares()
    return figures, {key.replace("_", " ").replace("td", "TD"): x for key, x in values.items()}


def _priorities(saved: State, table: Table, slots: np.ndarray) -> np.ndarray | None:
    try:
        sampler: Sampler = build_part(saved, Sampler, None)
    except RefusedError:  # Someone's own, which is never imported.
        return None
    sampler.table = table
    sampler.reset()
    sampler.restore(read_arrays(saved["state"]))
    return sampler.priorities(slots)


def _in_words(name: str, x: dict[str, Any]) -> list[str]:
    lines = [
        f"{name.capitalize() if ' ' in name else name}: {x['size']:,} "
        f"{'imagined ' * x['imagined']}transitions, of {x['offered']:,} offered to a capacity of "
        f"{x['capacity']:,} ({x['storage']}, {x['sampler']}, {x['retention']})"
    ]
    if x["size"]:
        shares = ", ".join(f"{share:.1%} {sign}" for sign, share in x["reward_shares"].items())
        lines.append(
            f"  episodes        {x['episodes']:,} whole or in pieces: {x['terminated']:,} "
            f"terminated, {x['truncated']:,} truncated"
        )
        lines.append(f"  rewards         {shares}")
    for key, spread in x.items():
        if isinstance(spread, dict) and "median" in spread:
            shown = {k: f"{v:,.0f}" if abs(v) >= 1000 else f"{v:.3g}" for k, v in spread.items()}
            words = "{min} to {max}, median {median}, mean {mean}".format(**shown)
            lines.append(f"  {key.replace('_', ' '):<16}{words}")
    return lines
