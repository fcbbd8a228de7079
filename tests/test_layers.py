"""Imports run one way, and what Python and the core must agree on is the same in both."""

import ast
import importlib
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "src"
CORE_LAYERS = ["platform", "kernels", "algorithms", "boundary"]
# Lowest first. A module may import those of earlier layers, and those of its own package.
LAYERS = [
    "_core _version _arguments _arrays _sklearn _progress _labels",
    "_config _metrics _radii _random _weights _scipy_arguments _archive _compiled",
    "_products _rows selection",
    "_fitting _estimator",
    "distances",
    "indexes",
    "cluster spatial reranking",
    "learn _dask",
    "plot dask",
    "__init__",
]
LAYER_OF = {name: number for number, layer in enumerate(LAYERS) for name in layer.split()}


def imported_by(path):
    """Apart from imports inside functions or for typing, which cannot make a cycle."""
    for node in ast.parse(path.read_text("utf-8")).body:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("nearwise"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


@pytest.mark.parametrize("path", sorted(SOURCE.glob("nearwise/**/*.py")), ids=lambda path: path.stem)
def test_python_imports_point_down(path):
    own = path.relative_to(SOURCE / "nearwise").parts[0].removesuffix(".py")
    assert [name for name in imported_by(path) if name != own and LAYER_OF[name] >= LAYER_OF[own]] == []


@pytest.mark.parametrize("path", sorted(SOURCE.glob("_core/**/*.p[xy][dx]")), ids=lambda path: path.stem)
def test_cimports_point_down(path):
    text, own = path.read_text("utf-8"), path.parent.name
    used = set(re.findall(r"(?m)^from (\w+)[\w.]* cimport", text))
    if own in CORE_LAYERS:
        assert used.isdisjoint(CORE_LAYERS[CORE_LAYERS.index(own) + 1 :])
    if own in CORE_LAYERS[:3]:
        assert "cpython" not in used
    elif path.stem != "export":  # the rest is built once, so it must reach the kernels through their table
        assert "algorithms" not in used
        assert not re.search(r"\b(PANEL_ROWS|F32_LANES|F64_LANES)\b", text)


def core_text():
    return "\n".join(path.read_text("utf-8") for path in sorted(SOURCE.glob("_core/**/*.p[xy][dx]")))


def attribute(name):
    module, _, last = f"nearwise.{name}".rpartition(".")
    return getattr(importlib.import_module(module), last)


@pytest.mark.parametrize(
    ("in_python", "in_core"),
    [
        ("_metrics.Kind", "MetricKind"),
        ("_metrics.Mapping", "Mapping"),
        ("_products.Care", "Care"),
        ("indexes.results.Order", "Order"),
        ("cluster._plan.Form", "Form"),
        ("learn._voting.Weighting", "Weighting"),
    ],
)
def test_twin_enums(in_python, in_core):
    members = re.findall(r"(?m)^    (\w+)", re.search(rf"cdef enum {in_core}:\n((?:    .*\n)+)", core_text())[1])
    assert list(enumerate(members)) == [(member.value, member.name) for member in attribute(in_python)]


@pytest.mark.parametrize(
    ("in_python", "in_core"),
    [("cluster._plan._MOST_BLOCK_COLUMNS", "MOST_BLOCK_COLUMNS"), ("indexes._stock._PADDING", "PADDING")],
)
def test_twin_constants(in_python, in_core):
    assert attribute(in_python) == int(re.search(rf"(?m)^    {in_core} = (\d+)", core_text())[1])
