"""Finding a Gymnasium id in the registry, and making a source of it."""

import difflib
import importlib
import os
import re
import sys

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from swiftq._sources import Registered, Source
from swiftq._swiftq import InputError

# How alike two names must be for one to be suggested: about one slip in five letters.
CLOSE = 0.8


def from_id(name: str, may_import: bool, built_in: list[str]) -> Source:
    """The source for a Gymnasium id. One that a file names may not import its module."""
    spec = find(name, may_import, built_in)
    if spec.entry_point == "ale_py.env:AtariEnv":
        from swiftq import _atari

        if _atari.is_plain_game(spec):
            return _atari.Game(name, spec)
    try:
        return Registered(name, spec)
    except gym.error.DependencyNotInstalled as error:
        raise InputError(f"`{name}` needs another package: {error}") from error


def find(name: str, may_import: bool, built_in: list[str]) -> EnvSpec:
    """The registration of `Id` or `module:Id`. One that a file names may not import its module."""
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
        nearest = _nearest(env_id[:100], [*built_in, *gym.registry])
        hint = f"; the nearest is `{nearest}`" if nearest else ""
        raise InputError(
            f"`{name}` is not a built-in environment, a map file or a registered Gymnasium id"
            f"{hint}. Write `module:Id` for an id that a module registers"
        )
    return gym.registry[env_id]


def _nearest(typed: str, names: list[str]) -> str | None:
    """The name that was probably meant. Versions, namespaces and case only break ties."""
    stem, version = _parts(typed)
    stems = difflib.get_close_matches(stem, {_parts(name)[0] for name in names}, 1, CLOSE)

    def preference(name: str) -> tuple[bool, int, float]:
        own = _parts(name)[1]
        return own == version, own, difflib.SequenceMatcher(None, typed, name).ratio()

    return max((name for name in names if _parts(name)[0] in stems), key=preference, default=None)


def _parts(name: str) -> tuple[str, int]:
    """The letters and digits of a name, and its version or -1."""
    stem, *version = re.split(r"[-_ ]?v(\d+)$", name.rpartition("/")[2].lower())
    return re.sub(r"[\W_]", "", stem), int(version[0]) if version else -1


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
