"""Imports point one way: cli -> task packages and entry points -> engine -> dali_pipes."""

import ast
from functools import cache

import pytest
from helpers import ROOT

# What everyone in pet_loader may use. These import nothing of ours but each other.
LEAVES = "errors", "_cores", "_dropped", "_faults", "_limits", "_printable", "_progress", "_ragged"
TASKS = "tracking", "openmmlab", "generative", "pointcloud"


@cache
def imports():
    """Returns the names that each module imports, anywhere in its code."""
    found = {}
    for path in (*ROOT.glob("pet_loader/**/*.py"), *ROOT.glob("dali_pipes/**/*.py")):
        tree = ast.parse(path.read_text("utf-8"))
        own = found[".".join(path.relative_to(ROOT).with_suffix("").parts)] = []
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                own += [prefix + alias.name for alias in node.names]
    return found


def within(name, packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def ours(*names):
    return [f"pet_loader.{name}" for name in names]


def edges(*packages):
    found = [
        (module, name)
        for module, own in imports().items()
        for name in own
        if within(module, packages)
    ]
    assert found
    return [edge for edge in found if within(edge[1], ["pet_loader", "dali_pipes"])]


@pytest.mark.parametrize(
    ("layer", "allowed"),
    [
        (["dali_pipes"], []),
        (ours(*LEAVES), []),
        (ours("structures"), ours(*LEAVES)),
        (ours("samplers"), ours(*LEAVES)),
        (ours("config"), ours(*LEAVES)),
        (ours("engine"), ["dali_pipes", *ours("structures", "samplers", *LEAVES)]),
    ],
    ids=lambda packages: packages[0] if packages else "nothing",
)
def test_a_lower_layer_imports_only_those_below_it(layer, allowed):
    assert [edge for edge in edges(*layer) if not within(edge[1], [*layer, *allowed])] == []


@pytest.mark.parametrize(
    ("imported", "importers"),
    [(["cli"], ["cli"]), (TASKS, ["cli", *TASKS]), (["tracking"], ["cli", "tracking"])],
)
def test_an_upper_layer_is_imported_only_from_above(imported, importers):
    used = [edge for edge in edges("pet_loader") if within(edge[1], ours(*imported))]
    assert [edge for edge in used if not within(edge[0], ours(*importers))] == []


def test_only_dali_pipes_imports_dali_and_cupy():
    users = {
        module
        for module, own in imports().items()
        if any(within(name, ["nvidia", "cupy"]) for name in own)
    }
    assert users and all(within(module, ["dali_pipes"]) for module in users)
