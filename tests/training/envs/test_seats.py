"""A simulator with few licences is evaluated in the one instance that it still allows."""

import fcntl
from pathlib import Path

from gymnasium.envs.classic_control import CartPoleEnv
from helpers import IDLE


class Licensed(CartPoleEnv):
    def __init__(self, folder):
        super().__init__()
        for seat in range(3):
            self.seat = Path(folder, f"seat{seat}").open("w")  # noqa: SIM115
            try:
                fcntl.flock(self.seat, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                self.seat.close()
        raise RuntimeError("no licence is free")

    def close(self):
        self.seat.close()


def test_evaluation_needs_no_more_seats_than_one(relive, tmp_path):
    env = f"env=test_seats:Licensed +env.kwargs.folder={tmp_path} num_envs=2 subprocesses=true"
    output = relive.train(f"{env} {IDLE} eval.episodes=3 steps=10")
    assert "evaluations play one at a time" in output and "over 3 episodes" in output
