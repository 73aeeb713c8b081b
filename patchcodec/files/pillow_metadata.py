"""Entries of metadata as a Pillow image's `info`, and back from an image that a program may have edited."""

import re
from fractions import Fraction
from typing import Any

import numpy as np
from PIL import Image

from patchcodec.files import samples
from patchcodec.files.formats.through_pillow import blocks_of
from patchcodec.files.metadata import Metadata, edits, exif, maker_note, resolution, tidy
from patchcodec.files.metadata.directory import EXIF_POINTER, GPS_POINTER, INTEROP_POINTER, Directories

_OTHER_ENTRIES = "patchcodec"  # the key in `info` for the metadata that Pillow has no name for
# These belong to pixels that the caller may have cropped, resized or converted since.
_APPENDED, _FOR_THE_MODE = ("tail", "mpf", "turn"), ("sBIT", "bKGD")
_XMP_LOCATION = re.compile(
    rb"""\s[\w-]+:GPS\w+\s*=\s*(["']).*?\1|<([\w-]+:GPS\w+)\b.*?</\2>""", re.DOTALL | re.IGNORECASE
)
_PNG_TEXT_EXIF = "Raw profile type exif"


def info_of(metadata: Metadata) -> dict[str, Any]:
    others = dict(metadata)
    names = {"icc": "icc_profile", "xmp": "xmp", "comment": "comment"}
    info: dict[str, Any] = {key: others.pop(name) for name, key in names.items() if name in others}
    if (stated := resolution.stated(metadata)) and stated.unit != "-":
        others.pop("res", None)
        info["dpi"] = float(stated.per("in").x), float(stated.per("in").y)
    if "exif" in others:
        info["exif"] = exif.PREFIX + others.pop("exif")
    return info | ({_OTHER_ENTRIES: others} if others else {})


def metadata_of(image: Image.Image, pixels: np.ndarray) -> Metadata:
    """What `save` was given, and otherwise what the image has now."""
    stated: dict[Any, Any] = image.info | image.encoderinfo
    if isinstance(stated.get("exif"), Image.Exif):
        stated["exif"] = stated["exif"].tobytes()
    stale = _APPENDED + (() if image.format == "PCA" else _FOR_THE_MODE)
    metadata = {name: value for name, value in stated.get(_OTHER_ENTRIES, {}).items() if name not in stale}
    if "max" in metadata and not _still_has_white(pixels, metadata["max"]):
        del metadata["max"]
    metadata |= blocks_of(stated)
    if "exif" not in image.encoderinfo:
        metadata |= _tiff_fields(image) if image.format == "TIFF" else _edited_exif(image)
        metadata["exif"] = exif.erased(metadata["exif"], [GPS_POINTER])  # a location is written only if asked
    if "xmp" not in image.encoderinfo:
        metadata["xmp"] = _XMP_LOCATION.sub(b"", metadata["xmp"])
    # Pillow gives 1 by 1 for a TIFF that states nothing.
    if (dpi := stated.get("dpi")) and tuple(dpi) != (1, 1):
        x, y = (Fraction(float(n)).limit_denominator(10000) if n > 0 else 0 for n in dpi)
        metadata |= resolution.entry(x, y, "in")
    edits.drop_previews(metadata)
    return edits.stripped_as_stored(metadata) if stated.get("strip") else tidy(metadata)


def _still_has_white(pixels: np.ndarray, stated: bytes) -> bool:
    """Whether a writer that goes by the source's white level would leave these samples as they are."""
    white = int(stated) if stated.isdigit() else 0
    if pixels.dtype == np.uint16:
        return 255 < white >= pixels.max()
    return 0 < white < 255 and np.array_equal(
        samples.rescale(samples.rescale(pixels, 255, white), white, 255), pixels
    )


def _edited_exif(image: Image.Image) -> Metadata:
    """The block, if it was changed through `getexif`. Otherwise its own bytes are better than Pillow's."""
    now = image.getexif()
    loaded = now._loaded_exif or b""
    if loaded != (image.info.get("exif") or b"") and _PNG_TEXT_EXIF not in image.info:
        return {}  # `info` was changed since, which `getexif` does not notice
    before = Image.Exif()
    before.load(loaded)
    fields, block = _fields(now, before), exif.without_prefix(loaded)
    if repr(fields) == repr(_fields(before, before)):  # 0/0 is common, and not equal to itself
        return {"exif": block}
    return {"exif": maker_note.relocated(_packed(fields, now), Directories(block).fields) if fields else b""}


def _tiff_fields(image: Image.Image) -> Metadata:
    from patchcodec.files.formats.tiff.fields import LAYOUT, metadata_of

    if image.info.get("exif"):
        return {}
    now = image.getexif()
    fields = {tag: value for tag, value in _fields(now, now).items() if tag not in LAYOUT}
    found = metadata_of(Directories(_packed(fields, now)))
    return {name: found[name] for name in ("exif", "iptc", "8bim") if name in found}


def _fields(now: Image.Exif, before: Image.Exif) -> dict[int, Any]:
    """The values by tag, with inner directories filled in. Pillow remembers those that were deleted."""
    fields = dict(sorted(now.items()))
    for pointer in (EXIF_POINTER, GPS_POINTER):
        value = fields.pop(pointer, None)
        if value is not None or pointer not in before:
            inner = dict(value if isinstance(value, dict) else now.get_ifd(pointer))
            if not isinstance(inner.get(INTEROP_POINTER, {}), dict):
                inner[INTEROP_POINTER] = now.get_ifd(INTEROP_POINTER)
            fields |= {pointer: inner} if inner else {}
    return fields


def _packed(fields: dict[int, Any], like: Image.Exif) -> bytes:
    block = Image.Exif()
    block.endian = like.endian  # a maker note is in the same order
    block.update(fields)
    return exif.without_prefix(block.tobytes())
