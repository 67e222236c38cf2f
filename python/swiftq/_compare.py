"""`swiftq.compare`."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from swiftq._swiftq import FindingWarning, InputError, run_comparison


def compare(
    envs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    seeds: int,
    out: str | os.PathLike[str],
    presets: str | Iterable[str] = (),
    vary: Mapping[str, Iterable[Any]] | None = None,
    threshold: float | Iterable[float] = (),
    jobs: int | None = None,
    ray: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Runs environments x presets x varied options x seeds on every core, as `swiftq compare` does.

    Gives the content of `out/comparison.json`. Runs that `out` holds finished are kept, unless
    the environment or swiftq has changed since. A failed run gives a warning, and is in the result
    with its `error`.
    """
    names = _listed(envs)
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError(
            "each run makes its own environment, so give ids; register your own in a module, and "
            "name it as `my_module:MyEnv-v0`"
        )
    result = run_comparison(
        [os.fspath(name) for name in names],
        _listed(presets),
        [(name, _listed(values)) for name, values in (vary or {}).items()],
        options,
        (seeds, _listed(threshold), jobs, ray),
        out,
    )
    for group in result["groups"]:
        if errors := [run["error"] for run in group["runs"] if run["error"]]:
            warnings.warn(
                f"{len(errors)} of the runs of {group['variant']} on {group['env']} failed, so "
                f"they count as losses and it has no mean. The first: {errors[0]}",
                FindingWarning,
                stacklevel=2,
            )
    return result


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
