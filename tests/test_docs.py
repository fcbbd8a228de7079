"""The manual's code runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
def test_python_blocks(page, run_python):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text("utf-8"))
    assert blocks
    assert run_python("\n".join(blocks) + "print('done')").endswith("done\n")


def test_quickstart(run_python):
    assert "2,000 of 2,000 copies" in run_python((ROOT / "examples/quickstart.py").read_text("utf-8"))
