"""The command under Python, with Gymnasium's environments."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from envs import cartpole_values
from PIL import Image

import swiftq

COMMAND = [sys.executable, "-m", "swiftq"]
MODULE = """
import pathlib, time
import gymnasium as gym

pathlib.Path("imported").touch()

class Mine(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    metadata = {"render_modes": ["rgb_array"]}
    steps = 0

    def __init__(self, fault=None, render_mode=None):
        self.fault, self.render_mode = fault, render_mode

    def reset(self, seed=None, options=None):
        self.age = 0
        return 0, {}

    def step(self, action):
        self.steps, self.age = self.steps + 1, self.age + 1
        if self.steps == 50:
            print("chatter", flush=True)
            if self.fault == "hang":
                time.sleep(600)
            elif self.fault:
                raise KeyError("my own mistake")
        return 0, action, self.age == 3, False, {}

    def render(self):
        return [[[self.age * 80, 0, 0]] * 8] * 6

for version, fault in enumerate([None, "raise", "hang"]):
    gym.register(f"Mine-v{version}", Mine, kwargs={"fault": fault})
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)

    def run(line, status=0):
        done = subprocess.run(COMMAND + line.split(), cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout) if "--json" in line else done.stderr

    return run


def test_the_command_and_the_library_give_the_same_policy(run, tmp_path):
    assert run("train CartPole-v1 --steps 2k --seed 1 --out run --json")["steps"] == 2000
    agent, policy = swiftq.Agent("CartPole-v1", seed=1, steps=2000), swiftq.load(tmp_path / "run")
    np.testing.assert_array_equal(cartpole_values(policy), cartpole_values(agent.learn(2000)))
    scores = run("eval run --episodes 3 --seed 5 --json")
    assert scores["returns"] == policy.evaluate(3, seed=5).returns
    assert run("resume run --steps 3k --json")["steps"] == swiftq.resume(tmp_path / "run").steps


def test_box2d_trains(run):
    assert run("train LunarLander-v3 --steps 1000 --eval-episodes 1 --json")["updates"] > 0


def test_a_module_is_imported_only_when_the_user_names_it(run, tmp_path, monkeypatch):
    assert run("train mine:Mine-v0 --steps 1000 --out run --json")["eval_mean"] == 3
    (tmp_path / "imported").unlink()
    assert "never imports" in run("eval run", status=2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for opens_it in (swiftq.resume, lambda path: swiftq.load(path).evaluate()):
        with pytest.raises(swiftq.InputError, match="never imports"):
            opens_it("run")
    assert not (tmp_path / "imported").exists()
    run("watch run --env mine:Mine-v0 --gif mine.gif")
    with Image.open(tmp_path / "mine.gif") as gif:
        gif.seek(3)
        assert gif.convert("RGB").getpixel((gif.width // 2, gif.height // 2)) == (240, 0, 0)


def test_a_failing_environment_shows_its_traceback_and_leaves_a_checkpoint(run):
    errors = run("train mine:Mine-v1 --out run", status=1)
    assert 'mine.py", line' in errors
    assert "KeyError: 'my own mistake'" in errors
    assert run("resume run --env mine:Mine-v0 --steps 100 --json")["steps"] == 100


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_even_a_stuck_environment_and_leaves_a_checkpoint(run, tmp_path, number):
    arguments = [*COMMAND, "train", "mine:Mine-v2", "--out", "run"]
    with subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert any("chatter" in line for line in process.stderr)
        process.send_signal(number)
        assert process.wait(60) == 130
    assert run("resume run --env mine:Mine-v0 --steps 100 --json")["steps"] == 100


def test_an_unknown_id_is_bad_input(run):
    assert "nearest is `LunarLander-v3`" in run("train lunarlander-v3", status=2)
