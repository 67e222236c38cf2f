"""Awkward problems of the kind that engineers bring, small enough to be solved exactly.

Each lists its states and what can follow each action. The agent sees only raw readings.
"""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

State = tuple[int, ...]
Outcome = tuple[float, State | None, float]  # chance, next state (None ends it), reward


def reading(*values: float) -> NDArray[np.float32]:
    return np.array(values, np.float32)


def unbounded(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,))


def poisson(mean: float, most: int) -> list[tuple[int, float]]:
    """Counts with their chances, the tail being added to `most`."""
    chances = [math.exp(-mean) * mean**k / math.factorial(k) for k in range(most)]
    return list(enumerate([*chances, 1 - sum(chances)]))


def drift(level: int, levels: int, chance: float) -> list[tuple[int, float]]:
    """A step of a random walk between walls."""
    return [
        (max(level - 1, 0), chance),
        (level, 1 - 2 * chance),
        (min(level + 1, levels - 1), chance),
    ]


class Problem(gymnasium.Env[Any, Any]):
    """An action with no outcomes is illegal. Episodes start anywhere, and are cut at `horizon`."""

    sizes: tuple[int, ...]
    horizon: int
    reward_noise = 0.0

    def outcomes(self, state: State, action: int) -> Iterable[Outcome]:
        raise NotImplementedError

    def observe(self, state: State) -> Any:
        raise NotImplementedError

    def __init__(self) -> None:
        states = list(itertools.product(*map(range, self.sizes)))
        number: dict[State | None, int] = {state: i for i, state in enumerate(states)}
        assert isinstance(self.action_space, spaces.Discrete)
        self.table = [
            [
                [(p, number.get(to, 0), r, to is None) for p, to, r in self.outcomes(state, action)]
                for action in range(self.action_space.n)
            ]
            for state in states
        ]
        self.totals = [
            [list(itertools.accumulate(outcome[0] for outcome in cell)) for cell in row]
            for row in self.table
        ]
        self.observations = [self.observe(state) for state in states]
        self.masks = np.array([[bool(cell) for cell in row] for row in self.table])
        masked = not self.masks.all()
        self.infos = [{"action_mask": mask} if masked else {} for mask in self.masks]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.time = int(self.np_random.integers(len(self.table))), 0
        return self.observations[self.state], self.infos[self.state]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        totals = self.totals[self.state][action]
        drawn = bisect.bisect(totals, self.np_random.random() * totals[-1])
        _, self.state, reward, ended = self.table[self.state][action][drawn]
        self.time += 1
        if self.reward_noise:
            reward += self.reward_noise * self.np_random.standard_normal()
        cut = self.time == self.horizon
        return self.observations[self.state], reward, ended, cut, self.infos[self.state]


class Stock(Problem):
    """Order pallets of 25 for a week of uneven demand. The warehouse limits each order."""

    sizes, horizon = (21, 7), 70
    observation_space = spaces.Dict({"units": unbounded(1), "weekday": spaces.Discrete(7)})
    action_space = spaces.Discrete(6)

    def outcomes(self, state: State, action: int) -> Iterator[Outcome]:
        (pallets, day), order = state, 3 * action
        if pallets + order > 20:
            return
        for demand, chance in poisson((2, 2, 3, 3, 5, 8, 1)[day], 16):
            sold = min(demand, pallets)
            cost = 400 * order + 1500 * (order > 0) + 60 * pallets + 300 * (demand - sold)
            yield chance, (pallets - sold + order, (day + 1) % 7), 1000.0 * sold - cost

    def observe(self, state: State) -> Any:
        return {"units": reading(25 * state[0]), "weekday": state[1]}


class Machine(Problem):
    """Run, service or replace a wearing machine. It only ever costs, noisily, and never ends."""

    sizes, horizon, reward_noise = (25, 5), 200, 500.0
    observation_space = unbounded(2)
    action_space = spaces.Discrete(3)

    def outcomes(self, state: State, action: int) -> Iterator[Outcome]:
        wear, market = state
        price = 6000.0 + 2000 * market
        wear = (wear, max(wear - 4, min(wear, 6)), 0)[action]
        cost = 5000 + (0, 2500, price)[action] + 40 * wear
        failure = 0.4 * (wear / 24) ** 3
        for later, chance in drift(market, 5, 0.15):
            yield chance * failure, (0, later), -cost - price - 15000
            for more in (0, 1, 2):
                yield chance * (1 - failure) / 3, (min(wear + more, 24), later), -cost

    def observe(self, state: State) -> Any:
        return reading(100_000 + 500 * state[0], 6000 + 2000 * state[1])


class Battery(Problem):
    """Buy and sell power through the day, in watt-hours and in millions of dollars."""

    sizes, horizon = (9, 12, 5), 96
    observation_space = unbounded(3)
    action_space = spaces.Discrete(5)

    def price(self, hour: int, market: int) -> float:
        return 1e-10 * (1 + 0.5 * math.sin(hour * math.pi / 6) + 0.15 * (market - 2))

    def outcomes(self, state: State, action: int) -> Iterator[Outcome]:
        (charge, hour, market), bought = state, action - 2
        if not 0 <= charge + bought <= 8:
            return
        paid = 5e5 * self.price(hour, market) * (bought + 0.06 * bought**2)
        for later, chance in drift(market, 5, 0.25):
            yield chance, (charge + bought, (hour + 1) % 12, later), -paid

    def observe(self, state: State) -> Any:
        return reading(5e5 * state[0], 7200 * state[1], self.price(state[1], state[2]))


class Servers(Problem):
    """Scale a pool of servers to a queue. Starting one costs, and so does every wait."""

    sizes, horizon = (21, 6, 3), 150
    observation_space = spaces.Tuple((unbounded(2), spaces.Discrete(3, start=1)))
    action_space = spaces.Discrete(3)

    def outcomes(self, state: State, action: int) -> Iterator[Outcome]:
        queue, servers, load = state[0], state[1] + action - 1, state[2]
        if not 0 <= servers <= 5:
            return
        for (arrived, p), (later, q) in itertools.product(
            poisson(1 + 1.2 * load, 9), drift(load, 3, 0.05)
        ):
            waiting = max(queue + arrived - servers, 0)
            cost = 30 * servers + 60 * (action == 2) + 8 * waiting + 200 * max(waiting - 20, 0)
            yield p * q, (min(waiting, 20), servers, later), -float(cost)

    def observe(self, state: State) -> Any:
        return reading(100 * state[0], state[1]), state[2] + 1


class House(Problem):
    """Take an offer or wait for a better one. One large reward, at the end."""

    sizes, horizon = (20, 15), 20
    observation_space = unbounded(2)
    action_space = spaces.Discrete(2)

    def outcomes(self, state: State, action: int) -> Iterator[Outcome]:
        week, offer = state
        if action or week == 19:
            yield 1.0, None, 20_000.0 * offer
        else:
            for later, chance in poisson(5, 14):
                yield chance, (week + 1, later), -1000.0

    def observe(self, state: State) -> Any:
        return reading(state[0], 300_000 + 20_000 * state[1])


PROBLEMS: dict[str, type[Problem]] = {
    problem.__name__.lower(): problem for problem in (Stock, Machine, Battery, Servers, House)
}
