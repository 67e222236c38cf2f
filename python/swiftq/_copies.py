"""Copies of a user's environment, and noticing when they have used it themselves."""

import copy
import gc
import inspect
import warnings
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import Env, Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from swiftq._lanes import layers

# Their environments keep no outside handles in plain attributes, and their wrappers' closures
# read only spaces.
KNOWN_PACKAGES = ("gymnasium.", "ale_py.")
# How far into an environment's attributes its state is looked for, and the largest part looked at.
DEPTH, MOST_MEMBERS, MOST_BYTES = 2, 64, 4096


def faithful_copy(env: Any) -> Any | None:
    """A copy that behaves as `env` does and shares nothing with it, if one can be had."""
    originals = list(layers(env))
    if not all(map(_can_be_copied, originals)):
        return None
    # The functions that made its lanes are spent, and may be a generator, which has no copy.
    copied: dict[int, Any] = {
        id(layer.env_fns): () for layer in originals if isinstance(layer, SyncVectorEnv)
    }
    try:
        twin = copy.deepcopy(env, copied)
    except Exception:
        # Sockets, locks and open files refuse, each in its own way.
        return None
    # A copy shares functions, so one that refers to a part of the original would go on doing so.
    parts = gc.get_referents(*copied.get(id(copied), ()))
    if any(id(each) in copied for part in parts for each in _used_by(part)):
        return None
    for original, layer in zip(originals, layers(twin), strict=False):
        if layer is original:
            return None
        if isinstance(layer, EzPickle):
            # It was built again from its arguments, without what has been set on it since.
            settings = vars(original).items()
            vars(layer).update({k: v for k, v in settings if isinstance(v, int | float | str)})
    return twin


def _can_be_copied(layer: Any) -> bool:
    # A user who records or watches episodes wants to see the evaluation's too.
    shown = getattr(layer, "render_mode", None) == "human" or type(layer).__name__ == "RecordVideo"
    rebuilt = isinstance(layer, EzPickle) and not type(layer).__module__.startswith(KNOWN_PACKAGES)
    return not (shown or rebuilt or isinstance(layer, AsyncVectorEnv))


def _used_by(function: object) -> list[object]:
    if inspect.isbuiltin(function):
        return [function.__self__]
    if not inspect.isfunction(function) or str(function.__module__).startswith(KNOWN_PACKAGES):
        return []
    used = inspect.getclosurevars(function)
    return [*used.nonlocals.values(), *used.globals.values(), *(function.__defaults__ or ())]


def pickled(env: Any) -> bytes | None:
    """What an agent was given as its environment, for the agent's own pickle."""
    try:
        return bytes(cloudpickle.dumps(env))
    except Exception as error:
        warnings.warn(
            f"The agent's environment cannot be pickled ({error}), so its copy has none. To go on "
            "learning, use `checkpoint` and `swiftq.resume(path, env)`.",
            stacklevel=2,
        )
        return None


class Watch:
    """Notices when something else steps or resets an environment while learning is paused.

    The open episode is then no longer the one that the agent is in. Only attributes that have been
    seen to change during learning count, so that setting a curriculum's knob restarts nothing.
    """

    def __init__(self, env: Any) -> None:
        self._layers = list(layers(env))
        self._seen = self._attributes()
        self._moving: set[object] = set()

    def pause(self) -> None:
        self._moving |= self._changes()

    def was_disturbed(self) -> bool:
        return not self._moving.isdisjoint(self._changes())

    def _attributes(self) -> dict[object, object]:
        states = (_state(index, vars(layer), DEPTH) for index, layer in enumerate(self._layers))
        return {place: value for state in states for place, value in state}

    def _changes(self) -> set[object]:
        before, self._seen = self._seen, self._attributes()
        return {place for place, now in self._seen.items() if not _same(before.get(place), now)}


def _state(place: object, members: dict[Any, Any], depth: int) -> Iterator[tuple[object, object]]:
    """Each of `members` by its place, and the members of those that can change from within."""
    for name, value in list(members.items()):
        small_array = isinstance(value, np.ndarray) and value.nbytes <= MOST_BYTES
        yield (place, name), value.tobytes() if small_array else value
        if depth and not (callable(value) or isinstance(value, Env | VectorEnv | Space | EnvSpec)):
            inner = value if isinstance(value, dict) else getattr(value, "__dict__", None)
            if isinstance(inner, dict) and len(inner) <= MOST_MEMBERS:
                yield from _state((place, name), inner, depth - 1)


def _same(a: object, b: object) -> bool:
    return a is b or (isinstance(a, bytes) and isinstance(b, bytes) and a == b)
