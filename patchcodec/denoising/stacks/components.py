"""PCA over the planes of a stack whose noise is white, with a sigma of 1.

What the planes share everywhere is denoised as a few pictures. What happens in only some places, such as a
cell that fires, has too little variance to earn such a picture, but stands out in a patch of its own.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from patchcodec.analysis.events import square_sums
from patchcodec.analysis.rotation import cosines
from patchcodec.denoising.picture import clean
from patchcodec.denoising.settings import Settings
from patchcodec.denoising.stacks import trials
from patchcodec.pca.solvers import principal_axes
from patchcodec.threads import check_stopped, run_jobs, threads_for_each

SCALES = 3
OVER_THE_EDGE = 1.08  # the edge is not sharp, and the noise is not exactly known
FEW = 0.25  # of the planes; with no more components than this, they surely help one another
PATCH, STRIDE = 12, 6
APART = PATCH // STRIDE + 1
SMOOTH = 20  # a patch's patterns in which faint events are sought first
LOCALLY_OVER_THE_EDGE = 1.1
NEAR_FREQUENCIES, NEAR_FRAMES = 9, 3  # over which a component's strength is averaged
GENTLENESS = 0.25  # this power of Wiener's gain costs little error, and keeps more of an event's height
SQUARINGS = 3
COLUMNS_AT_ONCE = 2**14


def _edge(rows: int, columns: int) -> float:
    """The largest squared singular value that noise gives a matrix, after Marchenko and Pastur."""
    return (math.sqrt(rows) + math.sqrt(columns)) ** 2


def scatter_of(planes: np.ndarray) -> np.ndarray:
    """In float64, since the scene may be thousands of times as strong as the noise."""
    rows = planes.reshape(len(planes), -1)
    parts = (
        rows[:, at : at + COLUMNS_AT_ONCE].astype(float) for at in range(0, rows.shape[1], COLUMNS_AT_ONCE)
    )
    return functools.reduce(np.add, (part @ part.T for part in parts))


class Axes(NamedTuple):
    """The principal axes of some planes, as rows, strongest first."""

    all: np.ndarray
    is_signal: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Axes":
        """Pictures are mostly coarse, so sums over squares show faint components that single samples hide."""
        scales = [
            (scatter_of(sums), sums[0].size) for _, sums in itertools.islice(square_sums(values), SCALES)
        ]
        axes = principal_axes(np.sum([scatter for scatter, _ in scales], axis=0))[1]
        is_over = [
            np.einsum("kp,kp->k", axes @ scatter, axes) > OVER_THE_EDGE * _edge(len(values), area)
            for scatter, area in scales
        ]
        return cls(axes.astype(values.dtype), np.any(is_over, axis=0))

    @property
    def signal(self) -> np.ndarray:
        return self.all[self.is_signal]


def found_alone(planes: np.ndarray, settings: Settings, colours: int = 1) -> np.ndarray:
    """The noise of each plane, or of each picture of so many `colours`, that no sensor gave."""
    found = np.empty_like(planes)
    firsts, everywhere = range(0, len(planes), colours), np.ones(planes.shape[1:], bool)
    own = settings._replace(threads=threads_for_each(settings.threads, len(firsts)))

    def work(first: int) -> None:
        picture = np.moveaxis(planes[first : first + colours], 0, 2)
        found[first : first + colours] = np.moveaxis(
            picture - clean(picture, own, everywhere, plain=True).pixels, 2, 0
        )

    run_jobs(work, firsts, settings.threads)
    return found


def mixed(weights: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """A plane for each row of `weights`. Unlike `@`, `dot` is quick for a single one too."""
    rows = planes.reshape(len(planes), math.prod(planes.shape[1:]))
    return np.dot(weights, rows).reshape(len(weights), *planes.shape[1:])


def find_noise(values: np.ndarray, axes: Axes, settings: Settings) -> np.ndarray:
    signal, told = axes.signal, settings._replace(sigma=1.0)
    components = mixed(signal, values)
    rest = mixed(-signal.T, components)
    rest += values
    in_components = found_alone(components, told)
    if len(signal) <= FEW * len(values) and settings.strength == 1:
        in_components *= _best_shares(components, told)[:, None, None]
    found = mixed(signal.T, in_components)
    found += rest
    if not axes.is_signal.all():
        keep_local_events(found, rest.astype(np.float32, copy=False), settings.threads)
    return found


def _best_shares(components: np.ndarray, settings: Settings) -> np.ndarray:
    """The mean of many frames is cleaner than any picture that the network knows, so it takes too much."""
    found, agreement = trials.probed(
        lambda planes: found_alone(planes, settings), trials.squares_of(components)
    )
    return (agreement.sum(axis=(1, 2)) / np.maximum(np.square(found).sum(axis=(1, 2)), 1e-9)).clip(0, 1)


def keep_local_events(found: np.ndarray, rest: np.ndarray, threads: int | None) -> None:
    """Take from `found` what is more than noise in `rest`, by a PCA over the planes in each patch."""
    shape = min(PATCH, rest.shape[1]), min(PATCH, rest.shape[2])
    (tops, down), (lefts, across) = map(_starts_and_weights, rest.shape[1:], shape)
    basis = _patterns(shape)

    def in_row(row: int) -> None:
        check_stopped()
        lines = np.s_[:, tops[row] : tops[row] + shape[0]]
        windows = sliding_window_view(rest[lines], shape[1], axis=2).transpose(2, 0, 1, 3)
        places, signal = _in_patches(windows[lefts].reshape(len(lefts), len(rest), -1), basis)
        for place, patch in zip(places, signal.reshape(len(places), len(rest), *shape), strict=True):
            found[lines][..., lefts[place] : lefts[place] + shape[1]] -= patch * np.outer(
                down[row], across[place]
            )

    for first in range(APART):  # rows so far apart do not overlap, so threads cannot change a sum
        run_jobs(in_row, range(first, len(tops), APART), threads)


def _starts_and_weights(side: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Where patches begin along a side, and each one's tapering share of its pixels."""
    starts, taper = np.r_[0 : side - size : STRIDE, side - size], np.hanning(size + 2)[1:-1]
    pixels = np.add.outer(starts, np.arange(size))
    cover = np.bincount(pixels.ravel(), np.tile(taper, len(starts)))
    return starts, (taper / cover[pixels]).astype(np.float32)


