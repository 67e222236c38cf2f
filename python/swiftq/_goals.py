"""Asks an environment's `compute_reward` what steps would have earned under other goals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv
from numpy.typing import NDArray

from swiftq._layers import layers

Floats = NDArray[np.floating[Any]]


class Judge:
    """Asks about a whole batch at once if that gives the same answers as asking one by one."""

    def __init__(self, env: Any) -> None:
        is_vector = isinstance(env, VectorEnv)
        spaces = env.single_observation_space if is_vector else env.observation_space
        self.space = spaces["desired_goal"]
        self.compute_reward = _find(env)
        self.takes_batches: bool | None = None

    def __call__(self, achieved: Floats, desired: Floats) -> Floats | None:
        """A reward for each pair of goals, which lie end to end, or None if it cannot say."""
        pairs = [
            goals.astype(self.space.dtype).reshape(-1, *self.space.shape)
            for goals in (achieved, desired)
        ]
        if self.takes_batches:
            return self._together(*pairs)
        rewards = self._one_by_one(*pairs)
        # Equal rewards would not show that a batch had been summed over.
        if self.takes_batches is None and rewards is not None and np.ptp(rewards) > 0:
            together = self._together(*pairs)
            self.takes_batches = together is not None and np.array_equal(together, rewards)
        return rewards

    def _together(self, achieved: NDArray[Any], desired: NDArray[Any]) -> Floats | None:
        return self._ask(lambda compute: compute(achieved, desired, [{}] * len(desired)))

    def _one_by_one(self, achieved: NDArray[Any], desired: NDArray[Any]) -> Floats | None:
        pairs = zip(achieved, desired, strict=True)
        return self._ask(lambda compute: [compute(one, other, {}) for one, other in pairs])

    def _ask(self, question: Callable[[Callable[..., Any]], Any]) -> Floats | None:
        if self.compute_reward is None:
            return None
        try:
            return np.asarray(question(self.compute_reward), np.float64).ravel()
        # It may need what a step's `info` held, or be written for one pair alone.
        except Exception:
            return None


def _find(env: Any) -> Callable[..., Any] | None:
    for layer in layers(env):
        if isinstance(layer, AsyncVectorEnv):
            # An error in a worker would end it, so a copy in this process is asked.
            return _find(layer.env_fns[0]())
        if hasattr(type(layer), "compute_reward") or "compute_reward" in vars(layer):
            return layer.compute_reward  # type: ignore[no-any-return]
    return None
