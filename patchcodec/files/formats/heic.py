"""HEIC, through the `heic` extra."""

import io
from types import ModuleType
from typing import BinaryIO

import numpy as np

from patchcodec.files import samples
from patchcodec.files.formats import heif, quality, through_pillow
from patchcodec.files.messages import missing_extra
from patchcodec.files.metadata import edits, exif
from patchcodec.files.picture import Admit, Picture, several_pictures


def library(purpose: str) -> ModuleType:
    try:
        import pillow_heif
    except ImportError:
        raise missing_extra(f"{purpose} HEIC", "heic") from None
    return pillow_heif


def read(stream: BinaryIO, admit: Admit) -> Picture:
    pillow_heif = library("reading")
    data = heif.admitted(stream, admit)
    file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    if len(file) > 1:
        raise several_pictures(f"a HEIC sequence of {len(file)} frames")
    pixels = np.array(file[0])
    if pixels.dtype == np.uint16:
        pixels = samples.rescale(pixels, 2 ** file.info["bit_depth"] - 1, 65535)
    picture = Picture(pixels, through_pillow.blocks_of(file.info))
    picture.coding = quality.rate(len(data), pixels, picture.metadata)
    picture.coding["chroma"] = str(file.info.get("chroma", 420))
    heif.note_other_pictures(picture, data)
    if file.premultiplied_alpha:
        pixels[..., :-1] = samples.unpremultiply(pixels[..., :-1], pixels[..., -1:])
    metadata = picture.metadata
    metadata |= heif.colour_entries(data, has_profile=bool(metadata["icc"]))
    if edits.orientation_of(metadata) != 1:  # libheif has turned the pixels; the tag only repeats that
        metadata["turn"] = b"%d" % edits.orientation_of(metadata)
        edits.turn_faces(metadata)
        edits.set_orientation(metadata, 1)
        edits.drop_previews(metadata)
        metadata["exif"] = exif.with_size(metadata["exif"], pixels.shape[1], pixels.shape[0])
    return picture


stripped = heif.stripped


def write(picture: Picture, threads: int) -> bytes:
    pillow_heif = library("writing")
    if picture.has_alpha:
        samples.grey_to_colour(picture, "HEIC")
    is_deep = picture.pixels.dtype == np.uint16
    if is_deep:
        picture.pixels = samples.rescale(picture.pixels, samples.take_white_level(picture), 65535)
        picture.notes.append("16-bit samples were scaled to 10 bits for HEIC")
    modes = {1: "I;16", 3: "RGB;16", 4: "RGBA;16"} if is_deep else {1: "L", 3: "RGB", 4: "RGBA"}
    mode = modes[picture.channels]
    chroma = int(picture.coding.get("chroma", 444))

    def encode(pixels: np.ndarray, level: int, **blocks: bytes) -> bytes:
        file, size = io.BytesIO(), pixels.shape[1::-1]
        pillow_heif.encode(mode, size, pixels.tobytes(), file, quality=level, chroma=chroma, **blocks)
        return file.getvalue()

    blocks = through_pillow.take_blocks(picture.metadata)
    if "exif" in blocks:
        blocks["exif"] = exif.PREFIX + blocks["exif"]
    data = encode(picture.pixels, quality.chosen(picture, encode), **blocks)
    return heif.with_code_points(data, picture.metadata)
