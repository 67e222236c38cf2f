"""Train with no tuning on many tasks and seeds, and judge each final greedy policy."""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from problems import PROBLEMS
from scores import expected_returns, gridworld_wins

import swiftq

# Seeds below this one were used to choose the defaults.
FIRST_FRESH_SEED = 1000
# The awkward problems never show how much time is left. Scored over one episode, the optimum
# would be a plan that knows when it ends, which no policy of their observations can follow.
LONG_RUN = 2000


@dataclass(frozen=True)
class Task:
    env: Any
    steps: int
    threshold: float
    score: Callable[[swiftq.Agent], float]


def mean_return(agent: swiftq.Agent) -> float:
    return float(agent.evaluate(episodes=100).mean)


def toy_text(env_id: str, threshold: float = 0.95) -> Task:
    """Scored as a share of the exact optimum."""

    def score(agent: swiftq.Agent) -> float:
        made = gymnasium.make(env_id)
        env: Any = made.unwrapped
        table = [list(row.values()) for row in env.P.values()]
        mask = getattr(env, "action_mask", lambda state: None)
        actions = [agent.predict(state, mask=mask(state)) for state in env.P]
        assert made.spec and made.spec.max_episode_steps
        horizon = made.spec.max_episode_steps
        _, ours, best = expected_returns(table, env.initial_state_distrib, horizon, actions)
        return ours / best

    return Task(env_id, 200_000, threshold, score)


def awkward(name: str) -> Task:
    """Scored as a share of the way from random play to the exact optimum."""

    def score(agent: swiftq.Agent) -> float:
        env = PROBLEMS[name]()
        pairs = zip(env.observations, env.infos, strict=True)
        actions = [agent.predict(obs, mask=info.get("action_mask")) for obs, info in pairs]
        start = np.full(len(actions), 1 / len(actions))
        random, ours, best = expected_returns(env.table, start, LONG_RUN, actions)
        return (ours - random) / (best - random)

    return Task(PROBLEMS[name], 200_000, 0.95, score)


def in_other_units(env_id: str, steps: int, threshold: float, reward_unit: float) -> Task:
    """Rewards are multiplied, one feature is stretched, and another is shrunk and shifted."""

    def make() -> gymnasium.Env[Any, Any]:
        env = gymnasium.make(env_id)
        shape = env.observation_space.shape or ()
        gain, shift = np.ones(shape, np.float32), np.zeros(shape, np.float32)
        gain[0], gain[1], shift[1] = 1000, 0.1, 5
        space = spaces.Box(-np.inf, np.inf, shape)
        env = wrappers.TransformObservation(env, lambda obs: obs * gain + shift, space)
        return wrappers.TransformReward(env, lambda reward: float(reward) * reward_unit)

    return Task(make, steps, threshold, lambda agent: mean_return(agent) / reward_unit)


def pendulum() -> gymnasium.Env[Any, Any]:
    return wrappers.DiscretizeAction(gymnasium.make("Pendulum-v1"), bins=5)


TASKS = {
    "cartpole": Task("cartpole", 50_000, 475, mean_return),
    "acrobot": Task("acrobot", 100_000, -100, mean_return),
    "mountain-car": Task("mountain-car", 300_000, -110, mean_return),
    "lander": Task("LunarLander-v3", 300_000, 200, mean_return),
    "taxi": toy_text("Taxi-v4"),
    "frozen-lake": toy_text("FrozenLake-v1"),
    "frozen-lake-8x8": toy_text("FrozenLake8x8-v1"),
    "gridworld-random": Task(
        "gridworld-random", 1_000_000, 0.99, lambda agent: gridworld_wins(agent.predict)
    ),
    **{name: awkward(name) for name in PROBLEMS},
    "pendulum": Task(pendulum, 100_000, -200, mean_return),
    "cartpole-x1000": in_other_units("CartPole-v1", 50_000, 475, 1000),
    "mountain-car-x0.001": in_other_units("MountainCar-v0", 300_000, -110, 0.001),
}


def run(task: Task, seed: int, options: dict[str, Any]) -> tuple[float, float, bool]:
    agent = swiftq.Agent(task.env, seed=seed, threads=1, **options)
    start = time.process_time()
    agent.learn(int(options.get("steps", task.steps)))
    seconds = time.process_time() - start
    return task.score(agent), seconds, bool(agent.findings)


def run_by_name(job: tuple[str, int, dict[str, Any]]) -> tuple[float, float, bool]:
    # A task's functions cannot be sent to a worker, so it finds them in the script that was run.
    return run(sys.modules["__main__"].TASKS[job[0]], *job[1:])


def main(tasks: dict[str, Task], seeds: int, **given: Any) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(tasks)} (default: all)")
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--first-seed", type=int, default=FIRST_FRESH_SEED)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--set", nargs="*", default=[], metavar="OPTION=VALUE")
    args = parser.parse_args()
    options = given | dict(setting.split("=", 1) for setting in args.set)
    chosen = range(args.first_seed, args.first_seed + args.seeds)

    print("| Task | Steps | Goal | Seeds that reach it | Median | Worst | Findings | Seconds |")
    print("|---|---|---|---|---|---|---|---|")
    with multiprocessing.Pool(args.processes) as pool:
        for name in args.tasks or tasks:
            task = tasks[name]
            scores, seconds, found = zip(
                *pool.map(run_by_name, [(name, seed, options) for seed in chosen], 1), strict=True
            )
            print(
                f"| {name} | {int(options.get('steps', task.steps)):,} | {task.threshold} "
                f"| {sum(score >= task.threshold for score in scores)} of {len(scores)} "
                f"| {statistics.median(scores):.4g} | {min(scores):.4g} | {sum(found)} "
                f"| {statistics.median(seconds):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(TASKS, seeds=10)
