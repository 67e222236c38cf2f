"""Hindsight asks `compute_reward`, however that is written."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import swiftq


class Walk(gym.Env):
    """Walk along three axes for eight steps."""

    action_space = spaces.Discrete(6)
    observation_space = spaces.Dict(
        achieved_goal=spaces.Box(-20, 20, (3,), int), desired_goal=spaces.Box(-20, 20, (3,), int)
    )

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(-1) - 1.0

    def see(self):
        return {"achieved_goal": self.at.copy(), "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        # The goals of training are out of reach, so only hindsight can teach the way to one.
        self.at, self.goal, self.age = np.zeros(3, int), np.full(3, 15), 0
        return self.see(), {}

    def step(self, action):
        self.at[action // 2] += 2 * (action % 2) - 1
        self.age += 1
        return self.see(), -1.0, False, self.age == 8, {}


class OnePair(Walk):
    def compute_reward(self, achieved, desired, info):
        return 0.0 if np.array_equal(achieved, desired) else -1.0


class NeedsInfo(Walk):
    def compute_reward(self, achieved, desired, info):
        return info["is_success"] - 1.0


class Stub(Walk):
    def compute_reward(self, achieved, desired, info):
        raise NotImplementedError


def knows_the_way(env):
    agent = swiftq.Agent(env, seed=0).learn(10_000)
    goals = np.kron(np.eye(3, dtype=int), [[-1], [1]])
    actions = agent.predict({"achieved_goal": np.zeros((6, 3)), "desired_goal": goals})
    return actions.tolist() == list(range(6))


@pytest.mark.parametrize(
    "make",
    [
        Walk,
        OnePair,
        lambda: gym.wrappers.RecordEpisodeStatistics(Walk()),
        lambda: gym.vector.AsyncVectorEnv([Walk] * 2),
    ],
)
def test_goals_are_learned_unasked(make):
    env = make()
    assert knows_the_way(env)
    env.close()


@pytest.mark.parametrize("make", [NeedsInfo, Stub])
def test_a_reward_that_cannot_be_worked_out_leaves_plain_learning(make):
    assert not knows_the_way(make())
