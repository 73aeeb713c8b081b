"""Denoising a stack: rotate its planes, drop the components that noise explains, and denoise the others."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from patchcodec.denoising import samples
from patchcodec.denoising.picture import clean
from patchcodec.denoising.planes import FARTHEST
from patchcodec.denoising.settings import Settings
from patchcodec.pca.solvers import principal_axes
from patchcodec.stacks.events import find_events, square_sums
from patchcodec.stacks.group import Group, Piece
from patchcodec.stacks.planes import Planes, assembled, planes_of
from patchcodec.stacks.rotation import cell_noise, choose_rotation, sample_cells, usable_cells
from patchcodec.threads import one_blas_thread, run_jobs, thread_count
from patchcodec.values.hidden import is_mask

MARGIN = 24  # around a tile, so that its edge does not show
EVENT = 5.2  # sigmas: noise alone gets this far once in millions of samples
_STEP = 1.5  # sigmas: the denoiser keeps about what a codec with this step would
_STRONG = 3.0  # a component with this much variance is no small event's, or it is one that will be kept
_OVER_THE_EDGE = 1.08  # the edge is not sharp, and the noise is not exactly known
_CALM_SHARE, _CALM_RATIO = 0.15, 0.882  # white noise's cells at this quantile have this much of its sigma
_EVEN = 1.15  # how far the noise may differ between dark and bright, and still count as the same
# Unless rotating saves much, the planes may be better denoised alone, and a blend of the two is safe. The
# rotation's share of it grows from none to all between these savings.
_BLENDED = 0.1, 0.65
_FAINT = 0.53  # bits for a sample, of which noise alone takes about 0.25
_SUMS_PER_PLANE = 24  # with fewer, noise too seems to gain from a rotation
_MOST_BY_SUMS = 0.5  # of the rotation's share: sums do not show whether fine detail moves


def _calm(sigmas: np.ndarray) -> float:
    return float(np.quantile(sigmas, _CALM_SHARE)) / _CALM_RATIO


def _sigmas(piece: Piece) -> tuple[np.ndarray, bool]:
    """Each plane's noise, which is 0 where it has none, and whether it is the same at every level."""
    cells = sample_cells(piece.filled)
    is_usable = usable_cells(cells, piece.hidden)
    sigmas, thirds = np.zeros(len(cells)), []
    for plane, found in enumerate(cell_noise(cells, is_usable)):
        found = found[np.argsort(cells[plane].mean((1, 2), np.float64))]
        found = found[np.isfinite(found)]
        if len(found) > max(is_usable[plane].sum() / 2, 2) and not is_mask(*piece.group.plane(plane)):
            sigmas[plane] = _calm(found)
            thirds.append(np.array_split(found / sigmas[plane], 3))
    by_level = [_calm(np.concatenate(third)) for third in zip(*thirds, strict=True)]
    return sigmas, max(by_level, default=0) < _EVEN * min(by_level, default=1)


def _axes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal axes, and whether each has more variance, at some size, than noise would give it.

    Pictures are mostly coarse, so sums over squares show faint components that single samples do not.
    """
    count, scatters = len(values), []
    for _, sums in itertools.islice(square_sums(values), 3):
        rows = sums.reshape(count, -1)
        scatters.append(((rows @ rows.T).astype(float), rows.shape[1]))
    axes = principal_axes(np.sum([scatter for scatter, _ in scatters], axis=0))[1]
    # The Marchenko-Pastur edge: the greatest variance that so many samples of noise show in any direction.
    is_signal = np.zeros(count, bool)
    for scatter, area in scatters:
        edge = (1 + math.sqrt(count / area)) ** 2
        is_signal |= np.einsum("kp,kp->k", axes @ scatter, axes) > _OVER_THE_EDGE * edge * area
    return axes.astype(np.float32), is_signal


def _clean_each(planes: np.ndarray, settings: Settings) -> np.ndarray:
    own = settings._replace(threads=max(thread_count(settings.threads) // max(len(planes), 1), 1))

    def work(number: int) -> None:
        planes[number] = clean(planes[number], own, np.ones(planes.shape[1:], bool), plain=True).pixels

    run_jobs(work, range(len(planes)), settings.threads)
    return planes


def _through_components(values: np.ndarray, rank: int | None, settings: Settings) -> np.ndarray:
    """Denoise all components that are more than noise; or the first `rank`, and then each plane's rest."""
    axes, is_signal = _axes(values)
    axes, rows = axes[is_signal][:rank], values.reshape(len(values), -1)
    components = axes @ rows
    rest = None if rank is None else _clean_each((rows - axes.T @ components).reshape(values.shape), settings)
    components = _clean_each(components.reshape(-1, *values.shape[1:]), settings)
    result = (axes.T @ components.reshape(len(axes), rows.shape[1])).reshape(values.shape)
    return result if rest is None else np.add(result, rest, out=result)


