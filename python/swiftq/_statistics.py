"""The running statistics of wrappers such as `NormalizeObservation`, which a policy records."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.wrappers.utils import RunningMeanStd

from swiftq._layers import layers

# For each statistic, by name: the count of samples, then the means, then the variances.
Recorded = dict[str, list[float]]
# More means than this would not fit in the header of a policy file.
MOST_MEANS = 2**18


class Fixed(RunningMeanStd):
    """Statistics that take in no samples."""

    def update_from_moments(self, batch_mean: Any, batch_var: Any, batch_count: Any) -> None:
        pass


class Statistics:
    """Every `RunningMeanStd` in the wrappers of some environments."""

    def __init__(self, envs: list[Any]) -> None:
        self.places = [place for env in envs for place in _places(env)]
        self._own: list[tuple[Any, str, Any]] = []

    def read(self) -> Recorded:
        """Those of the first lane."""
        recorded = {}
        for name, layer, attribute in reversed(self.places):
            own = getattr(layer, attribute)
            numbers = np.concatenate([[own.count], np.ravel(own.mean), np.ravel(own.var)])
            if np.size(own.mean) <= MOST_MEANS and np.isfinite(numbers).all():
                recorded[name] = numbers.tolist()
        return recorded

    def set(self, recorded: Recorded) -> None:
        """Has every lane go on from `recorded`."""
        for layer, attribute, values in self._matches(recorded):
            vars(getattr(layer, attribute)).update(values)

    def hold(self, recorded: Recorded | None) -> None:
        """Has every lane use `recorded` unchanged, until None gives it back its own."""
        while self._own:
            setattr(*self._own.pop())
        for layer, attribute, values in self._matches(recorded or {}):
            fixed = Fixed()  # type: ignore[no-untyped-call]
            vars(fixed).update(values)
            self._own.append((layer, attribute, getattr(layer, attribute)))
            setattr(layer, attribute, fixed)

    def _matches(self, recorded: Recorded) -> Iterator[tuple[Any, str, dict[str, Any]]]:
        for name, layer, attribute in self.places:
            like = np.asarray(getattr(layer, attribute).mean)
            if len(recorded.get(name, ())) == 1 + 2 * like.size:
                count, *moments = recorded[name]
                mean, var = np.array(moments, like.dtype).reshape(2, *like.shape)
                yield layer, attribute, {"count": count, "mean": mean, "var": var}


def _places(env: Any) -> Iterator[tuple[str, Any, str]]:
    """Each statistic's name, layer and attribute. It has the same name in every lane."""
    seen: Counter[str] = Counter()
    around_lanes = seen.copy()
    for layer in layers(env):
        for attribute, value in vars(layer).items():
            if isinstance(value, RunningMeanStd):
                yield f"{attribute}.{seen[attribute]}", layer, attribute
                seen[attribute] += 1
        if isinstance(layer, VectorEnv):
            around_lanes = seen.copy()
        elif not isinstance(layer, gym.Wrapper):
            seen = around_lanes.copy()
