"""Edits to an EXIF block that leave all its other bytes where they are."""

import re
from collections.abc import Container

from patchcodec.files.metadata.directory import (
    ASCII,
    EXIF_POINTER,
    INTEROP_POINTER,
    SHORT,
    Directories,
    Field,
    find,
    integer_field,
    with_root,
)

PREFIX = b"Exif\0\0"
ORIENTATION, GDAL_METADATA, NODATA = 274, 42112, 42113
_DESCRIPTION, _MAKE, _MODEL = 270, 271, 272
_DATES = [(EXIF_POINTER, 36867), (EXIF_POINTER, 36868), (306,)]  # taken, digitised, changed
_DATE = re.compile(r"([1-9]\d{3})[:/-](\d\d)[:/-](\d\d)[ T](\d\d:\d\d:\d\d)")
_COLOUR_SPACE, _UNCALIBRATED, _INTEROP_INDEX = 40961, 0xFFFF, 1

# Pairs of fields that concern the two axes: size, resolution, size again, resolution on the sensor.
_SIZES = [((256,), (257,)), ((EXIF_POINTER, 40962), (EXIF_POINTER, 40963))]
_DENSITIES = [((282,), (283,)), ((EXIF_POINTER, 41486), (EXIF_POINTER, 41487))]
_OME_SIZE = re.compile(rb'(<(?:\w+:)?Pixels\b[^<>]*?\sSize([XY])=")\d+([^<>]*?\sSize([XY])=")\d+')
_SCALING = re.compile(r'<Item\b[^<>]*\brole="(?:scale|offset|unittype)"[^<>]*>[^<>]*</Item>')
_THUMBNAIL_SPANS = [(513, 514), (273, 279)]  # offsets and lengths, of a JPEG or of strips


def without_prefix(block: bytes) -> bytes:
    while block.startswith(PREFIX):
        block = block[len(PREFIX) :]
    return block


def _overwrite(block: bytearray, field: Field | None, value: bytes) -> None:
    if field and field.at is not None and len(value) == len(field.value):
        block[field.at : field.at + len(value)] = value


def set_integer(block: bytearray, field: Field | None, value: int, order: str) -> None:
    if field and value < 256 ** len(field.value):
        _overwrite(block, field, value.to_bytes(len(field.value), "big" if order == ">" else "little"))


def with_fields(block: bytes, fields: list[Field]) -> bytes:
    """`block`, which may be empty, with `fields` in its first directory in place of their namesakes."""
    old = Directories(block)
    kept = [field for field in old.fields if not find(fields, field.tag)]
    return with_root(block, kept + fields, old.order, old.next)


def without_field(block: bytes, tag: int) -> bytes:
    old = Directories(block)
    return with_root(block, [field for field in old.fields if field.tag != tag], old.order, old.next)


def erased(block: bytes, tags: Container[int]) -> bytes:
    """`block` without these fields of its first directory, and without a trace of their values."""
    old, edited = Directories(block), bytearray(block)
    unwanted = [field for field in old.fields if field.tag in tags]
    if not unwanted:
        return block
    kept = [field for field in old.fields if field.tag not in tags]
    while unwanted:
        field = unwanted.pop()
        _overwrite(edited, field, bytes(len(field.value)))
        unwanted += field.children or ()
    if not old.next:  # layers are large, and come last
        used = end_of_values(tuple(kept), old.link_at + 4)
        edited[used:] = edited[used:].rstrip(b"\0")
    return with_root(bytes(edited), kept, old.order, old.next)


def with_orientation(block: bytes, orientation: int) -> bytes:
    old, edited = Directories(block), bytearray(block)
    fields = [field for field in old.fields if field.tag == ORIENTATION]
    if not fields and orientation != 1:
        return with_fields(block, [integer_field(ORIENTATION, SHORT, old.order, orientation)])
    for field in fields:
        set_integer(edited, field, orientation, old.order)
    return bytes(edited)


def with_size(block: bytes, width: int, height: int) -> bytes:
    old, edited = Directories(block), bytearray(block)
    for across, down in _SIZES:
        set_integer(edited, find(old.fields, *across), width, old.order)
        set_integer(edited, find(old.fields, *down), height, old.order)
    if description := find(old.fields, _DESCRIPTION):  # an OME-TIFF's readers go by the size in its XML
        sizes = {b"X": b"%d" % width, b"Y": b"%d" % height}
        text = _OME_SIZE.sub(lambda at: at[1] + sizes[at[2]] + at[3] + sizes[at[4]], description.value)
        if text != description.value:
            return with_fields(bytes(edited), [Field(_DESCRIPTION, ASCII, text)])
    return bytes(edited)


