"""Atari games, on `ale_py`'s vector environment. docs/atari.md gives the protocol."""

import ctypes
import os
import weakref
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from swiftq._lanes import Opened, Vector
from swiftq._sources import AtariProtocol, Source
from swiftq._swiftq import InputError

FRAME_SKIP = 4
FRAME = gym.spaces.Box(0, 255, (84, 84), np.uint8)
SCREEN = {"grayscale": False, "img_height": 210, "img_width": 160}
MOST_FRAMES = 2**31 - 1


class Games(AtariVectorEnv):
    """The emulator's lanes, with their own `metadata`. They would write to Gymnasium's."""

    metadata: dict[str, Any] = {}  # noqa: RUF012


class Game(Source):
    """One game under the standard preprocessing."""

    observation_space = FRAME
    # The process that holds the games that train.
    _process: int | None = None

    def __init__(self, name: str, spec: EnvSpec) -> None:
        if spec.kwargs["frameskip"] not in (1, FRAME_SKIP):
            raise InputError(
                f"`{name}` skips {spec.kwargs['frameskip']} frames, where the standard protocol "
                f"skips {FRAME_SKIP}; use `ALE/{spec.name}-v5`"
            )
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.name, self._frames = name, spec.kwargs["max_num_frames_per_episode"]
        self.sticky_actions = float(spec.kwargs["repeat_action_probability"])
        self.time_limit = self._frames // FRAME_SKIP
        self._settings = {
            "game": spec.kwargs["game"],
            "full_action_space": spec.kwargs["full_action_space"],
            "frameskip": FRAME_SKIP,
            # The library stacks frames, clips rewards and handles lives, and so knows true scores.
            "stack_num": 1,
            "reward_clipping": False,
            "episodic_life": False,
            "life_loss_info": False,
            "use_fire_reset": False,
            "autoreset_mode": AutoresetMode.SAME_STEP,
        }
        actions = Games(num_envs=1, **self._settings).ale.get_action_set()
        self.action_names = [action.name for action in actions]
        self.action_space = gym.spaces.Discrete(len(actions))

    def open(
        self, purpose: str, lanes: int, limit: int | None, atari: AtariProtocol | None
    ) -> Opened:
        if atari is None:
            raise InputError(
                f"this policy did not learn under the Atari protocol that `{self.name}` stands "
                "for; pass the environment that it learned on"
            )
        sticky_actions, noop_max = atari
        settings = self._settings | {
            "num_envs": lanes,
            "repeat_action_probability": sticky_actions,
            # The emulator draws a count below its limit.
            "noop_max": noop_max + 1,
            # The emulator's limit counts the no-ops too, so the extension applies one in steps.
            "max_num_frames_per_episode": self._frames if limit is None else MOST_FRAMES,
        }
        env = Emulator(settings, drawn=purpose == "watch")
        opened = Vector(env, None)
        opened.emulator, opened.time_limit = True, limit
        if purpose == "train":
            self._process = os.getpid()
        return opened

    def resume(self) -> bool:
        if self._process not in (None, os.getpid()):
            raise RuntimeError(
                "this process was forked, and the threads of the agent's Atari games belong to its "
                "parent; go on with `copy.deepcopy(agent)`, which starts new games"
            )
        return False


class Emulator(VectorEnv[Any, Any, Any]):
    """Lanes of single grey frames, which step in the background between `send` and `recv`."""

    autoreset_mode = AutoresetMode.SAME_STEP

    def __init__(self, settings: dict[str, Any], drawn: bool) -> None:
        # The emulator has no `render`, so a twin in colour plays the same game beside it.
        self._settings = [settings, settings | SCREEN] if drawn else [settings]
        self._start()
        LIVE.add(self)
        self.render_mode = "rgb_array" if drawn else None
        self.num_envs = settings["num_envs"]
        self.single_observation_space = FRAME
        self.single_action_space = self._games[0].single_action_space

    def _start(self) -> None:
        self._games = [Games(**settings) for settings in self._settings]
        self._under_way = False

    def abandon(self) -> None:
        """Gives up games whose threads were lost in a fork."""
        # Freeing them would wait for those threads, so they are never freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._games))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        # After Ctrl-C there is no telling whether a step is still to be received.
        if self._under_way:
            self._start()
        self._under_way = True
        return self._results([game.reset(seed=seed, options=options) for game in self._games])

    def send(self, actions: Any) -> None:
        self._under_way = True
        for game in self._games:
            game.send(actions)

    def recv(self) -> Any:
        return self._results([game.recv() for game in self._games])

    def _results(self, results: list[Any]) -> Any:
        self._under_way, self._screens = False, results[-1][0]
        frames, *rest, info = results[0]
        if "final_obs" in info:
            info["final_obs"] = info["final_obs"][:, 0]
        return frames[:, 0], *rest, info

    def render(self) -> Any:
        return self._screens[:, 0]


LIVE: weakref.WeakSet[Emulator] = weakref.WeakSet()


def _abandon_all() -> None:
    for emulator in LIVE:
        emulator.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)
