"""The time and the RAM that loading a CSV file into a run takes, beside pandas.read_csv."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parents[1]))

import duckdb
from harness import print_table

TABLE = """SELECT TIMESTAMP '2025-01-01' + to_seconds(i) AS time, i // 1000 AS batch,
    sin(i)::FLOAT AS x, cos(i)::FLOAT AS y, sin(7 * i)::FLOAT AS push, cos(3 * i)::FLOAT AS reward
    FROM range({}) AS rows(i)"""
COLUMNS = {"observation": ["x", "y"], "action": "push", "reward": "reward"}


def load(reader: str, file: Path) -> None:
    """Prints CPU seconds, and the bytes by which the peak of RAM has grown."""
    import pandas as pd

    from relive.training import train

    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    if reader == "pandas":
        pd.read_csv(file, parse_dates=["time"])
    else:
        columns = COLUMNS | {"episode": "batch", "time": "time"}
        keys = {"offline": True, "load_buffer": file, "columns": columns, "steps": 1}
        train(settings=keys | {"out": file.with_suffix("")}, quiet=True)
    print(
        time.process_time() - start,
        1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before),
    )


def measure(rows: int, folder: Path) -> list[str]:
    duckdb.sql(TABLE.format(rows)).write_csv(str(file := folder / f"{rows}.csv"))
    (seconds, ram), (peer_seconds, peer_ram) = (
        map(float, subprocess.check_output([sys.executable, __file__, reader, file]).split())
        for reader in ("relive", "pandas")
    )
    return [
        f"{rows:,}", f"{file.stat().st_size / 1e6:,.0f} MB", f"{seconds:.0f} s",
        f"{seconds / peer_seconds:.1f}×", f"{ram / 1e6:,.0f} MB", f"{ram / peer_ram:.1f}×",
    ]  # fmt: skip


if __name__ == "__main__":
    if sys.argv[1:]:
        load(sys.argv[1], Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            header = ["Rows", "File", "A run of one update", "To pandas", "RAM", "To pandas"]
            print_table(header, (measure(rows, Path(folder)) for rows in (10**6, 10**7)))
