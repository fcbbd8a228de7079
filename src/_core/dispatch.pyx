"""Choosing among the builds of the kernels. Only the chosen one is ever imported."""

from boundary.table cimport kernels_in
from platform.cpu cimport cpu_levels

from importlib import import_module
from importlib.util import find_spec


def runnable_levels():
    """The levels that were built and that this processor runs, slowest first."""
    return [level for level in cpu_levels().decode().split() if find_spec(f"nearwise._core.isa_{level}")]


def load_kernels(level):
    return import_module(f"nearwise._core.isa_{level}").kernels


def vector_slowdown(kernels):
    """How much longer arithmetic takes than with the widest tile, for cost models."""
    return 1 if kernels_in(kernels).panel_rows >= 64 else 2
