"""Finds all that an environment is made from, so that a comparison notices when any of it changes.

The environment is tried in a new process, as each run's is. The modules that the caller has
imported may be older than their files, and most have nothing to do with the environment.
"""

import ast
import contextlib
import hashlib
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import gymnasium as gym

from swiftq import _ids
from swiftq._command import own_process

# A larger file is known by its size and its time of change, because reading it would be slow.
LARGEST_READ = 50_000_000
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
NOT_DATA = re.compile(r"^/(proc|sys|dev|run)/|\.(dist|egg)-info\b|\.pyc$")
VARIABLE = re.compile(r"(?:environ\[|environ\.get\(|getenv\()'([^']+)'")


def origin(name: str) -> tuple[str, list[str]]:
    """A digest of the environment with this id, and the paths of the user's own code for it."""
    words, variables = own_process()
    with tempfile.TemporaryDirectory(prefix="swiftq-") as scratch:
        answer, log = Path(scratch, "answer"), Path(scratch, "log")
        with log.open("wb") as output:
            status = subprocess.call(
                [words[0], "-m", __name__, name, answer],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | variables,
            )
        if not answer.exists():
            said = log.read_bytes()[-4000:].decode(errors="replace")
            raise ChildProcessError(f"a process that made it ended with status {status}\n{said}")
        digest, code = json.loads(answer.read_text())
        return digest, code


class Survey:
    """Watches which files this process opens."""

    def __init__(self) -> None:
        self.read: set[Path] = set()
        self.written: set[Path] = set()
        self.arguments: object = None
        self.watching = True
        sys.addaudithook(self._hear)

    def _hear(self, event: str, details: tuple[Any, ...]) -> None:
        if event == "open" and self.watching and not isinstance(details[0], int):
            writes = details[2] & (os.O_WRONLY | os.O_RDWR)
            (self.written if writes else self.read).add(Path(os.fsdecode(details[0])).absolute())

    def describe(self, value: Any) -> object:
        """An argument in a form that is the same in every process. A path's file counts as read."""
        if isinstance(value, str | os.PathLike) and os.path.isfile(value):
            self.read.add(Path(value).absolute())
        if isinstance(value, Mapping):
            return sorted(repr((key, self.describe(item))) for key, item in value.items())
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(item)) for item in value)
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if hasattr(value, "tolist") and not isinstance(value, type):
            return value.tolist()
        plain = repr(value) == object.__repr__(value) and hasattr(value, "__dict__")
        return re.sub(r" at 0x\w+", "", repr(vars(value) if plain else value))

    def write(self, answer: Path) -> None:
        self.watching = False
        modules = dict(_modules())
        code = _with_imports({path: name for path, name in modules.items() if _is_own(path)})
        parts = [repr(self.arguments), *(_meaning(path) for path in code)]
        for path in (modules.keys() | self._data(code)) - code.keys():
            parts.append(f"{path.name} {_content(path)}")
        digest = hashlib.sha256(json.dumps(sorted(parts)).encode()).hexdigest()
        answer.write_text(json.dumps([digest, [str(path) for path in code]]))
        self.watching = True

    def _data(self, code: Mapping[Path, str]) -> set[Path]:
        """The files that were read and not written. One in a folder of data, such as one level of
        many, brings in the others of its kind."""
        homes = {Path.cwd().resolve(), *(path.parent for path in code)}
        read = {path.resolve() for path in self.read if not NOT_DATA.search(path.as_posix())}
        for path in [path for path in read if path.suffix != ".py" and _is_own(path)]:
            if path.parent not in homes and homes & set(path.parents):
                read.update(kin for kin in path.parent.glob("*") if kin.suffix == path.suffix)
        written = {path.resolve() for path in self.written}
        return {path for path in read - written if path.is_file() and not _is_standard(path)}


def _modules() -> Iterator[tuple[Path, str]]:
    for name, module in list(sys.modules.items()):
        # Asking a lazy module for an attribute would import it.
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            path = Path(object.__getattribute__(module, "__dict__")["__file__"]).resolve()
            if path.is_file() and not _is_standard(path):
                yield path, name


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _is_standard(path: Path) -> bool:
    return path.is_relative_to(STANDARD_LIBRARY) and not _is_installed(path)


def _is_own(path: Path) -> bool:
    swiftq = Path(__file__).resolve().parent
    return not (_is_installed(path) or _is_standard(path) or path.is_relative_to(swiftq))


def _with_imports(modules: Mapping[Path, str]) -> dict[Path, str]:
    """The Python files among `modules`, and the user's own files that they could import later."""
    found: dict[Path, str] = {}
    waiting = list(modules.items())
    while waiting:
        path, name = waiting.pop()
        if path.suffix != ".py" or path in found or not _is_own(path):
            continue
        found[path] = name
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        for node in ast.walk(_syntax(path)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    with contextlib.suppress(ImportError):
                        waiting += _files_of(_full_name(node, alias.name, package))
    return found


def _full_name(node: ast.Import | ast.ImportFrom, name: str, package: str) -> str:
    if isinstance(node, ast.Import):
        return name
    return f"{resolve_name('.' * node.level + (node.module or ''), package)}.{name}"


def _files_of(name: str) -> Iterator[tuple[Path, str]]:
    """The files that importing `name` would run, found without running them."""
    parts, folders = name.split("."), sys.path
    for depth, part in enumerate(parts, 1):
        if (spec := PathFinder.find_spec(part, folders)) is None:
            return
        if spec.origin:
            yield Path(spec.origin).resolve(), ".".join(parts[:depth])
        folders = list(spec.submodule_search_locations or [])


def _syntax(path: Path) -> ast.Module:
    """A file's code, without the part that runs only when it is the script."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return ast.Module([], [])
    for node in tree.body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            node.body = [ast.Pass()]
    return tree


def _meaning(path: Path) -> str:
    """Code without its comments and layout, and the environment variables that it names."""
    text = ast.unparse(_syntax(path))
    return repr((path.name, text, [os.environ.get(name) for name in VARIABLE.findall(text)]))


def _content(path: Path) -> str:
    status = path.stat()
    if status.st_size > LARGEST_READ:
        return str(status.st_size if _is_installed(path) else (status.st_size, status.st_mtime_ns))
    return hashlib.sha256(path.read_bytes()).hexdigest()


def main(name: str, answer: Path) -> None:
    """Answers after each stage. A stage that fails will fail in the runs too, which report it."""
    survey = Survey()
    try:
        spec = _ids.find(name, True, [])
        wrappers = [vars(wrapper) for wrapper in spec.additional_wrappers]
        survey.arguments = survey.describe([spec.entry_point, spec.kwargs, wrappers])
        survey.write(answer)
        with gym.make(spec, disable_env_checker=True) as env:
            env.reset(seed=0)
            env.action_space.seed(0)
            env.step(env.action_space.sample())
    finally:
        survey.write(answer)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