@functools.cache
def _patterns(shape: tuple[int, int]) -> np.ndarray:
    """A patch's cosine patterns as rows, smoothest first."""
    order = np.argsort(np.add.outer(*(np.arange(size) ** 2 for size in shape)).ravel(), kind="stable")
    return np.kron(*map(cosines, shape))[order].astype(np.float32)


def _in_patches(patches: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the (patch, plane, pixel) hold more than noise, and what that is."""
    smooth = (patches.reshape(-1, len(basis)) @ basis[:SMOOTH].T).reshape(*patches.shape[:2], -1)
    places = np.flatnonzero(_may_pass_edge(smooth) | _may_pass_edge(patches))
    given = patches[places] @ basis.T
    left = given.copy()
    for count in (SMOOTH, len(basis)):
        if len(live := np.flatnonzero(_may_pass_edge(left[..., :count]))):
            courses = _denoised(_strong_courses(left[live, :, :count]))
            shapes = courses @ left[live]
            left[live] -= courses.mT @ (shapes * _wiener(shapes) ** GENTLENESS)
    return places, (given - left) @ basis


def _denoised(courses: np.ndarray) -> np.ndarray:
    """Scaled to length 1. An event is over in most frames and lasts for some, and a spectrum is smooth."""
    along = _along_planes(courses.shape[2])
    spectra = courses @ along.T
    courses = (spectra * _wiener(spectra)) @ along * _wiener(courses, NEAR_FRAMES)
    return courses / np.maximum(np.linalg.norm(courses, axis=2, keepdims=True), 1e-3)


@functools.cache
def _along_planes(count: int) -> np.ndarray:
    return cosines(count).astype(np.float32)


def _small_gram(matrices: np.ndarray) -> np.ndarray:
    """The smaller of each one's two Gram matrices, scaled so that its signal has eigenvalues over 1."""
    rows, columns = matrices.shape[1:]
    gram = matrices @ matrices.mT if rows <= columns else matrices.mT @ matrices
    return gram / np.float32(LOCALLY_OVER_THE_EDGE * _edge(rows, columns))


def _may_pass_edge(matrices: np.ndarray) -> np.ndarray:
    """Most patches hold only noise. A high power's norm proves that far sooner than the eigenvalues."""
    power = _small_gram(matrices)
    with np.errstate(over="ignore", invalid="ignore"):  # what overflows has passed
        for _ in range(SQUARINGS):
            power = power @ power
        return ~(np.einsum("pij,pij->p", power, power) <= 1)


def _strong_courses(matrices: np.ndarray) -> np.ndarray:
    """(patch, component, plane): each one's principal components that pass the edge, and else zeros."""
    strengths, vectors = np.linalg.eigh(_small_gram(matrices))
    most = max(int((strengths > 1).sum(axis=1).max()), 1)
    vectors = (vectors[..., -most:] * (strengths[:, None, -most:] > 1)).mT
    if matrices.shape[1] > matrices.shape[2]:
        return vectors @ matrices.mT
    return vectors * np.linalg.norm(vectors @ matrices, axis=2, keepdims=True)


def _wiener(series: np.ndarray, neighbours: int = NEAR_FREQUENCIES) -> np.ndarray:
    """The share of each term along the last axis that is not noise, judged with its neighbours."""
    count = series.shape[-1]
    is_near = np.abs(np.subtract.outer(np.arange(count), np.arange(count))) <= neighbours // 2
    powers = np.square(series) @ (is_near / is_near.sum(axis=0)).astype(np.float32)
    return 1 - 1 / np.maximum(powers, 1)