def _events(values: np.ndarray, result: np.ndarray, settings: Settings) -> dict[int, np.ndarray]:
    """By plane, what `result` lacks in the spots where it is further from `values` than noise is."""
    rest = values - result
    events = find_events(rest, EVENT, EVENT)

    def missing(plane: int) -> np.ndarray:
        rows, columns = (np.flatnonzero(events[plane].any(axis)) for axis in (1, 0))
        near = np.s_[plane, max(rows[0] - 8, 0) : rows[-1] + 9, max(columns[0] - 8, 0) : columns[-1] + 9]
        _clean_each(rest[near][None], settings._replace(threads=1))
        return np.multiply(rest[plane], events[plane], out=rest[plane])

    return dict(zip(events, run_jobs(missing, list(events), settings.threads), strict=True))


def _together(values: np.ndarray, rank: int | None, settings: Settings) -> np.ndarray:
    """Planes whose noise is 1, denoised with one another's help.

    Rotating shares a brief event out among all planes, where it is too faint to keep. So what the strong
    components leave is searched first, and its events stay out of the rotation.
    """
    if rank is not None:
        return _through_components(values, rank, settings)
    rows = values.reshape(len(values), -1)
    variances, axes = principal_axes(rows @ rows.T / rows.shape[1])
    strong = axes[variances > _STRONG].astype(np.float32)
    events = _events(values, (strong.T @ (strong @ rows)).reshape(values.shape), settings)
    taken = np.square(strong).sum(axis=0)  # of an event in each plane, by those components
    for plane, event in events.items():
        event /= max(1 - taken[plane], 0.5)
        values[plane] -= event
    result = _through_components(values, None, settings)
    for plane, event in _events(values, result, settings).items():
        result[plane] += event
    for plane, event in events.items():
        result[plane] += event
    return result


def _share_of_rotation(values: np.ndarray, colours: int) -> tuple[float, int | None]:
    """How far to trust the rotation, and its rank if each plane also keeps a rest of its own.

    In little light, single samples show only noise, and sums over squares tell what the planes share.
    """
    for size, sums in square_sums(values):
        if size > 1 and sums[0].size < _SUMS_PER_PLANE * len(sums):
            break
        rotation = choose_rotation(sample_cells(sums) / _STEP, 0, 0, colours)
        is_faint = rotation.bits < _FAINT
        if len(rotation.axes) and (size == 1 or is_faint):
            share = float(np.interp(rotation.saving, _BLENDED, (0, 1)))
            rank = len(rotation.axes) if rotation.own.any() else None
            return (share if size == 1 else min(share, _MOST_BY_SUMS)), rank
        if not is_faint:
            break
    return 0, None


