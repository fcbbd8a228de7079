"""Saved indexes open whole, or are refused."""

import contextlib
import json
import os
import pickle
import sys
import zipfile
import zlib
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from nearwise._core import dispatch
from oracle import assert_same

import nearwise as nw
from nearwise import _archive, _config
from nearwise.indexes import _scan, _tree

FIXTURES = Path(__file__).parent / "format_1"
mapped_or_not = pytest.mark.parametrize("mmap", [False, True])
KINDS = {
    "bytes": lambda rng: (rng.integers(0, 3, (3000, 4), np.uint8), {}),
    "integers": lambda rng: (rng.integers(0, 2**40, (300, 3)), {"metric": "minkowski", "p": 3}),
    "tiny values": lambda rng: (rng.random((300, 2)) * 1e-170, {"leaf_size": 64}),
    "wide": lambda rng: (rng.random((500, 40), np.float32), {"metric": "cosine"}),
    "with a basis": lambda rng: (datasets.low_rank(rng, 8200, 260).astype(np.float32), {}),
    "whitened": lambda rng: (rng.random((400, 5)), {"metric": "mahalanobis"}),
    "periodic": lambda rng: (rng.random((400, 3)), {"boxsize": [0.5, 0, 1], "metric": "chebyshev"}),
    "places": lambda rng: (rng.random((400, 2)).astype(np.float16), {"metric": "great_circle"}),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.index"


def saved(index_type, kind, rng, path):
    X, options = KINDS[kind](rng)
    index = index_type(X, **options)
    index.query(X[:300])  # so that a small screen is built
    index.add(X[:9])
    index.remove([1, len(X) + 1])
    index.save(path)
    return index, X[:40]


@mapped_or_not
@pytest.mark.parametrize("kind", KINDS)
def test_on_any_level(index_type, kind, mmap, rng, path, monkeypatch):
    index, Q = saved(index_type, kind, rng, path)
    for level in dispatch.runnable_levels():
        monkeypatch.setattr(_config, "kernels", dispatch.load_kernels(level))
        loaded = nw.load(str(path), mmap)
        assert (repr(loaded), loaded.algorithm, loaded.next_id) == (repr(index), index.algorithm, index.next_id)
        assert_same(loaded.query(Q, 5), index.query(Q, 5))


@pytest.mark.parametrize("kind", ["bytes", "with a basis"])
def test_loading_builds_nothing(index_type, kind, rng, path, monkeypatch):
    index, Q = saved(index_type, kind, rng, path)
    monkeypatch.setattr(_scan, "find_basis", None)
    monkeypatch.setattr(_tree, "_split_columns", None)
    assert_same(nw.load(path).query(Q[0]), index.query(Q[0]))


def test_a_plain_load_no_longer_needs_the_file(rng, path):
    index, Q = saved(nw.KDTree, "bytes", rng, path)
    loaded = nw.load(path)
    path.write_bytes(b"")
    assert_same(loaded.query(Q, 5), index.query(Q, 5))


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot replace a mapped file")
def test_saving_over_a_mapped_file_through_a_link(rng, path):
    index, Q = saved(nw.KDTree, "bytes", rng, path)
    (link := path.with_name("link")).symlink_to(path)
    path.chmod(0o600)
    mapped = nw.load(link, mmap=True)
    mapped.add(Q)
    mapped.save(link)
    assert_same(mapped.query(Q), index.query(Q))
    assert (link.is_symlink(), path.stat().st_mode & 0o777, len(nw.load(path))) == (True, 0o600, len(index) + len(Q))


def test_column_labels(path):
    frame = pd.DataFrame(np.eye(3), columns=pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]))
    nw.Index(frame).save(path)
    with pytest.raises(ValueError, match="another order"):
        nw.load(path).query(frame.iloc[:, ::-1])


def documented_checksum(array):
    data, sums = array.tobytes(), []
    for start in range(0, len(data), 1 << 21):
        piece = data[start : start + (1 << 21)]
        totals = np.frombuffer(piece + bytes(-len(piece) % 64), "<u8").reshape(-1, 8).cumsum(axis=0)
        sums += [totals[-1], totals.sum(axis=0)]
    return zlib.crc32(np.array(sums))


def test_numpy_reads_the_documented_format(rng, path):
    X = rng.random((100_001, 3))
    nw.KDTree(X).save(path)
    with np.load(path, allow_pickle=False) as archive:
        np.testing.assert_array_equal(archive["0/rows"], X)
        for name, listed in json.loads(archive["nearwise.json"])["arrays"].items():
            assert listed["checksum"] == documented_checksum(archive[name])


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limit on file sizes")
@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"], ids=["a full disk", "a kill"])
def test_a_failed_save_leaves_the_old_file(action, path, run_python):
    nw.Index([[1.0]]).save(path)
    program = f"""
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.{action})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        nw.Index(np.ones((9000, 3))).save("{path.name}")
    """
    with pytest.raises(RuntimeError, match="File too large" if action == "SIG_IGN" else "^$"):
        run_python(program)
    assert len(nw.load(path)) == 1
    assert action == "SIG_DFL" or os.listdir(path.parent) == [path.name]


def rewrite(path, change):
    """With checksums that are right, as a faulty or hostile writer would."""
    with np.load(path) as archive:
        header = json.loads(archive["nearwise.json"])
        arrays = {name: archive[name] for name in header["arrays"]}
    change(header, arrays)
    _archive.write(path, header, arrays, None)


