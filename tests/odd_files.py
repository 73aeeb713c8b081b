"""Makes odd but valid TIFF, PNG, GIF and BMP files with several writers, archives and restores them.

    python tests/odd_files.py CASES [FIRST SEED]

What comes back is compared with its original by tifffile and Pillow, and by reading PNG's chunks. None of the
package's code takes part in that. The seeds of files that lost anything are printed.
"""

import collections
import contextlib
import io
import json
import logging
import struct
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from click.testing import CliRunner
from PIL import Image, ImageSequence
from sample_files import WIDE_PROFILE, XMP, camera_exif, photo, png_chunk, saved

from patchcodec.cli import main

TYPES = ["u1", "u1", "u1", "u2", "u2", "u4", "i1", "i2", "i4", "f2", "f4", "f4", "f8", "?"]
# These say where and how samples are packed, or point at other directories, which are compared themselves.
LAYOUT_FIELDS = {259, 266, 273, 279, 317, 324, 325, 330, 347, 530}
PER_RUN = 250


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def sometimes(random, **options):
    return {name: value for name, value in options.items() if random.random() < 0.25}


def samples(random, channels=1, dtype="u1", size=None):
    """Mostly large and smooth enough for coding them to be smaller than keeping the file."""
    height, width = size or random.integers(1, pick(random, 6, 70, 70, 70), 2)
    pixels = np.resize(photo(height, width, 4, seed=random.integers(99)).T, (channels, width, height)).T
    pixels = pixels // pick(random, 1, 1, 2, 40)
    if (dtype := np.dtype(dtype)).kind == "b":
        pixels = pixels > pixels.mean()
    elif dtype.kind == "f":
        pixels = (pixels * pick(random, 1, 1 / 255, -0.37)).astype(dtype)
        pixels[random.random(pixels.shape) < 0.02] = pick(random, np.nan, np.inf, -0.0, 0.5)
    else:
        pixels = (pixels.astype(np.int64) * pick(random, 1, 1, 2 ** (8 * dtype.itemsize - 8))).astype(dtype)
    return np.ascontiguousarray(pixels[..., 0] if channels == 1 else pixels)


def tiff_page(random):
    """Samples, and tifffile's options for them."""
    dtype, channels = np.dtype(pick(random, *TYPES)), pick(random, 1, 1, 1, 2, 3, 3, 4, 5)
    channels = 1 if dtype.kind == "b" else channels
    pixels = samples(random, channels, dtype)
    looks = {1: ["miniswhite"], 3: ["rgb", "rgb", "cielab"], 4: ["rgb", "separated"]}.get(channels, [])
    options = {"photometric": pick(random, "minisblack", *looks)}
    if channels == 1 and dtype == "u1" and random.random() < 0.4:
        colours = random.integers(0, 2**16, (3, 256), np.uint16) // pick(random, 1, 256, 2**14)
        options = {"photometric": "palette", "colormap": colours}
    if extras := channels - {"rgb": 3, "cielab": 3, "separated": 4}.get(options["photometric"], 1):
        options["extrasamples"] = [pick(random, 0, 1, 2), *[0] * (extras - 1)]
    if channels > 1:
        options["planarconfig"] = pick(random, "contig", "contig", "separate")
        pixels = np.moveaxis(pixels, 2, 0) if options["planarconfig"] == "separate" else pixels
    options["compression"] = pick(random, None, None, "zlib", "lzw", "packbits", "zstd", "lzma")
    if options["compression"] in ("zlib", "lzw") and dtype.kind != "b":
        options |= sometimes(random, predictor=True)
    elif not options["compression"] and dtype.kind == "u" and channels == 1 and random.random() < 0.1:
        options["bitspersample"] = bits = 8 * dtype.itemsize - pick(random, 4, 2)
        pixels = pixels & dtype.type(2**bits - 1)
    fields = sometimes(
        random,
        orientation=(274, "H", 1, random.integers(1, 9)),
        nodata=(42113, "s", 0, pick(random, "0", "nan", "255", "-9999")),
        scale=(33550, "d", 3, (0.5, 0.5, 0)),
        private=(65001, pick(random, "B", "H", "Q"), 3, (1, 2, 3)),
        name=(285, "s", 0, f"page {random.integers(99)}"),
        xmp=(700, "B", len(XMP), XMP),
        white=(281, "H", 1, pick(random, 100, 255, 4095)),
    )
    options |= sometimes(random, tile=(16, 32), rowsperstrip=5, resolution=(7.5, 300), description="\tnotes ")
    options |= sometimes(random, subfiletype=pick(random, 0, 1, 2))
    return pixels, options | {"extratags": [(*field, pick(random, True, False)) for field in fields.values()]}


