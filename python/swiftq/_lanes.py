"""Gymnasium environments, opened for the extension to step."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from swiftq._goals import Judge
from swiftq._layers import check_signature, layers, time_limit
from swiftq._statistics import Statistics
from swiftq._swiftq import InputError

# Wrappers whose work the extension does itself.
REDUNDANT = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


class Lane(NamedTuple):
    """One environment, and the time limit that the extension is to apply."""

    env: Any
    action_masks: Callable[[], Any] | None
    time_limit: int | None


class Opened:
    """Environments in use. The extension holds this object for as long as it steps them."""

    source: object = None

    def __init__(self, envs: list[Any], action_space: gym.Space[Any]) -> None:
        self.env = env = envs[0]
        statistics = Statistics(envs)
        self.statistics = statistics if statistics.places else None
        usual = np.int8 if isinstance(action_space, gym.spaces.MultiBinary) else np.int64
        takes_arrays = isinstance(env, VectorEnv) or action_space.shape != ()
        differs = takes_arrays and action_space.dtype != usual
        self.action_dtype = action_space.dtype if differs else None

    @cached_property
    def goal_rewards(self) -> Judge:
        return Judge(self.env)

    def check_signature(self, error: TypeError) -> None:
        check_signature(self.env, error)

    def render(self) -> Any:
        """The first lane's picture as RGB bytes, or None if it has none."""
        if self.env.render_mode != "rgb_array":
            return None
        picture = self.env.render()
        picture = np.asarray(picture[0] if isinstance(self.env, VectorEnv) else picture)
        if picture.ndim != 3 or picture.shape[2] < 3 or picture.size == 0:
            raise InputError(
                f"the environment's `render` gave the shape {picture.shape}, where a picture has "
                "(height, width, 3)"
            )
        if picture.dtype.kind == "f":
            picture = np.round(picture.clip(0, 1) * 255)
        return picture[..., :3].astype(np.uint8)


class Singles(Opened):
    """One environment for each lane."""

    def __init__(self, envs: list[Any], limit: int | None, ours: bool) -> None:
        self.lanes = [_lane(env, limit, ours) for env in envs]
        super().__init__([lane.env for lane in self.lanes], envs[0].action_space)


class Vector(Opened):
    """A vector environment."""

    def __init__(self, env: Any, limit: int | None) -> None:
        super().__init__([env], env.single_action_space)
        # Environments of one class share their metadata, so the attribute is the better witness.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self.autoreset = mode.value
        self.action_masks = _vector_masks(env)
        self.emulator = False
        # Without shared memory, Gymnasium's workers keep an auto-reset pending through `reset`.
        shares_memory = getattr(env.unwrapped, "shared_memory", True)
        self.resets_twice = mode == AutoresetMode.NEXT_STEP and not shares_memory
        self.time_limit = limit if limit != time_limit(env) else None
        if self.time_limit is not None:
            if mode != AutoresetMode.DISABLED:
                raise InputError(
                    "`max_episode_steps` cannot reach into a vector environment that resets "
                    "itself; wrap each of its environments in `TimeLimit` instead"
                )
            _check_reachable(self.time_limit, env)


def open_lanes(envs: list[Any], limit: int | None, ours: bool) -> Opened:
    """Opens one vector environment, or any number of single ones.

    Those that are `ours`, which no user will look at, lose their redundant wrappers.
    """
    first = envs[0]
    if type(first) is SyncVectorEnv:
        # Its batching would only cost time, and would cast bad observations before they are seen.
        return Singles(first.envs, limit, ours)
    if isinstance(first, VectorEnv):
        return Vector(first, limit)
    return Singles(envs, limit, ours)


def _lane(env: Any, limit: int | None, ours: bool) -> Lane:
    own_limit = None
    while ours and type(env) in REDUNDANT:
        if isinstance(env, wrappers.TimeLimit):
            own_limit = time_limit(env) if own_limit is None else own_limit
        env = env.env
    if limit is not None:
        _check_reachable(limit, env)
    return Lane(env, _masks(env), limit or own_limit)


def _check_reachable(limit: int, env: Any) -> None:
    own = time_limit(env)
    if own is not None and limit > own:
        raise InputError(
            f"`max_episode_steps` is {limit}, but the environment's own `TimeLimit` ends episodes "
            f"at {own}; raise that, as in `gym.make(id, max_episode_steps={limit})`"
        )


def _masks(env: Any) -> Callable[[], Any] | None:
    for layer in layers(env):
        # A property may have no value before the first reset.
        if hasattr(type(layer), "action_masks") or "action_masks" in vars(layer):
            if callable(getattr(type(layer), "action_masks", vars(layer).get("action_masks"))):
                return layer.action_masks  # type: ignore[no-any-return]
            return lambda: layer.action_masks
        if isinstance(layer, VectorEnv) and not isinstance(layer, VectorWrapper):
            break
    return None


def _vector_masks(env: Any) -> Callable[[], Any] | None:
    own, inner = _masks(env), env.unwrapped
    # Asking a worker for a name that it lacks would end the worker.
    if (
        own is None
        and hasattr(inner, "call")
        and any(inner.call("has_wrapper_attr", "action_masks"))
    ):
        return lambda: inner.call("action_masks")
    return own
