"""Easy tasks with untidy numbers, each of which the default should learn as it does the tidy one.

A score is the share of the greedy policy's choices that are right.
"""

import argparse
import multiprocessing
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import swiftq

Rng = np.random.Generator


@dataclass
class Quiz(gymnasium.Env[Any, Any]):
    """Name the quarter that a number from 0 to 39 is in, for a reward of 1."""

    table: bool = False
    constant: float = 0
    # How episodes end: cut at 100 steps, at this length, or when the worst answer is given.
    ending: int | str = "cut"
    shows_time: bool = False
    # Paid once, for the worst answer, and for the right answer to the last five numbers.
    freak: float = 0
    trap: float = 0
    prize: float = 0
    # The worst answer to the first ten numbers pays this much, once in 100 times.
    jackpot: float = 0

    def __post_init__(self) -> None:
        self.action_space = spaces.Discrete(4)
        self.observation_space = spaces.Discrete(40) if self.table else spaces.Box(0, 99, (2,))
        self.steps = 0

    def show(self) -> Any:
        self.number = int(self.np_random.integers(40))
        return self.number if self.table else np.float32([self.number, self.shows_time * self.age])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.age = 0
        return self.show(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.age, self.steps = self.age + 1, self.steps + 1
        right, worst = action == self.number // 10, action == (self.number // 10 + 2) % 4
        reward = self.constant + right + self.freak * (self.steps == 777) + self.trap * worst
        reward += self.prize * (right and self.number >= 35)
        if worst and self.number < 10 and self.jackpot:
            reward += self.jackpot * (self.np_random.random() < 1 / 100)
        ended = self.age == self.ending or (self.ending == "fatal" and worst)
        return self.show(), reward, ended, self.ending in ("cut", "fatal") and self.age == 100, {}

    def score(self, agent: swiftq.Agent) -> float:
        numbers = np.arange(40)
        best = np.where((numbers < 10) & (self.jackpot > 100), 2, numbers // 10)
        obs = numbers if self.table else np.stack([numbers, self.shows_time * (numbers % 20)], 1)
        return float(np.mean(agent.predict(obs) == best))


@dataclass
class Sensor(gymnasium.Env[Any, Any]):
    """Say whether a normal draw is above `bar`, from a reading of it beside an idle one."""

    read: Callable[[float, int, Rng], float]
    bar: float = 0

    def __post_init__(self) -> None:
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.steps = 0

    def show(self) -> Any:
        self.draw, idle = self.np_random.standard_normal(2)
        return np.array([self.read(self.draw, self.steps, self.np_random), idle])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, self.steps = float(action == (self.draw > self.bar)), self.steps + 1
        return self.show(), reward, False, self.steps % 100 == 0, {}

    def score(self, agent: swiftq.Agent) -> float:
        """Over readings as they are at step 10,000, sentinels aside."""
        rng = np.random.default_rng(0)
        draws, idle = rng.standard_normal((2, 4000))
        obs = np.stack([[self.read(draw, 10_000, rng) for draw in draws], idle], 1)
        right = (agent.predict(obs) == (draws > self.bar))[obs[:, 0] != -9999]
        above = (draws > self.bar)[obs[:, 0] != -9999]
        return float(right[above].mean() + right[~above].mean()) / 2


TASKS: dict[str, Callable[[], Quiz | Sensor]] = {
    "quiz": Quiz,
    "constant-3": lambda: Quiz(constant=3),
    "constant--2": lambda: Quiz(constant=-2),
    "constant-1e4": lambda: Quiz(constant=1e4),
    "constant--1e4": lambda: Quiz(constant=-1e4),
    "constant-one-step": lambda: Quiz(constant=1e4, ending=1),
    "fixed-length": lambda: Quiz(ending=20),
    "constant-10-fixed-length": lambda: Quiz(constant=10, ending=20),
    "constant-fixed-length": lambda: Quiz(constant=-1e4, ending=20, shows_time=True),
    "constant-fatal": lambda: Quiz(constant=1e4, ending="fatal"),
    "freak": lambda: Quiz(freak=1e5),
    "freak-loss": lambda: Quiz(freak=-1e5),
    "trap": lambda: Quiz(trap=-1e5),
    "constant-trap": lambda: Quiz(constant=300, trap=-300),
    "prize": lambda: Quiz(prize=1e5, ending=1),
    "jackpot-good": lambda: Quiz(jackpot=1000, ending=1),
    "jackpot-poor": lambda: Quiz(jackpot=40, ending=1),
    "table": lambda: Quiz(table=True),
    "table-constant-1e4": lambda: Quiz(table=True, constant=1e4),
    "table-constant--1e4": lambda: Quiz(table=True, constant=-1e4),
    "table-constant-fixed-length": lambda: Quiz(table=True, constant=100, ending=20),
    "table-constant-fatal": lambda: Quiz(table=True, constant=100, ending="fatal"),
    "table-freak": lambda: Quiz(table=True, freak=1e5),
    "table-trap": lambda: Quiz(table=True, trap=-1e5),
    "sensor": lambda: Sensor(lambda z, step, rng: z),
    "outlier": lambda: Sensor(lambda z, step, rng: 1e30 if step == 777 else z),
    "sentinel-1%": lambda: Sensor(lambda z, step, rng: -9999 if rng.random() < 0.01 else z),
    "sentinel-40%": lambda: Sensor(lambda z, step, rng: -9999 if rng.random() < 0.4 else z),
    "heavy-tail": lambda: Sensor(lambda z, step, rng: np.exp(3 * z)),
    "heavy-tail-alarm": lambda: Sensor(lambda z, step, rng: np.exp(3 * z), bar=2),
    "clock": lambda: Sensor(lambda z, step, rng: 1.7e9 + z),
    "shrinks": lambda: Sensor(lambda z, step, rng: z * (1000 if step < 2000 else 1)),
    "grows": lambda: Sensor(lambda z, step, rng: z * (1 if step < 20_000 else 1000)),
}


def run(job: tuple[str, int]) -> float:
    name, seed = job
    warnings.simplefilter("ignore", swiftq.FindingWarning)
    return TASKS[name]().score(swiftq.Agent(TASKS[name], seed=seed, threads=1).learn(50_000))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)} (default: all)")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=1000)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)

    print("| Task | Mean | Worst |\n|---|---|---|")
    with multiprocessing.Pool(os.cpu_count()) as pool:
        for name in args.tasks or TASKS:
            scores = pool.map(run, [(name, seed) for seed in seeds], 1)
            print(f"| {name} | {np.mean(scores):.3f} | {min(scores):.3f} |", flush=True)


if __name__ == "__main__":
    main()
