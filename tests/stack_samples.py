"""Made-up stacks, and damaged ones for the fuzzer."""

import contextlib
import functools
import hashlib
import io
from unittest import mock

import imagecodecs
import numpy as np
from codec_samples import astronaut

import patchcodec
from patchcodec import planes
from patchcodec.format import stack as container
from patchcodec.format.chunks import Reader, head_of, numbers, seal


def scenes(count, height, width):
    """Different pieces of a photo, from 0 to 1."""
    grey = astronaut()[..., 1] / 255
    corners = np.random.default_rng(count).integers(0, 512 - max(height, width), (count, 2))
    return np.stack([grey[y : y + height, x : x + width] for y, x in corners])


def cube(bands=24, height=48, width=48):
    """Three materials, each with a smooth spectrum, from 0 to 1."""
    spectra = 0.5 + 0.5 * np.sin(np.linspace(0, 1, bands)[:, None] * [3, 7, 11] + [0, 1, 2])
    return np.tensordot(spectra, scenes(3, height, width), 1) / 3


def noise(sigma, shape, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


def measured(clean, gain=4000, sigma=10, dtype=np.uint16):
    return np.rint(200 + gain * clean + noise(sigma, clean.shape)).astype(dtype)


def rms(a, b):
    return np.sqrt(np.mean(np.square(a.astype(float) - b)))


def digest(array):
    """The SHA-256 of an array's shape, dtype and little-endian samples, as for the golden images."""
    samples = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return hashlib.sha256(f"{array.shape} {array.dtype.name}\n".encode() + samples).hexdigest()


@contextlib.contextmanager
def small_blocks(group=4, tile=24):
    """Stacks are cut as large ones are."""
    sizes = {"USUAL_GROUP": group, "LARGEST_GROUP": group, "TILE_SIZES": (tile,)}
    with mock.patch.multiple(planes, **sizes):
        yield


@functools.cache
def fuzz_originals():
    """Small stacks with every part of the format."""
    small = cube(6, 14, 26)
    holes = (small + noise(0.01, small.shape)).astype(np.float32)
    holes[:, 3:5, 4:9] = np.nan
    photons = np.random.default_rng(0).poisson(3000 * cube(4, 24, 48) ** 3).astype(np.uint16)
    with small_blocks():
        return [
            patchcodec.encode(measured(small), axes="CYX", psnr=40),
            patchcodec.encode(measured(small, dtype=np.int32).T, axes="XYT", max_error=3),
            patchcodec.encode(holes, axes="ZYX", max_error=0.02),
            patchcodec.encode(holes[0].astype(np.float64), lossless=True),
            patchcodec.encode(photons, axes="TYX", noise_error=0.5),
            patchcodec.encode(small > 0.2, axes="IYX"),
        ]


def _damaged_block(block, scramble, random):
    """Mostly in its tables, which come first, since the layers have checksums of their own."""
    reader = Reader(block)
    reader.number("length")
    content = imagecodecs.zstd_decode(block[reader.at :])
    cut = random.choice([40, 120, len(content)])
    content = scramble(content[:cut], random) + content[cut:]
    return numbers(len(content)) + imagecodecs.zstd_encode(content, level=1)


def damaged_stack(random, scramble):
    """A stack whose header or one block went through `scramble(bytes, random)`, with sound checksums."""
    data = fuzz_originals()[random.integers(len(fuzz_originals()))]
    file = container.File(data)
    if random.random() < 0.25:
        head = head_of(io.BytesIO(data))
        chunk = scramble(bytes(head.chunks[container.STACK]), random)
        return container.write_head({container.STACK: chunk or b"\0"}) + data[head.size :]
    series = file.header.series[0]
    blocks = [bytes(file.block(0, *place)) for place in np.ndindex(series.groups, series.tiles)]
    chosen = random.integers(len(blocks))
    blocks[chosen] = _damaged_block(blocks[chosen], scramble, random)
    sealed = [seal(block, number) for number, block in enumerate(blocks)]
    return container.head_bytes(file.header, list(map(len, sealed))) + b"".join(sealed)


def fuzz_case(random, scramble):
    """Raises a PatchcodecError, or nothing."""
    data = damaged_stack(random, scramble)
    patchcodec.decode(data, threads=1, max_pixels=40_000, salvage=bool(random.integers(2)))
    patchcodec.decode(data, threads=1, max_pixels=40_000, region=(1, 2, 3, 4), fit=2)
    patchcodec.info(data)
