"""Pictures and models for the codec's tests."""

import functools

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

astronaut = functools.cache(data.astronaut)


def photo(height, width):
    """A piece of a photo, mirrored as often as it takes."""
    piece = astronaut()[60 : 60 + height, 150 : 150 + width]
    return np.pad(piece, ((0, height - piece.shape[0]), (0, width - piece.shape[1]), (0, 0)), "symmetric")


@functools.cache
def _page():
    image, random = Image.new("L", (400, 300), 250), np.random.default_rng(0)
    words = random.choice(["patch", "codec", "basis", "of", "the", "eigen", "tile"], (20, 14))
    for line, text in enumerate(words):
        ImageDraw.Draw(image).text((2, 18 * line + 12), "  ".join(text), 20, ImageFont.load_default(13))
    return np.asarray(image)


def lettered(height, width):
    return _page()[:height, :width]


def psnr(a, b, peak=255):
    return 10 * np.log10(peak**2 / max(np.mean((a.astype(float) - b) ** 2), 1e-12))


def random_arrays(random, wild=False):
    """The arrays of a tiny model with every part. A `wild` one has odd shapes, and weights that overflow."""

    def noise(*shape):
        return random.integers(-spread, spread, shape).astype(np.int16)

    def count(usual, most):
        return int(random.integers(most + 1)) if wild else usual

    spread = int(random.choice([10, 500, 32767])) if wild else 200
    arrays = {"magnitudes": np.full((384, 16), 2047, np.int16), "stops": np.full(64, 9000, np.int16)}
    arrays["pace"] = np.array([1 + count(5, 14)], np.int16)
    first = count(0, 2)
    for size in (24, 12, 6)[first : first + 1 + count(2, 2)]:
        area, context, stored = size * size, 9 + 9 * size, 1 + count(0, 9 if size < 24 else 0)
        classes, kept, rank = stored * (1 + count(1, 1)), count(5, 36), count(2, 20)
        for prefix, inputs in ((f"search.{size}", context + area), (size, context)):
            looks, hidden = 16 * count(0, 1), count(3, 20)
            arrays[f"{prefix}.look"], arrays[f"{prefix}.hidden"] = (
                noise(looks, inputs),
                noise(hidden, looks + 24),
            )
            arrays[f"{prefix}.choice"] = noise(classes + 1, hidden)
        arrays |= {
            f"{size}.start": noise(classes, 16, hidden),
            f"{size}.reduce": noise(stored, rank, context),
            f"{size}.expand": noise(stored, area, rank),
            f"{size}.basis": noise(stored, kept, area),
            f"{size}.coarseness": noise(stored, kept),
            f"{size}.memory": noise(stored, kept + 1, 3, 16),
            f"{size}.bias": noise(stored, kept + 1, 2),
            f"search.{size}.tail": noise(stored, kept + 1),
        }
        if count(0, 1):
            arrays[f"{size}.mean"] = noise(3, area)
    inputs = 18
    for layer in range(count(2, 4)):
        side, outputs = 1 + 2 * count(1, 1), 16 + 16 * count(0, 1)
        arrays[f"filter1.{layer}"], inputs = noise(outputs, side, side, inputs), outputs
    return arrays