def _clean_piece(piece: Piece, settings: Settings) -> np.ndarray | None:
    """None if the planes have too little in common, and are better denoised alone."""
    (sigmas, is_even), source = _sigmas(piece), piece.group.source
    if settings.sigma is not None:
        sigmas, is_even = np.array([settings.sigma if ends else 0 for ends in piece.group.ranges]), True
    if len(noisy := np.flatnonzero(sigmas)) < 2:
        return None
    values = np.empty((len(noisy), *piece.samples.shape[1:]), np.float32)
    means = [piece.filled[plane].mean(dtype=float) for plane in noisy]
    for out, plane, mean in zip(values, noisy, means, strict=True):
        out[:] = np.clip((piece.filled[plane] - mean) / sigmas[plane], -FARTHEST, FARTHEST)
    share, rank = _share_of_rotation(values, source.colours if sigmas.all() else 1)
    if not share:
        return None
    full = settings._replace(sigma=1.0 if is_even else None, strength=max(settings.strength, 1))
    cleaner = _together(values, rank, full)
    result = piece.samples.copy() if share == 1 else _clean_alone(piece, settings)
    for new, plane, mean in zip(cleaner, noisy, means, strict=True):
        is_shown = np.True_ if piece.hidden is None else ~piece.hidden[plane]
        old, (low, high) = piece.filled[plane], piece.group.ranges[plane] or (0, 0)
        mixed = share * (old + (new * sigmas[plane] + mean - old) * min(settings.strength, 1))
        mixed += (1 - share) * np.where(is_shown, result[plane], old).astype(float)
        new = samples.rounded(mixed.clip(low, high)[..., None], result.dtype)[..., 0]
        is_hole = source.nodata is not None and new == np.float64(source.nodata)
        result[plane] = np.where(is_shown & ~np.asarray(is_hole), new, piece.samples[plane])
    return result


def _clean_alone(piece: Piece, settings: Settings) -> np.ndarray:
    """Each plane, or each colour picture, as it would be on its own."""
    source, result = piece.group.source, piece.samples.copy()
    firsts = range(0, len(result), source.colours)
    own = settings._replace(threads=max(thread_count(settings.threads) // len(firsts), 1))

    def work(first: int) -> None:
        picture = np.moveaxis(result[first : first + source.colours], 0, 2)
        hidden = None if piece.hidden is None else piece.hidden[first : first + source.colours]
        valid = None if hidden is None else ~np.asarray(hidden.all(axis=0))
        if valid is None or valid.any():
            alpha = hidden is not None and bool(hidden[-1].all())
            picture[...] = clean(picture.copy(), own, valid, nodata=source.nodata, alpha=alpha).pixels

    run_jobs(work, firsts, settings.threads)
    return result


def _spans(length: int, size: int) -> Iterator[tuple[slice, slice, slice]]:
    """Equal stretches of at most `size`: each alone, with its margins, and as a part of the latter."""
    for start, stop in itertools.pairwise(np.linspace(0, length, math.ceil(length / size) + 1).astype(int)):
        first = max(start - MARGIN, 0)
        yield slice(start, stop), slice(first, stop + MARGIN), slice(start - first, stop - first)


def _clean_group(source: Planes, planes: range, settings: Settings) -> np.ndarray:
    group, series, progress = Group(source, planes), source.series, settings.progress
    settings = settings._replace(progress=None)
    if not settings.strength or settings.sigma == 0 or source.is_exact or series.dtype == "bool":
        return group.samples
    samples.check_type(group.samples)
    tiles: Sequence = list(
        itertools.product(*(_spans(side, series.tile_size) for side in (series.height, series.width)))
    )
    result, is_alone = np.empty_like(group.samples), []
    with one_blas_thread():
        for done, (rows, columns) in enumerate(tiles):
            core, outer, inner = zip(rows, columns, strict=True)
            cleaner = None if settings.components else _clean_piece(Piece(group, *outer), settings)
            if cleaner is None:
                is_alone.append((core, outer, inner))
            else:
                result[:, *core] = cleaner[:, *inner]
            if progress:
                progress(planes.start + len(planes) * (done + 1 - len(is_alone)) // len(tiles), series.planes)
        if len(is_alone) == len(tiles):
            result = _clean_alone(Piece(group), settings)
        else:
            for core, outer, inner in is_alone:
                result[:, *core] = _clean_alone(Piece(group, *outer), settings)[:, *inner]
    if progress:
        progress(planes.stop, series.planes)
    return result


def cleaned(source: Planes, settings: Settings) -> Planes:
    """The same planes, denoised as they are read. They must be read by groups."""
    return source._replace(read=functools.partial(_clean_group, source, settings=settings))


def denoise_stack(
    pixels: np.ndarray,
    axes: str,
    settings: Settings,
    nodata: float | None,
    valid: np.ndarray | None,
    max_pixels: int | None,
) -> np.ndarray:
    source = cleaned(planes_of(pixels, axes, max_pixels).with_nodata(nodata).with_valid(valid), settings)
    return assembled(source.series, source.groups()).astype(pixels.dtype, copy=False)
