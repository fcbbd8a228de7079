"""After any adding and removing, an index answers as a fresh one on its rows would."""

import copy
import pickle
import tempfile
import threading
from pathlib import Path

import c_api
import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from oracle import assert_same

import nearwise as nw
from nearwise.indexes import _holding, base

OPTIONS = [{}, {"metric": "manhattan"}, {"metric": "cosine"}, {"boxsize": 3}, {"copy": False}]


class Changes(RuleBasedStateMachine):
    kind = None

    @initialize(
        seed=st.integers(0, 2**32),
        size=st.sampled_from([1, 40, 1500]),
        columns=st.sampled_from([2, 14]),
        options=st.sampled_from(OPTIONS),
    )
    def build(self, seed, size, columns, options):
        self.rng, self.columns, self.options = np.random.default_rng(seed), columns, options
        self.rows, self.is_present = self.draw(size), np.ones(size, bool)
        self.index, self.folder = self.kind(self.rows, **options), tempfile.TemporaryDirectory()

    def teardown(self):
        if hasattr(self, "folder"):
            self.folder.cleanup()

    def draw(self, count):
        """With many ties."""
        return (self.rng.integers(0, 8, (count, self.columns)) / self.rng.choice([1, 2])).astype(
            self.rng.choice(["f4", "f8", "u1"])
        )

    @rule(count=st.sampled_from([0, 1, 5, 70, 300]), times=st.sampled_from([1, 6]))
    def add(self, count, times):
        for _ in range(times):
            rows = self.draw(count)
            assert self.index.add(rows).tolist() == list(range(len(self.rows), len(self.rows) + count))
            self.rows, self.is_present = np.concatenate([self.rows, rows]), np.r_[self.is_present, np.ones(count, bool)]

    @rule(share=st.sampled_from([0.01, 0.1, 0.5, 1]), one_by_one=st.booleans())
    def remove(self, share, one_by_one):
        ids = self.rng.permutation(np.flatnonzero(self.is_present & (self.rng.random(len(self.rows)) < share)))
        for some in ids if one_by_one else [ids]:
            self.index.remove(some)
        self.is_present[ids] = False

    @rule(way=st.sampled_from(["pickle", "copy", "file", "map"]))
    def pass_through(self, way):
        if way in ("file", "map"):
            self.index.save(path := Path(self.folder.name, f"{self.rng.integers(2**62)}.npz"))
            self.index = nw.load(path, mmap=way == "map")
        else:
            self.index = copy.copy(self.index) if way == "copy" else pickle.loads(pickle.dumps(self.index))

    def fresh(self):
        return nw.BruteForce(self.rows[self.is_present], **self.options), np.r_[
            np.flatnonzero(self.is_present), len(self.rows)
        ]

    @rule()
    def query_own_rows(self):
        if len(self.index) > 2:
            (fresh, ids), allowed = self.fresh(), self.rng.random(len(self.rows)) < 0.5
            distances, indices = fresh.query(k=2, allowed=allowed[ids[:-1]])
            assert_same(self.index.query(k=2, allowed=allowed), (distances, ids[indices]))
            np.testing.assert_array_equal(self.index.query_pairs(0), ids[fresh.query_pairs(0)])

    @invariant()
    def answers_as_a_fresh_index(self):
        index, Q = self.index, self.draw(self.rng.choice([1, 9]))
        assert (index.ids.tolist(), index.next_id) == (np.flatnonzero(self.is_present).tolist(), len(self.rows))
        if not len(index):
            assert not index.count_radius(Q, 99).any()
            assert (len(index.query_pairs(9)), len(index.query_radius(r=9))) == (0, 0)
            return
        (fresh, ids), allowed = self.fresh(), self.rng.random(len(self.rows)) < 0.3
        for k in {1, min(4, len(index)), min(50, len(index))}:
            distances, indices = fresh.query(Q, k)
            assert_same(index.query(Q, k), (distances, ids[indices]))
        radius = np.median(distances)
        distances, indices = fresh.query(Q, k, allowed=allowed[ids[:-1]], max_distance=radius)
        assert_same(index.query(Q, k, allowed=allowed, max_distance=radius), (distances, ids[indices]))
        hits, expected = index.query_radius(Q, radius), fresh.query_radius(Q, radius)
        assert_same((hits.distances, hits.indices), (expected.distances, ids[expected.indices]))
        np.testing.assert_array_equal(index.count_radius(Q, radius), np.diff(expected.offsets))


