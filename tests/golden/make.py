"""Adds the golden files that are missing: `python tests/golden/make.py`.

A golden file stands for the files that users already have, so neither it nor its hash is ever rewritten,
however the encoder changes. The pictures are drawn here, or are crops of scikit-image's samples: astronaut
(NASA, public domain), and coffee (Rachel Michetti), chelsea (Stefan van der Walt) and camera (Lav Varshney),
all CC0.
"""

import hashlib
import json
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import patchcodec
from patchcodec.encoder import preview, source

HERE = Path(__file__).parent
HASHES, MODEL = HERE / "hashes.json", HERE / "trained.pcamodel"
METADATA = {"note": b"a golden file", "größe": bytes(range(32)), "empty": b""}
SMALL_TILE = 48


def digest(pixels):
    """The SHA-256 of an array's shape, dtype and little-endian samples."""
    samples = pixels.astype(pixels.dtype.newbyteorder("<")).tobytes()
    return hashlib.sha256(f"{pixels.shape} {pixels.dtype.name}\n".encode() + samples).hexdigest()


def with_alpha(pixels):
    y, x = np.indices(pixels.shape[:2])
    opacity = np.clip(1.5 - np.hypot(y - y.mean(), x - x.mean()) / 16, 0, 1)
    return np.dstack([pixels, (opacity * np.iinfo(pixels.dtype).max).astype(pixels.dtype)])


def deepened(pixels, gain, offset=0):
    """In 16 bits, with noise in the new low bits."""
    return (
        pixels.astype(int) * gain + offset + np.random.default_rng(0).integers(gain, size=pixels.shape)
    ).astype(np.uint16)


def sensor_frame(pixels):
    """A 12-bit range above a black level, and one hot pixel."""
    frame = deepened(pixels, 16, 1000)
    frame[11, 17] = 65535
    return frame


def text_page():
    page = Image.new("RGB", (200, 130), (250, 244, 225))
    for line in range(8):
        words = "patch by patch, axis by axis" if line % 3 else "axis by axis, patch by patch"
        ink = (170, 20, 30) if line % 2 else (10, 40, 150)
        ImageDraw.Draw(page).text((3 + line % 4 * 5, 2 + 15 * line), words, ink, ImageFont.load_default(14))
    return np.array(page)


