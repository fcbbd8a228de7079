import subprocess
import sys
import textwrap

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from nearwise._core import cores, dispatch

import nearwise as nw
from nearwise import _config

# `pytest --hypothesis-profile=thorough` explores new examples, for much longer.
settings.register_profile("quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=3000)
settings.load_profile("quick")


@pytest.fixture(params=dispatch.runnable_levels())
def level(request, monkeypatch):
    """Runs a test once for each instruction set that this machine has."""
    monkeypatch.setattr(_config, "kernels", dispatch.load_kernels(request.param))
    return request.param


@pytest.fixture
def many_cores(monkeypatch):
    """Lets n_jobs exceed this machine's cores."""
    monkeypatch.setattr(cores, "usable_cores", lambda: 7)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run_python(tmp_path):
    """Runs a program in a fresh interpreter, with NumPy and nearwise imported, and returns its output."""

    def run(program, **options):
        source = "import numpy as np, nearwise as nw\n" + textwrap.dedent(program)
        done = subprocess.run(
            [sys.executable, "-c", source], capture_output=True, text=True, timeout=120, cwd=tmp_path, **options
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    return run


@pytest.fixture(params=[nw.BruteForce, nw.KDTree, nw.BallTree, nw.Index])
def index_type(request):
    return request.param
