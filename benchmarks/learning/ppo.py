"""Score Stable-Baselines3's PPO, with its default settings, on the tasks of `as_shipped.py`.

It gets the least help that it needs: MiniGrid's image alone, and masks through MaskablePPO.
"""

import argparse
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
import torch
from as_shipped import TASKS
from defaults import FIRST_FRESH_SEED
from gymnasium import wrappers
from puzzles import Knapsack
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO

# The other tasks would take it hours.
MOST_STEPS = 300_000


def make(source: Any) -> gymnasium.Env[Any, Any]:
    env = gymnasium.make(source) if isinstance(source, str) else source()
    if isinstance(source, str) and "MiniGrid" in source:
        return wrappers.FlattenObservation(wrappers.FilterObservation(env, ["image"]))
    if isinstance(env, Knapsack):
        # PyTorch cannot have a module named `items`, which a Dict with that key would need.
        return ActionMasker(wrappers.FlattenObservation(env), lambda _: env.fits)
    return env


class Peer:
    """A trained model, with the two methods of swiftq's agent that the scores call."""

    def __init__(self, source: Any, steps: int, seed: int) -> None:
        self.env = make(source)
        kind = MaskablePPO if isinstance(self.env, ActionMasker) else PPO
        is_dict = isinstance(self.env.observation_space, gymnasium.spaces.Dict)
        policy = "MultiInputPolicy" if is_dict else "MlpPolicy"
        self.model = kind(policy, make(source), seed=seed).learn(steps)

    def predict(self, obs: Any, mask: Any = None) -> int:
        if mask is None:
            return int(self.model.predict(obs, deterministic=True)[0])
        flat = gymnasium.spaces.flatten(self.env.unwrapped.observation_space, obs)
        return int(self.model.predict(flat, deterministic=True, action_masks=mask)[0])

    def evaluate(self, episodes: int, max_steps: int = 10_000) -> SimpleNamespace:
        returns = [self.play(seed, max_steps) for seed in range(episodes)]
        return SimpleNamespace(returns=returns, mean=np.mean(returns))

    def play(self, seed: int, max_steps: int) -> float:
        (obs, _), total = self.env.reset(seed=seed), 0.0
        for _ in range(max_steps):
            obs, reward, terminated, truncated, _ = self.env.step(self.predict(obs))
            total += float(reward)
            if terminated or truncated:
                break
        return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help="default: all of up to 300,000 steps")
    torch.set_num_threads(1)
    quick = [name for name, task in TASKS.items() if task.steps <= MOST_STEPS]
    for name in parser.parse_args().tasks or quick:
        task = TASKS[name]
        peer: Any = Peer(task.env, task.steps, FIRST_FRESH_SEED)
        print(f"| {name} | {task.score(peer):.4g} |", flush=True)


if __name__ == "__main__":
    main()
