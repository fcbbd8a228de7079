import os
from pathlib import Path

import pytest

from benchmarks.report import Results

RESULTS = pytest.StashKey[Results]()


def pytest_addoption(parser):
    parser.addoption("--data-dir", type=Path, help="a folder of real data: see docs/performance.md")
    parser.addoption("--update-docs", action="store_true", help="redraw the table and chart in docs/performance.md")


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: a subset that takes under two minutes")
    config.stash[RESULTS] = Results()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would hold the peers' BLAS back
        os.environ.pop(name, None)


@pytest.fixture
def results(request):
    return request.config.stash[RESULTS]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter, config):
    yield  # so that the ratios come last
    results = config.stash[RESULTS]
    if results.cases or results.limits:
        terminalreporter.section("the fastest peer's time over ours")
        terminalreporter.write_line(results.tables())
        if config.getoption("--update-docs"):
            results.update_docs()
