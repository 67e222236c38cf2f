"""Imports run one way, among the package's modules and among those of each Rust folder."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CRATES = sorted(ROOT.glob("crates/*/src"))
FOLDERS = CRATES + [file.parent for crate in CRATES for file in sorted(crate.rglob("mod.rs"))]


def refuse_circles(imports: dict[str, set[str]]) -> None:
    TopologicalSorter({name: used - {name} for name, used in imports.items()}).prepare()


def test_python_modules_import_no_circle() -> None:
    pattern = r"^ *(?:from swiftq import |from swiftq\.|import swiftq\.)(\w+)"
    files = (ROOT / "python/swiftq").glob("*.py")
    refuse_circles({file.stem: set(re.findall(pattern, file.read_text(), re.M)) for file in files})


def code_of(file: Path) -> str:
    """A Rust file without its comments and its tests."""
    return re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]\nmod tests {")[0])


def names_after(prefix: str, code: str) -> list[str]:
    """The names that follow `prefix::` in paths, singly or in braces."""
    found = re.findall(rf"(?<![\w:]){prefix}::(\w+|\{{[^;]*\}})", code)
    return [name for names in found for name in re.findall(r"(?<![\w:])\w+", names)]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: str(folder.relative_to(ROOT)))
def test_rust_modules_import_no_circle(folder: Path) -> None:
    crate = next(crate for crate in CRATES if folder.is_relative_to(crate))
    parent = code_of(folder / ("lib.rs" if folder == crate else "mod.rs"))
    imports: dict[str, set[str]] = {name: set() for name in re.findall(r"mod (\w+);", parent)}
    # A name that the parent passes on belongs to the module that it comes from.
    owners = {name: module for module in imports for name in names_after(module, parent)}
    owners |= {module: module for module in imports}
    absolute = "::".join(["crate", *folder.relative_to(crate).parts])
    for file in folder.rglob("*.rs"):
        path = file.relative_to(folder).with_suffix("").parts
        if path[0] in imports and path[-1] != "tests":
            relative = "::".join(["super"] * (len(path) - (path[-1] == "mod")))
            names = names_after(f"(?:{absolute}|{relative})", code_of(file))
            imports[path[0]] |= {owners[name] for name in names if name in owners}
    refuse_circles(imports)
