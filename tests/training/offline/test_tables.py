"""CSV files, Parquet files and DataFrames become the right transitions, or name their fault."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from helpers import IDLE, assert_same
from hypothesis import given, settings
from hypothesis import strategies as st
from plants import COLUMNS, log

from relive.memory import Memory
from relive.training.datasets import data_frames
from relive.training.datasets.logbook import Logbook
from relive.training.datasets.steps import Spaces
from relive.training.settings.schema import ColumnSettings

NAMED = {"observation": "x", "action": "push", "reward": "pay", "episode": "run", "time": "time"}
SLIDE = Spaces(Box(-9, 9, (1,)), Box(-1, 1, (1,)), {})
CLEAN = log(episodes=3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, spaces=SLIDE, say=str, **changes):
    return data_frames.read(source, ColumnSettings(**NAMED | changes)).steps(spaces, say)


def saved(frame, name="log.csv", **options):
    frame.to_csv(name, index=False, **options)
    return name


def edited(row, column, value):
    frame = CLEAN.astype(object)
    frame.loc[row, column] = value
    return saved(frame)


def test_every_form_of_a_table_gives_the_same_transitions():
    steps, kept = read(saved(CLEAN)), np.arange(30) % 10 < 9
    expected = CLEAN.x, CLEAN.push, CLEAN.pay, CLEAN.x.shift(-1)
    np.testing.assert_equal([*map(np.ravel, steps[:4])], [np.float32(x[kept]) for x in expected])
    assert np.flatnonzero(steps.truncated).tolist() == [8, 17, 26] and not steps.terminated.any()
    shuffled, indexed = CLEAN.sample(frac=1, random_state=0), CLEAN.set_index("time")
    CLEAN.to_parquet("log[1].parquet")
    Path("titled.csv").write_text(
        f"Tank 4;;;;\n\n{CLEAN.to_csv(sep=';')}", "utf-8-sig", newline="\r\n"
    )
    zoned = CLEAN.assign(time=CLEAN.time.dt.tz_localize("UTC").dt.tz_convert("+02:00"))
    for source in (
        "log[1].parquet", "titled.csv", saved(shuffled, "mixed.tsv", sep="\t"), saved(zoned),
        saved(CLEAN.assign(time=np.arange(30) % 10 / 10), "restarting.csv.gz"),
        data_frames.name_frame(indexed),
    ):  # fmt: skip
        assert_same(read(source), steps)


@settings(max_examples=100)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from("......gxat")), min_size=12), st.randoms()
)
def test_a_transition_joins_only_whole_rows_that_follow_each_other(events, random):
    """Three episodes run side by side. A row may come after a gap, lack x or a, or terminate."""
    clocks, rows = [0, 0, 0], []
    for episode, event in [(0, ".")] * (len(events) + 2) + events:
        clocks[episode] += 1 + (event == "g")
        x = 1000 * episode + clocks[episode]
        cells = (np.nan if event == "x" else x, np.nan if event == "a" else 0)
        rows.append((*cells, x, episode, clocks[episode], event == "t"))
    seen = {row[0] for row in rows}
    expected = {x for x, a, *_, ends in rows if not np.isnan(x + a) and (ends or x + 1 in seen)}
    random.shuffle(rows)
    columns, said = ColumnSettings(**NAMED, terminated="end"), []
    values = dict(zip(columns.named(), np.array(rows, float).T[..., None], strict=True))
    steps = Logbook(values, columns, 0).steps(SLIDE, said.append)
    assert sorted(steps.reward) == sorted(expected) and (steps.obs[:, 0] == steps.reward).all()
    assert (steps.next_obs - steps.obs)[:, 0].tolist() == (~steps.terminated).tolist()
    goes_on = np.append(np.diff(steps.reward) == 1, False)
    assert (steps.truncated == ~(goes_on | steps.terminated)).all()
    lost = len(rows) - len(expected)
    assert (f"left out {lost} of {len(rows)} rows" in "".join(said)) == bool(lost)


def test_it_says_what_each_cut_has_cost():
    frame, said = CLEAN.astype({"x": object}).drop(index=4), []
    frame.loc[15, "x"] = "#N/A"
    assert len(read(saved(frame), say=said.append).reward) == 23
    assert said[0] == (
        "left out 6 of 29 rows: 3 at the end of an episode (the first is row 10), 1 before a gap "
        "in time (the first is row 5), 2 at or before a missing value (the first is row 15)"
    )


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("x", "0,5", "row 9 has '0,5' in the column x"),
        ("pay", "inf", "row 9 has 'inf' in the column pay"),
        ("pay", 1e39, r"row 9 has 1e\+39 in the column pay"),
        ("push", 1.5, "row 9 has 1.5 in the column push, which must be within Box"),
        ("time", "01/02/25 00:10", "row 9 has .* in the column time, .* the year first"),
        ("time", CLEAN.time[3], "rows 5 and 9 have the same value in the column time"),
    ],
)
def test_a_fault_names_its_row_and_column(column, value, words):
    with pytest.raises(ValueError, match=words):
        read(edited(7, column, value))


def test_a_code_for_no_action_does_not_become_a_bound():
    (frame := log()).loc[7, "push"] = -9999
    with pytest.raises(ValueError, match="row 9 has -9999 in the column push"):
        data_frames.read(saved(frame), ColumnSettings(**NAMED)).own_spaces()


def test_columns_are_never_guessed(relive):
    with pytest.raises(ValueError, match=r"no column called Pay\. Did you mean pay"):
        read(saved(CLEAN), reward="Pay")
    with pytest.raises(ValueError, match="several columns called x"):
        read(saved(pd.concat([CLEAN, CLEAN.x], axis=1)))
    error = relive.train(f"offline=true load_buffer={saved(CLEAN)} columns.reward=pay", 2)
    assert "Its columns are: run, x, push, pay, time" in error
    assert "columns.action=[NAME]" in shlex.split(error.splitlines()[-1])
    switched = f"offline=true load_buffer={saved(CLEAN.assign(push=np.sign(CLEAN.x)))} {COLUMNS}"
    assert "only actions are -1, 1. Add columns.discrete" in relive.train(switched, 2)


def test_columns_fill_the_parts_of_an_environments_spaces():
    spaces = Spaces(Dict(a=Discrete(3), b=Box(-9, 9, (1,))), Discrete(2), {})
    frame = CLEAN.assign(gear=2, push=CLEAN.x > 0, over=CLEAN.index == 29)
    names = {
        "observation": ["gear", "x"],
        "next_observation": ["gear", "pay"],
        "terminated": "over",
    }
    steps = read(saved(frame), spaces, **names)
    assert steps.action.tolist() == frame.push.tolist() and steps.terminated[29]
    after = spaces.fields.obs.unpack(steps.next_obs)
    assert (after["a"] == 2).all() and after["b"][:, 0].tolist() == steps.reward.tolist()
    with pytest.raises(ValueError, match=r"row 2 has 0\.5 in the column gear"):
        read(saved(frame.assign(gear=0.5)), spaces, **names)


def test_an_online_run_clips_and_stacks_what_it_loads(relive):
    CLEAN.assign(push=1.004).to_csv("log.csv")
    np.savez("log.npz", **CLEAN[["x", "pay"]], run=np.arange(30) // 10, push=np.full(30, 1.004))
    command = f"env=plants:Slide {IDLE} steps=1 load_buffer_share=0.5"
    relive.train(f"{command} load_buffer=log.csv {COLUMNS} out=flat")
    Memory.load("flat", "loaded").save("memory")
    relive.evaluate("run=memory export=flat.npz")
    x = np.float32(CLEAN.x)
    for at, source in enumerate((f"log.csv {COLUMNS}", f"log.npz {COLUMNS}", "flat.npz", "memory")):
        relive.train(f"{command} env.stack=3 load_buffer={source} out=stacked{at}")
        data = Memory.load(f"stacked{at}", "loaded").dataset()
        assert data.obs[8:11, :, 0].tolist() == x[[[6, 7, 8], [10, 10, 10], [10, 10, 11]]].tolist()
        assert data.next_obs[8, :, 0].tolist() == x[7:10].tolist() and (data.action == 1).all()