def by_tifffile(random):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, bigtiff=random.random() < 0.2, byteorder=pick(random, "<", ">")) as writer:
        for _ in range(pick(random, 1, 1, 1, 2, 3)):
            pixels, options = tiff_page(random)
            if random.random() < 0.3:
                pixels = np.stack([np.roll(pixels, shift) for shift in range(random.integers(2, 5))])
            options["metadata"], has_level = pick(random, None, {}), random.random() < 0.15
            writer.write(pixels, subifds=int(has_level) or None, **options)
            if has_level:
                writer.write(np.flip(pixels), **options | {"subfiletype": 1, "description": None})
    return file.getvalue(), ".tif"


def as_hyperstack(random):
    planes = samples(random, 6, pick(random, "u1", "u2", "f4"))
    file, kind = io.BytesIO(), pick(random, "imagej", "ome")
    options = sometimes(random, compression="zlib", resolution=(3, 3))
    if kind == "imagej" and "compression" not in options:
        options |= sometimes(random, truncate=True)
    stack = np.moveaxis(planes, 2, 0).reshape(3, 2, *planes.shape[:2])
    options |= {kind: True, "photometric": "minisblack", "metadata": {"axes": pick(random, "ZCYX", "TZYX")}}
    tifffile.imwrite(file, stack, **options)
    return file.getvalue(), ".ome.tif" if kind == "ome" else ".tif"


