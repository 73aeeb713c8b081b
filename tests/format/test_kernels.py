"""The codec's kernels against plain twins. The whole decoder's twin is `reference_decoder.py`."""

import itertools

import numpy as np
import pytest
import reference_decoder
from codec_samples import lettered, photo, random_arrays

import patchcodec
from patchcodec import Model
from patchcodec.encoder.colour import measure_colour, to_planes
from patchcodec.encoder.search.nodes import start_search
from patchcodec.encoder.search.trellis import quantise, trace_back
from patchcodec.encoder.search.tuning import EFFORTS, TUNES, _cell_moments, choose_patches, steps_for
from patchcodec.encoder.search.writing import write_layer
from patchcodec.format import image as container
from patchcodec.format.decoder.colour import to_pixels
from patchcodec.format.decoder.patches import layer as patch_layer
from patchcodec.format.decoder.patches.fixed import log2_of_lanes
from patchcodec.format.decoder.patches.packing import pack, start_tile
from patchcodec.format.decoder.patches.tile import MARGIN, Node, blank_planes
from patchcodec.format.image import Colour, Header, Layers, Patches, Steps
from patchcodec.format.layout import NEXT_STATE
from patchcodec.format.model import default_model
from patchcodec.kernels.jit import kernel
from patchcodec.kernels.simd import load, store


def test_planes_are_the_principal_axes_of_the_colours():
    pixels = photo(96, 120)
    colour = measure_colour(pixels)
    axes = np.reshape(colour.axes, (3, 3)) / 128
    planes = to_planes(pixels, colour)
    inside = planes[:, MARGIN:-MARGIN, MARGIN:-MARGIN].transpose(1, 2, 0)
    np.testing.assert_allclose(
        inside, 8 * (pixels - np.array(colour.centre)) @ np.linalg.inv(axes).T, atol=0.51
    )
    np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=0.02)
    assert (np.diff(np.diff(inside, axis=0).var((0, 1))) < 0).all()
    np.testing.assert_array_equal(to_pixels(planes, colour, 96, 120, 8), pixels)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("span", [1, 255, 256, 40001, 65536])
def test_pixels_from_extreme_planes(channels, span):
    random = np.random.default_rng(span)
    planes = blank_planes(channels, 7, 21)
    planes[:] = random.choice([-8191, 8191, *random.integers(-900, 900, 6)], planes.shape)
    axes = random.choice([-128, 127, 3], (3, 3)) if channels == 3 else np.array([[128]])
    centre = random.integers(65536, size=channels)
    colour = Colour(tuple(centre.tolist()), (span,) * channels, tuple(axes.ravel().tolist()) * (channels > 1))
    mixed = planes[:, MARGIN : MARGIN + 7, MARGIN : MARGIN + 21].transpose(1, 2, 0) @ axes.T
    expected = np.clip(centre + ((span * mixed + (1 << 17)) >> 18), 0, 65535)
    np.testing.assert_array_equal(to_pixels(planes, colour, 7, 21, 16), expected)


@kernel
def _logarithms(values, out):
    for i in range(0, len(values), 8):
        store(out, i, log2_of_lanes(load(values, i, 8)))


def test_no_rounding_reaches_the_logarithms_of_lanes():
    edges = (np.arange(256, 512)[:, None] << np.arange(23)).ravel()  # where the nine leading bits change
    values = np.r_[1:257, edges - 1, edges, edges + 1, [2**31 - 1] * 8].astype(np.int32)
    found = np.empty_like(values)
    _logarithms(values, found)
    assert found.tolist() == [reference_decoder.log2(value) for value in values.tolist()]


