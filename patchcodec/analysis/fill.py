"""Constant fill: margins and masked areas that were laid around or over a picture."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from patchcodec.analysis.sampling import same_pixels, sample_squares

_SIDE = 3  # of the constant squares that fill is made of
_SAMPLED_SQUARES = 1024
_SAMPLED_LINES = 24  # rows, and as many columns
_MOST_FILLS = 3
_LEAST_SHARE = 0.01  # of the picture, for one fill
_LEAST_SQUARES = 6
_DRAWN_SHARE = 0.3  # with so many constant squares beside its fill, a picture is drawn on its background
_HARD_EDGE = 3  # times the usual difference between neighbours; a burnt-out sky fades in more gently
_HARD_SHARE = 0.7  # of a fill's edge
_LEAST_STRETCH = 20  # pixels of picture between two edges, as a median; letters on paper have fewer

# From the pixels of some lines that equal a fill, those that are it.
Rule = Callable[[np.ndarray], np.ndarray]


def _middle(values: np.ndarray) -> float:
    """The upper median. NumPy's own takes longer to load than this module takes to run."""
    return float(np.sort(values)[len(values) // 2]) if len(values) else 0.0


def _long_runs(equal: np.ndarray) -> np.ndarray:
    starts = equal[:, :-2] & equal[:, 1:-1] & equal[:, 2:]
    runs = np.zeros_like(equal)
    for offset in range(_SIDE):
        runs[:, offset : offset + starts.shape[1]] |= starts
    return runs


def _outer_runs(equal: np.ndarray) -> np.ndarray:
    return np.logical_and.accumulate(equal, 1) | np.logical_and.accumulate(equal[:, ::-1], 1)[:, ::-1]


def _is_cut_by(rule: Rule, pixels: np.ndarray, fill: np.ndarray, usual_step: float) -> bool:
    """Whether, on a few rows and columns, what the rule finds has hard edges with picture between them."""
    steps, stretches = [], []
    for view in (pixels, pixels.swapaxes(0, 1)):
        lines = view[np.linspace(0, len(view), _SAMPLED_LINES, endpoint=False).astype(int)]
        area = rule(same_pixels(lines, fill))
        line, at = np.nonzero(area[:, 1:] != area[:, :-1])
        steps.append(np.abs(lines[line, at].astype(float) - lines[line, at + 1]).max(1))
        turns = np.flatnonzero(np.diff(area, prepend=True, append=True))
        stretches.append(turns[1::2] - turns[::2])
    is_hard = np.concatenate(steps) > _HARD_EDGE * usual_step
    return is_hard.sum() > _HARD_SHARE * len(is_hard) and _middle(np.concatenate(stretches)) >= _LEAST_STRETCH


def _constant_edges(pixels: np.ndarray) -> set[tuple[float, ...]]:
    edges = pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]
    return {
        tuple(edge[0].tolist()) for edge in edges if len(edge) >= _LEAST_STRETCH and (edge == edge[0]).all()
    }


def _area_of(fill: np.ndarray, pixels: np.ndarray, usual_step: float) -> np.ndarray | bool:
    """All its patches or, where the picture has that value too, those at the edge, or only whole margins."""
    for rule in (_long_runs, _outer_runs):
        if _is_cut_by(rule, pixels, fill, usual_step):
            equal = same_pixels(pixels, fill)
            return rule(equal) | rule(equal.T).T | _outer_runs(equal)
    if tuple(fill.tolist()) not in _constant_edges(pixels):
        return False
    equal = same_pixels(pixels, fill)
    margins = _outer_runs(np.atleast_2d(equal.all(1))).T | _outer_runs(np.atleast_2d(equal.all(0)))
    is_paper = np.count_nonzero(equal > margins) >= _DRAWN_SHARE * np.count_nonzero(~margins)
    return False if is_paper else margins


def find_fill(pixels: np.ndarray) -> np.ndarray | None:
    """The `(H, W)` mask of constant areas that were laid around or over a picture; None if it has none.

    These are margins, and areas that end in a hard edge, as those of a rotated or masked frame do.
    """
    pixels = np.atleast_3d(pixels)
    squares = sample_squares(pixels, _SIDE, _SAMPLED_SQUARES)
    is_constant = (squares == squares[..., :1, :1]).all((1, 2, 3))
    least = max(_LEAST_SHARE * len(squares), _LEAST_SQUARES)
    common = Counter(map(tuple, squares[is_constant, :, 0, 0].tolist())).most_common(_MOST_FILLS)
    # However thin a frame is, it can take all of a deep picture's range. In 8 bits it does no harm.
    is_deep = pixels.itemsize > 1
    fills = {fill for fill, count in common if count >= least} | (
        _constant_edges(pixels) if is_deep else set()
    )
    if not fills or is_constant.all():
        return None
    steps = np.abs(np.diff(squares[~is_constant].astype(float))).max(1)
    usual_step, mask = _middle(steps[steps > 0]), np.zeros(pixels.shape[:2], bool)
    for fill in fills:
        mask |= _area_of(np.array(fill, pixels.dtype), pixels, usual_step)
    rest = is_constant[~sample_squares(mask, _SIDE, _SAMPLED_SQUARES)[:, 1, 1]]
    is_enough = mask.any() if is_deep else len(squares) - len(rest) >= least
    return mask if is_enough and len(rest) and rest.mean() < _DRAWN_SHARE else None
