"""What a user may give as an environment, as sources of lanes for the extension.

Nothing shows whether two environments share a simulator, or what a wrapper has learned. So a
source has only the environments that train, which evaluation borrows, unless it is known better.
"""

import functools
import os
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from swiftq._lanes import REDUNDANT, Opened, open_lanes
from swiftq._layers import layers, time_limit
from swiftq._seals import Seal, take_off_all
from swiftq._swiftq import InputError

AtariProtocol = tuple[float, int]
# The environments of these packages are known to share nothing with each other.
INDEPENDENT = ("gymnasium.envs.", "ale_py.", "minatar.")


class Source:
    """The fields of the library's `EnvSpec`, and a way to open lanes."""

    name: str | None = None
    action_names: Sequence[str] = ()
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    time_limit: int | None = None
    sticky_actions: float | None = None
    channels_last = False
    fixed_lanes: int | None = None
    # The environments that train, if the user could hold them too.
    envs: Sequence[Any] = ()

    def open(
        self, purpose: str, lanes: int, limit: int | None, atari: AtariProtocol | None
    ) -> Opened | None:
        """Lanes to train, evaluate or watch on, or None if there are only those that train."""
        raise NotImplementedError

    def pause(self) -> None:
        """Called when learning hands control back to the user."""

    def resume(self) -> bool:
        """Called before learning goes on. Says whether the open episodes have been lost."""
        return False

    def is_apart_from(self, training: "Source") -> bool:
        """Whether this is another environment than `training`. Sharing a part of it is refused."""
        if self.envs and training.envs and self.envs[0] is training.envs[0]:
            return False
        if not set(map(id, self._layers())).isdisjoint(map(id, training._layers())):
            raise InputError(
                "`eval_env` wraps the same object as `env`, so evaluating would move the training "
                "episode; make a new environment for it, or leave it out"
            )
        return True

    def _layers(self) -> list[Any]:
        return [layer for env in self.envs for layer in layers(env)]


class Given(Source):
    """An environment that the user made, and will close."""

    envs: list[Any]

    def __init__(self, env: Any) -> None:
        prefix = "single_" if isinstance(env, VectorEnv) else ""
        for name in ("observation_space", "action_space"):
            if getattr(env, prefix + name, None) is None:
                raise InputError(f"the environment has no `{prefix}{name}`; set it in `__init__`")
            setattr(self, name, getattr(env, prefix + name))
        self.time_limit = time_limit(env)
        self.fixed_lanes = env.num_envs if isinstance(env, VectorEnv) else 1
        self.envs, self._process = [env], os.getpid()
        # MinAtar's Seaquest is ten by ten by ten, so its shape does not say.
        is_cube = len(set(self.observation_space.shape or ())) == 1
        self.channels_last = is_cube and type(self._layers()[-1]).__module__ == "minatar.gym"
        self._seals: list[Seal] = []
        weakref.finalize(self, take_off_all, self._seals)

    def open(
        self, purpose: str, lanes: int, limit: int | None, atari: AtariProtocol | None
    ) -> Opened | None:
        self._check_process()
        return self._open_training(lanes, limit) if purpose == "train" else None

    def _open_training(self, lanes: int, limit: int | None) -> Opened:
        return open_lanes(self.envs, limit, ours=False)

    def pause(self) -> None:
        # New seals in a pause that is under way would hide a broken one.
        if not self._seals:
            self._seals += map(Seal, self._layers())
            for seal in self._seals:
                seal.put_on()

    def resume(self) -> bool:
        self._check_process()
        return not take_off_all(self._seals)

    def _check_process(self) -> None:
        if self._process != os.getpid() and any(map(_has_workers, self._layers())):
            raise RuntimeError(
                "this process was forked, and the workers of the agent's vector environment belong "
                "to its parent; use `checkpoint`, and `swiftq.resume(path, env)` with a new one"
            )


