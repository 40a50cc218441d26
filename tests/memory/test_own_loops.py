"""Other people's loops: mixed streams, vector environments and threads."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import add_counting, counting_memory
from nests import assert_same

from relive import memory as m

pytestmark = pytest.mark.filterwarnings("error")


def add_two_environments(memory, **options):
    for t in range(10):
        obs = np.float32([[t], [1000 + t]])
        memory.extend(obs, [0, 0], [1, 100], obs + 1, [0, 0], [0, 0], **options)
    return set(memory.sample(20, gamma=1, n_step=2).reward)


def test_environments_that_share_a_stream_are_not_linked():
    with pytest.warns(UserWarning, match="`stream`") as warned:
        assert add_two_environments(counting_memory(99)) == {1, 100}
    assert len(warned) == 1 and warned[0].filename == __file__
    assert add_two_environments(counting_memory(99), stream=[0, 1]) == {1, 2, 100, 200}


def test_observations_are_compared_as_they_are_stored():
    memory = counting_memory(9)
    memory.add([0], 0, 0, np.float64([0.1]), False, False)
    second = memory.add(np.float32([0.1]), 0, 0, [2], False, False)
    assert memory.dataset().next_ids[0] == second


def test_links_across_altered_observations_are_kept_saved_and_poured(tmp_path):
    memory = counting_memory(99, check_links=False)
    assert 101 in add_two_environments(memory)
    memory.save(tmp_path)
    loaded, poured = m.Memory.load(tmp_path), counting_memory(99)
    m.pour(tmp_path, poured)
    for each in (loaded, poured):
        assert_same(each.dataset().next_ids, memory.dataset().next_ids)
    assert poured.check_links and not loaded.check_links


def test_a_loaded_memory_does_not_link_a_new_episode_to_the_saved_one(tmp_path):
    counting_memory(9, 3).save(tmp_path)
    memory = m.Memory.load(tmp_path)
    with pytest.warns(UserWarning, match="end_episode"):
        add_counting(memory, 0, 1)
    assert (memory.dataset().next_ids >= 0).tolist() == [True, True, False, False]


class Counter(gym.Env):
    """Counts to `length` and pays nothing. It logs the steps that it really took."""

    observation_space = Dict(count=Box(0, 99, (1,)), length=Discrete(9))
    action_space = Discrete(2)

    def __init__(self, length, log):
        self.length, self.log = length, log

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return {"count": np.float32([0]), "length": self.length}, {}

    def step(self, action):
        self.count += 1
        done = self.count == self.length
        ends = done and self.length % 2 == 0, done and self.length % 2 == 1
        self.log.append((self.length, self.count - 1, self.count, *ends))
        return {"count": np.float32([self.count]), "length": self.length}, 0.0, *ends, {}


@pytest.mark.parametrize("check_links", [True, False])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_environments_real_steps_are_stored_and_no_others(mode, check_links, tmp_path):
    log = []
    envs = SyncVectorEnv([lambda n=n: Counter(n, log) for n in (1, 2, 5)], autoreset_mode=mode)
    spaces = envs.single_observation_space, envs.single_action_space
    memory = m.Memory(99, *spaces, extras={"env": Discrete(9)}, check_links=check_links)
    obs, _ = envs.reset()
    for step in range(20):
        result = envs.step(actions := np.zeros(3, int))
        memory.add_vector(obs, actions, *result, extras={"env": [1, 2, 5]})
        obs = result[0]
        if step % 5 == 4:  # Also between an episode's end and its reset.
            memory.save(tmp_path)
            memory = m.Memory.load(tmp_path)
    data = memory.dataset()
    counts = data.obs["count"][:, 0], data.next_obs["count"][:, 0]
    assert [*zip(data.extras["env"], *counts, data.terminated, data.truncated, strict=True)] == log
    windows = memory.sample_windows(9, 5)
    assert (windows.next_obs["count"][..., 0] == [1, 2, 3, 4, 5]).all()


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED])
def test_no_step_is_lost_after_a_reset_by_hand(mode):
    log = []
    envs = SyncVectorEnv([lambda: Counter(2, log)], autoreset_mode=mode)
    memory = m.Memory(99, envs.single_observation_space, envs.single_action_space)
    for _ in range(3):
        obs, _ = envs.reset()
        for _ in range(2):
            memory.add_vector(obs, [0], *(result := envs.step([0])), stream=4)
            obs = result[0]
    assert len(memory) == len(log) == 6


def test_a_reset_that_a_wrapper_pays_for_is_still_left_out():
    log = []
    envs = SyncVectorEnv([lambda: Counter(2, log)])
    envs = gym.wrappers.vector.TransformReward(envs, lambda reward: reward - 1)
    memory = m.Memory(9, envs.single_observation_space, Discrete(2), check_links=False)
    obs, _ = envs.reset()
    for _ in range(6):
        memory.add_vector(obs, [0], *(result := envs.step([0])))
        obs = result[0]
    assert len(memory) == len(log) == 4


@pytest.mark.parametrize("storage", [m.FullStorage, m.SharedStorage])
def test_threads_may_collect_sample_and_save_at_once(storage, tmp_path):
    memory = counting_memory(6001, storage=storage(), sampler=m.Proportional())
    memory.add([-1], 0, -1, [0], True, False)

    def collect(stream):
        for t in range(stream * 10**6, stream * 10**6 + 3000):
            memory.add([t], 0, t, [t + 1], False, False, stream)

    def learn():
        for _ in range(300):
            batch = memory.sample(16)
            assert (batch.obs[:, 0] == batch.reward).all()
            memory.update_priorities(batch.ids, batch.reward)

    def save():
        for _ in range(4):
            memory.save(tmp_path)
            data = m.Memory.load(tmp_path).dataset()
            assert (data.next_obs[:, 0] == data.reward + 1).all()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            jobs = [(collect, 0), (collect, 1), (learn,), (save,)]
            for job in [pool.submit(*job) for job in jobs]:
                job.result()
    finally:
        sys.setswitchinterval(interval)
    data = pickle.loads(pickle.dumps(memory)).dataset()
    assert len(set(data.reward)) == 6001 and (data.next_ids >= 0).sum() == 5998
