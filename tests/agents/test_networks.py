"""Networks that people change. What is evaluated and loaded is the one that trained."""

import json
import threading
from pathlib import Path

import numpy as np
import own_networks
import pytest
import torch
from helpers import SMALL, assert_resumes, summary
from making import AGENTS, ENGINES, RAW, assert_alike, make, train

from relive import training
from relive.agents import DQN, Policy
from relive.agents.engine import engine as fused
from relive.agents.engine import seeded
from relive.agents.networks.network import Network
from relive.training import load_policy

OBS = np.float32([0.6, -0.8, 2])


@pytest.mark.parametrize("streams", [1, 2])
def test_dueling_adds_centred_advantages_to_a_value(streams):
    network = make(DQN, dueling=True, dueling_streams=streams, hidden=[5, 6], **RAW).q.online
    (first, second, last), x = network.layers, torch.ones(1, 3)
    shared = first(x).relu()
    outputs = last(second(shared).relu())[0]
    value, advantage = outputs[0], outputs[1:]
    if streams == 2:
        value, advantage = network.value(shared)[0], outputs
        assert [layer.weight.shape for layer in network.value[::2]] == [(6, 5), (1, 6)]
    torch.testing.assert_close(network(x)[0], value + advantage - advantage.mean())


@pytest.mark.parametrize("cls", AGENTS)
def test_layer_norm_is_in_every_network(cls):
    for name, learner in make(cls, layer_norm=True, hidden=[5, 6]).learners.items():
        sizes = [
            x.weight.numel() for x in learner.online.modules() if type(x) is torch.nn.LayerNorm
        ]
        assert sizes[:2] == (
            [] if cls.__name__ == "SAC" and name in ("actor", "temperature") else [5, 6]
        )


@pytest.mark.parametrize("cls", AGENTS)
def test_dropout_batch_norm_and_frozen_weights_work_on_both_engines(cls):
    changes = {"network": "own_networks:Regularized", "weight_decay": 0.1}
    agents = [make(cls, engine, **changes) for engine in ENGINES]
    frozen = agents[1].policy.network.body[0].bias.clone()
    agents[1].torch_engine.on_fallback = pytest.fail
    assert_alike(*(train(agent, range(4)) for agent in agents), tolerance=1e-3)
    body = agents[1].policy.network.body
    assert torch.equal(body[0].bias, frozen) and body[1].running_mean.any()
    outputs = [agents[1].policy.forward(OBS[None]) for _ in range(2)]
    np.testing.assert_array_equal(*outputs)


def test_a_users_network_resumes_exactly_and_loads_only_with_its_class(relive):
    command = f"env=Pendulum agent=sac {SMALL} agent.network=own_networks:Regularized"
    assert_resumes(relive, command, 70, 90)
    assert summary("whole")["engine"] == "fused"
    with pytest.raises(ValueError, match="own_networks:Regularized: pass that class as network="):
        load_policy("whole")
    loaded = load_policy("whole", network=own_networks.Regularized)
    assert loaded(OBS) == load_policy("whole", rebuild=True)(OBS)
    relive.evaluate("run=whole episodes=1")


def test_another_activation_is_never_loaded_in_silence(relive, monkeypatch):
    settings = {"steps": 5, "eval.episodes": 0, "agent.network": own_networks.Tanh}
    folder = training.train("Pendulum", settings, quiet=True).folder
    with pytest.raises(ValueError, match="computes other outputs"):
        load_policy(folder, network=own_networks.Sigmoid)
    relive.train(f"env=Pendulum {SMALL} steps=5 out=run")
    usual = Network.forward
    monkeypatch.setattr(Network, "forward", lambda *args: usual(*args).tanh() * 1.1)
    assert "computes other outputs" in relive.evaluate("run=run", code=2)


