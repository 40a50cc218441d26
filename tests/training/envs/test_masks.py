"""Action masks, in each convention, from the warm-up to the loaded policy."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from helpers import SMALL, assert_resumes, assert_same_run, summary

from relive.memory import Memory
from relive.training import evaluate, load_policy, train
from relive.training.settings.upgrade import upgrade

ACTIONS = {
    "one": (Discrete(4, start=1), [4]),
    "few": (MultiDiscrete([2, 3]), [2, 3]),
    "many": (MultiDiscrete([3, 4, 5]), [3, 4, 5]),
    "switches": (MultiBinary(6), [2] * 6),
}


class Rules(gym.Env):
    """Pays for the highest legal value of each dimension, and fails on an illegal one."""

    def __init__(self, how="info", actions="one", strict=True):
        self.how, self.strict, (self.action_space, self.sizes) = how, strict, ACTIONS[actions]
        self.observation_space = shown = Box(0, 1, (sum(self.sizes),))
        if how == "key":
            self.observation_space = Dict(x=shown, action_mask=MultiBinary(shown.shape[0]))
        if how == "method":
            self.action_masks = lambda: [bool(x) for x in np.concatenate(self.legal)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 5
        return self.look(self.how != "late")

    def step(self, action):
        picks = np.ravel(action) - getattr(self.action_space, "start", 0)
        assert not self.strict or all(x[i] for x, i in zip(self.legal, picks, strict=True))
        reward = np.mean(picks == [np.flatnonzero(x)[-1] for x in self.legal])
        self.left -= 1
        obs, info = self.look(True)
        return obs, reward, self.left == 0, False, info if self.left else {}

    def look(self, tell):
        self.legal = tuple(np.int8(self.np_random.permutation(n) % 2 == 0) for n in self.sizes)
        mask = np.concatenate(self.legal)
        if self.how == "key":
            return {"x": np.float32(mask), "action_mask": mask}, {}
        given = np.flatnonzero(mask) if self.how == "indices" else self.legal
        return np.float32(mask), {"action_mask": given} if tell and self.how not in (
            "method",
            "none",
        ) else {}


def rules(how="info", actions="one", strict=True):
    return (
        f"env=test_masks:Rules env.kwargs={{how:{how},actions:{actions},strict:{strict}}} {SMALL}"
    )


@pytest.mark.parametrize(
    ("how", "actions", "more"),
    [
        ("info", "one", "num_envs=2 priorities.newcomer=error"),
        ("info", "many", "agent=rainbow eval.share_env=true eval.every=20"),
        ("method", "few", "env.stack=2"),
        ("method", "one", "domains.variants={a:{},b:{}} domains.label=true"),
        ("key", "switches", "env.stack=3"),
        ("key", "one", "env.flatten=true"),
        ("key", "few", "domains.variants={a:{},b:{}} domains.label=true"),
    ],
)
def test_no_illegal_action_is_ever_taken(relive, how, actions, more):
    command = rules(how, actions).replace("eval.every=0", "")
    assert_resumes(relive, f"{command} {more}", 62, 80)
    relive.evaluate("run=whole episodes=5")


def test_the_best_legal_action_is_learned_and_the_loaded_policy_takes_it(relive):
    relive.train(f"{rules()} steps=600 agent.gamma=0.5 agent.lr=0.01 out=run")
    assert summary("run")["eval_return"] == 5
    policy, env = load_policy("run"), Rules()
    seen = [env.reset(seed=seed) for seed in range(20)]
    obs, masks = np.array([x for x, _ in seen]), [info["action_mask"] for _, info in seen]
    best = [np.flatnonzero(x)[-1] + 1 for x in obs]
    assert policy.batch(obs, masks).tolist() == best == list(map(policy, obs, masks))
    assert policy.batch(list(obs), np.tile([1, 0, 0, 0], (20, 1))).tolist() == [1] * 20
    with pytest.warns(UserWarning, match="trained with action masks"):
        assert policy(obs[0]) in env.action_space
    with pytest.raises(ValueError, match="4 zeros and ones"):
        policy(obs[0], [0, 3])


def test_a_policy_that_was_trained_without_masks_obeys_one(relive):
    relive.train(f"{rules(strict=False)} env.action_mask=false steps=60 out=run")
    assert Memory.load("run").observation_space == Rules().observation_space
    assert load_policy("run").batch(np.zeros((4, 4)), np.eye(4)).tolist() == [1, 2, 3, 4]


def test_masks_that_cannot_be_obeyed_say_so(relive):
    assert "env.action_mask=false" in relive.train(rules("indices"), code=1)
    assert "cannot imagine" in relive.train(f"{rules()} model=dyna", code=2)
    assert "discrete actions" in relive.train("env=Pendulum env.action_mask=true", code=2)


def test_a_mask_that_the_first_reset_lacks_is_refused_until_the_run_expects_it(relive):
    command = f"{rules('late', strict=False)} steps=20 env.max_failures=9"
    assert "env.action_mask=true" in relive.train(command, code=2)
    relive.train(f"{command} env.action_mask=true out=run")
    data = Memory.load("run").dataset()
    legal = data.obs["legal_actions"]
    assert legal.all(axis=1).tolist() == [True, False, False, False, False] * 4
    assert legal[np.arange(20), data.action - 1].all()


def test_an_old_run_goes_on_ignoring_late_masks(relive):
    assert upgrade({"env": {"action_mask": "auto"}})["env"]["ignore_late_masks"]
    command = f"{rules('late', strict=False)} agent.engine=torch"
    relive.train(f"{command} env.action_mask=false steps=60 out=unmasked")
    relive.train(f"{command} env.ignore_late_masks=true steps=23 out=old")
    relive.train("resume=old steps=60")
    assert_same_run("old", "unmasked")


@pytest.mark.parametrize(("how", "actions"), [("info", "one"), ("method", "many")])
def test_masks_are_obeyed_in_the_evaluation_of_a_run_that_had_none(relive, how, actions):
    settings = {"steps": 9, "eval.episodes": 1, "agent.hidden": [8], "agent.engine": "torch"}
    run = train(lambda: Rules("none", actions, strict=False), settings, quiet=True).folder
    assert not load_policy(run).form.mask_size
    assert evaluate(run, env=lambda: Rules(how, actions), episodes=9, quiet=True)["failures"] == 0


@pytest.mark.parametrize("how", ["info", "key"])
def test_data_moves_between_runs_with_and_without_masks(relive, monkeypatch, tmp_path, how):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    command = f"{rules(how, strict=False)} steps=10 agent.engine=torch"
    relive.train(f"{command} out=new")
    relive.train(f"{command} env.action_mask=false env.flatten=true out=old")
    new = Memory.load("new").dataset()
    for number, target in enumerate(["new.npz", "minari:new-v0"]):
        relive.evaluate(f"run=new export={target} buffer=true")
        relive.train(f"{command} load_buffer={target} out=copy{number}")
        copy = Memory.load(f"copy{number}").dataset()
        np.testing.assert_equal({k: x[:10] for k, x in copy.next_obs.items()}, new.next_obs)
        assert (copy.next_ids[:10] >= 0).sum() == 8

    relive.evaluate("run=old export=old.npz")
    for source in ("old", "old.npz"):
        relive.train(f"{command} load_buffer={source} out=from_{source}")
        legal = Memory.load(f"from_{source}").dataset().obs["legal_actions"]
        assert legal[:10].all() == (how == "info") and not legal[10:].all()
    assert "Kept 10" in relive.train(f"{command} env.action_mask=false load_buffer=new")


@pytest.mark.parametrize("actions", ["many", "switches"])
def test_dyna_imagines_actions_of_several_dimensions(relive, actions):
    model = "model=dyna model.every=30 model.updates=2 model.rollouts=8 updates_per_train=1"
    relive.train(f"{rules('key', actions, False)} env.action_mask=false {model} steps=61 out=run")
    imagined = Memory.load("run/checkpoints/step_000000061/memory.model").dataset().action
    assert all(action in ACTIONS[actions][0] for action in imagined) and len(imagined) > 8
