"""What a user would run instead of vqdesign, and one way to score them all.

Give the peers their best BLAS. faiss bundles an old OpenBLAS that mistakes a recent AVX-512
processor for a very old one and runs up to four times slower: on such a processor, time everyone
with OPENBLAS_CORETYPE=SkylakeX, and check the kernel with threadpoolctl.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Fit = Callable[[np.ndarray, int], np.ndarray]


def faiss_peer(**options: int) -> Fit:
    import faiss

    def fit(x: np.ndarray, k: int) -> np.ndarray:
        model = faiss.Kmeans(x.shape[1], k, **options)
        model.train(x)
        return model.centroids

    return fit


def faiss_index(x: np.ndarray, factory: str) -> Any:
    """Return a trained index of the kind that faiss's `index_factory` names so."""
    import faiss

    index = faiss.index_factory(x.shape[1], factory)
    index.train(x)
    return index


def sklearn_peer() -> Fit:
    from sklearn.cluster import KMeans

    return lambda x, k: KMeans(k, random_state=0).fit(x).cluster_centers_


def superkmeans_peer() -> Fit:
    from superkmeans import SuperKMeans

    return lambda x, k: SuperKMeans(k, x.shape[1]).train(x)


def qgkmeans_peer() -> Fit:
    from rabitqlib import QGKMeans

    def fit(x: np.ndarray, k: int) -> np.ndarray:
        model = QGKMeans(x.shape[1], k, niter=10)
        model.train(x)
        return model.centroids

    return fit


def bkmeans_peer() -> Fit:
    from bkmeans import BKMeans

    return lambda x, k: BKMeans(n_clusters=k, random_state=0).fit(x).cluster_centers_


def kmeans1d_peer() -> Fit:
    import kmeans1d

    return lambda x, k: np.array(kmeans1d.cluster(x[:, 0].tolist(), k).centroids)[:, None]


# Each entry imports its library and returns the fit, so imports stay out of the timing.
PEERS: dict[str, Callable[[], Fit]] = {
    "faiss": faiss_peer,  # its default: 25 passes over a sample of 256 rows per codeword
    "faiss-all": lambda: faiss_peer(max_points_per_centroid=2**30),
    "sklearn": sklearn_peer,
    "superkmeans": superkmeans_peer,
    "qgkmeans": qgkmeans_peer,  # searches a graph over the codewords; d of 64 or more
    "bkmeans": bkmeans_peer,  # breathing k-means: the lowest distortion, and slow
    "kmeans1d": kmeans1d_peer,  # exact, d = 1 only
}


def distortion(x: np.ndarray, codebook: np.ndarray) -> float:
    """Mean squared error per vector over every row, in float64."""
    centre = x.mean(axis=0, dtype=np.float64)
    words = codebook - centre
    norms = (words**2).sum(axis=1)
    total = 0.0
    for start in range(0, len(x), 2048):
        rows = x[start : start + 2048] - centre
        nearest = (norms - 2 * rows @ words.T).argmin(axis=1)
        total += float(((rows - words[nearest]) ** 2).sum())
    return total / len(x)
