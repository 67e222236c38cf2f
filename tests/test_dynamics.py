"""The built-in classic control environments, step by step against the installed Gymnasium."""

import json
import os
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

PI = np.pi
# Each Gymnasium id, and a box of states that reaches past every wall, limit and ending.
TASKS = {
    "cartpole": ("CartPole-v1", [-2.5, -3, -0.25, -3], [2.5, 3, 0.25, 3]),
    "acrobot": ("Acrobot-v1", [-PI, -PI, -4 * PI, -9 * PI], [PI, PI, 4 * PI, 9 * PI]),
    "mountain-car": ("MountainCar-v0", [-1.2, -0.07], [0.6, 0.07]),
}


def states_to_try(name):
    """States from random play, then from all over the box."""
    gym_id, low, high = TASKS[name]
    env, rng = gym.make(gym_id), np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(500):
        yield np.array(env.unwrapped.state, dtype=float)
        if any(env.step(int(rng.integers(env.action_space.n)))[2:4]):
            env.reset()
    yield from rng.uniform(low, high, size=(1000, len(low)))


def gymnasium_steps(name):
    env, steps = gym.make(TASKS[name][0]).unwrapped, []
    for state in states_to_try(name):
        for action in range(env.action_space.n):
            env.reset()
            env.state = state.copy()
            obs, reward, terminated, _, _ = env.step(action)
            steps.append((state, action, np.array(env.state), obs, reward, terminated))
    keys = ["before", "action", "state", "obs", "reward", "terminated"]
    return dict(zip(keys, map(np.array, zip(*steps, strict=True)), strict=True))


def our_steps(name, states, actions):
    cases = zip(states.tolist(), actions.tolist(), strict=True)
    output = subprocess.run(
        [Path(os.environ.get("CARGO_TARGET_DIR", "target"), "debug/examples/dynamics")],
        cwd=Path(__file__).parents[1],
        input="".join(json.dumps([name, *case]) + "\n" for case in cases),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    steps = [json.loads(line) for line in output.splitlines()]
    return {key: np.array([step[key] for step in steps]) for key in steps[0]}


def special_cases(name, steps):
    before, after, ended = steps["before"].T, steps["state"].T, steps["terminated"]
    if name == "cartpole":
        return {
            "off the track": ended & (abs(after[2]) < 0.2),
            "fallen": ended & (abs(after[0]) < 2.4),
        }
    if name == "acrobot":
        return {
            "high enough": ended,
            "shoulder wraps": abs(after[0] - before[0]) > PI,
            "elbow wraps": abs(after[1] - before[1]) > PI,
            "shoulder at top speed": abs(after[2]) == 4 * PI,
            "elbow at top speed": abs(after[3]) == 9 * PI,
        }
    return {
        "at the flag": ended,
        "past the flag, rolling back": (after[0] > 0.5) & ~ended,
        "left wall": (after[0] == -1.2) & (after[1] == 0),
        "right end": after[0] == 0.6,
        "top speed": abs(after[1]) == 0.07,
    }


@pytest.mark.parametrize("name", TASKS)
def test_each_step_matches_gymnasium(name):
    theirs = gymnasium_steps(name)
    ours = our_steps(name, theirs["before"], theirs["action"])
    for case, seen in special_cases(name, theirs).items():
        assert seen.any(), f"no step covers: {case}"
    np.testing.assert_allclose(ours["state"], theirs["state"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(ours["obs"], theirs["obs"], rtol=2e-7, atol=1e-9)
    np.testing.assert_array_equal(ours["reward"], theirs["reward"])
    np.testing.assert_array_equal(ours["terminated"], theirs["terminated"])
    assert set(ours["time_limit"]) == {gym.spec(TASKS[name][0]).max_episode_steps}
