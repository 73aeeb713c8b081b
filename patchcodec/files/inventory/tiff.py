"""The inventory of a TIFF, directory by directory. No description is asked what the pages mean."""

import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from patchcodec.files.formats import reading
from patchcodec.files.formats.tiff.stored import decoded
from patchcodec.files.inventory.items import LAYOUT, ORIENTATION, Inventory
from patchcodec.files.metadata import exif
from patchcodec.files.metadata.directory import Directories, find
from patchcodec.format.tiff.strips import AS_STATED, BYTE_CODECS

# The fields that say how strips are cut and coded, or where other directories lie.
_CODING = {259, 266, 273, 278, 279, 284, 288, 289, 292, 293, 317, *range(322, 329), 330, 347, 50674}
_CODING |= {*range(512, 522), *range(529, 533), 32997, 32998}
# Those that describe the samples, for which `_storage` or the samples themselves stand.
_OF_SAMPLES = {254, 255, 256, 257, 258, 262, 263, 264, 265, 274, 277, 280, 281, 320, 332, 333, 334, 336, 337}
_OF_SAMPLES |= {338, 339, 340, 341, 50717}
_ORIENTATION, _RESOLUTION = 274, (282, 283, 296)
_FEW_PAGES = 96
_BLOCKS = {700: "xmp", 33723: "iptc", 34377: "8bim", 34675: "icc"}
_DIRECTORIES = {34665: "EXIF", 34853: "GPS"}
_EXIF_GEOMETRY = ("PixelXDimension", "PixelYDimension", "FocalPlaneXResolution", "FocalPlaneYResolution")
_WRITERS_NOTES = re.compile(rb'(\{"shape": \[[\d, ]*\]\}\s*|tifffile\.py)\0*')
_PIECE_BYTES = 2**22


def _pages(pages: Any, seen: set[int]) -> Iterator[Any]:
    for page in pages:
        if page.offset not in seen:
            seen.add(page.offset)
            yield page
            yield from _pages(page.pages or (), seen)


def _bytes_of(tag: Any) -> bytes:
    tag.parent.filehandle.seek(tag.valueoffset)
    return bytes(tag.parent.filehandle.read(tag.valuebytecount))


def _storage(page: Any) -> tuple[object, ...]:
    """JPEG's decoder gives RGB, and depths from 8 bits up keep their values in the next larger type."""
    is_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in BYTE_CODECS
    is_narrow = not isinstance(page.bitspersample, int) or page.bitspersample < 8
    has_palette = page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None
    return (
        int(PHOTOMETRIC.RGB if is_rgb else page.photometric),
        (page.samplesperpixel, str(page.dtype), is_narrow and page.bitspersample),
        has_palette and hashlib.sha256(page.colormap[:, : 2**page.bitspersample].tobytes()).digest(),
        tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
    )


def _add_directory(found: Inventory, name: str, fields: object) -> None:
    """A maker note's own offsets move with it, so only its length can be compared."""
    for key, value in fields.items() if isinstance(fields, dict) else ():
        if isinstance(value, dict):
            _add_directory(found, name, value)
        elif key not in (*_EXIF_GEOMETRY, "InteroperabilityTag"):
            found.add(name, f"{key} {len(value) if key == 'MakerNote' else value!r}")


def _add_fields(found: Inventory, page: Any, digests: dict[str, Any]) -> None:
    """The values of a long stack's fields are not held, but only a digest for each field."""
    for tag in page.tags.values():
        if tag.code in _BLOCKS:
            found.add_block(_BLOCKS[tag.code], _bytes_of(tag))
        elif tag.code in _DIRECTORIES:
            _add_directory(found, _DIRECTORIES[tag.code], tag.value)
        elif tag.code not in (*_CODING, *_OF_SAMPLES, *_RESOLUTION):
            value = _bytes_of(tag).rstrip(b"\0")
            if value and not _WRITERS_NOTES.fullmatch(value):
                digests[f"the TIFF field {tag.name}"].update(value)
    across, down, unit = (page.tags.valueof(code) for code in _RESOLUTION)
    if isinstance(across, tuple) and isinstance(down, tuple) and all(across[1:2] + down[1:2]):
        found.add_resolution(across[0] / across[1], down[0] / down[1], 0 if unit == 1 else int(unit or 2))


