"""Limits on memory, set in a child process as `ulimit -v` would set them."""

import json
import re
import subprocess
import sys

import pytest

import swiftq

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")

# The limit is set above what the interpreter has already taken, which differs between machines.
START = """
import pathlib, resource, sys
import gymnasium as gym, numpy as np, swiftq
from swiftq._command import main

class Wide(gym.Env):
    action_space = gym.spaces.Discrete(2)

    def __init__(self, pixels=False, leak=0):
        shape, kind = ((128, 128, 3), np.uint8) if pixels else ((12_500,), np.float32)
        self.observation_space = gym.spaces.Box(0, 255, shape, kind)
        self.observation_space.seed(0)
        self.seen, self.leak, self.leaked = self.observation_space.sample(), leak, []

    def reset(self, *, seed=None, options=None):
        return self.seen, {}

    def step(self, action):
        self.leaked.append(np.zeros(self.leak, np.uint8))
        self.seen = np.roll(self.seen, 1)
        return self.seen, action, False, False, {}

gym.register("Floats-v0", Wide)
gym.register("Noise-v0", Wide, kwargs={"pixels": True})
gym.register("SlowLeak-v0", Wide, kwargs={"leak": 50_000})
gym.register("FastLeak-v0", Wide, kwargs={"leak": 20_000_000})
taken = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (taken + 150_000_000,) * 2)
"""
CHEAP = "--preset dqn --net-arch 2 --train-freq 100 --batch-size 2 --threads 1 --eval-episodes 0"


@pytest.fixture
def limited(tmp_path):
    """Runs Python code, by default the command, with 150 MB to spare."""

    def limited(line, status, code="sys.exit(main())"):
        words = [sys.executable, "-c", START + code, *line.split()]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return limited


def test_a_run_that_fits_can_be_resumed_but_not_extended_past_the_limit(limited, tmp_path):
    limited(f"train Floats-v0 --steps 1900 --out run {CHEAP}", 0)  # 50 kB a step
    limited("resume run --steps 2000", 0)
    config = (tmp_path / "run/config.toml").read_text()
    assert "needs 200 MB" in limited("resume run --steps 4000", 2)
    assert (tmp_path / "run/config.toml").read_text() == config


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ("Noise-v0", "compress little"),
        ("SlowLeak-v0 --buffer-size 10", "memory is running out"),
        ("FastLeak-v0 --buffer-size 10", "[Mm]emory"),
    ],
)
def test_reaching_the_limit_saves_the_run(limited, tmp_path, env, reason):
    assert re.search(reason, limited(f"train {env} --steps 20k --out run {CHEAP}", 1))
    steps = json.loads((tmp_path / "run/summary.json").read_text())["steps"]
    assert swiftq.load(tmp_path / "run").protocol["steps"] == steps > 0
    assert f"from step {steps:,}" in limited(f"resume run --steps {steps + 1}", 0)


def test_a_call_of_learn_is_judged_by_its_own_steps(limited):
    code = """
agent = swiftq.Agent("Floats-v0", "dqn", net_arch=[2], threads=1, batch_size=2)
for steps in [1_000_000, 200, 5000, 200]:
    try:
        print(agent.learn(steps, progress=False).steps)
    except swiftq.InputError as error:
        print("fits" in str(error))
"""
    assert limited("", 0, code).split()[:4] == ["True", "200", "True", "400"]
