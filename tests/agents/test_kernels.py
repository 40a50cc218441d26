"""Each kernel equals torch, for odd sizes, any strides, NaN and infinity."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as f

from relive.agents.engine.kernels.formulas import FORMULAS
from relive.agents.engine.recording import Recorder, tensors
from relive.agents.engine.tape import Tape

SIZES = st.sampled_from([1, 2, 3, 8, 15, 16, 17, 32, 40, 64, 70])
LAYOUTS = {
    "dense": lambda rows, columns: torch.empty(rows, columns),
    "turned": lambda rows, columns: torch.empty(columns, rows).T,
    "window": lambda rows, columns: torch.empty(rows + 2, columns + 3)[1:-1, 2:-1],
    "gaps": lambda rows, columns: torch.empty(2 * rows, 3 * columns)[::2, ::3],
}
layouts = st.sampled_from(list(LAYOUTS))
AWKWARD = torch.tensor([math.nan, math.inf, -math.inf, 0, 1, -1, 1e-20, 1e-4, 30, -95, 1e30])


def replayed(function, *inputs, awkward=False, torch_may_help=False):
    """Record on one set of values, then compare the replay with torch on another."""
    rng = torch.Generator().manual_seed(0)

    def refill():
        for x in inputs:
            values = 2 * torch.randn(x.shape, generator=rng)
            odd = AWKWARD[torch.randint(len(AWKWARD), x.shape, generator=rng)]
            x.copy_(values.where(torch.rand(x.shape, generator=rng) > 0.2 * awkward, odd))

    refill()
    with Recorder(set()) as recorder:
        results = function(*inputs)
    tape = Tape(recorder.calls, recorder.temporaries, results)
    assert torch_may_help or not tape.through_torch
    refill()
    before = [x.clone() for x in inputs]
    tape.play()
    found = [x.clone() for x in (*tensors(tape.results), *inputs)]
    for x, value in zip(inputs, before, strict=True):
        x.copy_(value)
    expected = [x.detach() for x in (*tensors(function(*inputs)), *inputs)]
    torch.testing.assert_close(found, expected, rtol=2e-4, atol=2e-4, equal_nan=True)
    return tape


def with_gradients(function):
    def both(*inputs):
        *leaves, slope = (x.detach().requires_grad_() for x in inputs)
        out = function(*leaves)
        slope = slope.detach().flatten()[: out.numel()].view(out.shape)
        return out, torch.autograd.grad(out, leaves, slope)

    return both


ACTIVATIONS = [
    f.relu, f.relu6, f.leaky_relu, f.elu, f.selu, f.silu, f.mish, f.gelu, f.softplus, f.hardtanh,
    torch.tanh, torch.sigmoid, torch.exp, torch.expm1, torch.log, torch.log1p, torch.sqrt,
    torch.rsqrt, torch.reciprocal, torch.abs, torch.neg, torch.square,
]  # fmt: skip
EACH = {
    "add": lambda a, b: a.add(b, alpha=3) - b[:1] + b[:, :1],
    "scalars": lambda a, b: (2 - a, a / 3, a * b[0, 0], a**3, a.sign()),
    "quotient": lambda a, b: (a / b, a * b, a.addcmul(b, b, value=2), a.addcdiv(b, a, value=-1)),
    "bounds": lambda a, b: (a.maximum(b), a.minimum(b), a.clamp(-1, 2), a.clamp(min=b)),
    "compare": lambda a, b: (a == b, a != b, a < b, a <= 1, a > b, a >= 0, a.isnan()),
    "truths": lambda a, b: ((a > 0) & (b > 0), (a > 0) | ~(b > 1), (a > b).float()),
    "choose": lambda a, b: (a.where(b > 0, b), a.masked_fill(b < 0, 5)),
    "in place": lambda a, b: a.mul_(b).relu_().add_(1),
    "copies": lambda a, b: (a.T.contiguous(), torch.cat([a, b], 1), torch.stack([a, b], 2)),
    "fill": lambda a, b: (a.copy_(b[:1]), b.zero_(), torch.full_like(a, 3) + torch.ones(1)),
    "extremes": lambda a, b: (a.max(1), a.min(0), a.amax(), a.argmax(1), a.amin(0, True)),
}
ALONG_ROWS = {
    "sums": lambda a, b: a.sum(0) + b.mean(1, keepdim=True) + a.sum(),
    "spreads": lambda a, b: a.var(1, correction=0) + torch.linalg.vector_norm(b),
    "softmax": lambda a, b: a.softmax(1) + b.log_softmax(0) + a.logsumexp(1, True),
    "layer_norm": lambda a, b: f.layer_norm(a, a.shape[1:], b[0], b[-1], eps=0.1),
    "gather": lambda a, b: a.gather(1, b.argmax(1, keepdim=True).expand(b.shape)) + b,
    "slices": lambda a, b: a[:, :1] * b[-1],
    "lerp": lambda a, b: a.lerp(b, 0.1) + a.lerp(b, 0.9),
    "mse": f.mse_loss,
    "huber": lambda a, b: f.huber_loss(a, b, "none", 0.5) + f.smooth_l1_loss(a, b),
}


@pytest.mark.parametrize("function", ACTIVATIONS, ids=lambda function: function.__name__)
@settings(max_examples=6)
@given(SIZES, SIZES, layouts)
def test_activations_and_their_gradients(function, rows, columns, layout):
    x, slope = (LAYOUTS[layout](rows, columns) for _ in range(2))
    replayed(with_gradients(function), x, slope)
    if function is not f.gelu:  # Torch's own kernels disagree on its value at infinity.
        replayed(function, x, awkward=True)


@pytest.mark.parametrize("name", EACH)
@settings(max_examples=15)
@given(SIZES, SIZES, layouts, layouts)
def test_elementwise_operations_copies_and_extremes(name, rows, columns, first, second):
    replayed(
        EACH[name], LAYOUTS[first](rows, columns), LAYOUTS[second](rows, columns), awkward=True
    )


@pytest.mark.parametrize("name", ALONG_ROWS)
@settings(max_examples=10)
@given(SIZES, SIZES, layouts, layouts)
def test_reductions_and_losses_with_their_gradients(name, rows, columns, first, second):
    inputs = [LAYOUTS[layout](rows, columns) for layout in (first, second, "dense")]
    replayed(with_gradients(ALONG_ROWS[name]), *inputs)


@pytest.mark.parametrize("name", ["sums", "softmax", "layer_norm", "mse", "huber"])
@pytest.mark.parametrize("poison", [math.nan, math.inf])
def test_a_reduction_never_hides_what_is_not_finite(name, poison):
    def poisoned(a, b):
        a = a.clone()
        a[1, 17] = poison
        return ALONG_ROWS[name](a, b).isfinite()

    replayed(poisoned, torch.empty(3, 20), torch.empty(3, 20), torch_may_help=True)


@settings(max_examples=80)
@given(SIZES, SIZES | st.just(300), SIZES | st.just(130), layouts, layouts)
def test_products(rows, depth, columns, first, second):
    a, b = LAYOUTS[first](rows, depth), LAYOUTS[second](depth, columns)

    def products(a, b, bias):
        batched = torch.baddbmm(bias, torch.stack([a, -a]), torch.stack([b, b]))
        spoiled = a.where(a < 5, math.nan) @ b
        return a @ b, f.linear(a, b.T, bias), a @ b[:, 0], batched, spoiled

    replayed(products, a, b, torch.empty(columns))


@pytest.mark.parametrize("shift", [0, 5])
def test_long_vectors_in_strips(shift):
    def steps(a, b):
        a[shift : shift + 140_001].mul_(3).add_(1)
        return (a[:140_001] * b).tanh()

    tape = replayed(steps, torch.empty(140_010), torch.empty(140_001))
    assert len(tape.segments[0]._rows) == (4 if shift else 4 * 9)


def test_the_tests_reach_every_formula():
    functions = [*map(with_gradients, ACTIVATIONS)]
    functions += [*EACH.values(), *map(with_gradients, ALONG_ROWS.values())]
    reached = set()
    for n, function in enumerate(functions):
        count = 2 + (n >= len(functions) - len(ALONG_ROWS))
        tape = replayed(function, *(torch.empty(3, 4) for _ in range(count)))
        reached |= {list(FORMULAS)[row[1]] for row in tape.segments[0]._rows if row[0] == 0}
    assert reached == FORMULAS.keys()


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a.sort(1),
        lambda a: a.cumsum(0).relu().cos(),
        lambda a: f.conv1d(a[None], a[:2, None, :2].expand(2, 5, 2)).tanh(),
        lambda a: f.conv2d(a[None, None], a[:2, :2].expand(16, 1, 2, 2), dilation=2),
        lambda a: f.conv2d(a[None, None], a[:2, :2].expand(5, 1, 2, 2)),
        lambda a: (a.double() + 1).float(),
        lambda a: a.div(2, rounding_mode="floor"),
        lambda a: f.gelu(a, approximate="tanh"),
        lambda a: a[a.argmax(0)] + (a.argmax(0) * 2)[:, None],
        lambda a: a[:0].sum(0),
        lambda a: f.mse_loss(a, a > 0),
        lambda a: (a > 0).logsumexp(1),
        lambda a: (a > 0).byte() > -1,
    ],
)
def test_any_other_operation_goes_through_torch(function):
    assert replayed(function, torch.empty(5, 7), torch_may_help=True).through_torch


@pytest.mark.parametrize("function", [torch.abs, f.relu, torch.tanh, f.silu])
def test_second_derivatives(function):
    def penalty(a):
        a = a.detach().requires_grad_()
        (slope,) = torch.autograd.grad((a * function(a)).sum(), a, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), a)

    replayed(penalty, torch.empty(5, 7), torch_may_help=True)


def test_an_index_out_of_bounds_is_refused():
    table, index = torch.ones(2, 3), torch.zeros(2, 1, dtype=torch.int64)
    with Recorder(set()) as recorder:
        picked = table.gather(1, index)
    tape = Tape(recorder.calls, recorder.temporaries, picked)
    for bad in (3, -1):
        index[1] = bad
        with pytest.raises(ValueError, match="out of bounds"):
            tape.play()


@settings(max_examples=40)
@given(
    st.tuples(st.sampled_from([1, 2, 13]), st.sampled_from([1, 3, 4, 16])),
    st.tuples(st.integers(5, 9), st.sampled_from([5, 8, 27])),
    st.tuples(st.sampled_from([16, 32, 48, 80]), st.integers(1, 5), st.integers(1, 4)),
    st.tuples(st.integers(1, 3), st.integers(1, 4)),
    st.tuples(st.integers(0, 1), st.integers(0, 2)),
    st.sampled_from([torch.contiguous_format, torch.channels_last]),
    st.booleans(),
)
def test_convolutions_and_their_gradients(batch, size, filters, stride, padding, layout, biased):
    images = torch.empty(*batch, *size).contiguous(memory_format=layout)
    weight, bias = torch.empty(filters[0], batch[1], *filters[1:]), torch.empty(filters[0])
    has_kernel = batch[1] * filters[2] % 16 == 0  # For the gradient of the images.

    def convolve(images, weight, bias):
        return f.conv2d(images, weight / 4, bias if biased else None, stride, padding)

    def gradients(*inputs):
        leaves = [x.detach().requires_grad_() for x in inputs]
        loss = convolve(leaves[0] if has_kernel else inputs[0], *leaves[1:]).tanh().sum()
        return torch.autograd.grad(loss / 16, leaves[not has_kernel : 2 + biased])

    replayed(gradients, images, weight, bias)
    replayed(lambda x, *more: convolve(x.where(x < 5, math.nan), *more), images, weight, bias)


@pytest.mark.parametrize("channels", [3, 4])
def test_frames_of_bytes_become_channels(channels):
    frames = torch.randint(256, (2, channels, 5, 7), dtype=torch.uint8)
    with Recorder(set()) as recorder:
        pixels = frames.to(torch.float32, memory_format=torch.channels_last)
    tape = Tape(recorder.calls, recorder.temporaries, pixels)
    frames.copy_(255 - frames)
    tape.play()
    assert not tape.through_torch and torch.equal(tape.results, frames.float())
