"""`load_agent=`."""

import shutil

import numpy as np
import pytest
from helpers import IDLE, saved_settings, weights


def test_a_new_run_starts_from_the_weights_and_then_needs_them_no_more(relive):
    relive.train(f"env=Pendulum {IDLE} steps=80 out=old")
    relive.train(f"env=Pendulum +env.kwargs.g=3 {IDLE} seed=1 steps=5 load_agent=old out=new")
    old, new = weights("old"), weights("new")
    learned = [key for key in old if key.endswith(("online", "target"))]
    assert len(learned) == 4 and all(np.array_equal(old[key], new[key]) for key in learned)
    assert not any(new[key].any() for key in new if "adam" in key)
    shutil.rmtree("old")
    assert "Resuming at step 5" in relive.train("resume=new steps=9")


def test_the_shapes_that_are_not_named_are_those_of_the_source(relive):
    shapes = "agent=sac agent.hidden=[7] agent.heavy_tails=false agent.channels=last env.stack=2"
    relive.train(f"env=Pendulum {IDLE} {shapes} steps=5 out=old")
    command = "env=Pendulum agent.engine=torch eval.episodes=0 steps=5 load_agent=old out=new"
    assert "with agent.hidden=[7], " in relive.train(command)
    old, new = saved_settings("old"), saved_settings("new")
    assert (new["agent"]["_target_"], new["env"]) == (old["agent"]["_target_"], old["env"])
    np.testing.assert_array_equal(weights("old")["actor.online"], weights("new")["actor.online"])
    shutil.rmtree("old")
    assert "Resuming at step 5" in relive.train(f"{command} steps=9")


def test_what_does_not_fit_is_named(relive):
    relive.train(f"env=Pendulum {IDLE} agent=td3 agent.actor_layer_norm=false steps=5 out=old")
    for words, message in [
        ("env=MountainCarContinuous", "its observation space is"),
        ("env=CartPole agent=dqn", "agent=td3, not dqn"),
        ("env=Pendulum agent.actor_layer_norm=true", "agent.actor_layer_norm=False, not True"),
        ("env=Pendulum agent=ddpg", "agent.twin=True, not False"),
        ("env=Pendulum agent.hidden=[9]", "agent.hidden=[16, 16], not [9]"),
        ("env=Pendulum load_agent=typo", "does not exist"),
    ]:
        assert message in relive.train(f"{IDLE} load_agent=old {words}", code=2)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [("", None), ("agent.temperature=0.01", 0.01), ("agent.learn_temperature=false", 0.3)],
)
def test_a_temperature_that_is_asked_for_beats_the_learned_one(relive, keys, expected):
    relive.train(f"env=Pendulum {IDLE} agent=sac agent.temperature=0.3 steps=80 out=old")
    relive.train(f"env=Pendulum {IDLE} steps=5 load_agent=old {keys} out=new")
    learned, found = (np.exp(weights(run)["temperature.online"][0]) for run in ("old", "new"))
    assert abs(learned - 0.3) > 1e-3 and found == pytest.approx(expected or learned)
