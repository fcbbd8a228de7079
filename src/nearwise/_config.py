"""The instruction set in use, chosen once at import."""

import os
import sys

import numpy as np

from nearwise._core import cores, dispatch
from nearwise._version import __version__


def _choose_level() -> str:
    levels = dispatch.runnable_levels()
    level = os.environ.get("NEARWISE_SIMD", "").strip().lower() or levels[-1]
    if level not in levels:
        raise ImportError(f"NEARWISE_SIMD is {level!r}, but this machine can run only {', '.join(levels)}")
    return level


level = _choose_level()
kernels = dispatch.load_kernels(level)
slowdown = dispatch.vector_slowdown(kernels)


def get_include() -> str:
    """The folder of ``nearwise.h``, for compiling against the C API."""
    return os.path.join(os.path.dirname(__file__), "include")


def show_config() -> None:
    """Print the versions, the instruction set and the number of threads in use."""
    print(f"nearwise {__version__}, NumPy {np.__version__}, Python {sys.version.split()[0]}")
    print(f"SIMD level: {level} (available: {', '.join(dispatch.runnable_levels())})")
    print(f"threads: {cores.thread_count(None)} (usable cores: {cores.usable_cores()})")
