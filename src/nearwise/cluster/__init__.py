"""k-means."""

from nearwise.cluster._seeding import kmeans_plusplus
from nearwise.cluster.kmeans import KMeans
from nearwise.cluster.minibatch import MiniBatchKMeans

__all__ = ["KMeans", "MiniBatchKMeans", "kmeans_plusplus"]
