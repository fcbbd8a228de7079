"""Opening saved indexes."""

import os
import struct

from nearwise._archive import Archive
from nearwise._arguments import as_bool, as_n_jobs
from nearwise.indexes.base import BaseIndex
from nearwise.indexes.kinds import KINDS


def load(path: "str | os.PathLike[str]", mmap: bool = False, *, n_jobs: int | None = None) -> BaseIndex:
    """Open an index that `Index.save` wrote, on any processor.

    It runs no code from the file, and checks all that it reads.

    Parameters
    ----------
    path : str or path-like
    mmap : bool, default False
        Use the file in place of a copy. That is much quicker, and processes share its pages. The file must then not be
        written to, though `Index.save` may replace it.
    n_jobs : int, optional
        The number of threads, for loading and for the index. All usable cores by default.

    Raises
    ------
    ValueError
        If the file is cut short, damaged, of another kind, or from a newer nearwise.
    """
    name, is_mapped, n_jobs = os.fspath(path), as_bool(mmap, "mmap"), as_n_jobs(n_jobs)
    try:
        archive = Archive(path, is_mapped, n_jobs)
        kind = KINDS[archive.header["kind"]]
        index = kind.__new__(kind)
        index._restore(archive.header, archive, n_jobs, is_mapped)
    except (KeyError, IndexError, TypeError, AttributeError, OverflowError, struct.error) as error:
        raise ValueError(f"cannot load {name!r}: it is damaged ({error!r})") from None
    except ValueError as error:
        raise ValueError(f"cannot load {name!r}: {error}") from None
    return index