def with_densities_swapped(block: bytes) -> bytes:
    old, edited = Directories(block), bytearray(block)
    for across, down in _DENSITIES:
        if (x := find(old.fields, *across)) and (y := find(old.fields, *down)):
            _overwrite(edited, x, y.value)
            _overwrite(edited, y, x.value)
    return bytes(edited)


def without_thumbnail(block: bytes) -> bytes:
    """Unlink the second directory and erase the picture that it describes."""
    old, edited = Directories(block), bytearray(block)
    if not old.next:
        return block
    edited[old.link_at : old.link_at + 4] = bytes(4)
    second, _ = old.directory(old.next)
    used = end_of_values(old.fields, old.link_at + 4)
    for tags in _THUMBNAIL_SPANS:
        starts, lengths = (field.integers(old.order) if (field := find(second, tag)) else () for tag in tags)
        for start, length in zip(starts, lengths, strict=False):
            # A stale pointer, as editors leave them, may lead into other fields.
            if start >= used or edited[start : start + 2] == b"\xff\xd8":
                edited[start : start + length] = bytes(len(edited[start : start + length]))
                if not any(edited[start + length :]):
                    del edited[max(start, used) :]
    return bytes(edited)


def end_of_values(fields: tuple[Field, ...], end: int) -> int:
    for field in fields:
        # An entry's slot and the link after the last entry take four bytes each.
        end = end_of_values(field.children or (), max(end, (field.at or 0) + max(len(field.value), 8)))
    return end


def text(block: bytes, *tags: int) -> str:
    field = find(Directories(block).fields, *tags)
    return field.value.partition(b"\0")[0].decode(errors="replace").strip() if field else ""


def date(block: bytes) -> str:
    """When the picture was taken, or else last changed, as YYYY-MM-DD HH:MM:SS; empty if unknown."""
    stated = (_DATE.match(text(block, *tags)) for tags in _DATES)
    return next((found.expand(r"\1-\2-\3 \4") for found in stated if found), "")


def camera(block: bytes) -> str:
    """Make and model. Most models repeat the make's first word."""
    make, model = text(block, _MAKE), text(block, _MODEL)
    return model if model.lower().startswith(make.lower().partition(" ")[0]) else f"{make} {model}".strip()


def parsed_nodata(stated: str) -> float | None:
    """GDAL once wrote it in the user's locale, and with the spellings of Windows."""
    stated = re.sub(r"1\.#(QNAN|SNAN|IND).*", "nan", re.sub(r"1\.#INF.*", "inf", stated.replace(",", ".")))
    try:
        return float(stated)
    except ValueError:
        return None


def nodata(block: bytes) -> float | None:
    return parsed_nodata(text(block, NODATA))


def with_scaling(block: bytes, description: str) -> bytes:
    """`block` with the scale, offset and unit in GDAL's `description`, which give values a meaning."""
    if not (items := "".join(_SCALING.findall(description))):
        return block
    return with_fields(
        block, [Field(GDAL_METADATA, ASCII, f"<GDALMetadata>{items}</GDALMetadata>\0".encode())]
    )


def with_nodata(block: bytes, value: float) -> bytes:
    if nodata(block) == value:
        return block
    return with_fields(block, [Field(NODATA, ASCII, b"%.17g\0" % value)])


def colour_space_only(block: bytes) -> bytes:
    """Cameras mark Adobe RGB with two EXIF fields and no profile. Those alone, or nothing."""
    index = find(Directories(block).fields, EXIF_POINTER, INTEROP_POINTER, _INTEROP_INDEX)
    if not index or not index.value.startswith(b"R03"):
        return b""
    interop = Field(INTEROP_POINTER, 0, b"", children=(Field(_INTEROP_INDEX, ASCII, b"R03\0"),))
    space = integer_field(_COLOUR_SPACE, SHORT, "<", _UNCALIBRATED)
    return with_root(b"", [Field(EXIF_POINTER, 0, b"", children=(space, interop))], "<")
