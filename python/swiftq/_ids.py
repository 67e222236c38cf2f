"""Finding a Gymnasium id in the registry, and making a source of it."""

import difflib
import importlib
import os
import re
import sys
import warnings

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from swiftq._lanes import REDUNDANT
from swiftq._layers import layers
from swiftq._sources import Registered, Source
from swiftq._swiftq import InputError

# How alike two names must be for one to be suggested: about one slip in five letters.
CLOSE = 0.8
ATARI = "ale_py.env:AtariEnv"
OLDEST_ALE = "0.12.1"
# What an Atari id may ask for without the protocol dropping it, as it would RAM or a game mode.
PLAIN_GAME = {
    "game",
    "repeat_action_probability",
    "full_action_space",
    "frameskip",
    "max_num_frames_per_episode",
}
SCREEN = (210, 160)


def from_id(name: str, may_import: bool, built_in: list[str]) -> Source:
    """The source for a Gymnasium id. One that a file names may not import its module."""
    spec = find(name, may_import, built_in)
    if _is_plain_game(spec):
        return _game(name, spec)
    try:
        return Registered(name, spec)
    except gym.error.DependencyNotInstalled as error:
        raise InputError(f"`{name}` needs another package: {error}") from error


def with_atari_protocol(source: Source) -> Source:
    """The source for a user's object, or the game of its id if it is that and nothing more."""
    parts = [layer for env in source.envs for layer in layers(env)]
    shape = source.observation_space.shape or ()
    if shape[:2] != SCREEN or type(parts[-1]).__module__ != "ale_py.env":
        return source
    made = parts[-1].spec
    spec = gym.registry.get(made.id) if made else None
    asked = {"obs_type": "rgb"} | (made.kwargs if made else {}) | {"render_mode": None}
    if (
        spec
        and _is_plain_game(spec)
        and not _skips_at_random(spec)
        and asked == spec.kwargs | {"obs_type": "rgb", "render_mode": None}
        and all(type(part) in REDUNDANT for part in parts[:-1])
        and source.time_limit is None
    ):
        return _game(spec.id, spec)
    warnings.warn(
        "This Atari environment has wrappers or settings of its own, so it gives raw screens, "
        "which are learned far more slowly than the standard frames. Pass an id such as "
        '"ALE/Pong-v5", or make it with `frameskip=1` and wrap it in '
        "`gymnasium.wrappers.AtariPreprocessing`.",
        stacklevel=2,
    )
    return source


def _is_plain_game(spec: EnvSpec) -> bool:
    is_wrapped = spec.additional_wrappers or spec.max_episode_steps
    return spec.entry_point == ATARI and set(spec.kwargs) == PLAIN_GAME and not is_wrapped


def _skips_at_random(spec: EnvSpec) -> bool:
    return spec.entry_point == ATARI and isinstance(spec.kwargs.get("frameskip"), tuple)


def _game(name: str, spec: EnvSpec) -> Source:
    installed = importlib.import_module("ale_py").__version__
    have, needed = ([*map(int, re.findall(r"\d+", text))] for text in (installed, OLDEST_ALE))
    if have < needed:
        raise InputError(
            f"`{name}` needs ale-py {OLDEST_ALE} or later, and {installed} is installed; run "
            "`pip install --upgrade ale-py`"
        )
    from swiftq._atari import Game

    return Game(name, spec)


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
        usable = [known for known, spec in gym.registry.items() if not _skips_at_random(spec)]
        nearest = _nearest(env_id[:100], [*built_in, *usable])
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
