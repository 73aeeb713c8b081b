"""A TIFF that is written anew, page by page, from the look and the fields that were stored for its pages."""

import base64
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import tifffile

from patchcodec.format.series import Series
from patchcodec.format.tiff.packing import unpacking

_FRACTION_TYPES = {5: "u4", 10: "i4"}
_CLASSIC_BYTES = 2**32 - 2**28  # with more samples than this, a file is a BigTIFF

Look = dict[str, Any]  # how a page's samples are to be understood


def keywords_for(look: Look, dtype: np.dtype) -> dict[str, Any]:
    """For `TiffWriter.write`."""
    is_packed = dtype == np.uint8 and look["bits"] < 8
    is_compressed = look["compressed"] and not is_packed
    colormap = None
    if look["colormap"] and dtype.kind == "u" and dtype.itemsize <= 2:  # ImageJ gives floats one too
        colormap = np.array(look["colormap"], np.uint16)
        colormap = np.pad(colormap, [(0, 0), (0, 256**dtype.itemsize - colormap.shape[1])])
    # tifffile writes no palette that has alpha beside it, nor one over floats.
    has_palette = colormap is not None and not look["extrasamples"]
    is_grey = look["photometric"] == tifffile.PHOTOMETRIC.PALETTE and not has_palette
    return {
        "photometric": "minisblack" if is_grey else look["photometric"],
        "planarconfig": "separate" if look["separate"] > 1 else "contig" if look["interleaved"] > 1 else None,
        "extrasamples": look["extrasamples"] or None,
        "bitspersample": look["bits"] if is_packed else None,
        "colormap": colormap if has_palette else None,
        "compression": "zlib" if is_compressed else None,
        "predictor": is_compressed and dtype.kind in "ui" and dtype.itemsize < 8,
        "software": False,
        "maxworkers": 1,
    }


def cut_into_pages(samples: Iterable[np.ndarray], shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Samples in C order, cut into pages."""
    size, held = math.prod(shape), []
    for array in samples:
        held.append(array.reshape(-1))
        if sum(map(len, held)) >= size:
            flat = np.concatenate(held) if len(held) > 1 else held[0]
            whole = len(flat) - len(flat) % size
            yield from flat[:whole].reshape(-1, *shape)
            held = [flat[whole:]] if whole < len(flat) else []


def is_big(series: Sequence[Series]) -> bool:
    return (
        sum(math.prod(one.shape) * np.dtype(one.dtype).itemsize + 2**12 * one.planes for one in series)
        > _CLASSIC_BYTES
    )


def page_shape(series: Series, look: Look) -> tuple[int, ...]:
    before, after = ((count,) * (count > 1) for count in (look["separate"], look["interleaved"]))
    return *before, series.height, series.width, *after


def _extra_tag(order: str, code: int, kind: int, count: int, text: str) -> tuple[Any, ...]:
    """tifffile takes a value as bytes, but would count each half of a fraction."""
    value = base64.b64decode(text)
    numbers = (
        np.frombuffer(value, order + _FRACTION_TYPES[kind]).tolist() if kind in _FRACTION_TYPES else None
    )
    return code, kind, count, numbers or value, False


def write_with_fields(
    packed: bytes,
    looks: Sequence[Look],
    out: BinaryIO,
    series: Sequence[Series],
    samples: Iterable[Iterable[np.ndarray]],
) -> None:
    """The pages in their old order and with their old fields, so that their descriptions stay true."""
    with unpacking(packed) as lines:
        order = json.loads(lines.readline(2**10))["order"]
        with tifffile.TiffWriter(
            out, byteorder=order, bigtiff=is_big(series), ome=False, shaped=False
        ) as writer:
            for one, look, arrays in zip(series, looks, samples, strict=True):
                keywords = keywords_for(look, np.dtype(one.dtype))
                for page in cut_into_pages(arrays, page_shape(one, look)):
                    resolution, fields = json.loads(lines.readline(2**29))
                    tags = [_extra_tag(order, *field) for field in fields]
                    writer.write(page, metadata=None, extratags=tags, **keywords, **resolution)
