"""Train with `recurrent` and no other option on tasks that need memory, and on two that do not.

It needs the packages in `requirements.txt` beside it.
"""

import functools
import importlib
import statistics
from typing import Any

import defaults
import numpy as np
from as_shipped import minigrid
from defaults import Task, main, mean_return
from gymnasium import spaces
from puzzles import Puzzle

import swiftq


class MemoryChain(Puzzle):
    """bsuite's `memory_len`, under Gymnasium's interface."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-np.inf, np.inf, (1, 3))

    def __init__(self, length: int) -> None:
        self.length = length
        self.module = importlib.import_module("bsuite.environments.memory_chain")

    def begin(self) -> None:
        self.chain = self.module.MemoryChain(self.length, seed=self.np_random.integers(2**31))
        self.latest = self.chain.reset()

    def move(self, action: int) -> tuple[float, bool]:
        self.latest = self.chain.step(action)
        return self.latest.reward, self.latest.last()

    def see(self) -> Any:
        return self.latest.observation


def popgym(name: str, steps: int = 500_000, goal: float = 0.95) -> Task:
    return Task(f"popgym:popgym-{name}-v0", steps, goal, mean_return)


def share_solved(agent: swiftq.Agent) -> float:
    return statistics.mean(float(score > 0) for score in agent.evaluate(100).returns)


TASKS = {
    "RepeatFirstEasy": popgym("RepeatFirstEasy"),
    "RepeatPreviousEasy": popgym("RepeatPreviousEasy"),
    "PositionOnlyCartPoleEasy": popgym("PositionOnlyCartPoleEasy"),
    "NoisyPositionOnlyCartPoleEasy": popgym("NoisyPositionOnlyCartPoleEasy"),
    "RepeatFirstHard": popgym("RepeatFirstHard", 2_000_000, 0.9),
    "memory-len-100": Task(functools.partial(MemoryChain, 100), 1_000_000, 0.95, mean_return),
    "MemoryS7": minigrid("MemoryS7", 1_000_000),
    "KeyCorridorS3R3": Task("minigrid:MiniGrid-KeyCorridorS3R3-v0", 2_000_000, 0.9, share_solved),
    "cartpole": defaults.TASKS["cartpole"],
    "lander": defaults.TASKS["lander"],
}

if __name__ == "__main__":
    main(TASKS, seeds=5, recurrent=True)
