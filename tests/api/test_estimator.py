import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import cluster
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import vqdesign
from tests.support.streaming import blobs
from vqdesign import InputError, KMeans

X = blobs(400, 3).astype(float)


@pytest.mark.filterwarnings("ignore")
def test_it_passes_every_check_of_scikit_learn():
    estimator_checks.check_estimator(KMeans())
    for check in (
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ):
        check("KMeans", KMeans(3))


def test_it_takes_every_parameter_of_the_original_and_has_its_attributes():
    theirs = cluster.KMeans(5, n_init=3, random_state=0, algorithm="elkan", tol=0).fit(X)
    ours = KMeans(**theirs.get_params()).fit(X)
    for name in (name for name in vars(theirs) if name.endswith("_") and name[0] != "_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
    assert np.array_equal(ours.cluster_centers_, vqdesign.design(X, 5).codebook)
    assert ours.lower_bound_ is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weights", [None, 2.5, np.arange(400) % 4 / 3])
def test_figures_are_sums_of_squares_of_the_centres_as_returned(dtype, weights):
    x = (X + 1000).astype(dtype)
    model = KMeans(4, epsilon=0.1).fit(x, sample_weight=weights)
    squares = ((x[:, None].astype(float) - model.cluster_centers_) ** 2).sum(axis=2)
    inertia = (squares.min(axis=1) * (1 if weights is None else weights)).sum()
    assert model.cluster_centers_.dtype == model.transform(x).dtype == dtype
    assert model.labels_.tolist() == model.predict(x).tolist() == squares.argmin(axis=1).tolist()
    assert model.inertia_ == pytest.approx(inertia, rel=1e-12)
    assert model.score(x, sample_weight=weights) == -model.inertia_
    assert inertia / 1.101 <= model.lower_bound_ <= inertia


def test_the_bound_is_below_a_known_optimum():
    model = KMeans(2, epsilon=1e-6).fit([[0], [1], [10], [13]], sample_weight=[3, 3, 1, 2])
    assert 7.5 * (1 - 1e-6) <= model.lower_bound_ <= 7.5


def test_the_order_of_the_rows_changes_no_bit():
    one, other = KMeans(5).fit(X), KMeans(5, random_state=3, threads=1).fit(X[::-1])
    assert (one.inertia_, one.labels_.tolist()) == (other.inertia_, other.labels_[::-1].tolist())


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array, lambda c: lambda *_, **__: c])
def test_init_decides_the_labels(wrap):
    model = KMeans(3, init=wrap([[9.0], [0.0], [5.0]])).fit([[0], [1], [5], [6], [10]])
    assert model.cluster_centers_.tolist() == [[10], [0.5], [5.5]]


def test_few_distinct_rows_warn_and_repeat_a_centre():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = KMeans(3, epsilon=0.1).fit([[1], [1], [4], [4]])
    assert model.cluster_centers_.tolist() == [[1], [4], [4]]
    assert (model.labels_.tolist(), model.inertia_, model.lower_bound_) == ([0, 0, 1, 1], 0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 401}, "n_samples=400 should be >= n_clusters=401"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"init": "kmeans"}, "init must be"),
        ({"init": X[:3]}, r"shape \(3, 3\), but needs \(8, 3\)"),
        ({"effort": "most"}, "effort"),
    ],
)
def test_bad_parameters_are_refused_by_fit(options, message):
    with pytest.raises(InputError, match=message):
        KMeans(**options).fit(X)


def test_a_bad_weight_is_named_as_the_caller_knows_it():
    with pytest.raises(InputError, match=r"^sample_weight\[1\]"):
        KMeans(2).fit(X[:3], sample_weight=[1, -1, 1])


def test_every_column_of_a_frame_is_a_feature():
    frame = pd.DataFrame({"id": range(400), "weight": X[:, 0], "height": X[:, 1]})
    model = KMeans(2).set_output(transform="pandas")
    assert model.fit_transform(frame).columns.tolist() == ["kmeans0", "kmeans1"]
    assert model.feature_names_in_.tolist() == ["id", "weight", "height"]


def test_sparse_rows_give_the_dense_result_unless_they_cannot_fit():
    model = KMeans(4).fit(sparse.coo_matrix(X))
    assert model.predict(sparse.csc_array(X)).tolist() == KMeans(4).fit_predict(X).tolist()
    with pytest.raises(InputError, match="TruncatedSVD"):
        model.fit(sparse.csr_array((10**6, 10**6)))


def test_it_works_in_a_pipeline_and_a_grid_search_and_pickles():
    pipeline = make_pipeline(StandardScaler(), KMeans(effort="fast"))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 12]}, cv=2).fit(X)
    assert search.best_params_ == {"kmeans__n_clusters": 12}
    best = search.best_estimator_
    for copy in (pickle.loads(pickle.dumps(best)), clone(best).fit(X)):
        assert np.array_equal(copy.predict(X), best.predict(X))


def test_the_package_works_without_scikit_learn():
    script = """
import sys
sys.modules["sklearn"] = sys.modules["scipy"] = None
import pydoc, vqdesign
from vqdesign import *
assert "design" in dir(vqdesign) and "design(" in pydoc.plain(pydoc.render_doc(vqdesign))
try:
    vqdesign.KMeans
except ImportError as error:
    print(error)
"""
    root = Path(vqdesign.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.stdout.endswith("pip install 'vqdesign[sklearn]'\n"), done.stderr
