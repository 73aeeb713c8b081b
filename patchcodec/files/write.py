"""Writing a picture in any supported format, and naming what that format cannot hold."""

import struct
from typing import BinaryIO

import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.files import formats, kinds, samples
from patchcodec.files.formats.quality import USUAL
from patchcodec.files.metadata import Metadata, tidy
from patchcodec.files.picture import Coding, Picture
from patchcodec.format.tiff import WHOLE_FILE

_LOSSY_KINDS = ("JPEG", "WebP", "AVIF", "HEIC", "GIF")

_WITH_PROFILE_ONLY = ("JPEG", "TIFF", "WebP", "JPEG XL")  # they hold no colour tags
_NAMES = {
    "icc": "the colour profile (ICC)",
    "cICP": "the colour tags (cICP)",
    "mDCV": "the HDR brightness tags",
    "cLLI": "the HDR brightness tags",
    "gAMA": "the colour tags (gAMA)",
    "cHRM": "the colour tags (cHRM)",
    "res": "the resolution",
    "exif": "EXIF",
    "xmp": "XMP",
    "iptc": "IPTC",
    "8bim": "the Photoshop resources",
    "comment": "the comment",
    "palette": "the values under the palette (a .tif can)",
    "png": "the PNG text and other chunks",
    "pngtail": "the data after the PNG's end",
    "jpeg": "the other JPEG segments",
}
_NAMED_ELSEWHERE = ("tail", "mpf", "turn", "max", "extra")
_HINTS = ("sRGB", "sBIT", "bKGD")  # without these a picture looks the same and says as much
_SRGB_CHUNKS = {
    "gAMA": struct.pack(">I", 45455),
    "cHRM": struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000),
    "cICP": bytes([1, 13, 0, 1]),
}


def image_bytes(
    picture: Picture, suffix: str, coding: Coding | None = None, threads: int = 1
) -> tuple[bytes, list[str]]:
    """The file for `picture` in the format that `suffix` stands for, and notes on what it leaves out.

    With no suffix, the format is the picture's own.
    """
    kind, coding = _writable_kind(suffix) if suffix else picture.kind, dict(coding or {})
    if picture.pixels.dtype not in (np.uint8, np.uint16) and kind != "TIFF":
        raise PatchcodecError(f"{kind} cannot hold {picture.pixels.dtype} samples; write TIFF")
    pixels = picture.pixels[..., 0] if picture.pixels.shape[2:] == (1,) else picture.pixels
    working = Picture(pixels, tidy(picture.metadata | dict.fromkeys(WHOLE_FILE, b"")), coding=coding)
    writer = formats.module_for(kind).write
    try:
        if working.metadata:
            _fit_metadata(working, kind)
        if kind == "PNM" and suffix.lower() in (".pgm", ".ppm", ".pbm"):  # these promise a file with no alpha
            samples.flatten(working, suffix[1:].upper())
        data = writer(working, threads)
    except (PatchcodecError, MemoryError):
        raise
    except Exception as error:
        raise PatchcodecError(f"cannot write this picture and its metadata as {kind} ({error})") from error
    if lost := entry_names(working, tidy(working.metadata)):
        working.notes.append(f"{kind} cannot hold {', '.join(lost)}")
    return data, working.notes


def is_lossy(kind: str | None, coding: Coding) -> bool:
    """Whether writing with these settings may change samples."""
    if kind in _LOSSY_KINDS:
        return "lossless" not in coding or "quality" in coding
    return "rate" in coding or (kind == "JPEG XL" and "quality" in coding)


def no_worse_coding(picture: Picture) -> Coding:
    """Settings for the picture's own format that lose no more than its source's did, or the usual ones do."""
    if picture.kind == "JPEG XL" and "rate" in picture.coding:
        return {"quality": str(USUAL)}
    coding: Coding = {name: picture.coding[name] for name in ("lossless", "bits") if name in picture.coding}
    if picture.kind != "JPEG" or "lossless" in coding:
        return coding
    from patchcodec.files.formats.jpeg import tables

    return coding | tables.finer_of(picture.coding, USUAL)


def stripped_file(stream: BinaryIO, kind: str) -> bytes | None:
    """A readable file without its private data, and with its coded pixels untouched; None if we cannot."""
    if not (strip := getattr(formats.module_for(kind), "stripped", None)):
        return None
    stream.seek(0)
    data: bytes | None = strip(stream.read())
    return data


def _writable_kind(suffix: str) -> str:
    kind = kinds.kind_of_suffix(suffix)
    if kind is None or kind not in kinds.WRITABLE:
        raise PatchcodecError(kinds.cannot_write(suffix))
    return kind


def _fit_metadata(picture: Picture, kind: str) -> None:
    from patchcodec.files.metadata import edits

    edits.make_upright(picture)  # a file from the Pillow plug-in or from Python may still carry a turn
    if kind != "JPEG":
        edits.turn_faces(picture.metadata)
    if kind in _WITH_PROFILE_ONLY and picture.metadata.get("cICP") != _SRGB_CHUNKS["cICP"]:
        samples.tags_to_profile(picture)
    if kind != "TIFF":
        edits.drop_layers(picture, kind)
    picture.metadata = tidy(picture.metadata)


def entry_names(picture: Picture, left: Metadata) -> list[str]:
    """What these entries of a picture's metadata are, in a user's words. Mere hints are passed over."""
    names = [
        _NAMES.get(name, f"the entry {name!r}")
        for name, value in left.items()
        if name not in _NAMED_ELSEWHERE + _HINTS and value != _SRGB_CHUNKS.get(name)
    ]
    if "max" in left and picture.pixels.dtype == np.uint16:
        names.append(
            f"that white is {left['max'].decode('latin-1')} (samples keep their values, and look dark)"
        )
    if left.get("extra") == b"data":
        names.append("that the extra channel is not alpha")
    if "tail" in left:
        from patchcodec.files.metadata import attachments

        names += [f"{name} (a .jpg can)" for name in attachments.names(left)]
    return list(dict.fromkeys(names))
