"""Edits that researchers make give the same result on both engines, and resume exactly."""

import copy

import numpy as np
import pytest
import torch
from making import assert_alike, build, make, random_batch
from torch import nn

from relive.agents import DQN, SAC

pytestmark = pytest.mark.trains


def play(agent, steps):
    found = []
    for step in steps:
        agent.advance(step)
        agent.update(batch := random_batch(agent, step))
        outputs = agent.policy.forward(agent.policy.encode(batch.obs))
        found.append(np.concatenate([outputs, agent.act(batch.obs), agent.td_errors(batch)], None))
    return np.array(found)


def check(cls, reason=None, resumes=True):
    options = {"hidden": [8], "lr": 0.01}
    reference, (agent, why) = make(cls, "torch", **options), build(cls, "auto", **options)
    assert why is None if reason is None else reason in why
    early, state = play(agent, range(4)), copy.deepcopy(agent.state())
    late = play(agent, range(4, 6))
    np.testing.assert_allclose([*early, *late], play(reference, range(6)), atol=1e-3)
    assert_alike(agent, reference, 1e-3)
    if resumes:
        (resumed := make(cls, "auto", **options)).restore(state)
        assert not resumed.unrestored
        np.testing.assert_array_equal(play(resumed, range(4, 6)), late)


@pytest.mark.parametrize(
    ("reason", "change"),
    [
        ("a list of tensors", lambda x: x / torch.tensor([x.max(), -x.min()]).max()),
        ("a list of tensors", lambda x: x[[x.argmax(), x.argmin()],]),
        ("takes a number", lambda x: x / torch.Tensor([x.abs().max().detach()])),
        ("writes to a NumPy", lambda x: x * torch.from_numpy(np.ones(len(x))).add_(x.detach())),
        ("tensor_split", lambda x: x.tensor_split(x.argmax().clamp(min=1)[None])[0]),
        (None, lambda x: x.topk(8).values),
        (None, lambda x: x * torch.from_numpy(np.arange(len(x)))),
        (None, lambda x: torch.distributions.Normal(x, 1, validate_args=False).rsample()),
    ],
)
@pytest.mark.filterwarnings("ignore:Converting a tensor")
def test_losses(reason, change):
    check(type("Own", (DQN,), {"loss": lambda _, x, weight: change(x).square().mean()}), reason)


class Penalized(DQN):
    def improve(self, batch):
        batch.obs.requires_grad_()
        values = self.q.online(batch.obs).gather(1, batch.action.squeeze_(1).unsqueeze_(1))[:, 0]
        (slope,) = torch.autograd.grad(values.abs().sum(), batch.obs, create_graph=True)
        errors = values - self.targets(batch)
        self.q.minimize(errors.square().mean() + slope.square().mean(), self.lr_tensor, 10)
        return errors.abs(), {}


class Scheduled(DQN):
    def advance(self, step):
        super().advance(step)
        self.count = step

    def improve_extras(self, count):
        return ({"count": self.count},)


class Structured(DQN):
    def improve_extras(self, count):
        return ({"count": count},)


class Bolder(SAC):
    boost = 1.0

    def advance(self, step):
        super().advance(step)
        self.boost = 1.0 if step < 3 else 1.3

    def gaussian(self, obs):
        mean, log_std = super().gaussian(obs)
        return self.boost * mean, log_std


@pytest.mark.parametrize(
    ("cls", "reason"),
    [(Penalized, None), (Bolder, None), (Scheduled, "trial batch"), (Structured, "other than")],
)
def test_subclasses(cls, reason):
    check(cls, reason)


