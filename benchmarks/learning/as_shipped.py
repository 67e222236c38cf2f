"""Train with no tuning on other people's environments, and on puzzles of the same kinds.

It needs the packages in `requirements.txt` beside it.
"""

import functools
import importlib
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
from defaults import Task, main, mean_return, toy_text
from gymnasium import spaces
from puzzles import BitFlipping, Firm, Info, Knapsack, MergeTiles, Puzzle, Wait

import swiftq


class DeepSea(Puzzle):
    """bsuite's task, under Gymnasium's interface."""

    action_space = spaces.Discrete(2)

    def __init__(self, size: int) -> None:
        module = importlib.import_module("bsuite.environments.deep_sea")
        self.sea = module.DeepSea(size, mapping_seed=42)
        self.observation_space = spaces.Box(0, 1, (size, size))

    def begin(self) -> None:
        self.latest = self.sea.reset()

    def move(self, action: int) -> tuple[float, bool]:
        self.latest = self.sea.step(action)
        return self.latest.reward, self.latest.last()

    def see(self) -> Any:
        return self.latest.observation


class JobShop(gymnasium.Wrapper[Any, Any, Any, Any]):
    """JSSEnv on one of Taillard's instances, with a `reset` that takes Gymnasium's arguments."""

    def __init__(self, instance: str) -> None:
        module = importlib.import_module("JSSEnv.envs.jss_env")
        path = Path(str(module.__file__)).parent / "instances" / instance
        self.shop = module.JssEnv({"instance_path": path})
        super().__init__(self.shop)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        return self.shop.reset(), {}


def play(agent: swiftq.Agent, env: gymnasium.Env[Any, Any], seed: int) -> float:
    (obs, info), total, over = env.reset(seed=seed), 0.0, False
    while not over:
        obs, reward, over, _, info = env.step(agent.predict(obs, info.get("action_mask")))
        total += float(reward)
    return total


def makespan(instance: str) -> Callable[[swiftq.Agent], float]:
    """Negative, so that more is better."""

    def score(agent: swiftq.Agent) -> float:
        env = JobShop(instance)
        play(agent, env, 0)
        return -float(env.shop.last_time_step)

    return score


def share_packed(agent: swiftq.Agent) -> float:
    env = Knapsack()
    return statistics.mean(play(agent, env, seed) / env.optimum() for seed in range(500))


def share_solved(agent: swiftq.Agent) -> float:
    return statistics.mean(score > -15.0 for score in agent.evaluate(200).returns)


def capped(episodes: int, steps: int) -> Callable[[swiftq.Agent], float]:
    return lambda agent: float(agent.evaluate(episodes, max_steps=steps).mean)


def minigrid(name: str, steps: int, goal: float = 0.9) -> Task:
    return Task(f"minigrid:MiniGrid-{name}-v0", steps, goal, mean_return)


def deep_sea(size: int) -> Task:
    return Task(functools.partial(DeepSea, size), 300_000, 0.9899, capped(1, size))


TASKS = {
    "DoorKey-6x6": minigrid("DoorKey-6x6", 100_000),
    "LavaGapS7": minigrid("LavaGapS7", 100_000),
    "DoorKey-8x8": minigrid("DoorKey-8x8", 300_000),
    "deep-sea-20": deep_sea(20),
    "deep-sea-30": deep_sea(30),
    "bit-flipping": Task(BitFlipping, 100_000, 0.95, share_solved),
    "knapsack": Task(Knapsack, 200_000, 0.993, share_packed),
    "job-shop-ta01": Task(functools.partial(JobShop, "ta01"), 500_000, -1380, makespan("ta01")),
    "2048": Task(
        "gymnasium_2048:gymnasium_2048/TwentyFortyEight-v0", 1_000_000, 5000, capped(50, 2000)
    ),
    "merge-tiles": Task(MergeTiles, 50_000, 62, capped(1000, 200)),
    "wait": Task(Wait, 50_000, 3, mean_return),
    "firm": Task(Firm, 50_000, 110, mean_return),
    "frozen-lake-8x8": toy_text("FrozenLake8x8-v1", 0.98),
    # These played no part in choosing the defaults.
    "Unlock": minigrid("Unlock", 100_000),
    "SimpleCrossingS9N2": minigrid("SimpleCrossingS9N2", 100_000),
    "Dynamic-Obstacles-6x6": minigrid("Dynamic-Obstacles-6x6", 100_000),
}

if __name__ == "__main__":
    main(TASKS, seeds=5)
