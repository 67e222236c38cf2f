"""Record Atari play as raw 84x84 frames, and measure what swiftq's replay takes to hold them."""

import argparse
import json
from pathlib import Path

import ale_py
import gymnasium
import harness
import numpy as np

import swiftq

EPSILON = 0.05


def record(game: str, steps: int, policy: Path | None) -> np.ndarray:
    gymnasium.register_envs(ale_py)
    rom = gymnasium.spec(f"ALE/{game}-v5").kwargs["game"]
    env = ale_py.AtariVectorEnv(rom, 1, repeat_action_probability=0.25)
    player, rng = swiftq.load(policy) if policy else None, np.random.default_rng(0)
    frames = np.empty((steps, 84, 84), np.uint8)
    stack, _ = env.reset(seed=0)
    for step in range(steps):
        frames[step] = stack[0, -1]
        if player is None or rng.random() < EPSILON:
            action = rng.integers(env.action_space.nvec[0])
        else:
            action = player.predict(stack[0])
        stack = env.step(np.array([action]))[0]
    return frames


def replay_bytes_per_step(frames: np.ndarray) -> float:
    steps = len(frames) - 1
    agent = swiftq.Agent.from_spaces(
        gymnasium.spaces.Box(0, 255, (84, 84), np.uint8),
        gymnasium.spaces.Discrete(2),
        preset="nature",
        buffer_size=steps,
        learning_starts=steps,
    )
    for step in range(steps):
        agent.act(frames[step])
        agent.observe(frames[step + 1], 0.0, False, False)
    return float(agent.memory_bytes / steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", help="such as MsPacman")
    parser.add_argument("file", type=Path, help="recorded unless it exists")
    parser.add_argument("--steps", type=harness.positive_int, default=100_000)
    parser.add_argument("--policy", type=Path, help="who plays (default: random play)")
    args = parser.parse_args()
    if not args.file.exists():
        record(args.game, args.steps, args.policy).tofile(args.file)
    frames = np.fromfile(args.file, np.uint8).reshape(-1, 84, 84)
    print(json.dumps({"bytes_per_step": replay_bytes_per_step(frames)}))


if __name__ == "__main__":
    main()