@pytest.mark.parametrize(
    ("change", "undo"),
    [
        ("a.huber.delta = 0.01", "a.huber.delta = 1.0"),
        ("a.layers[0].p = 1.0", "a.layers[0].p = 0.0"),
        ("a.layers[1].eval()", "a.layers[1].train()"),
        ("a.q.online.norms[0].eps = 9.0", "a.q.online.norms[0].eps = 1e-5"),
        ("a.kept, a.layers[1] = a.layers[1], nn.ReLU()", "a.layers[1] = a.kept"),
        ("a.kept = a.huber.register_forward_hook(lambda *x: -x[2])", "a.kept.remove()"),
        ("a.q.parameters[0].requires_grad = True", "a.q.parameters[0].requires_grad = False"),
    ],
)
def test_a_brief_change_to_a_stock_layer_between_two_audits(change, undo):
    class Own(DQN):
        def build(self, *spaces):
            super().build(*spaces)
            self.huber = nn.HuberLoss()
            self.layers = nn.Sequential(nn.Dropout(0.0), nn.BatchNorm1d(1, affine=False))
            self.q.parameters[0].requires_grad = False

        def advance(self, step):
            super().advance(step)
            exec({3: change, 4: undo}.get(step, ""), {"a": self, "nn": nn})

        def loss(self, errors, weight):
            return self.huber(self.layers(errors[:, None])[:, 0], weight)

    check(Own, resumes=False)


@pytest.mark.parametrize("optimizer", [torch.optim.RMSprop, torch.optim.Adam])
def test_an_optimizer_of_torchs(optimizer):
    class Own(DQN):
        def build(self, *spaces):
            super().build(*spaces)
            self.optimizer = optimizer(self.q.parameters)

        def improve(self, batch):
            errors, weights = self.errors(batch), self.q.parameters
            for x, slope in zip(weights, torch.autograd.grad(errors.sum(), weights), strict=True):
                x.grad = slope
            self.optimizer.step()
            return errors, {}

    check(Own, "Learner.minimize", resumes=False)


def test_a_generator_of_ones_own_is_not_moved_by_recording():
    class Own(DQN):
        def build(self, *spaces):
            super().build(*spaces)
            self.dice = torch.default_generator.clone_state()

        def loss(self, errors, weight):
            return super().loss(errors, torch.rand(len(errors), generator=self.dice))

    check(Own, resumes=False)


def test_an_edit_in_advance_at_the_step_of_a_checkpoint():
    class Own(DQN):
        def advance(self, step):
            super().advance(step)
            if step == 3:
                self.q.data[0].mul_(0.5)

    check(Own)


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x.T[..., None].expand(-1, -1, self.input_size))[0][-1]


class Centred(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.register_buffer("centre", torch.zeros(inputs))

    def forward(self, x):
        if self.training:
            self.centre = self.centre.lerp(x.detach().mean(0), 0.5)
        return super().forward(x - self.centre)


class Packed(nn.GRU):
    def forward(self, x):
        lengths = 1 + (x > 0).sum(1).clamp(max=x.shape[1] - 1)
        steps = x.T[..., None].expand(-1, -1, self.input_size)
        packed = nn.utils.rnn.pack_padded_sequence(steps, lengths, enforce_sorted=False)
        return super().forward(packed)[1][0]


class Attending(nn.Module):
    """In eval mode torch takes a fast path, which gives zeros for the padding."""

    def __init__(self, inputs, outputs, nested=True):
        super().__init__()
        layer = nn.TransformerEncoderLayer(4, 2, 4, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=nested)
        self.first, self.last = nn.Linear(inputs, 12), nn.Linear(12, outputs)

    def forward(self, x):
        padding = (x[:, :1] > 0) & (torch.arange(3) == 2)
        return self.last(self.encoder(self.first(x).view(-1, 3, 4), None, padding).flatten(1))


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (Recurrent, None),
        (Packed, "depends on the data"),
        (Attending, "takes a number"),
        (lambda *sizes: Attending(*sizes, nested=False), None),
        (Centred, "writes Python state"),
        (lambda *sizes: nn.utils.parametrizations.spectral_norm(nn.Linear(*sizes)), None),
    ],
)
def test_networks(body, reason):
    check(type("Own", (DQN,), {"spec": lambda x: DQN.spec(x)._replace(body=body)}), reason)
