"""A decoder of stacks, written from docs/format.md. It shares no code with the package, and is slow."""

import json
import lzma
import math
import struct
import zlib

import imagecodecs
import numpy as np
import reference_decoder
from reference_decoder import Bytes, clamp, require

TYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]


def number(source, low=0, high=2**48):
    value = source.number()
    require(low <= value <= high, "a number is out of range")
    return value


def signed(source):
    u = number(source)
    return (u >> 1) ^ -(u & 1)


def inflated(frame, length):
    content = imagecodecs.zstd_decode(frame)
    require(len(content) == length, "a frame has the wrong length")
    return content


def read_chunks(source):
    require(source.take(5) == b"\x89PCA\x01", "not a file of version 1")
    header, chunks = Bytes(source.sized()), {}
    source.checksum()
    while header.left():
        kind = chr(header.little(1))
        require(
            kind not in chunks and (kind in "ZM" or ord(kind) & 0x20), "a chunk is not known, or comes twice"
        )
        chunks[kind] = header.sized()
    require("Z" in chunks, "not a stack")
    return chunks


def read_series(source):
    axes = source.sized().decode("ascii")
    require(len(axes) <= 32 and all("A" <= letter <= "Z" for letter in axes), "the axes are not letters")
    require(axes.count("Y") == axes.count("X") == 1, "the axes lack Y or X")
    shape = [number(source, 1, 2**31 - 1) for _ in axes]
    dtype, group, tile = np.dtype(TYPES[number(source, 0, 11)]), number(source, 1, 1024), number(source, 1)
    source.take(8 * number(source, 0, 1))
    return axes, shape, dtype, group, tile


def read_scale(source):
    count, divisor, exponent = number(source, 0, 65), number(source, 1), signed(source)
    require(count != 1 and abs(exponent) <= 1100, "a scale is not valid")
    return [signed(source) for _ in range(count)], divisor, exponent


def layer_channels(data, shape, count, models, seen):
    if data[:4] == b"\x89PCA":
        channels = np.atleast_3d(reference_decoder.decode(data, models))
        seen.add("colour layer" if count > 1 else "image layer")
    else:
        channels = np.frombuffer(zlib.decompress(data, -15), np.uint8).reshape(*shape, 1)
        seen.add("layer of bytes")
    require(channels.shape == (*shape, count), "a layer has the wrong shape")
    return channels.astype(np.int64)


def level_of(total, knots, divisor, seen):
    u = total // divisor
    if len(knots) == 2:
        return np.minimum(knots[0] + np.maximum(u, 0), knots[1])
    seen.add("curve")
    knots = np.array(knots, np.int64)
    u = clamp(u, 0, (len(knots) - 1) << 20)
    i = u >> 20
    rise = knots[np.minimum(i + 1, len(knots) - 1)] - knots[i]
    return knots[i] + (((u & (1 << 20) - 1) * rise + (1 << 19)) >> 20)


def samples_of(total, knots, divisor, exponent, dtype, seen):
    seen.add(f"{dtype.kind} {'levels' if knots else 'patterns'}")
    if dtype.kind != "f":
        value = level_of(total, knots, divisor, seen) << int(clamp(exponent, 0, 62)) if knots else total
        return (value & 1 if dtype.kind == "b" else value).astype(dtype)
    if knots:
        with np.errstate(over="ignore", under="ignore"):
            return np.ldexp(level_of(total, knots, divisor, seen).astype(np.float64), exponent).astype(dtype)
    bits = 8 * dtype.itemsize
    patterns = [value % 2**bits for value in total.ravel().tolist()]
    patterns = [value - 2 ** (bits - 1) if value >> bits - 1 else 2**bits - 1 - value for value in patterns]
    return np.array(patterns, f"u{dtype.itemsize}").view(dtype).reshape(total.shape)


