"""Four ways to the same eigenvalues (descending) and eigenvectors (as rows) of a scatter matrix.

`rows` is any matrix for which `rows.T @ rows` is the scatter, such as the centred samples.
"""

from collections.abc import Callable

import numpy as np

Axes = tuple[np.ndarray, np.ndarray]  # eigenvalues, eigenvectors as rows
SymmetricSolver = Callable[[np.ndarray, int], Axes]

SIGN_TIE = 1e-6  # entries this close in size count as equal, so that rounding cannot choose a sign
POWER_TOLERANCE = 1e-13  # of the residual, as a share of the trace
POWER_STEPS = 32  # between squarings
POWER_SQUARINGS = 60  # enough to part any two eigenvalues that float64 can tell apart
# By bytes per value: below this share of the first eigenvalue, the Gram route loses orthogonality.
FAINT = {4: 1e-3, 8: 1e-5}


def fix_signs(vectors: np.ndarray) -> np.ndarray:
    """Make each row's largest entry positive; of several equally large, the first."""
    sizes = np.abs(vectors)
    leading = np.argmax(sizes >= sizes.max(axis=1, keepdims=True) * (1 - SIGN_TIE), axis=1)
    return vectors * np.where(vectors[np.arange(len(vectors)), leading] < 0, -1.0, 1.0)[:, None]


def principal_axes(scatter: np.ndarray, count: int | None = None) -> Axes:
    """The first `count` (default: all) axes of a scatter or covariance matrix, in float64."""
    values, columns = np.linalg.eigh(np.asarray(scatter, np.float64))
    return np.maximum(values[::-1][:count], 0), fix_signs(np.ascontiguousarray(columns.T[::-1][:count]))


def power_axes(scatter: np.ndarray, count: int) -> Axes:
    """One axis at a time: iterate to the strongest that is left, then deflate it away."""
    left = np.array(scatter, np.float64)
    tolerance = POWER_TOLERANCE * np.trace(left)
    starts = np.random.default_rng(0).standard_normal((count, len(left)))
    values, vectors = np.zeros(count), np.zeros_like(starts)
    for index, start in enumerate(starts):
        found = vectors[:index]
        vector = _unit_beside(start, found)
        if np.trace(left) > tolerance:  # otherwise no variance is left, and any direction is right
            vector = _unit_beside(_strongest(left, vector, tolerance), found)
            values[index] = max(vector @ left @ vector, 0)
            left -= values[index] * np.outer(vector, vector)
        vectors[index] = vector
    order = np.argsort(-values, kind="stable")
    return values[order], fix_signs(vectors[order])


def _unit_beside(vector: np.ndarray, found: np.ndarray) -> np.ndarray:
    """`vector`, made orthogonal to the rows of `found` and of length one."""
    for _ in range(2):  # the second pass removes what rounding left of the first
        vector = vector - found.T @ (found @ vector)
    return vector / np.linalg.norm(vector)


def _strongest(matrix: np.ndarray, vector: np.ndarray, tolerance: float) -> np.ndarray:
    """Power iteration. Close eigenvalues converge slowly, so the matrix is squared while that lasts."""
    scale = np.abs(matrix).max()
    power = matrix = matrix / scale
    for _ in range(POWER_SQUARINGS):
        for _ in range(POWER_STEPS):
            vector = power @ vector
            vector /= np.linalg.norm(vector)
        image = matrix @ vector
        if np.linalg.norm(image - (vector @ image) * vector) <= tolerance / scale:
            break
        power = power @ power
        power /= np.abs(power).max()
    return vector


def svd_axes(rows: np.ndarray, count: int) -> Axes:
    """Never squares the data, and so is the most accurate on the faintest axes."""
    _, singular, vectors = np.linalg.svd(rows, full_matrices=False)
    return singular[:count] ** 2, fix_signs(vectors[:count])


def gram_axes(rows: np.ndarray, count: int, solve: SymmetricSolver = principal_axes) -> Axes:
    """`rows @ rows.T` has the scatter's eigenvalues, and its eigenvectors say how to mix the rows."""
    values, mixes = solve(rows @ rows.T, count)
    if values[-1] > FAINT[rows.itemsize] * values[0]:
        return values, fix_signs((mixes / np.sqrt(values)[:, None]).astype(rows.dtype) @ rows)
    if rows.dtype == np.float32:
        return gram_axes(rows.astype(np.float64), count, solve)
    # QR also completes the basis where the data has run out of directions.
    return values, fix_signs(np.ascontiguousarray(np.linalg.qr((mixes @ rows).T)[0].T))
