"""HEIC, which we only read, through the `heic` extra."""

import io
from typing import BinaryIO

import numpy as np

from patchcodec.files import samples
from patchcodec.files.formats import heif, through_pillow
from patchcodec.files.messages import missing_extra
from patchcodec.files.metadata import edits, exif
from patchcodec.files.picture import Admit, Picture, several_pictures


def read(stream: BinaryIO, admit: Admit) -> Picture:
    try:
        import pillow_heif
    except ImportError:
        raise missing_extra("reading HEIC", "heic") from None
    data = heif.admitted(stream, admit)
    file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    if len(file) > 1:
        raise several_pictures(f"a HEIC sequence of {len(file)} frames")
    pixels = np.array(file[0])
    if pixels.dtype == np.uint16:
        pixels = samples.rescale(pixels, 2 ** file.info["bit_depth"] - 1, 65535)
    picture = Picture(pixels, through_pillow.blocks_of(file.info), heif.notes_on_other_pictures(data))
    if file.premultiplied_alpha:
        pixels[..., :-1] = samples.unpremultiply(pixels[..., :-1], pixels[..., -1:])
    metadata = picture.metadata
    metadata |= heif.colour_entries(data, has_profile=bool(metadata["icc"]))
    if edits.orientation_of(metadata) != 1:  # libheif has turned the pixels; the tag only repeats that
        edits.set_orientation(metadata, 1)
        edits.drop_previews(metadata)
        metadata["exif"] = exif.with_size(metadata["exif"], pixels.shape[1], pixels.shape[0])
    return picture
