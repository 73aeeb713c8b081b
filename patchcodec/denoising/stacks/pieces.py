"""Denoising one tile of some planes: which of them go together, and giving them back as samples."""

import functools
from collections.abc import Iterator

import numpy as np

from patchcodec.analysis.group import Piece
from patchcodec.denoising import samples
from patchcodec.denoising.layers import Layer
from patchcodec.denoising.picture import clean
from patchcodec.denoising.settings import Settings
from patchcodec.denoising.stacks import motion, together
from patchcodec.threads import run_jobs, threads_for_each

LEAST_FRAMES = 3  # of one channel; with fewer, the channels go together
FURTHEST = 0.4  # of a side, that frames which go together may be apart


def clean_together(piece: Piece, planes: np.ndarray, settings: Settings) -> np.ndarray | None:
    """The piece, with these of its `planes` denoised. None if all of them are better denoised alone."""
    findings = []
    for members, corners, colours in _companies(piece, planes):
        hidden = piece.hidden[members] if piece.hidden is not None and piece.hidden[members].any() else None
        full = settings._replace(strength=max(settings.strength, 1))
        if finding := together.find_noise(piece.filled[members], hidden, corners, colours, full):
            findings.append((members, finding))
    if not findings:
        return None
    others = np.setdiff1d(planes, np.concatenate([members for members, _ in findings]))
    result = clean_alone(piece, others, settings)
    for members, finding in findings:
        subtract = functools.partial(_subtract, piece, finding, min(settings.strength, 1), result)
        run_jobs(subtract, list(enumerate(members)), settings.threads)
    return result


def clean_alone(piece: Piece, planes: np.ndarray, settings: Settings) -> np.ndarray:
    """The piece, with each of these planes, or each colour picture, denoised as it would be on its own."""
    source, result = piece.group.source, piece.samples.copy()
    firsts = np.unique(planes - planes % source.colours).tolist()
    own = settings._replace(threads=threads_for_each(settings.threads, len(firsts)))

    def work(first: int) -> None:
        picture = np.moveaxis(result[first : first + source.colours], 0, 2)
        hidden = None if piece.hidden is None else piece.hidden[first : first + source.colours]
        valid = None if hidden is None else ~np.asarray(hidden.all(axis=0))
        if valid is None or valid.any():
            alpha = hidden is not None and bool(hidden[-1].all())
            picture[...] = clean(picture.copy(), own, valid, nodata=source.nodata, alpha=alpha).pixels

    run_jobs(work, firsts, settings.threads)
    return result


def _companies(piece: Piece, planes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Planes that may help one another, their corners in one scene, and how many make a picture."""
    group = piece.group
    if piece.hidden is not None:
        planes = planes[~piece.hidden[planes].all(axis=(1, 2))]
    pictures, counts = np.unique(planes // group.source.colours, return_counts=True)
    colours = 3 if len(counts) and (counts == 3).all() else 1
    channels = [np.intersect1d(members, planes) for members, _ in group.channels()]
    if len(pictures) < len(planes) or min(map(len, channels), default=0) < LEAST_FRAMES:
        channels = [planes]
    for members in channels:
        if len(members) > colours:
            by_frame = members.reshape(-1, colours)
            frames = piece.filled[by_frame[:, colours // 2]]
            corners = motion.rough_corners(frames)
            for run in _near_runs(corners, FURTHEST * np.array(frames.shape[1:])):
                exact = motion.refined(frames[run], corners[run])
                yield by_frame[run].ravel(), exact.repeat(colours, axis=0), colours


def _near_runs(corners: np.ndarray, furthest: np.ndarray) -> list[np.ndarray]:
    """As few equal runs of frames as keeps each run's frames near one another."""
    for count in range(1, len(corners) // 2 + 1):
        runs = np.array_split(np.arange(len(corners)), count)
        if all((np.ptp(corners[run], axis=0) <= furthest).all() for run in runs):
            return runs
    return []


def _subtract(
    piece: Piece, finding: together.Finding, share: float, result: np.ndarray, job: tuple[int, int]
) -> None:
    """Write a plane to `result`, less its noise, with its own mean and within its own range."""
    number, plane = job
    found, unit = finding.scale.in_samples(number, piece.filled[plane], finding.found[number])
    hidden = None if piece.hidden is None else piece.hidden[plane, ..., None]
    found = found[..., None] if hidden is None else np.where(hidden, 0, found[..., None])
    layer = Layer(piece.samples[plane, ..., None], hidden, *(piece.group.ranges[plane] or (0, 0)))
    bands = samples.centred(found, is_even=not finding.scale.curve)
    samples.subtract(layer, bands, share * unit, result[plane, ..., None], piece.group.source.nodata)
