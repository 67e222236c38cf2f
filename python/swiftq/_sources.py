"""What a user may give as an environment, as sources of lanes for the extension."""

import difflib
import functools
import importlib
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from swiftq._copies import Watch, faithful_copy
from swiftq._lanes import Opened, open_lanes, time_limit
from swiftq._swiftq import InputError

AtariProtocol = tuple[float, int]


class Source:
    """The fields of the library's `EnvSpec`, and a way to open lanes."""

    name: str | None = None
    action_names: Sequence[str] = ()
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    time_limit: int | None = None
    sticky_actions: float | None = None
    fixed_lanes: int | None = None

    def describe(self, env: Any) -> None:
        prefix = "single_" if isinstance(env, VectorEnv) else ""
        for name in ("observation_space", "action_space"):
            if getattr(env, prefix + name, None) is None:
                raise InputError(f"the environment has no `{prefix}{name}`; set it in `__init__`")
            setattr(self, name, getattr(env, prefix + name))
        self.time_limit = time_limit(env)
        if isinstance(env, VectorEnv):
            self.fixed_lanes = env.num_envs

    def open(
        self, purpose: str, lanes: int, limit: int | None, atari: AtariProtocol | None
    ) -> Opened | None:
        """Lanes to train, evaluate or watch on, or None if there are only those that train."""
        raise NotImplementedError

    def pause(self) -> None:
        """Called when learning hands control back to the user."""

    def was_disturbed(self) -> bool:
        """Whether the user has stepped or reset the training lanes since `pause`."""
        return False


class Given(Source):
    """An environment that the user made, and will close."""

    def __init__(self, env: Any, copies: bool) -> None:
        self.fixed_lanes = 1
        self.describe(env)
        self._env, self._copies, self._watch = env, copies, Watch(env)

    def open(
        self, purpose: str, lanes: int, limit: int | None, atari: AtariProtocol | None
    ) -> Opened | None:
        if purpose == "train":
            return open_lanes([self._env], limit, ours=False)
        # A copy is never closed: it may hold the number of a connection that the original uses.
        twin = faithful_copy(self._env) if self._copies else None
        return None if twin is None else open_lanes([twin], limit, ours=False)

    def pause(self) -> None:
        self._watch.pause()

    def was_disturbed(self) -> bool:
        return self._watch.was_disturbed()


class Made(Source):
    """Environments that a function makes, and that swiftq closes."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        # The first also shows the spaces, so the function is called no more often than it must be.
        self._training = [_checked(make(), "the function returned")]
        weakref.finalize(self, _close_all, self._training)
        self.describe(self._training[0])

    def open(
        self, purpose: str, lanes: int, limit: int | None, atari: AtariProtocol | None
    ) -> Opened | None:
        envs = self._training if purpose == "train" else []
        count = 1 if self.fixed_lanes else lanes
        while len(envs) < count:
            env = _checked(self._make(), "the function returned")
            if all(env.unwrapped is not other.unwrapped for other in self._training):
                envs.append(env)
            elif purpose == "train":
                raise InputError(
                    "the function returned the same environment twice; make a new one in each "
                    "call, or pass the environment itself"
                )
            else:
                return None
        opened = open_lanes(envs[:count], limit, ours=True)
        # Whoever holds the lanes keeps them open.
        opened.source = self
        if purpose != "train":
            weakref.finalize(opened, _close_all, envs)
        return opened


class Registered(Made):
    """The environments of a Gymnasium id."""

    def __init__(self, name: str, spec: EnvSpec) -> None:
        super().__init__(lambda: gym.make(spec, disable_env_checker=True))
        self.name, self._spec = name, spec

    def open(
        self, purpose: str, lanes: int, limit: int | None, atari: AtariProtocol | None
    ) -> Opened | None:
        if purpose == "train" and limit is None:
            return super().open(purpose, lanes, limit, atari)
        modes = self._training[0].metadata.get("render_modes", ())
        drawn = purpose == "watch" and "rgb_array" in modes
        extra: dict[str, Any] = {"render_mode": "rgb_array"} if drawn else {}
        make = functools.partial(gym.make, self._spec, limit, disable_env_checker=True, **extra)
        envs = [make() for _ in range(lanes)]
        opened = open_lanes(envs, limit, ours=True)
        weakref.finalize(opened, _close_all, envs)
        return opened


def _close_all(envs: list[Any]) -> None:
    for env in envs:
        env.close()


def from_object(env: Any, copies: bool) -> Source:
    """The source for an environment, a vector environment, or a function that makes either."""
    if callable(env) and not isinstance(env, gym.Env | VectorEnv):
        return Made(env)
    return Given(_checked(env, "`env` is"), copies)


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


def from_id(name: str, may_import: bool, built_in: list[str]) -> Source:
    """The source for a Gymnasium id. One that a file names may not import its module."""
    module, _, env_id = name.rpartition(":")
    if module and may_import:
        _import_from_here(module)
    elif module and module not in sys.modules:
        raise InputError(
            f"the file's environment is {name!r}, and swiftq never imports a module that only a "
            "file names; if you trust that module, pass the id as `env`"
        )
    if env_id not in gym.registry:
        _register_known_packages(env_id)
    if env_id not in gym.registry:
        names = {known.lower(): known for known in [*built_in, *gym.registry]}
        nearest = difflib.get_close_matches(env_id.lower()[:100], names, n=1)
        hint = f"; the nearest is `{names[nearest[0]]}`" if nearest else ""
        raise InputError(
            f"`{name}` is not a built-in environment, a map file or a registered Gymnasium id"
            f"{hint}. Write `module:Id` for an id that a module registers"
        )
    spec = gym.registry[env_id]
    if spec.entry_point == "ale_py.env:AtariEnv":
        from swiftq import _atari

        if _atari.is_plain_game(spec):
            return _atari.Game(name, spec)
    try:
        return Registered(name, spec)
    except gym.error.DependencyNotInstalled as error:
        raise InputError(f"`{name}` needs another package: {error}") from error


def _import_from_here(module: str) -> None:
    # A console script, unlike `python`, does not look in the working folder.
    if "" not in sys.path and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    if not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"`{module}` is not the name of a module; write the id as `module:Id`")
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise InputError(
            f"there is no module `{module}`; install it, or start in the folder that holds it"
        ) from None


def _register_known_packages(env_id: str) -> None:
    try:
        if env_id.startswith("MinAtar/"):
            minatar = importlib.import_module("minatar.gym")
            if not any(known.startswith("MinAtar/") for known in gym.registry):
                minatar.register_envs()
        else:
            importlib.import_module("ale_py")
    except ModuleNotFoundError as error:
        if env_id.startswith("MinAtar/"):
            raise InputError(f"`{env_id}` needs MinAtar: run `pip install minatar`") from error
        if env_id.upper().startswith("ALE/") or "NoFrameskip" in env_id:
            raise InputError(
                f'`{env_id}` needs the Atari emulator: run `pip install ".[atari]"` in swiftq\'s '
                "source folder, or `pip install ale-py`"
            ) from error