def beside_a_chart(pixels):
    """With flat colours in two of its small tiles, which are cheaper to store exactly."""
    mixed = pixels.copy()
    y, x = np.indices((SMALL_TILE, SMALL_TILE))
    chart = np.where((x // 5 + y // 7)[..., None] % 2, (255, 0, 40), (0, 90, 255))
    mixed[:SMALL_TILE, SMALL_TILE : 2 * SMALL_TILE] = chart
    mixed[SMALL_TILE : 2 * SMALL_TILE, :SMALL_TILE] = chart[::-1]
    return mixed


def far_apart(pixels):
    """The same small picture twice, 300 rows apart on a flat page."""
    page = np.full((360, 72), 255, np.uint8)
    page[5:53, 7:55] = page[305:353, 14:62] = pixels[:48, :48]
    return page


def cut_to_a_wedge(pixels, fill):
    framed = pixels.copy()
    framed[np.add(*np.indices(pixels.shape[:2])) < 0.6 * len(pixels)] = fill
    return framed


def negative(pixels):
    return (np.array([0.8, 0.4, 0.22]) * 65535 * ((pixels / 255) ** 2.2 / 0.004 + 1) ** -0.55).astype(
        np.uint16
    )


def mosaic(pixels):
    """What a sensor under a Bayer filter counts."""
    light = (pixels / 255) ** 2.2 * [1500, 3000, 1800]
    y, x = np.indices(pixels.shape[:2])
    return (np.random.default_rng(0).poisson(light[y, x, y % 2 + x % 2]) + 256).astype(np.uint16)


def train():
    crops = [data.astronaut()[y : y + 48, x : x + 48] for y, x in ((80, 180), (80, 225), (125, 200))]
    return patchcodec.train(crops, threads=1)


def cases(model):
    """By name: the pixels, and the options. Names that start with `tiles` get small tiles."""
    face, cup = data.astronaut()[70:, 170:], data.coffee()[130:, 200:]
    cat, man = data.chelsea()[80:, 130:], data.camera()[120:, 220:]
    ramp = np.add.outer(3 * np.arange(40), 2 * np.arange(50)).astype(np.uint8)
    page = text_page()
    return {
        "grey-1x1": (man[:1, :1], {}),
        "rgb-1x1": (face[:1, :1], {}),
        "grey-one-row": (man[40:41, :131], {"quality": 10}),
        "rgb-one-column": (cat[:101, 40:41], {"quality": 10}),
        "grey": (man[:61, :75], {}),
        "grey-axis": (man[:31, :37, None], {"tune": "psnr", "effort": 6}),
        "grey-alpha": (with_alpha(man[:37, :43]), {}),
        "rgb-effort-1": (face[:67, :83], {"effort": 1}),
        "rgb-effort-4": (cup[:77, :95], {"effort": 4}),
        "rgb-effort-6": (cat[:59, :71], {"effort": 6, "tune": "psnr"}),
        "rgb-effort-9": (face[:53, :64], {"effort": 9}),
        "rgb-quality-0": (face[:121, :127], {"quality": 0}),
        "rgb-quality-100": (face[20:61, 10:57], {"quality": 100}),
        "grey-quality-100": (man[:49, :49], {"quality": 100, "tune": "psnr"}),
        "rgba": (with_alpha(cat[:41, :47]), {}),
        "rgb-metadata": (cup[:25, :29], {"metadata": METADATA}),
        "grey16-hot-pixel": (sensor_frame(man[:47, :55]), {"tune": "psnr"}),
        "grey16-alpha": (with_alpha(deepened(man[:29, :31], 256)), {}),
        "rgb16": (deepened(face[:43, :50], 256), {}),
        "rgba16": (with_alpha(deepened(cup[:26, :35], 256)), {"quality": 90}),
        "grey-components": (man[:50, :70], {"components": 6}),
        "rgb-components": (face[:50, :62], {"components": 4, "quality": 95}),
        "grey-lossless": (man[:33, :39], {"lossless": True}),
        "rgb-lossless": (cat[:23, :27], {"lossless": True}),
        "rgba-lossless-text": (with_alpha(page[:40, :60]), {"lossless": True}),
        "rgb16-lossless": (deepened(cup[:15, :19], 256), {"lossless": True}),
        "rgb-max-error": (face[:45, :51], {"max_error": 6}),
        "grey-max-error": (man[:45, :51], {"max_error": 1}),
        "grey-max-error-ramp": (ramp, {"max_error": 3}),
        "grey16-max-error": (sensor_frame(man[:35, :41]), {"max_error": 40}),
        "rgb-text": (page, {"quality": 30}),
        "grey-text": (page[..., 1], {"quality": 20, "effort": 6}),
        "grey-far-copy": (far_apart(man[20:]), {"quality": 40}),
        "rgb-trained": (face[:60, :66], {"model": model}),
        "tiles-rgb": (face[:101, :107], {"quality": 50}),
        "tiles-grey-effort-9": (man[:99, :110], {"quality": 50, "effort": 9}),
        "tiles-rgba": (with_alpha(cat[:70, :75]), {"quality": 40, "effort": 6}),
        "tiles-beside-exact": (beside_a_chart(cat[:110, :115]), {"quality": 50, "effort": 9}),
        "grey16-measurement": (sensor_frame(man[:47, :55]), {}),
        "rgb16-negative": (negative(face[:43, :50]), {}),
        "grey16-nodata-top": (
            cut_to_a_wedge(deepened(man[:45, :51], 16), 65535),
            {"nodata": 65535, "max_error": 90},
        ),
        "tiles-rgb-nodata": (cut_to_a_wedge(face[230:, :][:101, :107], 0), {"nodata": 0, "quality": 30}),
        "tiles-rgb-fill": (cut_to_a_wedge(cat[:130, :135], (0, 255, 30)), {"quality": 60}),
        "tiles-mosaic": (mosaic(face[:59, :71]), {}),
        "rgb-preview": (np.tile(cat[:80, :90], (2, 2, 1)), {"quality": 20}),
    }


def main():
    hashes = json.loads(HASHES.read_text()) if HASHES.exists() else {}
    if not MODEL.exists():
        train().save(MODEL)
    model = patchcodec.Model.load(MODEL)
    for name, (pixels, options) in cases(model).items():
        path = HERE / f"{name}.pca"
        if path.exists() or path.name in hashes:
            continue
        with (
            mock.patch.object(
                source, "TILE_SIZE", SMALL_TILE if name.startswith("tiles") else source.TILE_SIZE
            ),
            mock.patch.multiple(
                preview, LEAST_PIXELS=20_000 if "preview" in name else 2**21, SHARE=0.2, _SIDE=32
            ),
        ):
            file = patchcodec.encode(pixels, threads=1, **options)
        hashes[path.name] = digest(patchcodec.decode(file, model=model))
        path.write_bytes(file)
        HASHES.write_text(json.dumps(hashes, indent=2, sort_keys=True) + "\n")
        print(f"{path.name}: {len(file)} bytes")


if __name__ == "__main__":
    main()
