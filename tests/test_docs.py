"""The manual's code runs."""

import doctest
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import nearwise as nw

ROOT = Path(__file__).parent.parent
REFERENCE = (ROOT / "docs/reference.md").read_text("utf-8")


PAGES = ["guide", "scipy", "learning", "kmeans", "storage", "embedding", "faiss"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_python_blocks(page, run_python):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text("utf-8"))
    assert blocks
    assert run_python("\n".join(blocks) + "print('done')").endswith("done\n")


def test_the_tutorial_prints_what_it_says(run_python):
    program = "\n".join(re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8")))
    assert run_python(program).splitlines() == re.findall(r"(?m)^# > (.*)", program)


def test_mnist_reads_an_archive(run_python, tmp_path):
    images = np.arange(3, dtype=np.uint8).repeat(784).reshape(3, 28, 28)
    np.savez(tmp_path / "digits.npz", x_train=images, y_train=[0, 1, 2], x_test=images, y_test=[0, 1, 1])
    program = "import sys; sys.argv[1:] = ['digits.npz']\n" + (ROOT / "examples/mnist.py").read_text("utf-8")
    assert run_python(program).startswith("1 errors in 3 digits")


def test_the_reference_is_current():
    assert runpy.run_path(ROOT / "scripts/write_reference.py")["page"]() == REFERENCE


@pytest.mark.parametrize("example", re.findall(r"(?s)```pycon\n(.*?)```", REFERENCE), ids=lambda text: text[4:30])
def test_docstring_examples(example):
    names = {name: getattr(nw, name) for name in nw.__all__}
    results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(example, names, "example", None, 0))
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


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
