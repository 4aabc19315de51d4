import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BASE = ["errors", "inputs", "progress", "numerics"]
LAYERS = [
    *BASE,
    "constraints",
    "observations",
    "solvers",
    "splines",
    "feasibility",
    "densities",
    "pilots",
    "estimation",
    "modelling",
    "guarantees",
    "options",
    "curves",
    "groups",
    "checking",
    "loading",
    "sklearn",
]


def imported_layers(path):
    modules = [
        node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)
    ]
    return {
        module.split(".")[1] if module.startswith("episplines.") else module
        for module in modules
        if module.startswith(("episplines", "flowmaps"))
    }


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_before_it(layer):
    paths = [*ROOT.glob(f"episplines/{layer}/**/*.py"), *ROOT.glob(f"episplines/{layer}.py")]
    assert paths
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    assert {path.name: extra for path in paths if (extra := imported_layers(path) - allowed)} == {}


def test_flows_import_no_spline_and_no_solver():
    used = {layer for path in ROOT.glob("flowmaps/**/*.py") for layer in imported_layers(path)}
    assert {layer for layer in used if not layer.startswith("flowmaps")} <= {
        *BASE,
        "episplines",  # for its version
        "constraints",
        "observations",
        "feasibility",
        "densities",
    }


def test_a_default_fit_loads_no_heavy_library():
    fit = "es.fit([1, 2, 4], es.LogConcave() & es.Mean(2))"
    code = f"import sys, episplines as es; {fit}.ppf(0.3); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    assert not {"cvxpy", "matplotlib", "scipy.stats", "sklearn", "pandas"} & set(loaded)


def test_no_circle_of_imports():
    paths = [path for package in ("episplines", "flowmaps") for path in ROOT.glob(f"{package}/**/*.py")]
    modules = {
        ".".join(p.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): p for p in paths
    }
    graph = {module: set() for module in modules}
    for module, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):  # inside functions and type checks too
            if isinstance(node, ast.ImportFrom):
                named = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in modules else node.module for name in named} & set(modules)
    TopologicalSorter(graph).prepare()  # raises CycleError, with the circle
    assert graph["episplines.estimation.solving"] >= {"episplines.estimation.driver"}
