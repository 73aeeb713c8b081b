"""Bayer mosaics: grey pictures whose squares of 2x2 hold samples of different colours."""

import numpy as np

from patchcodec.analysis.sampling import sample_squares

_SIDE = 8
_SAMPLED_SQUARES = 1024
_LEAST_SQUARES = 12
_STANDING_OUT = 2.0
_ALTERNATING = (-1.0) ** np.arange(_SIDE)
_FLIPS = np.where(np.arange(_SIDE) < _SIDE // 2, 1, -1)


def is_mosaic(samples: np.ndarray) -> bool:
    """Whether a grey picture has a pattern of period two, along both axes, that keeps its phase.

    It must stand out from the noise. Many sensors have a faint checker, and are no mosaics for that.
    """
    samples = np.atleast_3d(samples)
    squares = sample_squares(samples[..., 0], _SIDE, _SAMPLED_SQUARES).astype(float)
    squares = squares[(np.abs(squares) < 1e30).all((1, 2))]  # without NaN and no-data
    if samples.shape[2] > 1 or len(squares) < _LEAST_SQUARES:
        return False
    window = np.hanning(_SIDE + 2)[1:-1]  # so that gradients and edges do not leak into the pattern
    squares -= squares.mean((1, 2), keepdims=True)

    def stands_out(down: np.ndarray, across: np.ndarray) -> bool:
        """Noise and texture answer as strongly where the pattern changes its sign halfway."""
        steady, *flipped = (
            (down * a * window) @ squares @ (across * b * window)
            for a, b in ((1, 1), (_FLIPS, 1), (1, _FLIPS))
        )
        own, *others = (np.sqrt(np.abs(responses)).mean() ** 2 for responses in (steady, *flipped))
        return bool(own > _STANDING_OUT * max(others))

    level = np.ones(_SIDE)
    return stands_out(_ALTERNATING, _ALTERNATING) or (
        stands_out(_ALTERNATING, level) and stands_out(level, _ALTERNATING)
    )
