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
    "catalog _cpu _synthetic",
    "_plan",
    "engine",
    "transforms",
    "datasets",
    "_pet tracking openmmlab",
    "generative pointcloud maskrcnn_benchmark _torch _mmcoco",
    "_mmdet _mmpose",
    "huggingface",
    "__init__",
    "cli",
]
LEVELS = {package: level for level, line in enumerate(ORDER) for package in line.split()}
DIALECTS = {"_pet", "tracking", "openmmlab", "generative", "pointcloud", "_mmdet", "_mmpose"}
BUILT_ON = {
    (name, "openmmlab") for name in ("generative", "pointcloud", "_mmcoco", "_mmdet", "_mmpose")
}
# A config names a toolbox's classes before anything has imported it, so the registry has to.
LAZY_IMPORTS = {
    ("pet_loader/openmmlab/_registry", "pet_loader.generative"),
    ("pet_loader/openmmlab/_registry", "pet_loader.pointcloud"),
    ("pet_loader/openmmlab/_registry", "pet_loader._mmdet"),
    ("pet_loader/openmmlab/_registry", "pet_loader._mmpose"),
    # The root offers two commands as functions.
    ("pet_loader/__init__", "pet_loader.cli._objects"),
    ("pet_loader/__init__", "pet_loader.cli._objects.check"),
    ("pet_loader/__init__", "pet_loader.cli._objects.preview"),
}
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
            if importer != imported and (file.as_posix(), name) not in LAZY_IMPORTS:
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


def test_toolboxes_use_only_openmmlabs_public_names_and_its_toolbox_module():
    used = [text.split()[-1] for *pair, text in crossings() if tuple(pair) in BUILT_ON]
    modules = {name.rpartition(".")[0] for name in used}
    assert modules == {"pet_loader.openmmlab", "pet_loader.openmmlab._toolbox"}
    assert [name for name in used if name.rpartition(".")[2].startswith("_")] == []


def test_the_exceptions_for_lazy_imports_are_still_needed():
    assert {(file.as_posix(), name) for file, name in imports()} >= LAZY_IMPORTS


def test_nothing_is_decided_from_the_name_of_a_module():
    sources = [*ROOT.glob("pet_loader/**/*.py"), *ROOT.glob("dali_pipes/**/*.py")]
    assert [path for path in sources if "__module__" in path.read_text("utf-8")] == []


def test_only_dali_pipes_imports_dali_and_cupy():
    users = {file.parts[0] for file, name in imports() if re.match(r"(nvidia|cupy)\b", name)}
    assert users == {"dali_pipes"}
