"""Knowing whether anything else has stepped or reset an environment while learning was paused.

If so, its episode is no longer the one that the agent is in. A seal is a set of attributes on one
wrapper or environment, which stand in front of its methods. The first call of any of them takes
the seal off and goes on to the real method, so a seal that is still on proves that none was made.
"""

import functools
from collections.abc import Callable
from typing import Any

MOVES = ("reset", "step", "reset_async", "step_async")
KEY = "_swiftq_seal"


class Seal:
    """A seal for one layer of an environment."""

    def __init__(self, layer: Any) -> None:
        self._layer = layer
        self._hooks: dict[str, Any] = {}
        self._covered: dict[str, Any] = {}

    def put_on(self) -> None:
        """Takes the place of any other seal there, which then counts as broken."""
        layer = self._layer
        _take_off(layer)
        self._hooks = {KEY: self, "__reduce_ex__": self._reduce}
        for name in filter(lambda name: hasattr(type(layer), name), MOVES):
            method = getattr(layer, name)
            hook = functools.partial(_break, layer, method)
            self._hooks[name] = functools.update_wrapper(hook, method, updated=())
        self._covered = {name: vars(layer)[name] for name in self._hooks if name in vars(layer)}
        vars(layer).update(self._hooks)

    def take_off(self) -> bool:
        """Leaves the layer as it was, and says whether the seal was unbroken."""
        attributes = vars(self._layer)
        if attributes.get(KEY) is not self:
            return False
        in_place = [name for name, hook in self._hooks.items() if attributes.get(name) is hook]
        for name in in_place:
            del attributes[name]
            if name in self._covered:
                attributes[name] = self._covered[name]
        return len(in_place) == len(self._hooks)

    def _reduce(self, protocol: int) -> Any:
        """Has `copy` and `pickle` see the layer without its seal."""
        unbroken = self.take_off()
        try:
            return self._layer.__reduce_ex__(protocol)
        finally:
            if unbroken:
                # What was returned may hold the layer's own dict, which must stay as it is.
                object.__setattr__(self._layer, "__dict__", vars(self._layer) | self._hooks)


def _take_off(layer: Any) -> None:
    if seal := vars(layer).get(KEY):
        seal.take_off()


def _break(layer: Any, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _take_off(layer)
    return method(*args, **kwargs)


def take_off_all(seals: list[Seal]) -> bool:
    """Empties `seals`, and says whether all were unbroken."""
    unbroken = [seal.take_off() for seal in seals]
    seals.clear()
    return all(unbroken)