@pytest.mark.parametrize("merges", [False, True])
def test_any_sequence(index_type, monkeypatch, merges):
    monkeypatch.setattr(_holding, "_MOST_NEWEST_ROWS", 8)
    monkeypatch.setattr(base, "_QUERIES_PER_MERGED_ROW", 0.25 if merges else 1e9)
    run_state_machine_as_test(
        type("Machine", (Changes,), {"kind": index_type}), settings=settings(max_examples=12, stateful_step_count=12)
    )


def test_threads_that_share_out_the_rows(level, many_cores, rng):
    X, Q = rng.random((150_000, 16), np.float32), rng.random((3, 16))
    index = nw.BruteForce(X[:149_000], n_jobs=4)
    index.add(X[149_000:])
    index.remove(removed := nw.BruteForce(X).query(Q, 3).indices)
    allowed = ~np.isin(np.arange(len(X)), removed)
    assert_same(index.query(Q, 200), nw.BruteForce(X).query(Q, 200, allowed=allowed))
    assert_same(index.query_radius(Q, 0.9)[1], nw.BruteForce(X).query_radius(Q, 0.9, allowed=allowed)[1])


def test_single_changes_rebuild_few_rows(rng, monkeypatch):
    index, built = nw.KDTree(rng.random((50_000, 2))), []
    monkeypatch.setattr(
        nw.KDTree,
        "_make_source",
        lambda self, stock, make=nw.KDTree._make_source: built.append(len(stock.rows)) or make(self, stock),
    )
    for number in range(5000):
        index.add(rng.random(2))
        index.remove(number)
    assert sum(built) / 5000 < 150


def test_a_failed_change_alters_nothing(index_type, rng, monkeypatch):
    X = rng.random((100, 3))
    index = index_type(X)
    index.remove(0)
    for change, argument, message in [
        (index.add, [[1, 2, 3], [1, np.nan, 3]], "rows has NaN at row 1"),
        (index.add, [[1, 2]], "rows has 2 columns"),
        (index.remove, [5, 0], "ids has 0, which was removed"),
        (index.remove, [5, 100], "ids has 100, which is no row"),
        (index.remove, [5, -1], "ids has -1"),
        (index.remove, X[:, 0] < 0.5, "for a mask"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            change(argument)

    def interrupt(self, stock):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(index_type, "_make_source", interrupt)
        for change, argument in (index.add, X), (index.remove, range(1, 60)):
            with pytest.raises(KeyboardInterrupt):
                change(argument)
    index.remove(99)
    assert (index.ids.tolist(), index.add(X[0]).tolist()) == (list(range(1, 99)), [100])


def test_a_query_beside_changes_sees_whole_ones(index_type, rng):
    """Rows at the origin come and go in pairs, one old and one new."""
    index, counts, is_done = index_type(np.r_[np.zeros((600, 2)), 1 + rng.random((3000, 2))]), set(), threading.Event()

    def watch():
        while not is_done.is_set():
            counts.update(np.ptp(found := index.count_radius(np.zeros((64, 2)), 0)) + found % 2)

    (watcher := threading.Thread(target=watch)).start()
    for number in range(600):
        index.remove([number, index.add(np.zeros((2, 2)))[0]])
    is_done.set()
    watcher.join()
    assert counts == {0}


def test_a_c_handle_and_a_copy_keep_what_they_saw(index_type, rng):
    X = rng.random((2000, 3))
    index, workspace = index_type(X[:1990]), c_api.api.new_workspace()
    index.add(X[1990:])
    index.remove([3, 1995])
    handle, twin, expected = c_api.api.open_index(index), copy.copy(index), index.query(X[::5], 2)
    for number in range(4, 400):
        index.remove(number)
    assert_same(c_api.nearest(workspace, handle, X[::5], 2), expected)
    assert_same(twin.query(X[::5], 2), expected)
    c_api.api.close_index(handle)
    c_api.api.free_workspace(workspace)