def test_an_agent_that_changes_its_policy_is_evaluated_as_it_trained(relive):
    output = relive.train(f"env=Pendulum agent=own_networks:Doubled {SMALL} steps=60 out=run")
    assert "rebuild=True" in output
    with pytest.raises(ValueError, match="rebuild=True"):
        load_policy("run")
    assert load_policy("run", rebuild=True).policy.network.layers[0]._forward_hooks
    relive.evaluate("run=run episodes=1")
    assert json.loads(Path("run/evaluation.json").read_text())["episodes"] == 1


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("agent.network=own_networks:Fixed", 2, "must return (2, 2), not (2, 7)"),
        ("agent.network=own_networks:Tahn", 2, "Tanh"),
        ("agent.network=own_networks:Doubled", 2, "not a subclass of Module"),
        ("agent=own_networks:Unsaveable", 2, "state of Unsaveable cannot be saved"),
        ("agent=own_networks:Replacing", 1, "no longer trained"),
    ],
)
def test_a_mistake_is_named(relive, words, code, message):
    assert message in relive.train(f"env=CartPole {SMALL} steps=60 {words}", code)


def test_a_subclass_gets_the_keys_of_its_base(relive):
    output = relive.train(
        f"env=Pendulum agent=own_networks:Cooler agent.temperature=2 {SMALL} steps=60"
    )
    assert "fused" in output


def test_a_run_says_when_it_leaves_the_fused_engine_and_still_resumes_exactly(relive):
    command = f"env=CartPole agent=own_networks:Late {SMALL}"
    assert_resumes(relive, command, 90, 110)
    assert "From step 80, the agent runs on torch" in Path("whole/train.log").read_text()


def test_a_numpy_number_in_an_agents_state_resumes_exactly(relive):
    assert_resumes(relive, f"env=CartPole agent=own_networks:Fading {SMALL}", 55, 70)


def test_the_agent_is_told_of_each_episodes_end(relive, monkeypatch):
    monkeypatch.setattr(own_networks.Counting, "ended", [])
    relive.train(
        f"env=MountainCar agent=own_networks:Counting {SMALL} num_envs=2 env.time_limit=10 steps=60"
    )
    assert own_networks.Counting.ended == [0, 1] * 3


@pytest.mark.parametrize("memory", ["per n_step=3", "prioritized-forgetting", "ring"])
@pytest.mark.parametrize("run", ["env=Pendulum agent=sac", "env=CartPole agent=rainbow"])
def test_the_new_agents_resume_exactly_with_any_memory(relive, run, memory):
    assert_resumes(relive, f"{run} {SMALL} memory={memory} memory.capacity=60", 77, 100)


def test_chosen_convolutions_are_trained_saved_and_loaded(relive):
    images = f"env=toy_envs:Spaces +env.kwargs.obs=gray +env.kwargs.action=discrete {SMALL}"
    relive.train(f"{images} agent.convolutions=[[16,3,2],[5,2,1]] steps=55 out=run")
    layers = load_policy("run").policy.network.convolutions[:-1:2]
    assert [(x.out_channels, x.kernel_size[0], x.stride[0]) for x in layers] == [
        (16, 3, 2), (5, 2, 1),
    ]  # fmt: skip
    assert "do not fit" in relive.train(f"{images} agent.convolutions=[[16,99,1]]", code=2)
    assert "agent.convolutions" in relive.train(f"{images} agent.convolutions=[[16,3]]", code=2)
    assert "no image" in relive.train("env=CartPole agent.convolutions=[[16,3,1]]", code=2)


def test_a_run_records_each_branch_of_its_update_once(relive, monkeypatch):
    recorded, record = [], fused.RecordedCall
    monkeypatch.setattr(
        fused, "RecordedCall", lambda f, *x: recorded.append(f.__name__) or record(f, *x)
    )
    relive.train(f"env=Pendulum agent=td3 {SMALL} steps=55")
    assert recorded == ["outputs", "improve", "improve"]


def test_loading_a_policy_in_another_thread_does_not_change_what_training_draws():
    state, drawn = make(DQN, "torch", network="own_networks:Tanh").policy.state(), []
    loader = threading.Thread(target=lambda: Policy.from_state(state, Waiting))
    inside, drew = threading.Event(), threading.Event()

    class Waiting(own_networks.Tanh):
        def __init__(self, *sizes):
            super().__init__(*sizes)
            inside.set()
            drew.wait(5)

    for interrupt in (lambda: None, lambda: loader.start() or inside.wait(0.2)):
        with seeded(1, torch.device("cpu")):
            interrupt()
            drawn.append(torch.rand(3))
    drew.set()
    loader.join()
    assert torch.equal(*drawn)