def _named_by(page: Any) -> Iterator[tuple[int, int]]:
    """The starts and ends of the page's directory, values and strips."""
    layout = page.parent.tiff
    yield page.offset, page.offset + layout.tagnosize + len(page.tags) * layout.tagsize + layout.offsetsize
    for tag in page.tags.values():
        if tag.valuebytecount > layout.offsetsize:
            yield tag.valueoffset, tag.valueoffset + tag.valuebytecount
        if tag.code in _DIRECTORIES:  # tifffile does not say where the values in these lie
            pointer = find(Directories(page.parent.filehandle, _CODING, page.offset).fields, tag.code)
            yield tag.valueoffset, exif.end_of_values(pointer.children or () if pointer else (), 0)
    for at, length in zip(page.dataoffsets, page.databytecounts, strict=False):
        yield at, at + length


def _planes_without_pages(file: Any) -> int:
    """ImageJ and MetaMorph may give a page only to the first plane. The others follow its samples."""
    first = file.pages.first
    return file.series[0].size // first.size - 1 if len(file.pages) == 1 and first.is_final else 0


def _samples(file: Any) -> Iterator[np.ndarray]:
    """Each page but the smaller copies, as (depth, row, column, sample)."""
    more, pages = _planes_without_pages(file), list(itertools.islice(_pages(file.pages, set()), _FEW_PAGES))
    largest = max(page.size for page in pages)
    for page in _pages(file.pages, set()):
        if page.is_reduced and (page.size < largest or not all(other.is_reduced for other in pages)):
            continue
        for plane in range(1 + more):
            with reading("TIFF"):
                if plane:
                    file.filehandle.seek(page.dataoffsets[0] + plane * page.nbytes)
                    values = file.filehandle.read_array(file.byteorder + page.dtype.char, page.size)
                else:
                    values = decoded(page)
            yield np.moveaxis(values.reshape(page.shaped), 0, -1).reshape(*page.shaped[1:4], -1)
        more = 0


def _unnamed(file: Any, named: list[tuple[int, int]]) -> Iterator[tuple[int, bytes]]:
    """The places and digests of the stretches that nothing names, and that hold more than zeros."""
    at = 0
    for start, end in [*sorted(named), (file.filehandle.size, 0)]:
        digest, is_blank = hashlib.sha256(), True
        for place in range(at, min(start, file.filehandle.size), _PIECE_BYTES):
            file.filehandle.seek(place)
            digest.update(piece := file.filehandle.read(min(start - place, _PIECE_BYTES)).replace(b"\0", b""))
            is_blank &= not piece
        if not is_blank:
            yield start, digest.digest()
        at = max(at, end)


def of_tiff(stream: BinaryIO) -> Inventory:
    file = tifffile.TiffFile(stream, name="inventory.tif", **AS_STATED)
    found, first = Inventory(lambda: _samples(file)), file.pages.first
    digests: dict[str, Any] = defaultdict(hashlib.sha256)
    full, named, count = [], [(0, 2 * file.tiff.offsetsize)], 0
    for count, page in enumerate(_pages(file.pages, set()), 1):
        _add_fields(found, page, digests)
        named += _named_by(page)
        if page.is_reduced:  # such a page is never coded, so its very strips come back
            for data, _ in file.filehandle.read_segments(page.dataoffsets, page.databytecounts):
                digests["its smaller pictures"].update(data or b"")
        else:
            full.append(_storage(page))
        if page.is_mask:
            found.add("its mask", count)
        if page.tags.valueof(_ORIENTATION) in range(2, 9):
            found.storage[ORIENTATION] = page.tags.valueof(_ORIENTATION)
    if not full:  # then one of them is the picture
        del digests["its smaller pictures"]
    found.content |= {name: digest.digest() for name, digest in digests.items()}
    found.storage[LAYOUT] = [kind for kind, _ in itertools.groupby(full or [_storage(first)])]
    if count > 1:
        found.content["its further pages"] = count
    if more := _planes_without_pages(file):
        named.append((first.dataoffsets[0], first.dataoffsets[0] + (1 + more) * first.nbytes))
    # Editors leave old directories behind. Only what ends the file counts, wherever it lies afterwards.
    for end, digest in _unnamed(file, named):
        found.unnamed.add(digest)
        if end == file.filehandle.size:
            found.trailer = digest
    return found
