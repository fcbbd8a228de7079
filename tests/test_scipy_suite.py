"""The KD-tree tests that ship inside the installed SciPy, with our classes in place of its two."""

import re

import scipy.spatial.tests
from numpy.lib import NumpyVersion

# Each of these inspects the nodes of SciPy's own tree.
INTERNALS = {
    "test_ckdtree_view": "walks its nodes",
    "test_kdtree_comparisons": "compares its node objects",
    "test_kdtree_duplicated_inputs": "counts its nodes",
    "test_multithreaded_tree_access": "walks its nodes",
    "test_kdtree_tree_access": "walks its nodes",
    "test_kdtree_weights": "reads its private weights of nodes",
}
# From 1.18 SciPy's attributes are read-only and `data` is a view. Before that `data` had to be the array itself.
READ_ONLY = {"test_immutable", "test_kdtree_attributes"} if NumpyVersion(scipy.__version__) >= "1.18.0" else set()


def test_scipys_own_tests(run_python):
    program = f"""
        import pytest, scipy.spatial, nearwise.spatial
        scipy.spatial.KDTree, scipy.spatial.cKDTree = nearwise.spatial.KDTree, nearwise.spatial.cKDTree
        tests = {scipy.spatial.tests.__path__[0] + "/test_kdtree.py"!r}
        pytest.main([tests, "-q", "-rf", "--tb=no", "-p", "no:cacheprovider"])
    """
    report = run_python(program)
    assert set(re.findall(r"(?m)^FAILED \S+?::(\w+)", report)) <= set(INTERNALS) | READ_ONLY, report
    assert int(re.search(r"(\d+) passed", report)[1]) > 100