def decode_block(data, out, models, seen):
    planes, shape, outer = len(out), out.shape[1:], Bytes(data)
    length = number(outer, 1, planes * (24 * math.prod(shape) + 65536))
    source = Bytes(inflated(outer.take(outer.left()), length))
    scales = [read_scale(source) for _ in range(planes)]
    totals = [np.full(shape, signed(source), np.int64) for _ in range(planes)]
    all_channels = 0
    for _ in range(number(source)):
        terms = []
        for _ in range(number(source, 1, 4)):
            gain, first = number(source), number(source)
            terms.append((gain, first, [signed(source) for _ in range(number(source, 1, planes - first))]))
        all_channels += len(terms)
        require(all_channels <= 12 * planes, "there are too many layers")
        channels = layer_channels(source.sized(), shape, len(terms), models, seen)
        for channel, (gain, first, weights) in enumerate(terms):
            seen.add("rotation" if len(weights) > 1 else "own layer")
            for place, weight in enumerate(weights):
                totals[first + place] += channels[..., channel] * np.int64(gain) * np.int64(weight)
    out[:] = [samples_of(total, *scale, out.dtype, seen) for total, scale in zip(totals, scales, strict=True)]
    if source.left():
        seen.add("exceptions")
        marks = np.frombuffer(source.take(-(-out.size // 8)), np.uint8)
        mask = np.unpackbits(marks)[: out.size].reshape(out.shape) == 1
        require(source.left() == mask.sum() * out.itemsize, "the exceptions do not match their mask")
        values = source.take(source.left())
        is_boolean = out.dtype.kind == "b"
        out[mask] = (
            np.frombuffer(values, np.uint8) & 1
            if is_boolean
            else np.frombuffer(values, out.dtype.newbyteorder("<"))
        )


def decode(data, models=(), seen=None):
    """A list of each series' axes and array. `seen` gathers the parts of the format that the file used."""
    seen, source = set() if seen is None else seen, Bytes(data)
    chunks = read_chunks(source)
    models, table = [*models, *([chunks["M"]] if "M" in chunks else [])], Bytes(chunks["Z"])
    struct.unpack("<d", table.take(8))
    table.sized()
    described, results, count = [read_series(table) for _ in range(number(table, 1))], [], 0
    for axes, shape, dtype, group, tile in described:
        others = [place for place, letter in enumerate(axes) if letter not in "YX"]
        order = [*others, axes.index("Y"), axes.index("X")]
        height, width = shape[order[-2]], shape[order[-1]]
        require(group * min(tile, height) * min(tile, width) <= 2**25, "the blocks are too large")
        planes = np.zeros((math.prod(shape[place] for place in others), height, width), dtype)
        for first in range(0, len(planes), group):
            for y in range(0, height, tile):
                for x in range(0, width, tile):
                    start, block = source.at, source.take(table.little(4) - 4)
                    source.checksum(start, count)
                    decode_block(
                        block, planes[first : first + group, y : y + tile, x : x + tile], models, seen
                    )
                    seen |= {name for name, is_so in (("groups", first), ("tiles", x and y)) if is_so}
                    count += 1
        results.append((axes, planes.reshape([shape[place] for place in order]).transpose(np.argsort(order))))
    require(source.left() == 0, "something follows the last block")
    seen |= {"several series"} if len(results) > 1 else set()
    return results


def _fields_at(file, order, directory):
    """By tag, the place of each field of a classic TIFF's directory."""
    places = range(
        directory + 2, directory + 2 + 12 * struct.unpack_from(order + "H", file, directory)[0], 12
    )
    return {struct.unpack_from(order + "H", file, place)[0]: place for place in places}


def fill_template(entry, arrays):
    """The TIFF of a `tiff.shell` or `tiff.strips` entry. Of the latter, it takes only pages of one strip."""
    line, _, rest = lzma.decompress(entry).partition(b"\n")
    template, rest, file = json.loads(line), Bytes(rest), bytearray()
    for start, length in [
        *sorted(span for spans in template["spans"] for span in spans),
        [template["size"], 0],
    ]:
        file += rest.take(start - len(file)) + bytes(length)
    order = template["order"]
    for number, array in enumerate(arrays):
        samples = Bytes(array.astype(array.dtype.newbyteorder(order)).tobytes())
        if "pages" not in template:
            for start, length in template["spans"][number]:
                file[start : start + length] = samples.take(length)
        for directory in (pages := template.get("pages", [[]] * len(arrays))[number]):
            fields, strip = _fields_at(file, order, directory), samples.take(array.nbytes // len(pages))
            for tag, value in {259: 1, 273: len(file), 279: len(strip)}.items():  # uncompressed, at the end
                struct.pack_into(order + "HII", file, fields[tag] + 2, 4, 1, value)
            file += strip
    return bytes(file)
