"""Finding the faults of a picture, and repairing a copy of it."""

from collections.abc import Sequence

import numpy as np

from patchcodec.denoising.faults import specks, stripes
from patchcodec.denoising.layers import Layer
from patchcodec.threads import check_stopped

ROUNDING_ERROR = 1e-12  # of the range
BAND = 256  # lines at a time


def repaired(parts: Sequence[Layer], strength: float, with_specks: bool = True) -> list[Layer]:
    """`parts` are one picture, or the planes of a mosaic. Those with no fault come back as they are."""
    homes = [
        (number, np.s_[..., plane : plane + 1])
        for number, part in enumerate(parts)
        for plane in range(part.planes)
    ]
    channels = [parts[number].view(only) for number, only in homes]
    sigmas, result, share = [_sigma(channel) for channel in channels], list(parts), min(strength, 1)

    def writable(index: int) -> Layer:
        number, only = homes[index]
        if result[number] is parts[number]:
            result[number] = parts[number]._replace(colours=parts[number].colours.copy())
        return result[number].view(only)

    for index, places, values in specks.repairs(channels, sigmas) if with_specks else ():
        samples = writable(index).colours
        samples[places] = _stored(share * values + (1 - share) * samples[places], samples.dtype)
    for index, (channel, sigma) in enumerate(zip(channels, sigmas, strict=True)):
        for turn in (lambda layer: layer, Layer.transposed):
            if (offsets := stripes.row_offsets(turn(channel), sigma)) is not None:
                _shift_rows(turn(writable(index)), share * offsets)
    return [
        new if new is old else Layer.of(new.colours, new.hidden)._replace(is_raw=new.is_raw)
        for old, new in zip(parts, result, strict=True)
    ]


def _sigma(channel: Layer) -> float:
    """A rough figure, which stripes do not raise, and which is 0 for a drawn picture."""
    twists = np.diff(np.diff(channel.squares(), axis=1), axis=2) / 2
    usual = float(np.median(np.abs(twists))) if twists.size else 0.0
    return usual / stripes.MEDIAN_OF_NORMAL * (channel.high - channel.low) if usual > ROUNDING_ERROR else 0.0


def _shift_rows(channel: Layer, offsets: np.ndarray) -> None:
    """In place. Samples at either end of the range may be clipped, and then they have no stripes."""
    for top in range(0, len(offsets), BAND):
        check_stopped()
        band = channel.view(np.s_[top : top + BAND])
        is_free = (band.colours > band.low) & (band.colours < band.high)
        if band.hidden is not None:
            is_free &= ~band.hidden
        shifted = (band.read(np.s_[:], np.s_[:]) - offsets[top : top + BAND, None, None]).clip(
            band.low, band.high
        )
        np.copyto(band.colours, _stored(shifted, band.colours.dtype), where=is_free)


def _stored(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values if dtype.kind == "f" else np.rint(values)).astype(dtype)
