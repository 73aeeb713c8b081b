"""What filters learn from, and the form that their first layer must keep."""

import numpy as np

from patchcodec.encoder.search.tuning import EFFORTS
from patchcodec.format.decoder.patches.filter_input import SQUARE_SAMPLES, Decoded, read_squares
from patchcodec.format.decoder.patches.layer import as_decoded
from patchcodec.format.layout import FILTER_INPUTS, PLANES
from patchcodec.format.model import Model
from patchcodec.kernels.jit import kernel
from patchcodec.training.rounds import Exercise

ERROR_FLOOR = 0.02  # in squared steps: a picture with less error counts as if it had this much


@kernel
def _read_all_squares(tile: Decoded, out: np.ndarray) -> None:
    rows, pairs, count = out.shape
    for row in range(rows):
        read_squares(tile, 2 * row, 0, count, out, row * pairs * count, count)


def _squares(tile: Decoded) -> np.ndarray:
    """The filter's inputs, by row and column."""
    pairs = np.zeros((tile.height // 2, FILTER_INPUTS // 2, tile.width // 2), np.int32)
    _read_all_squares(tile, pairs)
    return np.ascontiguousarray(pairs.swapaxes(1, 2)).view(np.int16)


def filter_example(model: Model, exercise: Exercise) -> np.ndarray:
    """Per square: the filter's inputs, then the errors that it should repair."""
    source, tile = exercise.search(model, EFFORTS[4]._replace(copy_tries=0))
    decoded = as_decoded(tile)
    errors = _squares(decoded._replace(planes=source - tile.planes))[..., :SQUARE_SAMPLES]
    return np.concatenate([_squares(decoded), errors], 2)


def ignore_brightness(first_layer: np.ndarray) -> None:
    """Make each plane's weights sum to zero, exactly so if they are integers."""
    for plane in range(PLANES):
        weights = first_layer[..., 4 * plane : 4 * plane + 4]
        weights -= weights.mean((1, 2, 3), keepdims=True).astype(weights.dtype)
        weights[:, 0, 0, 0] -= weights.sum((1, 2, 3), dtype=weights.dtype)
