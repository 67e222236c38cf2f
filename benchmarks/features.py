"""Time each feature from Python, beside Stable-Baselines3, a plain loop or a floor."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import harness
import numpy as np
import torch
from gymnasium import spaces
from harness import Row
from sb3_train import shared_settings
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from swiftq_train import options
from workloads import SMALL

import swiftq

INGREDIENTS: list[dict[str, Any]] = [
    {"double": True},
    {"dueling": True},
    {"layer_norm": True},
    {"n_steps": 3},
    {"normalize_observations": True, "normalize_values": True},
    {"prioritized": True},
    {"noisy": True},
    {"head": "categorical", "loss": "squared"},
    {"head": "quantile", "loss": "squared"},
    {"n_envs": 256},
    {"log_interval": SMALL.steps},
]


class Canned(gym.Env[Any, int]):
    """Shows prepared observations, so that it costs next to nothing itself."""

    def __init__(self, space: gym.Space[Any], actions: int, masked: bool = False) -> None:
        self.observation_space, self.action_space = space, spaces.Discrete(actions)
        space.seed(0)
        self.shown, self.time = [space.sample() for _ in range(4096)], 0
        self.info = {"action_mask": np.arange(actions) % 3 != 1} if masked else {}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.shown[self.time % 4096], dict(self.info)

    def step(self, action: int) -> Any:
        self.time += 1
        obs, info = self.reset()
        return obs, 0.1 * (action % 2), self.time % 50 == 0, False, info


def rate(steps: int, work: Callable[[int], object]) -> float:
    return steps / harness.timed(lambda: work(steps))[1]


def ours(env: Any, **changes: Any) -> swiftq.Agent:
    return swiftq.Agent(env, **options(SMALL, 1) | changes)


def sb3(env: Any, policy: str = "MlpPolicy", **changes: Any) -> DQN:
    # The run that is timed is short, so it starts at the final epsilon.
    greedy = {"exploration_initial_eps": SMALL.final_epsilon}
    return DQN(policy, env, **shared_settings(SMALL) | greedy | changes)


def ingredients() -> Iterator[Row]:
    for changes in INGREDIENTS:
        pairs = [
            [rate(SMALL.steps, ours("cartpole", **side).learn) for side in (changes, {})]
            for _ in range(7)
        ]
        name = ", ".join(f"`{key}={value}`" for key, value in changes.items() if key != "loss")
        changed, plain = np.median(pairs, axis=0)
        yield Row(f"`small`, built in, {name}", "steps/s", changed, "plain `small`", plain)


def observations() -> Iterator[Row]:
    box = spaces.Box
    mixed = spaces.Dict(stock=box(0, 500, (12,)), day=spaces.Discrete(7), on=spaces.MultiBinary(5))
    cases: list[tuple[str, Canned, str, int]] = [
        ("Dict observations and masks", Canned(mixed, 12, True), "MultiInputPolicy", 40_000),
        ("1,000 actions, masked", Canned(box(0, 1, (17,)), 1000, True), "MlpPolicy", 20_000),
        ("10,000 features", Canned(box(0, 1, (10_000,)), 6), "MlpPolicy", 4000),
        ("67x91 colour noise", Canned(box(0, 255, (67, 91, 3), np.uint8), 6), "CnnPolicy", 1200),
    ]
    for what, env, policy, steps in cases:
        widths = [512] if policy == "CnnPolicy" else [64, 64]
        agent = ours(env, net_arch=widths, exploration_initial_eps=0.05, buffer_size=10_000)
        model = sb3(env, policy, buffer_size=10_000)
        yield Row(
            what, "steps/s", rate(steps, agent.learn), "SB3", rate(min(steps, 3000), model.learn)
        )


def million_states() -> Row:
    env = Canned(spaces.Discrete(1_000_000), 4)

    def numpy_loop(steps: int) -> None:
        table, rng, (state, _) = np.zeros((1_000_000, 4)), np.random.default_rng(0), env.reset()
        for _ in range(steps):
            action = int(rng.integers(4) if rng.random() < 0.1 else table[state].argmax())
            after, reward, ended, _, _ = env.step(action)
            target = reward + (0 if ended else 0.99 * table[after].max())
            table[state, action] += 0.1 * (target - table[state, action])
            state = after

    agent = swiftq.Agent(env, "tabular", seed=0, steps=300_000)
    speeds = [rate(300_000, work) for work in (agent.learn, numpy_loop)]
    return Row("A table of a million states", "steps/s", speeds[0], "a NumPy loop", speeds[1])


def labels() -> Row:
    def speed(count: int) -> float:
        env = Canned(spaces.Discrete(count), 4)
        return rate(30_000, swiftq.Agent(env, model="network", seed=0, threads=1).learn)

    many, few = np.median([[speed(100_000), speed(1000)] for _ in range(3)], axis=0)
    return Row(
        "The default network on `Discrete(100_000)`", "steps/s", many, "`Discrete(1000)`", few
    )


def gymnasium_loops() -> Iterator[Row]:
    env = gym.make("CartPole-v1")
    agent = swiftq.Agent.from_spaces(env.observation_space, env.action_space, **options(SMALL, 1))

    def own_loop(steps: int) -> None:
        obs, _ = env.reset(seed=0)
        for _ in range(steps):
            obs, reward, terminated, truncated, _ = env.step(agent.act(obs))
            agent.observe(obs, reward, terminated, truncated)
            if terminated or truncated:
                obs, _ = env.reset()

    learn = rate(SMALL.steps, ours("CartPole-v1").learn)
    yield Row("`act` and `observe`", "steps/s", rate(SMALL.steps, own_loop), "`learn`", learn)

    wide, model = ours("CartPole-v1", n_envs=256), sb3(make_vec_env("CartPole-v1", 256))
    model.train_freq, model.gradient_steps = model.train_freq._replace(frequency=1), 64
    speeds = rate(51_200, wide.learn), rate(10_240, model.learn)
    yield Row("256 Gymnasium lanes", "steps/s", speeds[0], "SB3", speeds[1])

    scores, seconds = harness.timed(lambda: wide.evaluate(1000))
    (_, lengths), their_seconds = harness.timed(
        lambda: evaluate_policy(model, env, 200, return_episode_rewards=True)
    )
    speeds = sum(scores.lengths) / seconds, float(np.sum(lengths)) / their_seconds
    yield Row("Evaluation", "steps/s", speeds[0], "SB3", speeds[1])


def checkpoints(folder: Path) -> Iterator[Row]:
    agent = swiftq.Agent("acrobot", seed=0, buffer_size=2_000_000, train_freq=1000).learn(2_000_000)
    saving = harness.microseconds(lambda: agent.checkpoint(folder)) / 1000
    file, copy = folder / "agent.swiftq", folder / "copy"
    content = file.read_bytes()

    def write() -> None:
        with copy.open("wb") as output:
            output.write(content)
            os.fsync(output)

    size = f"{len(content) / 1e6:.0f} MB"
    floor = harness.microseconds(write) / 1000
    yield Row(f"Writing a checkpoint of {size}", "ms", saving, "write and sync", floor)
    loading = harness.microseconds(lambda: swiftq.resume(folder)) / 1000
    floor = harness.microseconds(file.read_bytes) / 1000
    yield Row("Checking and resuming it", "ms", loading, "read", floor)


def main() -> None:
    harness.pin_threads(1)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        groups = ingredients(), observations(), gymnasium_loops(), checkpoints(Path(folder))
        for group in (*groups, [labels(), million_states()]):
            for row in group:
                print(row, flush=True)


if __name__ == "__main__":
    main()
