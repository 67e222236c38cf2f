"""Exact scores of a greedy policy, worked out without swiftq's help."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# For each state and action: chance, next state, reward, whether it ends the episode.
Table = Sequence[Sequence[Sequence[tuple[float, int, float, bool]]]]


def expected_returns(
    table: Table, start: Floats, horizon: int, actions: Sequence[int]
) -> tuple[float, float, float]:
    """The mean return over `horizon` steps of random play, of `actions`, and of the best play."""
    states = np.arange(len(table))
    legal = np.array([[bool(cell) for cell in row] for row in table])
    cells = [cell for row in table for cell in row]
    pair = np.repeat(np.arange(legal.size), [len(cell) for cell in cells])
    chance, later, reward, ended = map(np.array, zip(*itertools.chain(*cells), strict=True))

    def play(choose: Callable[[Floats], Floats]) -> float:
        values = np.zeros(len(table))
        for _ in range(horizon):
            terms = chance * (reward + np.where(ended, 0, values[later]))
            values = choose(np.bincount(pair, terms, legal.size).reshape(legal.shape).astype(float))
        return float(start @ values)

    return (
        play(lambda q: (q * legal).sum(axis=1) / legal.sum(axis=1)),
        play(lambda q: q[states, actions]),
        play(lambda q: np.where(legal, q, -np.inf).max(axis=1)),
    )


def gridworld_wins(predict: Callable[[NDArray[np.int8]], Any]) -> float:
    """The share of all 43,680 boards on which a policy reaches the goal."""
    boards = np.array(list(itertools.permutations(range(16), 4)))
    total, wins = len(boards), 0
    for _ in range(16):  # a longer walk has revisited a cell, and so loops
        planes = np.zeros((len(boards), 64), np.int8)
        np.put_along_axis(planes, boards + 16 * np.arange(4), 1, axis=1)
        move = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])[predict(planes)]
        player, wall, pit, goal = boards.T
        row, column = (np.stack(np.divmod(player, 4), axis=1) + move).clip(0, 3).T
        player[:] = np.where(4 * row + column == wall, player, 4 * row + column)
        wins += int((player == goal).sum())
        boards = boards[(player != goal) & (player != pit)]
        if not len(boards):
            break
    return wins / total
