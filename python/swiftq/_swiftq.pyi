import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsFloat, TypeAlias, final

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from swiftq._records import Evaluation, Solution

_Path: TypeAlias = str | os.PathLike[str]
_Count: TypeAlias = int | float | str
_Object: TypeAlias = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]
_Env: TypeAlias = _Path | _Object | Callable[[], _Object] | MDP
_Flag: TypeAlias = bool | np.bool_

__version__: str

class InputError(ValueError):
    """An option, argument or file was refused."""

class EnvOutputError(ValueError):
    """The environment's output was refused. The agent is as it was before that step."""

class DivergedError(ArithmeticError):
    """Values stopped being finite. The agent keeps an earlier policy."""

class FindingWarning(UserWarning):
    """Something to know about a run, such as why it may not be learning."""

class Stopped(KeyboardInterrupt): ...

@final
class Agent:
    """Learns to act in an environment. `swiftq train --help` lists the options."""

    def __new__(
        cls, env: _Env, preset: str | None = None, *, eval_env: _Env | None = None, **options: Any
    ) -> Agent: ...
    @staticmethod
    def from_spaces(
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        preset: str | None = None,
        *,
        eval_env: _Env | None = None,
        **options: Any,
    ) -> Agent:
        """An agent with no environment, for `act` and `observe`."""

    def learn(
        self,
        steps: _Count | None = None,
        callback: Callable[[Agent], object] | None = None,
        progress: bool | None = None,
    ) -> Agent:
        """Learns for this many more steps. `callback` stops the run by returning False."""

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The best legal action, in the environment's own action space, or an array for a batch."""

    def q_values(self, obs: Any) -> NDArray[np.float32]:
        """The value of each action, legal or not, in the environment's own reward units."""

    def act(self, obs: Any, mask: Any = None) -> Any:
        """Chooses an action, exploring as the schedule says."""

    def observe(
        self,
        obs: Any,
        reward: SupportsFloat,
        terminated: _Flag,
        truncated: _Flag | None = None,
        info: dict[str, Any] | None = None,
        *,
        mask: Any = None,
    ) -> None:
        """Takes in what `env.step` returned for the latest `act`, and learns."""

    def evaluate(
        self,
        episodes: _Count | None = None,
        *,
        env: _Env | None = None,
        seed: int | None = None,
        epsilon: float | None = None,
        max_steps: _Count | None = None,
    ) -> Evaluation:
        """Scores the greedy policy on `env`, or else on `eval_env`, or else on the agent's own."""

    def save(self, path: _Path) -> None:
        """Writes the policy to a file."""

    def export_onnx(self, path: _Path) -> None:
        """Writes the policy as an ONNX model."""

    def checkpoint(self, path: _Path) -> None:
        """Saves everything needed to go on learning into a folder."""

    def player(self) -> Player:
        """A player of the policy as it stands, which takes one frame at a time."""

    @property
    def policy(self) -> Policy: ...
    @property
    def best(self) -> tuple[float, Policy] | None: ...
    @property
    def steps(self) -> int: ...
    @property
    def updates(self) -> int: ...
    @property
    def metrics(self) -> list[dict[str, Any]]: ...
    @property
    def progress(self) -> dict[str, Any]: ...
    @property
    def findings(self) -> list[str]: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    @property
    def memory_bytes(self) -> int: ...

@final
class Policy:
    """A frozen greedy policy: everything between a raw observation and an action."""

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The best legal action, in the environment's own action space, or an array for a batch."""

    def q_values(self, obs: Any) -> NDArray[np.float32]:
        """The value of each action, legal or not, in the environment's own reward units."""

    def evaluate(
        self,
        episodes: _Count | None = None,
        *,
        env: _Env | None = None,
        seed: int | None = None,
        epsilon: float | None = None,
        max_steps: _Count | None = None,
    ) -> Evaluation:
        """Scores it on `env`, or on the environment that it names."""

    def player(self) -> Player:
        """A player that takes one frame at a time."""

    def save(self, path: _Path) -> None:
        """Writes it to a file."""

    def export_onnx(self, path: _Path) -> None:
        """Writes it as an ONNX model."""

    @property
    def frame_stack(self) -> int: ...
    @property
    def recurrent(self) -> bool: ...
    @property
    def needs_mask(self) -> bool: ...
    @property
    def protocol(self) -> dict[str, Any]: ...

@final
class Player:
    """A policy with what it keeps of one episode: recent frames, and any recurrent state."""

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """Takes in the next frame, and gives the best legal action."""

    def q_values(self) -> NDArray[np.float32]:
        """The value of each action after the latest frame."""

    def took(self, action: Any) -> None:
        """Tells it that `action` was taken in place of the one that it gave."""

    def reset(self) -> None:
        """Forgets the episode. Call it before each new one."""

@final
class MDP:
    """A finite Markov decision process, which is both an environment and exactly solvable."""

    def __new__(
        cls,
        states: int,
        actions: int,
        transitions: Iterable[Sequence[float]],
        gamma: float,
        start: int | dict[int, float] | None = None,
        time_limit: int | None = None,
        action_names: Sequence[str] = ...,
    ) -> MDP: ...
    def solve(self) -> Solution:
        """The best values, and a policy that earns them, by value iteration."""

    def evaluate(self, policy: Iterable[int]) -> Solution:
        """The exact values of a policy, given as an action for each state."""

    @property
    def states(self) -> int: ...
    @property
    def actions(self) -> int: ...
    @property
    def gamma(self) -> float: ...

def load(path: _Path) -> Policy:
    """Reads a policy file, or the final policy of a run folder."""

def resume(
    path: _Path, env: _Env | None = None, *, eval_env: _Env | None = None, **changes: Any
) -> Agent:
    """Continues from a checkpoint, on `env` or on the environment that it names."""

def keep_raised(error: BaseException) -> None: ...
def run_command(arguments: list[str]) -> int: ...
def run_comparison(
    envs: list[str],
    presets: list[str],
    vary: list[tuple[str, list[Any]]],
    options: dict[str, Any],
    running: tuple[int, list[float], int | None, str | None],
    out: _Path,
) -> dict[str, Any]: ...
