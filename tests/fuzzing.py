"""Damages files and models, with their checksums repaired so that the damage reaches the kernels.

    NUMBA_BOUNDSCHECK=1 python tests/fuzzing.py CASES [SEED]

Any outcome but pixels or a PatchcodecError ends the run with the case's seed.
"""

import collections
import dataclasses
import faulthandler
import json
import logging
import sys
import zlib
from pathlib import Path

import fuzzing_kept
import imagecodecs
import numpy as np
import stack_samples
from codec_samples import lettered, photo, random_arrays

import patchcodec
from patchcodec.encoder import source
from patchcodec.format import image as container
from patchcodec.format.chunks import Reader, sized
from patchcodec.format.decoder.tiles import patch_map

GOLDEN = Path(__file__).parent / "golden"
ADDITIONS = ("rgb16-negative", "grey16-nodata-top", "tiles-rgb-nodata", "tiles-mosaic", "rgb-preview")
MOST_PIXELS = 40_000
SECONDS_PER_CASE = 60  # the first ones compile


def originals():
    """Small files of every kind. Those with the tiny model reach every tool at little cost."""
    source.TILE_SIZE = 48
    model = patchcodec.Model.from_arrays(random_arrays(np.random.default_rng(0)), level=1)
    colour, deep = photo(55, 61), photo(30, 50)[..., 0].astype(np.uint16) * 9
    deep[3, 4] = 65535
    files = [
        patchcodec.encode(colour, 50, metadata={"name": b"value" * 9}),
        patchcodec.encode(colour[:20, :31, 0], 100, tune="psnr"),
        patchcodec.encode(colour[:13, :30], effort=6),
        patchcodec.encode(lettered(48, 48), 0),
        patchcodec.encode(lettered(48, 96), components=9),
        patchcodec.encode(np.dstack([colour, lettered(55, 61)]), max_error=3),
        patchcodec.encode(lettered(20, 50), lossless=True),
        patchcodec.encode(deep),
        patchcodec.encode(colour, 20, model=model),
        *((GOLDEN / f"{name}.pca").read_bytes() for name in ADDITIONS),
        patchcodec.encode(colour[:30, :30, 1], 20, model=model, embed_model=True),
    ]
    return files, model


def scramble(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 8])):
        at, way = random.integers(len(data) + 1), random.integers(6)
        if way == 0:
            del data[at : at + random.integers(1, 9)]
        elif way == 1:
            data[at:at] = random.bytes(random.integers(1, 9))
        elif way == 2:
            data[at:] = random.bytes(len(data) - at)
        else:
            data[at : at + 1] = [random.choice([0, 1, 127, 128, 255, random.integers(256)])]
    return bytes(data)


def sealed(body):
    return body + zlib.crc32(body).to_bytes(4, "little")


def damaged_header(data, random):
    reader = Reader(data[5:])
    chunks = scramble(reader.sized(), random)
    return sealed(data[:5] + sized(chunks)) + data[5 + reader.at + 4 :]


def damaged_tile(data, random):
    file = container.File(data)
    tiles = [file.layers(number) for number in range(len(file.entries))]
    number = random.integers(len(tiles))
    name = random.choice(
        [name for name in ("patches", "stored", "alpha", "mask") if getattr(tiles[number], name)]
    )
    if file.preview and random.random() < 0.5:
        spoil = damaged_header if random.random() < 0.5 else damaged_tile
        extras = {container.PREVIEW: spoil(bytes(file.preview), random)}
        return container.write(dataclasses.replace(file.header, extras=extras), tiles)
    tiles[number] = tiles[number]._replace(**{name: scramble(getattr(tiles[number], name), random)})
    return container.write(file.header, tiles)


def damaged_model(model, random):
    arrays = {name: array.copy() for name, array in {**model.arrays, **model.search_arrays}.items()}
    name, way = random.choice(list(arrays)), random.integers(6)
    if way == 0:
        return patchcodec.Model.from_bytes(sealed(scramble(model.to_bytes()[:-4], random)))
    if way == 1:
        shapes = json.dumps({name: array.shape for name, array in arrays.items()}).encode()
        part = imagecodecs.zstd_encode(scramble(shapes, random) + b"\n" + bytes(100_000), level=1)
        return patchcodec.Model.from_bytes(
            sealed(model.to_bytes()[:11] + len(part).to_bytes(4, "little") + part)
        )
    if way == 2:
        shape = [
            max(length + random.integers(-1, 2) * (random.random() < 0.4), 0) for length in arrays[name].shape
        ]
        arrays[name] = np.resize(arrays[name], shape[: random.choice([0, 1, 9, 9, 9])])
    elif way == 3:
        del arrays[name]
    elif way == 4:
        arrays[name] = random.choice([-32768, 32767, 0], arrays[name].shape).astype(np.int16)
    else:
        arrays = random_arrays(random, wild=True)
    return patchcodec.Model.from_arrays(arrays, level=1)


def run_case(files, model, random):
    if (family := random.random()) < 0.1:
        return fuzzing_kept.run_case(random, scramble, MOST_PIXELS)
    if family < 0.3:
        return stack_samples.fuzz_case(random, scramble)
    return run_image_case(files, model, random)


def run_image_case(files, model, random):
    data, kind = files[random.integers(len(files))], random.random()
    if kind < 0.88:
        data = damaged_header(data, random) if kind < 0.35 else damaged_tile(data, random)
        ways = {"fit": 20} if random.random() < 0.2 else {}
        if random.random() < 0.1:
            data, ways["salvage"] = data[: random.integers(len(data) // 2, len(data))], True
        patchcodec.decode(data, model=model, threads=1, max_pixels=MOST_PIXELS, **ways)
        patchcodec.info(data, salvage=True)
        patch_map(data, model)
        return
    # Whatever a model that loads holds, what is encoded with it must decode, and keep its bound.
    model, pixels = (
        damaged_model(model, random),
        (photo if kind < 0.95 else lettered)(*random.integers(1, 40, 2)),
    )
    bound = 40 if random.random() < 0.1 else None
    data = patchcodec.encode(
        pixels, None if bound else random.integers(60), 1, max_error=bound, model=model, threads=1
    )
    try:
        decoded = patchcodec.decode(data, model=model, threads=1)
    except patchcodec.PatchcodecError as error:
        raise AssertionError("a file that was just encoded does not decode") from error
    assert not bound or np.abs(decoded.astype(int) - pixels).max() <= bound


def main(cases, seed=0):
    files, model = originals()
    outcomes = collections.Counter()
    for case in range(cases):
        faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)
        try:
            run_case(files, model, np.random.default_rng([seed, case]))
            outcomes["decoded"] += 1
        except patchcodec.PatchcodecError:
            outcomes["refused"] += 1
        except BaseException as error:
            error.add_note(f"seed {seed}, case {case}")
            raise
    faulthandler.cancel_dump_traceback_later()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    faulthandler.enable()
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    main(*map(int, sys.argv[1:]))