class Made(Given):
    """Environments that a function makes, and that swiftq closes."""

    def __init__(self, make: Callable[[], Any]) -> None:
        # The first also shows the spaces, so the function is called no more often than it must be.
        self._make, first = make, _checked(make(), "the function returned")
        envs = _closed_with(self, [first])
        super().__init__(first)
        self.envs = envs
        if not isinstance(first, VectorEnv):
            self.fixed_lanes = None

    def _open_training(self, lanes: int, limit: int | None) -> Opened:
        count = 1 if self.fixed_lanes else lanes
        while len(self.envs) < count:
            env = _checked(self._make(), "the function returned")
            if any(env.unwrapped is other.unwrapped for other in self.envs):
                raise InputError(
                    "the function returned the same environment twice; make a new one in each "
                    "call, or pass the environment itself"
                )
            self.envs.append(env)
        opened = open_lanes(self.envs[:count], limit, ours=True)
        # Whoever holds the lanes keeps them open.
        opened.source = self
        return opened


class Registered(Made):
    """The environments of a Gymnasium id."""

    def __init__(self, name: str, spec: EnvSpec) -> None:
        self._with_limit = functools.partial(gym.make, spec, disable_env_checker=True)
        super().__init__(self._with_limit)
        self.name = name
        self._limit: int | None = None
        is_plain = all(type(wrapper) in REDUNDANT for wrapper in self._layers()[:-1])
        self._independent = is_plain and str(spec.entry_point).startswith(INDEPENDENT)
        self._drawn = "rgb_array" in self.envs[0].metadata.get("render_modes", ())

    def open(
        self, purpose: str, lanes: int, limit: int | None, atari: AtariProtocol | None
    ) -> Opened | None:
        # Only the command watches, and never beside a run.
        if purpose == "train" or (purpose == "evaluate" and not self._independent):
            return super().open(purpose, lanes, limit, atari)
        drawn = purpose == "watch" and self._drawn
        extra: dict[str, Any] = {"render_mode": "rgb_array"} if drawn else {}
        envs = [self._with_limit(limit, **extra) for _ in range(lanes)]
        opened = open_lanes(envs, limit, ours=True)
        _closed_with(opened, envs)
        return opened

    def _open_training(self, lanes: int, limit: int | None) -> Opened:
        if limit != self._limit:
            while self.envs:
                self.envs.pop().close()
            self._make, self._limit = functools.partial(self._with_limit, limit), limit
        return super()._open_training(lanes, limit)

    def pause(self) -> None:
        if not self._independent:
            super().pause()


def _has_workers(layer: Any) -> bool:
    return isinstance(layer, VectorEnv) and (hasattr(layer, "step_async") or hasattr(layer, "send"))


def _closed_with(owner: object, envs: list[Any]) -> list[Any]:
    """`envs`, which are closed when `owner` goes. A forked process leaves that to its parent."""

    def close(process: int) -> None:
        for env in envs if process == os.getpid() else ():
            env.close()

    weakref.finalize(owner, close, os.getpid())
    return envs


def from_object(env: Any) -> Source:
    """The source for an environment, a vector environment, or a function that makes either."""
    if callable(env) and not isinstance(env, gym.Env | VectorEnv):
        return Made(env)
    return Given(_checked(env, "the environment given is"))


def _checked(env: Any, subject: str) -> Any:
    if isinstance(env, gym.Env | VectorEnv):
        return env
    kind = type(env)
    if hasattr(env, "step_async"):
        cure = "pass a function that makes one environment, and `n_envs`"
    elif hasattr(env, "step"):
        cure = "derive it from `gymnasium.Env`"
    else:
        cure = "give a name, a Gymnasium environment, a function that makes one, or an MDP"
    raise TypeError(f"{subject} a {kind.__name__}, which is no Gymnasium environment; {cure}")


def pickled(env: Any, name: str) -> bytes | None:
    """What an agent was given as its argument `name`, for the agent's own pickle."""
    try:
        return bytes(cloudpickle.dumps(env))
    except Exception as error:
        warnings.warn(
            f"The agent's `{name}` cannot be pickled ({error}), so its copy has none. To go on "
            f"with one, use `checkpoint` and `swiftq.resume(path, {name}=...)`.",
            stacklevel=2,
        )
        return None
