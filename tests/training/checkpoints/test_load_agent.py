"""`load_agent=`."""

import shutil

import numpy as np
from helpers import IDLE, weights


def test_a_new_run_starts_from_the_weights_and_then_needs_them_no_more(relive):
    relive.train(f"env=Pendulum {IDLE} steps=80 out=old")
    relive.train(f"env=Pendulum +env.kwargs.g=3 {IDLE} seed=1 steps=5 load_agent=old out=new")
    old, new = weights("old"), weights("new")
    learned = [key for key in old if key.endswith(("online", "target"))]
    assert len(learned) == 4 and all(np.array_equal(old[key], new[key]) for key in learned)
    assert not any(new[key].any() for key in new if "adam" in key)
    shutil.rmtree("old")
    assert "Resuming at step 5" in relive.train("resume=new steps=9")


def test_what_does_not_fit_is_named(relive):
    relive.train(f"env=Pendulum {IDLE} steps=5 out=old")
    for words, message in [
        ("env=MountainCarContinuous", "its observation space is"),
        ("env=CartPole", "agent=ddpg, not dqn"),
        ("env=Pendulum agent=td3", "agent.twin=False, not True"),
        ("env=Pendulum agent.hidden=[9]", "agent.hidden=[16, 16], not [9]"),
        ("env=Pendulum load_agent=typo", "does not exist"),
    ]:
        assert message in relive.train(f"{IDLE} load_agent=old {words}", code=2)
