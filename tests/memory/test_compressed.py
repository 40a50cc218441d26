"""What compressed frames cost, on disk too, and the check against the machine's RAM."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import forge
from nests import assert_same

from relive import memory as m
from relive.common.state import save_state


def film(count, side, noisy):
    """Frames of a ball on a plain ground, with `noisy` of them noise all over."""
    rng = np.random.default_rng(0)
    frames = np.full((count + 4, side, side), 87, np.uint8)
    frames[np.arange(count + 4), *rng.integers(side, size=(2, count + 4))] = 236
    noise = rng.random(count + 4) < noisy
    frames[noise] = rng.integers(256, size=frames[noise].shape)
    return frames


def play(memory, frames):
    for i in range(len(frames) - 4):
        memory.add(frames[i : i + 4], 0, i, frames[i + 1 : i + 5], False, i == len(frames) - 5)
    return memory


def empty(capacity, side, storage=m.CompressedStorage, **parts):
    space = Box(0, 255, (4, side, side), np.uint8)
    return m.Memory(capacity, space, Discrete(2), 0, storage=storage(frames=4), **parts)


def disk_bytes(memory, folder):
    memory.save(folder)
    return sum(path.stat().st_size for path in folder.iterdir())


def test_plain_frames_cost_a_small_part_of_their_size(tmp_path):
    memory = play(empty(1000, 84), film(1500, 84, 0))
    assert memory.nbytes < 150 * 1000 and disk_bytes(memory, tmp_path) < 150 * 1000


@pytest.mark.parametrize("side", [4, 12, 40])
def test_noise_costs_little_more_than_in_shared_storage(side, tmp_path):
    frames = film(1500, side, 1)
    ours, plain = (
        play(empty(1000, side, x), frames) for x in (m.CompressedStorage, m.SharedStorage)
    )
    assert ours.nbytes < 1.05 * plain.nbytes
    assert disk_bytes(ours, tmp_path / "ours") < 1.05 * disk_bytes(plain, tmp_path / "plain")


@pytest.mark.parametrize("retention", [m.Fifo, m.Reservoir])
def test_mixed_frames_come_back_whole_from_every_call(retention, tmp_path, monkeypatch):
    monkeypatch.setattr("relive.memory.pools._BLOCK_BYTES", 2**14)
    monkeypatch.setattr("relive.common.chunks._MAX_BYTES", 1000)
    frames = film(500, 16, 0.3)
    memory, plain = (
        play(empty(200, 16, storage, retention=retention()), frames)
        for storage in (m.CompressedStorage, m.SharedStorage)
    )
    memory.save(tmp_path)
    loaded, poured = m.Memory.load(tmp_path), empty(200, 16, m.SharedStorage)
    m.pour(tmp_path, poured)
    assert_same(poured.dataset()[:4], plain.dataset()[:4])
    expected = play(plain, frames[::-3]).sample(50, n_step=3)
    for each in (copy.deepcopy(memory), memory, loaded):
        assert_same(play(each, frames[::-3]).sample(50, n_step=3), expected)


def test_a_later_save_keeps_the_frames_that_have_not_changed(tmp_path, monkeypatch):
    monkeypatch.setattr("relive.memory.pools._BLOCK_BYTES", 2**14)
    memory = play(empty(640, 16), film(900, 16, 0.5))
    save_state(tmp_path / "a", "memory", memory.state())
    play(memory, film(10, 16, 1))
    save_state(tmp_path / "b", "memory", memory.state(), tmp_path / "a")
    links = [path.stat().st_nlink for path in (tmp_path / "b").glob("*blocks*")]
    assert len(links) >= 10 and 1 <= links.count(1) <= 2


def test_frames_that_will_not_fit_are_refused_early(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=30e6))
    with pytest.raises(m.RefusedError, match="RAM"):
        empty(100_000, 32, m.SharedStorage)
    with pytest.raises(m.RefusedError, match="RAM"):
        empty(1_000_000, 32)
    assert len(play(empty(100_000, 32), film(300, 32, 0))) == 300
    memory = empty(100_000, 32)
    for _ in range(2):
        with pytest.raises(
            m.RefusedError, match=r"at 1,0\d\d bytes.*capacity of 100,000 needs 0.1"
        ):
            play(memory, film(300, 32, 1))
        assert len(memory) == 128


def test_frames_that_outgrow_the_ram_unshared_leave_no_step_half_written(monkeypatch, tmp_path):
    memory, frames = (
        empty(1000, 8, m.SharedStorage),
        film(4000, 8, 1)[:4000].reshape(-1, 2, 4, 8, 8),
    )
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=2e5))
    with pytest.raises(m.RefusedError, match="few frames to share, a capacity of 1,000"):
        for obs, next_obs in frames:
            memory.add(obs, 0, 0, next_obs, True, False)
    monkeypatch.undo()
    memory.save(tmp_path)
    data = m.Memory.load(tmp_path).dataset()
    assert_same(np.stack([data.obs, data.next_obs], 1), frames[:256])


@pytest.mark.parametrize(
    "change", [{"used": 999}, {"used": 3}, {"pages_per_block": 1}, {"blocks": []}, {"cursor": 999}]
)
def test_a_pool_that_does_not_add_up_is_damage(change, tmp_path):
    play(empty(50, 16), film(40, 16, 0.3)).save(tmp_path)
    forge(tmp_path / "manifest.json", lambda s: s["storage"]["state"]["pools"][0].update(change))
    with pytest.raises(m.DamagedError):
        m.Memory.load(tmp_path)
