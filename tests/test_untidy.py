"""What only Python can give: numbers with many digits, masks as arrays, and open budgets."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import swiftq


class Clock(gym.Env):
    """Say whether a reading is past `noon`, from which it differs by far less than an f32 shows."""

    action_space = spaces.Discrete(2)

    def __init__(self, noon, unit, dtype):
        self.noon, self.unit = noon, unit
        self.observation_space = spaces.Box(0, 2**62, (1,), dtype)

    def reading(self, offset):
        return np.array([self.noon + offset * self.unit], self.observation_space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offset = int(self.np_random.integers(-10, 10))
        return self.reading(self.offset), {}

    def step(self, action):
        reward = float(action == (self.offset >= 0))
        return self.reset()[0], reward, True, False, {}


@pytest.mark.parametrize(
    "clock",
    [(1.7e9, 0.01, np.float64), (51.5074, 1e-7, np.float64), (1_700_000_000_000, 1, np.int64)],
)
@pytest.mark.parametrize("lanes", [1, 2])
def test_digits_that_a_float32_would_lose_are_kept(clock, lanes):
    env = Clock(*clock)
    vector = gym.vector.SyncVectorEnv([lambda: Clock(*clock)] * lanes)
    given = env if lanes == 1 else gym.wrappers.vector.RecordEpisodeStatistics(vector)
    agent = swiftq.Agent(given, seed=0, steps=4000).learn()
    readings = np.stack([env.reading(offset) for offset in range(-10, 10)])
    for policy in (agent, pickle.loads(pickle.dumps(agent.policy))):
        assert policy.predict(readings).tolist() == [0] * 10 + [1] * 10
        assert policy.evaluate(50, env=Clock(*clock)).mean == 1


class Pick(gym.Env):
    """Take three of five items. The mask is a part of the observation."""

    observation_space = spaces.Dict(
        observation=spaces.Box(0, 1, (5,)), action_mask=spaces.Box(0, 1, (5,), np.int8)
    )
    action_space = spaces.Discrete(5)

    def show(self):
        return {"observation": self.worth, "action_mask": self.left.copy()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.worth, self.left = self.np_random.random(5, np.float32), np.ones(5, np.int8)
        return self.show(), {}

    def step(self, action):
        assert self.left[action], "an illegal move"
        self.left[action] = 0
        return self.show(), self.worth[action], self.left.sum() == 2, False, {}


def test_a_mask_in_the_observation_is_obeyed_in_every_way_of_playing():
    env = Pick()
    agent = swiftq.Agent(Pick, seed=0, n_envs=3).learn(1000)
    assert agent.evaluate(20, epsilon=0.5).lengths == [3] * 20
    only = {"observation": np.ones((5, 5)), "action_mask": np.eye(5)}
    assert agent.predict(only).tolist() == [0, 1, 2, 3, 4]

    driven = swiftq.Agent.from_spaces(env.observation_space, env.action_space, seed=0)
    for _ in range(50):
        obs, over = env.reset()[0], False
        while not over:
            obs, reward, over, *_ = env.step(driven.act(obs))
            driven.observe(obs, reward, over)
    assert driven.progress["recent_length"] == 3
    with pytest.raises(swiftq.InputError, match="holds 2"):
        agent.predict({"observation": np.ones(5), "action_mask": [2, 0, 0, 0, 1]})


def test_learn_with_no_argument_runs_to_the_end_of_the_budget():
    assert swiftq.Agent("cliff", steps=3000).learn(1000).learn().learn().steps == 3000
    timed = swiftq.Agent("CartPole-v1", seed=0, minutes=0.01).learn(10**9)
    settings = timed.settings
    assert (settings["minutes"], settings["steps"]) == (0, timed.steps)
    again = swiftq.Agent(**settings).learn()
    assert pickle.dumps(again.policy) == pickle.dumps(timed.policy)


def test_an_evaluation_warns_of_what_it_shows():
    class Corridor(gym.Env):
        """Every place looks alike and the second swaps the moves, so only luck gets through."""

        observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.place = 0
            return 0, {}

        def step(self, action):
            self.place = max(0, self.place + (1 if action != (self.place == 1) else -1))
            return 0, -1, self.place == 3, False, {}

    agent = swiftq.Agent(Corridor, seed=0, max_episode_steps=1000).learn(20_000)
    with pytest.warns(swiftq.FindingWarning, match="far below"):
        agent.evaluate()
