"""Plain results and arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Evaluation(NamedTuple):
    """The true scores of some episodes.

    `capped` of them had not ended after `step_cap` steps, and are scored up to there.
    """

    mean: float
    std: float
    returns: list[float]
    lengths: list[int]
    capped: int
    step_cap: int


class Transition(NamedTuple):
    """One thing that can follow an action in a state of an `MDP`.

    `reward_noise` is the standard deviation of normal noise added to the reward.
    """

    state: int
    action: int
    next_state: int
    reward: float
    probability: float = 1.0
    terminated: bool = False
    reward_noise: float = 0.0


class Solution(NamedTuple):
    """The exact values of a policy in an `MDP`. `q[state, action]` is NaN where that is illegal."""

    values: NDArray[np.float64]
    q: NDArray[np.float64]
    policy: NDArray[np.int64]
    start_value: float