@mapped_or_not
def test_files_that_are_refused(mmap, rng, path, monkeypatch):
    def refuse(message):
        with pytest.raises(ValueError, match=f"cannot load .*saved.index.*{message}"):
            nw.load(path, mmap)

    saved(nw.KDTree, "bytes", rng, path)
    whole = path.read_bytes()
    for content in b"", whole[: len(whole) // 2], whole[:-1], pickle.dumps(nw.Index([[1]])):
        path.write_bytes(content)
        refuse("cut short, damaged or of another kind")
    path.write_bytes(whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:])
    refuse("checksum")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("X.npy", "")
    refuse("not written by an index's save")
    monkeypatch.setattr(_archive, "FORMAT_VERSION", 2)
    nw.Index([[1]]).save(path)
    refuse("format version 2.*upgrade nearwise")


@mapped_or_not
def test_random_damage_is_refused_or_harmless(index_type, mmap, rng, path):
    index, Q = saved(index_type, "places", rng, path)
    whole, expected, refused = np.fromfile(path, np.uint8), index.query(Q, 3), 0
    for _ in range(150):
        damaged = whole.copy()
        damaged[-int(len(whole) ** rng.random())] ^= rng.integers(1, 256, dtype=np.uint8)  # mostly among the headers
        path.unlink()
        damaged.tofile(path)
        try:
            assert_same(nw.load(path, mmap).query(Q, 3), expected)
        except ValueError as error:
            refused += str(error).startswith("cannot load") or pytest.fail(str(error))
    assert refused > 50


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("row", [0, 200_000, 400_002])
def test_a_nan_with_a_right_checksum(row, dtype, mmap, rng, path):
    nw.BruteForce(rng.random((400_003, 3)).astype(dtype)).save(path)
    rewrite(path, lambda header, arrays: arrays["0/rows"][row, 2:].fill(np.nan))
    with pytest.raises(ValueError, match=f"its rows has NaN at row {row}"):
        nw.load(path, mmap)


def scramble(header, arrays, rng):
    name = rng.choice(list(arrays))
    flat = arrays[name].reshape(-1).view(np.uint8)
    match rng.integers(6):
        case 0:
            flat[rng.integers(0, len(flat), 40)] = rng.integers(0, 256, 40)
        case 1:
            flat[:] = rng.choice([0, 0x7F, 0xFF])
        case 2:
            arrays[name] = rng.choice([lambda one: one[1:], np.ravel, np.transpose, lambda one: one.view(np.uint8)])(
                arrays[name]
            )
        case 3:
            del arrays[name]
        case _:
            values = rng.choice([one for one in (header, header["tiers"][0], header["tiers"][0]["searcher"]) if one])
            choices = [
                None,
                -1,
                0,
                32,
                64.0,
                2**70,
                1e308,
                np.nan,
                "nan",
                "brute",
                "ball_tree",
                "cosine",
                "hamming",
                "PERIODIC",
                [],
                {},
            ]
            values[rng.choice(list(values))] = choices[rng.integers(len(choices))]


@pytest.mark.parametrize("index_type", [nw.BruteForce, nw.KDTree, nw.BallTree])
@pytest.mark.parametrize("kind", ["bytes", "wide", "whitened", "periodic"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_lies_with_right_checksums_stay_in_bounds(index_type, kind, rng, path):
    _, Q = saved(index_type, kind, rng, path)
    whole = path.read_bytes()
    for _ in range(int(os.environ.get("NEARWISE_FUZZED_FILES", 40))):
        path.unlink()
        path.write_bytes(whole)
        rewrite(path, lambda header, arrays: scramble(header, arrays, rng))
        with contextlib.suppress(ValueError):
            index = nw.load(path, mmap=True)
            for found in index.query(Q, 3), index.query(Q[0], 70), index.query_radius(Q, 0.5), index.query(k=1):
                assert ((found.indices >= 0) & (found.indices <= index.next_id)).all()


@mapped_or_not
@pytest.mark.parametrize("folder", [".", "layout_2"])
def test_files_of_format_1(index_type, folder, mmap):
    index = nw.load(FIXTURES / folder / f"{index_type.__name__}.npz", mmap)
    X = np.arange(450).reshape(150, 3) * [1, 7, 31] % 101
    distances, indices = nw.BruteForce(X, metric="seuclidean", V=[1, 4, 9]).query(X, 4, allowed=np.arange(150) != 7)
    assert (type(index), index.next_id) == (index_type, 150)
    assert_same(index.query(X, 4), (distances, indices))


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 cannot read the generator that NumPy 2 pickled")
def test_pickles_of_format_1():
    models, frame = (
        pickle.loads((FIXTURES / "models.pickle").read_bytes()),
        pd.DataFrame({"x": [0.1, 9], "kind": ["a", "b"]}),
    )
    assert models["index"].query([4]).indices == models["tree"].query([4])[1] + 1 == 2
    assert models["classifier"].partial_fit(frame[:1], ["low"]).predict(frame).tolist() == ["low", "high"]
    assert models["regressor"].predict([[0.2]]) == models["precomputed"].predict([[0.2, 3]]) == 10
    assert (
        models["kmeans"].predict([[9], [1]]).tolist()
        == models["minibatch"].partial_fit([[8]]).predict([[9], [1]]).tolist()
        == [1, 0]
    )
    with pytest.raises(ValueError, match="format version 2"):
        nw.KMeans().__setstate__({"_format_version": 2})
