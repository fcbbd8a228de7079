"""Searching and clustering rows that are spread over a Dask array's blocks: ``pip install "nearwise[dask]"``.

Everything is ordinary Dask tasks, so it runs on the current scheduler: threads by default, or a ``distributed``
client's cluster. Each task takes one thread, which leaves the sharing of cores to Dask. What is kept on a worker
can be made again from its block, so a lost worker costs only time.
"""

from nearwise._dask.index import Index
from nearwise._dask.kmeans import KMeans

__all__ = ["Index", "KMeans"]
