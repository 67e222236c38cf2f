"""Closed terminals, and environments that swallow what a signal raises."""

import json
import os
import signal
import subprocess
import sys
import time

import gymnasium as gym
import pytest

import swiftq

pty = pytest.importorskip("pty")
MODULE = """
import pathlib, time
import gymnasium as gym

class Careless(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    steps = 0

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.steps += 1
        try:
            if self.steps == 50:
                pathlib.Path("waiting").touch()
                while not pathlib.Path("go").exists():
                    time.sleep(0.01)
        except:
            print("the simulator failed")
        return 0, action, True, False, {}

gym.register("Careless-v0", Careless)
"""
# Makes standard input the process's own terminal, as a login does, and becomes the command.
LOGIN = """
import fcntl, os, signal, sys, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGHUP, getattr(signal, sys.argv[1]))
os.execv(sys.executable, [sys.executable, "-m", "swiftq", *sys.argv[2:]])
"""


@pytest.mark.parametrize(
    ("subcommand", "stop", "status", "steps"),
    [
        ("train", "SIG_DFL", 130, 49),
        ("train", "SIG_IGN", 0, 300),
        ("compare --seeds 1", "SIG_DFL", 130, None),
        ("train", signal.SIGTERM, 130, 49),
    ],
)
def test_a_closed_terminal_or_sigterm_saves_the_run(tmp_path, subcommand, stop, status, steps):
    (tmp_path / "careless.py").write_text(MODULE)
    on_hang_up = stop if isinstance(stop, str) else "SIG_DFL"
    line = f"{on_hang_up} {subcommand} careless:Careless-v0 --steps {'300' if steps else '1e9'}"
    window, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    words = [sys.executable, "-c", LOGIN, *line.split(), "--out=out", "--learning-starts=0"]
    with (
        open(window, "rb") as window,
        subprocess.Popen(words, cwd=tmp_path, start_new_session=True, **streams) as process,
    ):
        os.close(terminal)
        try:
            while not (tmp_path / "waiting").exists():
                assert process.poll() is None
                time.sleep(0.01)
            if stop == signal.SIGTERM:
                process.send_signal(stop)
            else:
                window.close()
            if steps != 49:
                (tmp_path / "go").touch()
            assert process.wait(60) == status
        finally:
            process.kill()
    (summary,) = tmp_path.rglob("summary.json")
    saved = json.loads(summary.read_text())["steps"]
    assert swiftq.load(summary.parent).protocol["steps"] == saved == (steps or saved)


class Swallows(gym.Env):
    """Gets a signal in every tenth step, and hides it."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, number):
        self.number, self.steps = number, 0

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.steps += 1
        try:
            if self.steps % 10 == 0:
                signal.raise_signal(self.number)
        except BaseException:
            return 0, 1e9, True, False, {}
        return 0, action, True, False, {}


def test_a_swallowed_ctrl_c_still_stops_the_library_and_its_step_is_dropped():
    agent = swiftq.Agent(lambda: Swallows(signal.SIGINT), steps=1000)
    for work in (agent.learn, agent.evaluate):
        with pytest.raises(KeyboardInterrupt):
            work(1000)
    with pytest.raises(KeyboardInterrupt):
        agent.policy.evaluate(1000, env=Swallows(signal.SIGINT))
    assert agent.steps == 9
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert agent.learn(5).steps == 14


def test_what_the_program_s_own_handler_raises_is_not_lost():
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
    try:
        with pytest.raises(SystemExit, match="7"):
            swiftq.Agent(Swallows(signal.SIGTERM)).learn(1000)
    finally:
        signal.signal(signal.SIGTERM, before)
