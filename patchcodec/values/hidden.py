"""All that is not picture in samples of any type, and what the rest is once that is left out."""

import numpy as np

from patchcodec.values.labels import is_labels
from patchcodec.values.masks import find_fill, nodata_mask

_FAR = 64  # times the range of all other samples: a value so far out is a marker, stated or not
_REPEATS = 4  # a negative value that comes so often need only be as far out as that range is wide
_SAMPLED_ROWS = 64
_AREAS = 0.5  # in a mask, neighbours differ less than this times as often as samples far apart
_AREAS_OF_CODES, _UNEVEN = 0.85, 1.5  # or this, if its values are unevenly spaced, as bit flags are


def either(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return second if first is None else first if second is None else first | second


def _markers(samples: np.ndarray, hidden: np.ndarray | None) -> np.ndarray | None:
    """Where there is a lone value far from all others, as -9999 or 1e20 is used for what is missing."""
    values = samples.ravel() if hidden is None else samples[~hidden]
    if not values.size:
        return None
    low, high = values.min(), values.max()
    is_inner = (values > low) & (values < high)
    first, last = (
        float(values.min(where=is_inner, initial=high)),
        float(values.max(where=is_inner, initial=low)),
    )
    if (span := last - first) <= 0:
        return None
    is_usual = low < 0 and np.count_nonzero(values == low) >= _REPEATS
    far = [low] * (first - float(low) > (1 if is_usual else _FAR) * span)
    far += [high] * (float(high) - last > _FAR * span)
    return np.isin(samples, far) if far else None


def missing(samples: np.ndarray, nodata: float | None) -> np.ndarray | None:
    """No-data, whether it is stated or not, NaN and infinities; None if there are none."""
    mask, kind = nodata_mask(samples, nodata), samples.dtype.kind
    return (
        either(mask, _markers(samples, mask)) if kind == "f" or (kind == "i" and samples.min() < 0) else mask
    )


def _levelled(samples: np.ndarray, hidden: np.ndarray | None) -> np.ndarray:
    """With the least value in place of what is hidden, for judges that know neither NaN nor no-data."""
    if hidden is None or not hidden.any():
        return samples
    return np.where(hidden, 0 if hidden.all() else samples[~hidden].min(), samples)


@np.errstate(over="ignore")  # the differences of huge floats
def fill_beside(samples: np.ndarray, hidden: np.ndarray | None) -> np.ndarray | None:
    """As `find_fill`, where some samples are already known to be missing."""
    return find_fill(_levelled(samples, hidden))


@np.errstate(over="ignore")
def shows_labels(plane: np.ndarray, hidden: np.ndarray | None) -> bool:
    return is_labels(_levelled(plane, hidden))


def is_mask(plane: np.ndarray, hidden: np.ndarray | None) -> bool:
    """Labels that lie in areas. A few photons have as few values, but those are noise."""
    some = np.s_[:: len(plane) // _SAMPLED_ROWS + 1]
    rows = _levelled(plane[some], None if hidden is None else hidden[some])
    near, far = (np.count_nonzero(rows != np.roll(rows, by, 1)) for by in (1, rows.shape[1] // 2))
    gaps = np.diff(np.unique(rows).astype(float))
    are_codes = len(gaps) > 1 and np.median(gaps) > _UNEVEN * gaps.min()
    return bool(near < (_AREAS_OF_CODES if are_codes else _AREAS) * far) and shows_labels(plane, hidden)
