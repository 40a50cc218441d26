"""Any number of threads gives the same bits."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from hypothesis import given, settings
from hypothesis import strategies as st
from making import make, numbers, train
from test_kernels import LAYOUTS, layouts, with_gradients
from torch.nn import functional as f

from relive.agents import DQN, SAC
from relive.agents.engine import stages
from relive.agents.engine.recording import Recorder, tensors
from relive.agents.engine.tape import Tape

SIZES = st.sampled_from([1, 2, 7, 16, 33, 70, 130])


@contextlib.contextmanager
def dividing_everything(threads):
    with (
        mock.patch.multiple(stages, _LEAST_WORK=0, _WAKING=1, _LEAST_TASK=1, _TILE=64),
        mock.patch("torch.get_num_threads", return_value=threads),
    ):
        yield


def record(function, *inputs):
    with Recorder(set()) as recorder:
        results = function(*inputs)
    return Tape(recorder.calls, recorder.temporaries, results)


def assert_same_bits(threads, function, *inputs):
    alone = record(function, *inputs)
    with dividing_everything(threads):
        together = record(function, *inputs)
    rng = torch.Generator().manual_seed(0)
    for _ in range(3):
        for x in inputs:
            x.copy_(torch.randn(x.shape, generator=rng))
        alone.play()
        together.play()
        assert all(map(torch.equal, tensors(alone.results), tensors(together.results)))


@settings(max_examples=30)
@given(st.integers(2, 5), SIZES, SIZES, SIZES, layouts, layouts)
def test_products_formulas_and_copies(threads, rows, depth, columns, first, second):
    def layer(a, b, bias):
        batched = torch.baddbmm(bias, torch.stack([a, -a, a.exp()]), b.expand(3, -1, -1))
        return (batched.tanh() * (a @ b > 0)).sum(0) + a @ b[:, :1]

    a, b = LAYOUTS[first](rows, depth), LAYOUTS[second](depth, columns)
    others = torch.empty(columns), torch.empty(rows, columns)
    assert_same_bits(threads, with_gradients(layer), a, b, *others)


@settings(max_examples=12)
@given(st.integers(2, 5), st.sampled_from([1, 2, 19]), st.sampled_from([6, 27]), st.integers(1, 2))
def test_convolutions(threads, count, width, stride):
    def convolve(images, weight, bias):
        return f.conv2d(images, weight, bias, stride, 1)

    shapes = (count, 16, 5, width), (32, 16, 3, 3), (32,), (count, 32, 5, width)
    assert_same_bits(threads, with_gradients(convolve), *map(torch.empty, shapes))


@pytest.mark.parametrize(
    ("cls", "space"), [(SAC, Box(-1, 1, (5,))), (DQN, Box(0, 255, (4, 10, 10), np.uint8))]
)
def test_agents(cls, space):
    alone = train(make(cls, "fused", space, hidden=[40]), range(4))
    with dividing_everything(3):
        together = train(make(cls, "fused", space, hidden=[40]), range(4))
    tapes = [replay.tape for replay in together.torch_engine._replays.values()]
    assert max(segment.threads for tape in tapes for segment in tape.segments) == 3
    np.testing.assert_array_equal(numbers(together), numbers(alone))


def test_only_large_products_wake_threads():
    with mock.patch("torch.get_num_threads", return_value=4):
        small, large = (record(torch.mm, *torch.ones(2, n, n)) for n in (256, 512))
    assert (small.segments[0].threads, large.segments[0].threads) == (1, 4)


def test_a_bad_index_stops_all_threads_and_spoils_no_later_play():
    table, index = torch.ones(64, 64), torch.zeros(64, 1, dtype=torch.int64)
    with dividing_everything(4):
        tape = record(lambda: (table @ table).gather(1, index) * table)
    for value in range(1, 20):
        index[5] = 64
        with pytest.raises(ValueError, match="out of bounds"):
            tape.play()
        index[5], table[:] = 0, value
        tape.play()
        assert (tape.results == 64 * value**3).all()


def test_callers_on_several_threads_each_get_their_own_outputs():
    forward = make(DQN, "fused", Box(-1, 1, (5,)), hidden=[512, 512]).policy.forward
    inputs = [np.full((16, 5), n / 8, np.float32) for n in range(8)]
    expected = [forward(x) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal([*pool.map(forward, inputs * 20)], expected * 20)
