"""Copies of a user's environment, and noticing when they have used it themselves."""

import copy
import inspect
import warnings
from typing import Any

import cloudpickle
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from swiftq._lanes import layers

# Their environments keep no outside handles in plain attributes, and their wrappers' closures
# read only spaces.
KNOWN_PACKAGES = ("gymnasium.", "ale_py.")


def faithful_copy(env: Any) -> Any | None:
    """A copy that behaves as `env` does and shares nothing with it, if one can be had."""
    originals = list(layers(env))
    if not all(_can_be_copied(layer, originals) for layer in originals):
        return None
    # The functions that made its lanes are spent, and may be a generator, which has no copy.
    spent = {id(layer.env_fns): () for layer in originals if isinstance(layer, SyncVectorEnv)}
    try:
        twin = copy.deepcopy(env, spent)
    except Exception:
        # Sockets, locks and open files refuse, each in its own way.
        return None
    for original, layer in zip(originals, layers(twin), strict=False):
        if layer is original:
            return None
        if isinstance(layer, EzPickle):
            # It was built again from its arguments, without what has been set on it since.
            settings = vars(original).items()
            vars(layer).update({k: v for k, v in settings if isinstance(v, int | float | str)})
    return twin


def _can_be_copied(layer: Any, originals: list[Any]) -> bool:
    # A user who records or watches episodes wants to see the evaluation's too.
    shown = getattr(layer, "render_mode", None) == "human" or type(layer).__name__ == "RecordVideo"
    rebuilt = isinstance(layer, EzPickle) and not type(layer).__module__.startswith(KNOWN_PACKAGES)
    if shown or rebuilt or isinstance(layer, AsyncVectorEnv):
        return False
    # Functions are shared by a copy, so one that refers to the original would go on doing so.
    for value in vars(layer).values():
        if inspect.isfunction(value) and not str(value.__module__).startswith(KNOWN_PACKAGES):
            used = inspect.getclosurevars(value)
            reached = [
                *used.nonlocals.values(),
                *used.globals.values(),
                *(value.__defaults__ or ()),
            ]
            if any(each is env for each in reached for env in originals):
                return False
    return True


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
        self._moving: set[tuple[int, str]] = set()

    def pause(self) -> None:
        self._moving |= self._changes()

    def was_disturbed(self) -> bool:
        return not self._moving.isdisjoint(self._changes())

    def _attributes(self) -> dict[tuple[int, str], Any]:
        return {
            (index, name): value
            for index, layer in enumerate(self._layers)
            for name, value in vars(layer).items()
        }

    def _changes(self) -> set[tuple[int, str]]:
        before, self._seen = self._seen, self._attributes()
        return {key for key, value in self._seen.items() if before.get(key) is not value}
