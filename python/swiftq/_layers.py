"""The wrappers of an environment, and what they say about it."""

import re
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from swiftq._swiftq import InputError

SIGNATURES = {
    "reset": "`def reset(self, *, seed=None, options=None):`, and begin it with "
    "`super().reset(seed=seed)`",
    "step": "`def step(self, action):`",
}


def layers(env: Any) -> Iterator[Any]:
    """Each wrapper from the outermost in, then the environment, then any that it steps."""
    while isinstance(env, gym.Wrapper | VectorWrapper):
        yield env
        env = env.env
    yield env
    if isinstance(env, SyncVectorEnv):
        for lane in env.envs:
            yield from layers(lane)


def time_limit(env: Any) -> int | None:
    """The steps after which `env` truncates an episode, if it says."""
    limits = [
        layer._max_episode_steps for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)
    ]
    inner = env.unwrapped
    if isinstance(inner, AsyncVectorEnv):
        if all(inner.call("has_wrapper_attr", "_max_episode_steps")):
            limits = [limit for limit in inner.get_attr("_max_episode_steps") if limit]
    elif isinstance(inner, VectorEnv) and inner.spec and not isinstance(inner, SyncVectorEnv):
        return inner.spec.kwargs.get("max_episode_steps") or inner.spec.max_episode_steps
    # The lanes of a vector environment may differ.
    longest_or_first = max if isinstance(env, VectorEnv) else min
    return int(longest_or_first(limits)) if limits else None


def check_signature(env: Any, error: TypeError) -> None:
    """Gives the cure if `error` says that a `reset` or `step` of `env` has the wrong arguments."""
    found = re.match(r"(\S*?(reset|step))\(\) (got an unexpected|missing|takes)", str(error))
    if not found:
        return
    # The environment's own code may have called something else of that name wrongly.
    methods = [vars(kind).get(found[2]) for layer in layers(env) for kind in type(layer).__mro__]
    is_own = any(getattr(method, "__qualname__", None) == found[1] for method in methods)
    if is_own or re.search(r"argument:? '(seed|options)'", str(error)):
        raise InputError(f"{error}; write `{found[2]}` as {SIGNATURES[found[2]]}") from error
