"""Small tasks with known optima, each of which needs one thing that plain DQN lacks."""

import functools
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Info = dict[str, Any]
Board = tuple[int, ...]


class Puzzle(gymnasium.Env[Any, Any]):
    """Subclasses give `begin`, `move` and `see`."""

    limit: int | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self.age = 0
        self.begin()
        return self.see(), self.info()

    def step(self, action: int) -> tuple[Any, float, bool, bool, Info]:
        self.age += 1
        reward, over = self.move(action)
        return self.see(), reward, over, self.age == self.limit, self.info()

    def begin(self) -> None:
        pass

    def move(self, action: int) -> tuple[float, bool]:
        raise NotImplementedError

    def see(self) -> Any:
        raise NotImplementedError

    def info(self) -> Info:
        return {}


class BitFlipping(Puzzle):
    """Turn 15 random bits into 15 others. Each flip costs 1, but for the one that finishes."""

    limit = 15
    action_space = spaces.Discrete(15)
    observation_space = spaces.Dict(
        {key: spaces.MultiBinary(15) for key in ("observation", "achieved_goal", "desired_goal")}
    )

    def compute_reward(self, achieved: NDArray[Any], desired: NDArray[Any], info: Any) -> Any:
        return (achieved == desired).all(-1) - 1.0

    def begin(self) -> None:
        self.bits, self.goal = self.np_random.integers(0, 2, (2, 15), np.int8)

    def move(self, action: int) -> tuple[float, bool]:
        self.bits[action] ^= 1
        reward = self.compute_reward(self.bits, self.goal, {})
        return reward, reward == 0

    def see(self) -> Any:
        return {"observation": self.bits, "achieved_goal": self.bits, "desired_goal": self.goal}


class Knapsack(Puzzle):
    """Pack the most value from 20 new items. A score is a share of that episode's optimum."""

    ROOM = 250
    action_space = spaces.Discrete(20)
    observation_space = spaces.Dict(
        items=spaces.Box(0, 100, (20, 3)), room=spaces.Box(0, ROOM, (1,))
    )

    def begin(self) -> None:
        self.weights, self.values = self.np_random.integers(1, 101, (2, 20))
        self.fits, self.room = np.ones(20, bool), self.ROOM

    def move(self, action: int) -> tuple[float, bool]:
        self.room -= self.weights[action]
        self.fits &= self.weights <= self.room
        self.fits[action] = False
        return float(self.values[action]), not self.fits.any()

    def see(self) -> Any:
        items = np.array([self.weights, self.values, self.fits], np.float32).T
        return {"items": items, "room": np.array([self.room], np.float32)}

    def info(self) -> Info:
        return {"action_mask": self.fits}

    def optimum(self) -> float:
        best = np.zeros(self.ROOM + 1)
        for weight, value in zip(self.weights, self.values, strict=True):
            best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
        return float(best[-1])


class MergeTiles(Puzzle):
    """2048 on a 2x2 board of raw numbers. A move that changes nothing is allowed."""

    # For each direction, the front and the back cell of its two lines.
    LINES = (((0, 1), (2, 3)), ((1, 0), (3, 2)), ((0, 2), (1, 3)), ((2, 0), (3, 1)))
    action_space = spaces.Discrete(4)
    observation_space = spaces.Box(0, 2048, (2, 2), np.int64)

    @staticmethod
    @functools.cache
    def slide(board: Board, action: int) -> tuple[Board, int]:
        cells, gain = list(board), 0
        for front, back in MergeTiles.LINES[action]:
            if cells[front] in (0, cells[back]):
                gain += 2 * cells[front]
                cells[front], cells[back] = cells[front] + cells[back], 0
        return tuple(cells), gain

    def add_tile(self, board: Board) -> None:
        free = [cell for cell in range(4) if not board[cell]]
        cell = free[self.np_random.integers(len(free))]
        tile = 2 if self.np_random.random() < 0.9 else 4
        self.board: Board = (*board[:cell], tile, *board[cell + 1 :])

    def begin(self) -> None:
        self.add_tile((0, 0, 0, 0))

    def move(self, action: int) -> tuple[float, bool]:
        moved, gain = self.slide(self.board, action)
        if moved != self.board:
            self.add_tile(moved)
        return gain, all(self.slide(self.board, other)[0] == self.board for other in range(4))

    def see(self) -> Any:
        return np.reshape(self.board, (2, 2))


class Wait(Puzzle):
    """Take 1 at once, or 3 after 150 steps."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(151)

    def move(self, action: int) -> tuple[float, bool]:
        if self.age == 1 and action == 0:
            return 1, True
        return 3 * (self.age == 150), self.age == 150

    def see(self) -> Any:
        return self.age


class Firm(Puzzle):
    """On each of 20 days, add 1 to the capital or earn it. The last day is a truncation."""

    limit = 20
    action_space, observation_space = spaces.Discrete(2), spaces.Box(0, 30, (2,))

    def begin(self) -> None:
        self.capital = 1

    def move(self, action: int) -> tuple[float, bool]:
        self.capital = min(20, self.capital + action)
        return 0 if action else self.capital, False

    def see(self) -> Any:
        return np.array([self.capital, self.age], np.float32)
