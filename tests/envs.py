"""Small environments whose right answers can be worked out by hand."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Chain(gym.Env):
    """Observes 0, 1, ... and ends at `length`, with a reward of 1 for each step."""

    def __init__(self, length=2, truncate=False):
        self.observation_space, self.action_space = spaces.Discrete(length + 1), spaces.Discrete(1)
        self.length, self.truncate = length, truncate

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        return 0, {}

    def step(self, action):
        assert self.at < self.length, "stepped after the end"
        self.at += 1
        ended = self.at == self.length
        return self.at, 1.0, ended and not self.truncate, ended and self.truncate, {}


class Bandit(gym.Env):
    """One state, seen as `obs`. `pay` gives each action's reward."""

    def __init__(self, action_space=None, pay=float, space=None, obs=0, ends=True):
        self.observation_space = spaces.Discrete(1) if space is None else space
        self.action_space = spaces.Discrete(2) if action_space is None else action_space
        self.pay, self.obs, self.ends = pay, obs, ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.obs, self.pay(action), self.ends, False, {}


class Fork(gym.Env):
    """Two states in turn, cut after `length` steps. Each forbids one action.

    Action `a` pays `a + 1`.
    With gamma 0.5 the best values are 2 + v1 / 2 and 3 + v0 / 2: 14/3 and 16/3.
    """

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(3)
    MASKS = np.array([[1, 1, 0], [0, 1, 1]], np.int8)

    def __init__(self, length=3):
        self.length = length

    def info(self):
        return {"action_mask": self.MASKS[self.age % 2]}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return 0, self.info()

    def step(self, action):
        assert self.MASKS[self.age % 2][action], "an illegal action"
        self.age += 1
        return self.age % 2, action + 1.0, False, self.age == self.length, self.info()


class ForkWithMethod(Fork):
    def info(self):
        return {}

    def action_masks(self):
        return self.MASKS[self.age % 2].astype(bool).tolist()


class Spoiled(gym.Env):
    """Returns `spoil(its usual five values)` from its third step, once."""

    action_space = spaces.Discrete(2)

    def __init__(self, spoil, space=None):
        self.observation_space = spaces.Box(-1, 1, (2,)) if space is None else space
        self.observation_space.seed(0)
        self.obs, self.spoil, self.steps = self.observation_space.sample(), spoil, 0

    def reset(self, *, seed=None, options=None):
        return self.obs, {}

    def step(self, action):
        self.steps += 1
        usual = self.obs, 1.0, False, self.steps % 10 == 0, {}
        return self.spoil(usual) if self.steps == 3 else usual


def exact(**options):
    """Options under which a table settles on a deterministic task's exact values."""
    return {"preset": "tabular", "seed": 0, "learning_rate": 1.0, "gamma": 0.5} | options


def cartpole_values(agent):
    return agent.q_values(np.linspace(-0.2, 0.2, 20).reshape(5, 4))
