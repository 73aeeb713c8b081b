"""A stack's block to samples. The order is: layers, their weighted totals, levels, samples, exceptions."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np
from zlib_ng import zlib_ng

from patchcodec.errors import DamagedError
from patchcodec.format import image
from patchcodec.format.block import Block, Layer, Scale
from patchcodec.format.chunks import MAGIC
from patchcodec.format.decoder.tiles import decode_tiles
from patchcodec.format.model import Model
from patchcodec.format.tiling import Box
from patchcodec.kernels.jit import kernel
from patchcodec.threads import run_jobs, threads_for_each

CURVE_BITS = 20  # a curve's knots are 2**CURVE_BITS apart
_STRETCH = 2048  # so many totals stay in the nearest cache while every layer is added


def load_layer(
    layer: Layer, shape: tuple[int, int], part: Box, model: Model | None, threads: int
) -> np.ndarray:
    """A part of a layer, as (channel, row, column)."""
    if layer.data.startswith(MAGIC):
        file = image.File(layer.data)
        file.check_whole()
        if (file.header.height, file.header.width, file.header.channels) == (*shape, len(layer.terms)):
            return np.moveaxis(decode_tiles(file, part, file.header.tiling.near(part), model, threads), 2, 0)
    elif len(layer.terms) == 1:
        with contextlib.suppress(zlib_ng.error, ValueError):  # type: ignore[arg-type]
            samples = zlib_ng.decompressobj(-15).decompress(layer.data, shape[0] * shape[1] + 1)
            return np.frombuffer(samples, np.uint8).reshape(shape)[part.slices][None]
    raise DamagedError("the file is damaged: a layer does not have the shape of its block")


def weights_of(layers: Sequence[Layer], planes: int) -> np.ndarray:
    """A row for each plane and a column for each term."""
    terms = [term for layer in layers for term in layer.terms]
    weights = np.zeros((planes, len(terms)), np.int64)
    for column, (gain, first, own) in enumerate(terms):
        weights[first : first + len(own), column] = np.array(own, np.int64) * gain
    return weights


@kernel
def _mix(weights: np.ndarray, channels: np.ndarray, totals: np.ndarray) -> None:
    for start in range(0, len(totals), _STRETCH):
        sums = totals[start : start + _STRETCH]
        for term in range(len(weights)):
            weight, samples = weights[term], channels[term, start : start + _STRETCH]
            if weight:
                for at in range(len(sums)):
                    sums[at] += weight * np.int64(samples[at])


def totals_of(offset: int, weights: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """One plane's totals, from its row of weights and uint16 channels of shape (term, row, column)."""
    totals = np.full(channels.shape[1:], offset, np.int64)
    _mix(weights, channels.reshape(len(channels), totals.size), totals.reshape(-1))
    return totals


@kernel
def _follow_curve(levels: np.ndarray, knots: np.ndarray) -> None:
    """Turn places on the curve into its levels, which lie on straight lines between the knots."""
    last, spacing = len(knots) - 1, 1 << CURVE_BITS
    for at in range(len(levels)):
        place = min(max(levels[at], 0), last * spacing)
        segment, past = place >> CURVE_BITS, place & (spacing - 1)
        rise = knots[min(segment + 1, last)] - knots[segment]
        levels[at] = knots[segment] + ((past * rise + spacing // 2) >> CURVE_BITS)


def levels_of(totals: np.ndarray, scale: Scale) -> np.ndarray:
    levels, knots = totals.ravel() // scale.divisor, np.array(scale.knots, np.int64)
    if len(knots) == 2:
        np.maximum(levels, 0, out=levels)
        levels += knots[0]
        np.minimum(levels, knots[1], out=levels)
    else:
        _follow_curve(levels, knots)
    return levels.reshape(totals.shape)


def samples_of(totals: np.ndarray, scale: Scale, dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f":
        levels = levels_of(totals, scale) << min(max(scale.exponent, 0), 62) if scale.knots else totals
        return (levels & 1 if dtype.kind == "b" else levels).astype(dtype)
    if not scale.knots:
        patterns, sign = totals.astype(f"u{dtype.itemsize}"), 1 << (8 * dtype.itemsize - 1)
        return np.where(patterns >= sign, patterns ^ sign, ~patterns).view(dtype)
    # The one rounding, to the nearest float, is the same on every machine.
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(levels_of(totals, scale).astype(np.float64), scale.exponent).astype(dtype)


def _exceptions(block: Block, shape: tuple[int, int], dtype: np.dtype) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each plane's mask, and its samples under that."""
    count = len(block.scales) * shape[0] * shape[1]
    marks, values = np.split(np.frombuffer(block.exceptions, np.uint8), [-(-count // 8)])
    masks = np.unpackbits(marks, count=count).view(bool).reshape(-1, *shape)
    ends = np.cumsum([np.count_nonzero(mask) for mask in masks])
    if len(marks) * 8 < count or len(values) != ends[-1] * dtype.itemsize:
        raise DamagedError("the file is damaged: a block's exceptions do not match their mask")
    return masks, np.split(
        values & 1 if dtype.kind == "b" else values.view(dtype.newbyteorder("<")), ends[:-1]
    )


def render(
    block: Block,
    shape: tuple[int, int],
    planes: Sequence[int],
    part: Box,
    out: np.ndarray,
    model: Model | None,
    threads: int | None,
    load_layer: Callable[..., np.ndarray] = load_layer,
) -> None:
    """Decode a part of some planes into `out`. Layers that add nothing to these planes are not decoded."""
    layers = [layer for layer in block.layers if weights_of([layer], len(block.scales))[planes].any()]
    weights = weights_of(layers, len(block.scales))
    channels = np.empty((weights.shape[1], part.height, part.width), np.uint16)
    shares = np.split(channels, np.cumsum([len(layer.terms) for layer in layers]))
    masks, values = _exceptions(block, shape, out.dtype) if block.exceptions else (None, [])
    threads_each = threads_for_each(threads, len(layers))

    def load(number: int) -> None:
        shares[number][:] = load_layer(layers[number], shape, part, model, threads_each)

    def finish(place: int) -> None:
        plane = planes[place]
        totals = totals_of(block.offsets[plane], weights[plane], channels)
        out[place] = samples_of(totals, block.scales[plane], out.dtype)
        if masks is not None and len(values[plane]):
            whole = np.empty(shape, out.dtype)
            whole[masks[plane]] = values[plane]
            np.copyto(out[place], whole[part.slices], where=masks[plane][part.slices])

    run_jobs(load, range(len(layers)), threads)
    run_jobs(finish, range(len(planes)), threads)