def test_cell_moments():
    plane = np.random.default_rng(0).integers(-8191, 8192, (72, 96)).astype(np.int16)
    moments, cells = np.empty((2, 4, 8), np.float32), plane[24:48, 24:72].reshape(4, 6, 8, 6)
    _cell_moments(plane, *moments)
    np.testing.assert_allclose(moments, [cells.mean((1, 3)), cells.var((1, 3))], rtol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_the_trellis_finds_the_cheapest_indices(seed):
    """With rates that do not depend on the path, trying every sequence gives the answer."""
    random, price = np.random.default_rng(seed), 0.35
    arrays = random_arrays(random)
    arrays["12.memory"][:] = arrays["12.bias"][:] = 0
    chances = 0.6 ** np.arange(16) / (0.6 ** np.arange(16)).sum()
    arrays["magnitudes"][:] = np.diff(np.rint(chances.cumsum() * 32752), prepend=0)
    model, coefficients = Model.from_arrays(arrays, level=1), random.normal(0, 2, 5).clip(-7, 7)
    tile = start_tile(
        pack(model, True),
        steps_for(50, TUNES["psnr"], measure_colour(np.zeros((1, 1, 1), np.uint8))),
        12,
        12,
        None,
    )
    search = start_search(model, tile.planes, EFFORTS[4], price)
    search.scratch["coefficients"][:5] = coefficients
    bits, stop = -np.log2((arrays["magnitudes"][0] + 1.0) / 32768), 9001 / 32768

    def cost(magnitudes):
        total, state = -price * np.log2(stop), 0
        for i, magnitude in enumerate(magnitudes):
            amplitude = max(2 * magnitude - state % 2, 0)
            spent = bits[magnitude] + (magnitude > 0) - (i == 0 or magnitudes[i - 1] > 0) * np.log2(1 - stop)
            total += price * spent + amplitude * (amplitude - 2 * abs(coefficients[i]))
            state = NEXT_STATE[state][magnitude % 2]
        return total

    found, chosen = quantise(tile, search, Node(0, 1, 0, 0, 3584), 0, 5), np.zeros(5, np.int16)
    amplitudes = chosen[: trace_back(search, chosen)]
    sequences = (s for n in range(6) for s in itertools.product(range(5), repeat=n) if not s or s[-1])
    assert found == pytest.approx(cost(((np.abs(amplitudes) + 1) // 2).tolist()), abs=3e-3)
    # A state keeps one path, and the flag after a zero is free: that may cost it a flag's worth.
    assert found <= min(map(cost, sequences)) + price * -np.log2(1 - stop) + 3e-3
    assert (chosen * coefficients >= 0).all()


@pytest.mark.parametrize("pixels", [photo(61, 83), lettered(200, 301)[..., None]])
@pytest.mark.parametrize("tune", ["visual", "psnr"])
def test_the_decoder_arrives_at_what_the_search_saw(pixels, tune):
    colour, shape = measure_colour(pixels), pixels.shape[:2]
    steps, model = steps_for(55, TUNES[tune], colour), default_model()
    tile = choose_patches(model, to_planes(pixels, colour), shape, steps, TUNES[tune], EFFORTS[5])
    patches = Patches(model.id, colour, steps, 0)
    decoded = patch_layer.read(model, patches, write_layer(model, patches, tile, None), *shape)
    np.testing.assert_array_equal(decoded.planes, tile.planes)


@pytest.mark.parametrize("seed", range(24))
def test_models_that_overflow_decode_as_the_format_says(seed):
    """Their sums wrap around, their memories saturate and their values pass 16 bits."""
    random = np.random.default_rng(seed)
    model = Model.from_arrays(random_arrays(random, wild=True), level=1)
    (height, width), channels = random.integers(1, 49, 2).tolist(), int(random.choice([1, 3]))
    source = blank_planes(channels, height, width)
    source[:] = random.integers(-8191, 8192, source.shape) >> random.integers(8)
    steps = Steps(tuple(random.integers(2304, 4500, channels).tolist()), int(random.integers(128)), True)
    colour = Colour(
        (32768,) * channels, (4096,) * channels, (127, 0, 0, 0, 127, 0, 0, 0, 127) * (channels > 1)
    )
    patches = Patches(model.id, colour, steps, int("filter1.0" in model.arrays))
    tile = choose_patches(model, source, (height, width), steps, TUNES["visual"], EFFORTS[5])
    strengths = random.bytes(patch_layer.strength_bytes(patches))
    layer = strengths + write_layer(model, patches, tile, None)[len(strengths) :]
    data = container.write(Header(width, height, channels, 16, False, 48, patches=patches), [Layers(layer)])
    expected = reference_decoder.decode(data, [model.to_bytes()])
    np.testing.assert_array_equal(patchcodec.decode(data, model=model), expected)
