"""A TIFF's fields as entries of metadata."""

import re
from collections.abc import Iterable

from patchcodec.files.metadata import Metadata, exif, maker_note, photoshop, resolution
from patchcodec.files.metadata.directory import BYTE, UNDEFINED, Directories, Field, find, with_root

DESCRIPTION, STRIP_OFFSETS, MAX_SAMPLE, _SOFTWARE = 270, 273, 281, 305
WHITE_LEVEL = 50717  # DNG's. Programs disagree on whether MAX_SAMPLE is white or the brightest sample.
LAYOUT = {254, 255, *range(256, 260), *range(262, 267), 273, *range(277, 282), 284, 288, 289, 292, 293}
LAYOUT |= {317, 320, *range(322, 335), *range(336, 342), 347, *range(512, 522), *range(529, 533)}
LAYOUT |= {32997, 32998, 50674, WHITE_LEVEL}
BLOCKS = {"xmp": (700, BYTE), "iptc": (33723, UNDEFINED), "8bim": (34377, BYTE), "icc": (34675, UNDEFINED)}
EXTRA_KINDS = {b"data": 0, b"premultiplied": 1}  # values of ExtraSamples
# Microscopes' private fields that hold offsets into the file, which would point at nothing elsewhere.
_IMMOVABLE = dict.fromkeys(range(33628, 33632), "MetaMorph") | {
    33471: "Olympus",
    33560: "Olympus",
    34412: "Zeiss",
}
_SHAPE_ONLY = re.compile(rb'\{"shape": \[[\d, ]*\]\}\s*\0*')  # tifffile's note to itself


def metadata_of(directories: Directories, others: Iterable[Field] = ()) -> Metadata:
    """The entries for a page's fields, read without `LAYOUT`, and for `others` that it lacks."""
    own = directories.fields
    found = [*own, *(field for field in others if not find(own, field.tag))]
    blocks = {name: f.value if (f := find(found, tag)) else b"" for name, (tag, _) in BLOCKS.items()}
    metadata = blocks | photoshop.split(blocks["8bim"], blocks["iptc"])
    fields = [field for field in found if _is_worth_keeping(field, directories.order)]
    if any(field.tag not in resolution.TAGS for field in fields):
        block = with_root(b"", [field.moved() for field in fields], directories.order)
        metadata["exif"] = maker_note.relocated(block, fields)
    elif stated := resolution.of_directory(directories):
        metadata |= resolution.entry(*stated)
    return metadata


def notes_on_lost(directories: Directories) -> list[str]:
    makers = {_IMMOVABLE[field.tag] for field in directories.fields if field.tag in _IMMOVABLE}
    return [f"the private {maker} fields cannot be kept" for maker in sorted(makers)]


def _is_worth_keeping(field: Field, order: str) -> bool:
    return not (
        field.tag in _IMMOVABLE
        or any(field.tag == tag for tag, _ in BLOCKS.values())
        or (field.tag == DESCRIPTION and _SHAPE_ONLY.fullmatch(field.value))
        or (field.tag == _SOFTWARE and field.value == b"tifffile.py\0")
        or (field.tag == exif.ORIENTATION and field.integers(order) == (1,))
    )
