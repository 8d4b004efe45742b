"""`vqdesign.KMeans`: `design` behind scikit-learn's interface."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.design import design
from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.codebook import Codebook
from vqdesign.data.rounding import below
from vqdesign.data.validation import as_count, as_vectors, as_weights, check_range
from vqdesign.errors import InputError
from vqdesign.formats.table import piece_rows
from vqdesign.kernels.machine import memory_limit
from vqdesign.kernels.pool import using_threads

try:
    from scipy.optimize import linear_sum_assignment
    from scipy.sparse import csr_array, issparse
    from scipy.spatial.distance import cdist
    from sklearn import base
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.metrics.pairwise import euclidean_distances
    from sklearn.utils import Tags, check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError:
    raise ImportError(
        "vqdesign.KMeans needs scikit-learn 1.6 or later: pip install 'vqdesign[sklearn]'"
    ) from None


class KMeans(
    base.ClassNamePrefixFeaturesOutMixin,
    base.TransformerMixin,
    base.ClusterMixin,
    base.BaseEstimator,
):
    """K-means clustering by `design`, in place of `sklearn.cluster.KMeans`.

    The centres depend on the data alone: not on a seed, the order of the rows or the threads.
    It needs the extra `vqdesign[sklearn]`.

    Parameters
    ----------
    n_clusters : int, default 8
        If fewer rows are distinct, it warns, and the last centre is repeated.
    effort : {"draft", "fast", "normal", "best"}, default "normal"
        How much work the search may do.
    epsilon : float, optional
        Try to prove that `inertia_` is at most 1 + epsilon times the least possible.
    threads : int, optional
        By default, as many as the job may use.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        Centres to improve, or a function `init(X, n_clusters, random_state)` that gives them.
        The new centres are numbered to lie as near to these as they can. The two names change
        nothing, and give centres in lexicographic order.
    n_init, max_iter, tol, verbose, random_state, copy_x, algorithm
        Accepted so that scripts keep running. They change nothing, and `X` is never written to.
        Only a callable `init` receives `random_state`.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
        float32 if `X` was, and otherwise float64.
    labels_ : array of shape (n_samples,)
        The nearest centre to each row.
    inertia_ : float
        The sum of squared distances to those centres, each times its `sample_weight`.
    lower_bound_ : float or None
        With `epsilon`, no `n_clusters` centres have a lower inertia. It holds even if the proof
        fell short of `epsilon`.
    n_iter_ : int
        Always 1: the search is one run, and has no count that compares with Lloyd's iterations.
    n_features_in_ : int
    feature_names_in_ : array of shape (n_features,)
        Only if `X` had names for its columns.

    Examples
    --------
    >>> model = vqdesign.KMeans(2, epsilon=0.01).fit([[0, 0], [0, 2], [9, 0], [9, 2]])
    >>> model.cluster_centers_.tolist(), model.labels_.tolist()
    ([[0.0, 1.0], [9.0, 1.0]], [0, 0, 1, 1])
    >>> model.inertia_, 4 / 1.01 <= model.lower_bound_ <= 4
    (4.0, True)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        effort: str = "normal",
        epsilon: float | None = None,
        threads: int | None = None,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters, self.effort, self.epsilon = n_clusters, effort, epsilon
        self.threads, self.init, self.n_init, self.max_iter = threads, init, n_init, max_iter
        self.tol, self.verbose, self.random_state = tol, verbose, random_state
        self.copy_x, self.algorithm = copy_x, algorithm

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centres, and return the estimator. Sparse rows are made dense."""
        given, k = self._checked(X, reset=True), as_count(self.n_clusters, "n_clusters")
        if (n := given.shape[0]) < k:
            raise InputError(f"n_samples={n} should be >= n_clusters={k}; lower n_clusters")
        rows, weights = _dense(given), _as_sample_weight(sample_weight, n)
        start = self._initial_centres(given, k)
        result = design(
            rows,
            k,
            weights=weights,
            epsilon=self.epsilon,
            effort=self.effort,
            threads=self.threads,
            init=start,
            at_most=True,
        )
        centres = result.code.tables[0]
        if len(centres) < k:
            warnings.warn(
                f"Number of distinct clusters ({len(centres)}) found smaller than n_clusters "
                f"({k}): X has no more distinct rows of positive weight.",
                ConvergenceWarning,
                stacklevel=2,
            )
            centres = np.pad(centres, [(0, k - len(centres)), (0, 0)], "edge")
        if start is not None:  # scripts give `init` to decide which cluster gets which label
            centres = centres[linear_sum_assignment(cdist(start, centres, "sqeuclidean"))[1]]
        self.cluster_centers_ = centres.astype(rows.dtype)
        self.labels_, errors = self._nearest(rows)
        self.inertia_ = _total(errors, weights)
        self.lower_bound_ = result.lower_bound
        if result.lower_bound is not None:
            # From a mean to a sum, rounded down so that it stays a bound.
            self.lower_bound_ = below(result.lower_bound * _total(np.ones(n), weights), 2)
        self.n_iter_, self._n_features_out = 1, k
        return self

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Indices:
        """Find the centres, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Numbers:
        """Find the centres, and return `transform(X)`."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: ArrayLike) -> Indices:
        """Return the index of the nearest centre to each row. A tie goes to the lowest."""
        return self._nearest(self._checked(X))[0]

    def transform(self, X: ArrayLike) -> Numbers:
        """Return the (n_samples, n_clusters) Euclidean distances to the centres."""
        return euclidean_distances(self._checked(X), self.cluster_centers_)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return minus the inertia of these rows, so that higher is better."""
        errors = self._nearest(self._checked(X))[1]
        return -_total(errors, _as_sample_weight(sample_weight, len(errors)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _checked(self, X: ArrayLike, reset: bool = False) -> Numbers | csr_array:
        """Apply scikit-learn's rules, under which every column of a DataFrame is a feature."""
        if not reset:
            check_is_fitted(self)
        types = [np.float64, np.float32]
        return validate_data(self, X, accept_sparse="csr", dtype=types, reset=reset)

    def _initial_centres(self, rows: Numbers | csr_array, k: int) -> Floats | None:
        init = self.init
        if isinstance(init, str):
            if init not in ("k-means++", "random"):
                raise InputError(f"init must be k-means++, random or an array, not {init!r}")
            return None
        if callable(init):
            init = init(rows, k, random_state=check_random_state(self.random_state))
        centres = as_vectors(_dense(init), "init")
        if centres.shape != (wanted := (k, rows.shape[1])):
            raise InputError(f"init: has shape {centres.shape}, but needs {wanted}")
        return centres

    def _nearest(self, rows: Numbers | csr_array) -> tuple[Indices, Floats]:
        """Return each row's label and squared error, by the centres as they now stand."""
        encode = Codebook(as_vectors(self.cluster_centers_, "cluster_centers_")).encoder()
        with using_threads(self.threads):
            labels, errors = zip(*map(encode, _blocks(rows)), strict=True)
        return np.concatenate(labels)[:, 0], np.concatenate(errors)


def _blocks(rows: Numbers | csr_array) -> Iterator[Numbers]:
    """Yield checked, dense rows: an array whole, and a sparse matrix a few megabytes at a time."""
    n, d = rows.shape
    step = piece_rows(d) if issparse(rows) else n
    for start in range(0, n, step):
        block = _dense(rows[start : start + step])
        if block.dtype != np.float32:  # which is always in range, once it is finite
            check_range(block, start, "X")
        yield block


def _dense(rows: ArrayLike | csr_array) -> Numbers:
    if not issparse(rows):
        return np.asarray(rows)
    sparse = csr_array(rows)
    if (need := 3 * math.prod(sparse.shape) * sparse.dtype.itemsize) > memory_limit():
        raise InputError(
            f"X: sparse rows are made dense, and these would need {need / 1e9:.3g} GB; "
            "reduce their features first, as with sklearn.decomposition.TruncatedSVD"
        )
    return sparse.toarray()


def _as_sample_weight(given: ArrayLike | None, n: int) -> Floats | None:
    if given is None:
        return None
    values = np.asarray(given)
    if values.ndim > 1:
        raise InputError(f"sample_weight: need one for each of {n} rows, not shape {values.shape}")
    try:
        return as_weights(values if values.ndim else np.full(n, values), n)
    except InputError as error:
        raise InputError(str(error).replace("weights", "sample_weight", 1)) from None


def _total(values: Floats, weights: Floats | None) -> float:
    """Return the weighted sum, rounded once, so that the order of the rows cannot change it."""
    return math.fsum((values if weights is None else values * weights).data)
