"""With no target, an ordinary 8-bit picture gets the default quality, and everything else is exact."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from patchcodec.analysis.sampling import distinct, spread_places
from patchcodec.defaults import DEFAULT_QUALITY
from patchcodec.encoder.options import Options
from patchcodec.format.series import colour_count
from patchcodec.planes import Planes

ORDINARY = "it is an ordinary 8-bit picture"
CHEAP = "it costs little more"
LITTLE_MORE = 1.5  # times the lossy size
_FEW_GREYS, _FEW_COLOURS = 64, 256
_SAMPLED_PIXELS = 2048


def _are_few(colour: np.ndarray) -> bool:
    """Grey that was saved as RGB counts as grey."""
    codes = colour[..., 0].astype(np.uint32)
    for channel in range(1, colour.shape[-1]):
        codes = codes << 8 | colour[..., channel]
    values = distinct(codes[codes != np.roll(codes, 1)])  # most of a picture with few values is flat
    is_grey = colour.shape[-1] == 1 or (values == (values & 255) * 0x010101).all()
    return len(values) <= (_FEW_GREYS if is_grey else _FEW_COLOURS)


def _has_few_values(pixels: np.ndarray) -> bool:
    pixels = np.atleast_3d(pixels)
    colour = pixels[..., : colour_count(pixels.shape[2])]
    return _are_few(colour[spread_places(len(colour), colour.shape[1], _SAMPLED_PIXELS)]) and _are_few(colour)


def _why_not_ordinary(source: Planes) -> str:
    if source.series.dtype != "uint8":
        return f"its samples are {source.series.dtype}"
    if source.pixels is None or source.data_sign:
        return source.data_sign
    return "it has few values" if _has_few_values(source.pixels) else ""


def with_default(sources: Sequence[Planes], options: Options) -> tuple[Options, str]:
    """Options with a target, and the reason for it if it was not stated.

    Only coding shows whether an `ORDINARY` picture is `CHEAP` to keep exact after all.
    """
    if options.has_target:
        return options, ""
    if options.components:
        return dataclasses.replace(options, quality=DEFAULT_QUALITY), ""
    if reason := _why_not_ordinary(sources[0]):
        return dataclasses.replace(options, max_error=0), reason
    return dataclasses.replace(options, quality=DEFAULT_QUALITY, exact_within=LITTLE_MORE), ORDINARY
