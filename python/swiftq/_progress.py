"""The progress bar of `Agent.learn`."""

import sys
import time
from collections.abc import Callable
from typing import Any

SECONDS_BETWEEN_DRAWS = 0.2
WIDTH = 24

Draw = Callable[[float, str, bool], None]


class Bar:
    """Describes a run to `draw`, which gets the share done, a line of text, and if it is over."""

    def __init__(self, draw: Draw) -> None:
        self._draw = draw
        self._began = self._drawn = time.monotonic()

    def start(self, steps: int, total: int, _recent_return: float | None) -> None:
        self._draw(0.0, f"{steps} of {total:,} steps", False)

    def update(self, steps: int, total: int, recent_return: float | None) -> None:
        if time.monotonic() - self._drawn >= SECONDS_BETWEEN_DRAWS:
            self._show(steps, total, recent_return, over=False)

    def finish(self, steps: int, total: int, recent_return: float | None) -> None:
        self._show(steps, total, recent_return, over=True)

    def _show(self, steps: int, total: int, recent_return: float | None, over: bool) -> None:
        self._drawn = time.monotonic()
        rate = steps / max(self._drawn - self._began, 1e-9)
        parts = [f"{steps:,} of {total:,} steps", f"{rate:,.0f} steps/s"]
        if recent_return is not None:
            parts.append(f"return {recent_return:.4g}")
        if rate > 0 and not over:
            parts.append(f"{max(total - steps, 0) / rate:,.0f} s left")
        self._draw(min(steps / max(total, 1), 1.0), ", ".join(parts), over)


def bar(wanted: bool | None) -> Bar | None:
    """A bar if one is `wanted`, or by default in a notebook."""
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    if not (in_notebook if wanted is None else wanted):
        return None
    return Bar(_in_cell(sys.modules["IPython.display"]) if in_notebook else _on_stderr)


def _in_cell(ipython: Any) -> Draw:
    handle = ipython.display({"text/plain": ""}, raw=True, display_id=True)

    def draw(share: float, text: str, _over: bool) -> None:
        html = f'<progress value="{share:.3f}" max="1"></progress> {text}'
        handle.update({"text/html": html, "text/plain": text}, raw=True)

    return draw


def _on_stderr(share: float, text: str, over: bool) -> None:
    line = f"\r[{'#' * round(share * WIDTH):<{WIDTH}}] {text:<72}"
    print(line, end="\n" if over else "", file=sys.stderr, flush=True)
