"""Choosing among the builds of the kernels. Only the chosen one is ever imported."""

from platform.cpu cimport cpu_runs_avx2, cpu_runs_avx512, cpu_runs_dotprod

from importlib import import_module
from importlib.util import find_spec


def runnable_levels():
    """The levels that were built and that this processor runs, slowest first."""
    runs = {"baseline": True, "dotprod": cpu_runs_dotprod(), "avx2": cpu_runs_avx2(), "avx512": cpu_runs_avx512()}
    return [level for level in runs if runs[level] and find_spec(f"nearwise._core.isa_{level}")]


def load_kernels(level):
    return import_module(f"nearwise._core.isa_{level}").kernels
