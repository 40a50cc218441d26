"""The RAM that a container or a job allows."""

import pytest

from relive.common.ram import ram_limit


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/jobs/7/step", {"jobs/7/memory.max": 5000, "jobs/7/step/memory.max": "max"}),
        ("0::/hidden/from/the/container", {"memory.max": 5000}),
        (
            "5:cpu:/a\n4:memory:/b\n0::/",
            {"memory/b/memory.limit_in_bytes": 5000, "a/memory.max": 1},
        ),
    ],
)
def test_the_lowest_cgroup_counts(tmp_path, listing, files):
    named = {"proc/self/cgroup": listing} | {f"sys/fs/cgroup/{k}": x for k, x in files.items()}
    for name, text in named.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert ram_limit(tmp_path) == (5000, "this container or job")


def test_slurm_counts_without_cgroups(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "3")
    assert ram_limit(tmp_path) == (3 * 2**20, "this Slurm job")
