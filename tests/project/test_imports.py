"""Imports point one way, and no dialect reaches into another."""

import ast
import re
from functools import cache

from paths import ROOT

# From the bottom up. A package imports only those on earlier lines.
ORDER = [
    "dali_pipes",
    "errors",
    "_base",
    "structures samplers",
    "_io",
    "config",
    "catalog _cpu",
    "_plan",
    "engine",
    "transforms",
    "datasets",
    "_pet tracking openmmlab",
    "generative pointcloud",
    "_synthetic __init__",
    "cli",
]
LEVELS = {package: level for level, line in enumerate(ORDER) for package in line.split()}
DIALECTS = {"_pet", "tracking", "openmmlab", "generative", "pointcloud"}
BUILT_ON = {("generative", "openmmlab"), ("pointcloud", "openmmlab")}
MODULE_NAME = re.compile(r"(pet_loader|dali_pipes)\.[\w.]*")


@cache
def imports():
    """Returns (file, name) for all that the source imports, or names in a string as if to."""
    found = []
    for path in (*ROOT.glob("pet_loader/**/*.py"), *ROOT.glob("dali_pipes/**/*.py")):
        file = path.relative_to(ROOT).with_suffix("")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found += [(file, prefix + alias.name) for alias in node.names]
            elif isinstance(node, ast.Constant) and MODULE_NAME.fullmatch(str(node.value)):
                found.append((file, node.value))
    return found


def package_of(parts):
    """Returns the package of a module. A name that the root exports is in `__init__`."""
    if parts[0] == "dali_pipes":
        return "dali_pipes"
    return parts[1] if parts[1:] and parts[1] in LEVELS else "__init__"


def crossings():
    """Yields (importer, imported, description) for each import of another package of ours."""
    for file, name in imports():
        if name.partition(".")[0] in ("pet_loader", "dali_pipes"):
            importer, imported = package_of(file.parts), package_of(name.split("."))
            if importer != imported:
                yield importer, imported, f"{file} imports {name}"


def test_every_package_has_its_place_and_no_private_module_is_loose():
    entries = [path for path in (ROOT / "pet_loader").iterdir() if path.name != "__pycache__"]
    assert {path.stem for path in entries} - {"py"} == LEVELS.keys() - {"dali_pipes"}
    assert [path.name for path in entries if path.match("_*.py")] == ["__init__.py"]


def test_imports_point_down():
    assert len(list(crossings())) > 100
    assert [text for upper, lower, text in crossings() if LEVELS[upper] <= LEVELS[lower]] == []


def test_no_dialect_imports_another_but_the_one_that_it_builds_on():
    between = [edge for edge in crossings() if {*edge[:2]} <= DIALECTS]
    assert [text for *pair, text in between if tuple(pair) not in BUILT_ON] == []


def test_only_dali_pipes_imports_dali_and_cupy():
    users = {file.parts[0] for file, name in imports() if re.match(r"(nvidia|cupy)\b", name)}
    assert users == {"dali_pipes"}
