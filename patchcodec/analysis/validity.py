"""Which samples are not picture. They are hidden from every measurement, and come back exactly."""

import numpy as np

from patchcodec.analysis.fill import find_fill

_FAR = 64  # times the range of all other samples: a value so far out is a marker, stated or not
_REPEATS = 4  # a negative value that comes so often need only be as far out as that range is wide


def either(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return second if first is None else first if second is None else first | second


def nodata_mask(samples: np.ndarray, nodata: float | None) -> np.ndarray | None:
    """The samples that hold the no-data value, NaN or an infinity; None if there are none."""
    mask = ~np.isfinite(samples) if samples.dtype.kind == "f" else None
    if nodata is not None:
        with np.errstate(over="ignore"):  # a float32 file may state its value as a float64
            stated = samples == (samples.dtype.type(nodata) if samples.dtype.kind == "f" else nodata)
        mask = stated if mask is None else mask | stated
    return mask if mask is not None and mask.any() else None


def _markers(samples: np.ndarray, hidden: np.ndarray | None) -> np.ndarray | None:
    """Where there is a lone value far from all others, as -9999 or 1e20 is used for what is missing."""
    values = samples.ravel() if hidden is None else samples[~hidden]
    if not values.size:
        return None
    low, high = values.min(), values.max()
    is_inner = (values > low) & (values < high)
    first = float(values.min(where=is_inner, initial=high))
    last = float(values.max(where=is_inner, initial=low))
    if (span := last - first) <= 0:
        return None
    is_usual = low < 0 and np.count_nonzero(values == low) >= _REPEATS
    far = [low] * (first - float(low) > (1 if is_usual else _FAR) * span)
    far += [high] * (float(high) - last > _FAR * span)
    return np.isin(samples, far) if far else None


def _may_have_markers(samples: np.ndarray, unsigned_too: bool) -> bool:
    """Whole numbers mark with a negative value, or with the greatest that their type can hold."""
    if samples.dtype.kind == "u":
        return unsigned_too and samples.itemsize > 1 and samples.max() == np.iinfo(samples.dtype).max
    return samples.dtype.kind == "f" or samples.min() < 0


def levelled(samples: np.ndarray, hidden: np.ndarray | None) -> np.ndarray:
    """With the least value in place of what is hidden, for judges that know neither NaN nor no-data."""
    if hidden is None or not hidden.any():
        return samples
    return np.where(hidden, 0 if hidden.all() else samples[~hidden].min(), samples)


@np.errstate(over="ignore", invalid="ignore")  # the differences of huge floats
def hidden_samples(
    samples: np.ndarray, nodata: float | None, valid: np.ndarray | None = None, unsigned_markers: bool = True
) -> np.ndarray | None:
    """No-data, NaN, infinities, markers, constant fill and what is not `valid`; None if there are none.

    `samples` are a plane or (H, W, channels). The mask has their shape, or one channel that stands for all.
    An unsigned marker looks just like a hot pixel, so whoever repairs those does not look for any.
    """
    hidden = nodata_mask(samples, nodata)
    if _may_have_markers(samples, unsigned_markers):
        hidden = either(hidden, _markers(samples, hidden))
    outside = either(None if valid is None else ~valid, find_fill(levelled(samples, hidden)))
    if outside is not None and outside.any():
        hidden = either(hidden, outside if samples.ndim == 2 else outside[..., None])
    return hidden
