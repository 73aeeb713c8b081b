import numpy as np
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from patchcodec import PCA, PatchcodecError

every_solver = pytest.mark.parametrize("solver", ["auto", "power", "covariance", "svd", "gram"])
both_shapes = pytest.mark.parametrize("shape", [(300, 20), (20, 90)])


def samples(count, width, seed=0):
    random = np.random.default_rng(seed)
    return random.standard_normal((count, width)) @ random.standard_normal((width, width)) + 50


@every_solver
@both_shapes
@pytest.mark.parametrize("keep", [7, 0.9])
def test_agrees_with_scikit_learn(solver, shape, keep):
    rows = samples(*shape)
    ours, theirs = PCA(keep, solver).fit(rows), sklearn.decomposition.PCA(keep, svd_solver="full").fit(rows)
    for name in (
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
        "mean_",
    ):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    assert_allclose(ours.transform(rows), theirs.transform(rows), atol=1e-7)


@every_solver
@both_shapes
def test_theory(solver, shape):
    rows = samples(*shape, seed=1)
    eigenvalues = np.linalg.eigvalsh(np.cov(rows.T))[::-1]
    pca = PCA(6, solver)
    weights = pca.fit_transform(rows)
    assert_allclose(np.cov(weights.T), np.diag(eigenvalues[:6]), atol=1e-8)
    error = ((pca.inverse_transform(weights) - rows) ** 2).sum() / (len(rows) - 1)
    assert error == pytest.approx(eigenvalues[6:].sum())


@every_solver
@both_shapes
def test_partial_fit_is_exact(solver, shape):
    rows = samples(*shape) + np.arange(shape[0])[:, None]
    pieces = PCA(3, solver)
    for batch in np.split(rows, [4, 5, 15]):
        pieces.partial_fit(batch)
    whole = sklearn.decomposition.PCA(3, svd_solver="full").fit(rows)
    assert_allclose(pieces.components_, whole.components_, atol=1e-8)
    assert_allclose(pieces.explained_variance_ratio_, whole.explained_variance_ratio_)


@every_solver
@both_shapes
@pytest.mark.parametrize("rank", [0, 1, 3])
def test_constant_and_rank_deficient(solver, shape, rank):
    random = np.random.default_rng(rank)
    rows = random.standard_normal((shape[0], rank)) @ random.standard_normal((rank, shape[1])) + 0.1
    pca = PCA(None, solver).fit(rows)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(min(shape)), atol=1e-9)
    assert_allclose(pca.explained_variance_[rank:], 0, atol=1e-10)
    assert pca.explained_variance_ratio_.sum() == pytest.approx(min(rank, 1))
    assert_allclose(pca.inverse_transform(pca.transform(rows)), rows, atol=1e-9)
    assert PCA(1.0, solver).fit(rows).n_components_ == max(rank, 1)


@every_solver
def test_one_row(solver):
    pca = PCA(1, solver).fit([[1, 2, 3]])
    assert pca.explained_variance_.tolist() == [0]
    assert pca.inverse_transform([[0]]).tolist() == [[1, 2, 3]]


def test_power_parts_close_eigenvalues():
    random = np.random.default_rng(0)
    white = random.standard_normal((50, 5))
    axes = np.linalg.qr(random.standard_normal((5, 5)))[0]
    rows = np.linalg.qr(white - white.mean(0))[0] * [1.00001, 1, 0.5, 0.5, 0.001] @ axes
    pca = PCA(5, "power").fit(rows)
    assert_allclose(pca.singular_values_, [1.00001, 1, 0.5, 0.5, 0.001])
    assert_allclose(np.abs(pca.components_[:2]), np.abs(axes[:2]), atol=1e-6)


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e5), ("float64", 1e10), ("uint8", 50)])
def test_offset_costs_no_precision(dtype, offset):
    rows = (samples(200_000, 6) - 50 + offset).astype(dtype)
    wanted = np.linalg.eigvalsh(np.cov(rows.astype(float).T))[::-1]
    pca = PCA(3).fit(rows)
    assert_allclose(pca.explained_variance_, wanted[:3], rtol=1e-5)
    assert pca.transform(rows[:2]).dtype == ("float32" if dtype == "float32" else "float64")


@every_solver
@pytest.mark.parametrize(
    ("rows", "keep", "message"),
    [
        ([[1, np.nan], [2, 3]], 1, "NaN"),
        ([[1, 2], [np.inf, 3]], 1, "infinity"),
        ([[1e200, 2], [0, 3]], 1, "too large"),
        ([1, 2, 3], 1, "row per sample"),
        (np.zeros((0, 3)), 1, "row per sample"),
        ([["a"]], 1, "real numbers"),
        ([[1, 2], [3]], 1, "not a table"),
        (np.eye(3), 4, "more than the 3"),
        (np.eye(3), 0, "count from 1"),
        (np.eye(3), 1.5, "count from 1"),
    ],
)
def test_bad_input_is_named(solver, rows, keep, message):
    with pytest.raises(PatchcodecError, match=message):
        PCA(keep, solver).fit(rows)


@pytest.mark.parametrize("fall", [0.95, 0.6])
def test_large_float32_pictures_keep_their_faint_components(fall):
    random = np.random.default_rng(0)
    rows = (random.standard_normal((40, 20)) * fall ** np.arange(20)) @ random.standard_normal((20, 30000))
    ours, theirs = PCA(20).fit(rows.astype("f4")), sklearn.decomposition.PCA(20, svd_solver="full").fit(rows)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-3)
    assert_allclose(ours.components_ @ ours.components_.T, np.eye(20), atol=1e-4)


def test_in_a_scikit_learn_search():
    digits, labels = load_digits(return_X_y=True)
    search = GridSearchCV(make_pipeline(PCA(), KNeighborsClassifier()), {"pca__n_components": [1, 20]}, cv=2)
    assert search.fit(digits, labels).best_params_ == {"pca__n_components": 20}
    assert search.best_score_ > 0.9
    assert make_pipeline(PCA(2)).fit(digits).transform(digits).shape == (len(digits), 2)
