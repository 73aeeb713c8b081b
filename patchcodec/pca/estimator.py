"""The PCA class, with scikit-learn's conventions."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from patchcodec.errors import PatchcodecError
from patchcodec.pca import solvers
from patchcodec.pca.moments import Moments, row_moments, scatter_moments

SOLVERS = ("auto", "power", "covariance", "svd", "gram")
MAX_SIDE = 16384  # of the square matrix that is decomposed: 2 GiB, and several times that to work in


class PCAError(PatchcodecError, ValueError):
    """Also a ValueError, which is what scikit-learn's tools expect of bad data."""


def components_for_share(variances: np.ndarray, share: float) -> int:
    """The fewest leading components that hold `share` of the variance."""
    held = np.cumsum(variances)
    return int(np.searchsorted(held, share * held[-1] * (1 - 1e-12))) + 1


class PCA:
    """Principal component analysis of samples given as rows.

    `n_components` is a count, a share of the variance to keep (a float up to 1.0), or None for all.
    `solver` is one of "power", "covariance", "svd", "gram" and "auto", which picks by shape.
    """

    def __init__(self, n_components: int | float | None = None, solver: str = "auto") -> None:
        self.n_components = n_components
        self.solver = solver

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the components of the rows of `X`, forgetting any earlier ones."""
        return self._learn(_matrix(X), None)

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Add rows. The result is that of `fit` on all rows so far, not an approximation."""
        if not hasattr(self, "_moments"):
            return self.fit(X)
        return self._learn(_matrix(X, self.n_features_in_), self._moments)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The weight of each component in each row."""
        self._check_fitted()
        return (_finite(_matrix(X, self.n_features_in_)) - self.mean_) @ self.components_.T

    def fit_transform(self, X: ArrayLike, y: object = None) -> np.ndarray:
        return self.fit(X).transform(X)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Rows rebuilt from their weights."""
        self._check_fitted()
        return _finite(_matrix(X, self.n_components_)) @ self.components_ + self.mean_

    def _learn(self, samples: np.ndarray, earlier: Moments | None) -> Self:
        count, width = len(samples) + (earlier.count if earlier else 0), samples.shape[1]
        wanted = self._components_to_find(count, width)
        solver = self._choose_solver(count, width, earlier)
        squared = solver == "covariance" or (solver == "power" and count >= width)
        with np.errstate(invalid="ignore", over="ignore"):
            moments = scatter_moments(samples) if squared else row_moments(samples)
            moments = earlier.merged(moments) if earlier else moments
            total = moments.total
        if not np.isfinite(total):  # far cheaper than looking at every sample
            _finite(samples)
            raise PCAError("X holds values too large to square; scale it down")
        values, vectors = _solve(solver, moments, wanted)
        if isinstance(self.n_components, Real) and not isinstance(self.n_components, Integral):
            wanted = components_for_share(values, float(self.n_components))

        dtype = np.float32 if samples.dtype == np.float32 else np.float64
        self._moments: Moments = moments
        self.solver_ = solver
        self.n_samples_, self.n_features_in_, self.n_components_ = count, width, wanted
        self.mean_ = moments.mean.astype(dtype)
        self.components_ = vectors[:wanted].astype(dtype)
        self.singular_values_ = np.sqrt(values[:wanted]).astype(dtype)
        self.explained_variance_ = (values[:wanted] / max(count - 1, 1)).astype(dtype)
        self.explained_variance_ratio_ = (values[:wanted] / (total or 1)).astype(dtype)
        return self

    def _components_to_find(self, count: int, width: int) -> int:
        asked, most = self.n_components, min(count, width)
        if isinstance(asked, Integral) and not isinstance(asked, bool) and int(asked) >= 1:
            if int(asked) > most:
                raise PCAError(
                    f"n_components={asked} is more than the {most} that {count} sample(s) "
                    f"of {width} feature(s) can give"
                )
            return int(asked)
        if asked is None or (isinstance(asked, float | np.floating) and 0 < asked <= 1):
            return most
        raise PCAError(f"n_components must be a count from 1 up, a share up to 1.0 or None, not {asked!r}")

    def _choose_solver(self, count: int, width: int, earlier: Moments | None) -> str:
        solver = self.solver
        if solver not in SOLVERS:
            raise PCAError(f"solver must be one of {', '.join(SOLVERS)}, not {solver!r}")
        if solver == "auto":
            solver = "covariance" if count >= width else "gram"
        side = width if solver == "covariance" else min(count, width)
        if side > MAX_SIDE:
            raise PCAError(f"solver {solver!r} needs a {side}x{side} matrix here; the limit is {MAX_SIDE}")
        if earlier and earlier.squared and solver in ("svd", "gram"):
            raise PCAError(
                f"solver {solver!r} cannot carry on from {self.solver_!r}; call fit to start again"
            )
        return solver

    def _check_fitted(self) -> None:
        if not hasattr(self, "components_"):
            raise PCAError("this PCA is not fitted yet; call fit first")

    def __repr__(self) -> str:
        return f"PCA(n_components={self.n_components!r}, solver={self.solver!r})"

    # What scikit-learn's pipelines, `clone` and searches call.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"n_components": self.n_components, "solver": self.solver}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params():
            raise PCAError(f"PCA has no parameter {min(unknown)!r}")
        vars(self).update(params)
        return self

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        self._check_fitted()
        return np.array([f"pca{index}" for index in range(self.n_components_)], object)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags  # only scikit-learn calls this

        return Tags(None, TargetTags(required=False), TransformerTags(["float64", "float32"]))


def _solve(solver: str, moments: Moments, count: int) -> solvers.Axes:
    if solver == "svd":
        return solvers.svd_axes(moments.matrix, count)
    symmetric = solvers.power_axes if solver == "power" else solvers.principal_axes
    if moments.squared:
        return symmetric(moments.matrix, count)
    return solvers.gram_axes(moments.matrix, count, symmetric)


def _matrix(data: ArrayLike, width: int | None = None) -> np.ndarray:
    if hasattr(data, "toarray"):
        raise PCAError("sparse input is not supported; pass X.toarray()")
    if np.ma.is_masked(data):
        raise PCAError("X has masked values; fill them in or drop their rows")
    try:
        matrix = np.asarray(data)
        if matrix.dtype == object or matrix.dtype == np.longdouble:
            matrix = matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise PCAError(f"X is not a table of numbers: {error}") from error
    if matrix.dtype.kind not in "buif":
        raise PCAError(f"X must hold real numbers, not {matrix.dtype}")
    if matrix.ndim != 2 or matrix.size == 0:
        raise PCAError(f"X must have a row per sample and a column per feature, not shape {matrix.shape}")
    if width is not None and matrix.shape[1] != width:
        raise PCAError(f"X has {matrix.shape[1]} features, but PCA is expecting {width} features as input")
    return matrix


def _finite(matrix: np.ndarray) -> np.ndarray:
    if not np.isfinite(matrix).all():
        raise PCAError("X contains NaN or infinity")
    return matrix