def pillow_image(random, mode, size=None):
    channels, dtype = len(mode) if mode.isalpha() else 1, {"I;16": "u2", "I": "i4", "F": "f4", "1": "?"}
    pixels = samples(random, channels, dtype.get(mode, "u1"), size)
    if mode in dtype:
        return Image.fromarray(pixels)
    image = Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
    if mode == "P":
        ramp = np.arange(256, dtype=np.uint8).repeat(3)
        image.putpalette(pick(random, ramp, ramp[::-1], ramp // 64, random.permutation(ramp)).tobytes())
    return image


def by_pillow(random):
    kind, suffix, modes = pick(
        random,
        ("PNG", ".png", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"]),
        ("GIF", ".gif", ["1", "L", "P"]),
        ("BMP", ".bmp", ["1", "L", "P", "RGB", "RGBA"]),
        ("TIFF", ".tiff", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16", "I", "F"]),
    )
    image = pillow_image(random, mode := pick(random, *modes))
    options = sometimes(random, dpi=(72, 300.5), comment=b"a remark", interlace=True, optimize=True)
    if kind in ("PNG", "TIFF"):
        options |= sometimes(
            random, exif=camera_exif(pick(random, 1, 1, 6)).tobytes(), icc_profile=WIDE_PROFILE
        )
    if kind == "TIFF" and "exif" not in options:
        options["compression"] = "group4" if mode == "1" else pick(random, "raw", "tiff_lzw", "packbits")
    if kind in ("PNG", "GIF") and mode in ("L", "P", "I;16"):
        options |= sometimes(random, transparency=image.getpixel((0, 0)))
    if kind != "BMP" and "transparency" not in options and random.random() < 0.15:
        options |= {"save_all": True, "append_images": [pillow_image(random, mode, image.size[::-1])]}
    return saved(image, kind, **options), suffix


def by_opencv(random):
    suffix, dtype = pick(
        random, (".png", "u1"), (".png", "u2"), (".bmp", "u1"), (".tif", "u2"), (".tif", "f4")
    )
    return cv2.imencode(suffix, samples(random, pick(random, 1, 3, 4), dtype))[1].tobytes(), suffix


def png_by_hand(random):
    """With the depths and chunks that the libraries do not write."""
    kind, channels, depths = pick(
        random, (0, 1, (1, 2, 4, 8, 16)), (2, 3, (8, 16)), (3, 1, (2, 4, 8)), (4, 2, (8, 16)), (6, 4, (8, 16))
    )
    depth = pick(random, *depths)
    pixels = np.atleast_3d(
        samples(random, channels, "u2") % 2**depth if depth < 16 else samples(random, channels, "u2")
    )
    bits = np.unpackbits(pixels.astype(">u2")[..., None].view(np.uint8), axis=-1)[..., -depth:]
    rows = np.pad(np.packbits(bits.reshape(len(pixels), -1), axis=1), [(0, 0), (1, 0)])
    before = sometimes(
        random,
        gAMA=struct.pack(">I", pick(random, 45455, 100000)),
        sBIT=bytes([max(depth - 3, 1)] * (3 if kind == 3 else channels)),
        pHYs=struct.pack(">IIB", 1000, 2000, random.integers(2)),
        prVt=b"private",
    )
    if kind == 3:
        before |= {"PLTE": random.bytes(3 * 2**depth)} | sometimes(random, tRNS=random.bytes(3), bKGD=b"\1")
    elif kind < 3:
        before |= sometimes(random, tRNS=pixels[0, 0].astype(">u2").tobytes(), bKGD=bytes(2 * channels))
    after = sometimes(
        random, tEXt=b"Title\0caf\xe9", tIME=b"\x07\xe4\1\2\3\4\5", zTXt=b"Key\0\0" + zlib.compress(b"x")
    )
    header = struct.pack(">IIBB3x", pixels.shape[1], len(pixels), depth, kind)
    chunks = {"IHDR": header, **before, "IDAT": zlib.compress(rows.tobytes(), 0), **after, "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        png_chunk(name.encode(), body) for name, body in chunks.items()
    ), ".png"


def odd_file(seed):
    """Its bytes, its suffix, and what was appended to it."""
    random = np.random.default_rng(seed)
    writer = pick(
        random, by_tifffile, by_tifffile, as_hyperstack, by_pillow, by_pillow, by_opencv, png_by_hand
    )
    data, suffix = writer(random)
    tail = b"appended" + random.bytes(20) if random.random() < 0.1 else b""
    return data + tail, suffix, tail


def exactly(array):
    return array.shape, array.dtype.name, array.tobytes()


def tiff_contents(data):
    def page_contents(page):
        fields = {
            tag.code: repr(np.asarray(tag.value).tolist())
            for tag in page.tags
            if tag.code not in LAYOUT_FIELDS
        }
        return exactly(page.asarray()), fields, [page_contents(below) for below in page.pages or ()]

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages = [page_contents(page.aspage()) for page in file.pages]
        return pages, [exactly(file.asarray())] if file.is_imagej else []


def png_chunks(data):
    """But for those that hold the samples. Text counts by what it says, however it is packed."""
    at, chunks = 8, []
    while data[at + 4 : at + 8] != b"IEND":
        length, name = struct.unpack_from(">I4s", data, at)
        if name not in (b"IDAT", b"tEXt", b"zTXt", b"iTXt", b"iCCP"):
            chunks.append((name, data[at + 8 : at + 8 + length - (name == b"IHDR")]))  # less the interlacing
        at += length + 12
    return sorted(chunks)


def pillow_contents(data):
    frames = []
    for frame in ImageSequence.Iterator(Image.open(io.BytesIO(data))):
        frame.load()
        facts = {name: value for name, value in frame.info.items() if name not in ("version", "compression")}
        frames.append((frame.mode, exactly(np.asarray(frame)), frame.getpalette(), facts))
    # Pillow reads only 8 bits of a colour sample, and no alpha from most BMP files.
    if data.startswith(b"\x89PNG"):
        return frames, png_chunks(data), exactly(imagecodecs.png_decode(data))
    return frames, exactly(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED))


def is_whole(original, restored, suffix, tail):
    contents = tiff_contents if ".tif" in suffix else pillow_contents
    return restored == original or (tail in restored and contents(restored) == contents(original))


def _statuses(*arguments):
    result = CliRunner().invoke(main, [*arguments, "--json"], catch_exceptions=False)
    return [json.loads(line) for line in result.stdout.splitlines()]


def round_trip(seeds):
    """How many files came back in which way, and the names of those with any fault."""
    files = {f"{seed}{made[1]}": made for seed in seeds for made in [odd_file(seed)]}
    outcomes, faults = collections.Counter(), []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("originals").mkdir()
        for name, (data, _, _) in files.items():
            Path("originals", name).write_bytes(data)
        encoded = _statuses("encode", "originals", "-o", "archive", "--lossless", "--copy-rest")
        outcomes.update(f"encode: {record['status']}" for record in encoded)
        verdicts = _statuses("verify", "archive", "--against", "originals")
        faults += [str(record) for record in verdicts if record["status"] != "sound"]
        _statuses("decode", "archive", "-o", "restored", "--format", "original")
        for name, (data, suffix, tail) in files.items():
            restored = path.read_bytes() if (path := Path("restored", name)).exists() else None
            outcomes["the same bytes" if restored == data else "written anew"] += 1
            if restored is None or not is_whole(data, restored, suffix, tail):
                faults.append(name)
    return outcomes, faults


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    cases, first = [*map(int, sys.argv[1:]), 0][:2]
    total, failed = collections.Counter(), False
    for start in range(first, first + cases, PER_RUN):
        outcomes, faults = round_trip(range(start, min(start + PER_RUN, first + cases)))
        total, failed = total + outcomes, failed or bool(faults)
        for fault in faults:
            print(fault, flush=True)
    print(json.dumps(total))
    sys.exit(failed)
