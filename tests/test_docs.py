"""The manual's code runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/scipy.md"])
def test_python_blocks(page, run_python):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text("utf-8"))
    assert blocks
    assert run_python("\n".join(blocks) + "print('done')").endswith("done\n")


@pytest.mark.parametrize(
    ("example", "finding"),
    [
        ("quickstart", "2,000 of 2,000 copies"),
        ("point_cloud", "recovered a turn of 12.0 degrees"),
        ("nearest_cities", "Brussels: Amsterdam 173 km, Paris 264 km"),
        ("near_duplicates", "found 500 of the 500 planted pairs, and 0 others"),
        ("quantise_colours", "307,200 pixels in 16 colours"),
    ],
)
def test_examples(example, finding, run_python):
    assert finding in run_python((ROOT / f"examples/{example}.py").read_text("utf-8"))
