"""Opening a TIFF, and telling one picture with its copies and mask from a stack."""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import tifffile
from tifffile import PHOTOMETRIC

from patchcodec.errors import DamagedError
from patchcodec.files.picture import raw_file
from patchcodec.format.tiff.strips import AS_STATED

CUT_SHORT = "this TIFF file is cut short"
COLOUR_CHANNELS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_MOST_PAGES = 96  # more than any pyramid with its masks
_SENSOR_DATA = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_SENSOR_TAGS = (33422, 50706)  # the filter pattern, and DNG's version
_SENSOR_COMPRESSIONS = (32767, 32769, 32770, 32772, 34713, 65535)
_OLD_PAGE_TYPE, _OLD_REDUCED = 255, 2
_OME_FILE_NAME = re.compile(r"""<(?:\w+:)?UUID\b[^>]*?FileName\s*=\s*(["'])(.*?)\1""")


class Pages(NamedTuple):
    """Those of a TIFF that holds one picture."""

    main: Any
    mask: Any | None
    has_others: bool  # which are no copies of it, such as a slide's label


def opened(stream: BinaryIO, as_described: bool = False) -> Any:
    """With `as_described`, the file's series follow its OME or other description. No other file is read."""
    length, _ = stream.seek(0, os.SEEK_END), stream.seek(0)
    file = tifffile.TiffFile(stream, name="image.tif", **AS_STATED)
    if not file.pages:
        raise DamagedError(CUT_SHORT)
    if as_described:
        # A description may know its own file by another name. tifffile only guesses old ScanImage's pages.
        names = {found[2] for found in _OME_FILE_NAME.finditer(file.pages.first.description)}
        flags: dict[str, Any] = {} if file.is_bigtiff else {"is_scanimage": False}
        stream.seek(0)
        name = names.pop() if len(names) == 1 else "image.tif"
        file = tifffile.TiffFile(stream, name=name, size=length, _multifile=False, **flags)
    return file


def check_last_page(file: Any) -> None:
    """tifffile stops quietly at a page that is not there."""
    len(file.pages)
    if at := file.pages.next_page_offset:
        file.filehandle.seek(at)
        link = file.filehandle.read(file.tiff.offsetsize)
        if len(link) == file.tiff.offsetsize and struct.unpack(file.tiff.offsetformat, link)[0]:
            raise DamagedError(CUT_SHORT)


def every_page(pages: Iterable[Any], seen: set[int] | None = None) -> Iterator[Any]:
    """Each page with its own fields, followed by those in its sub-directories."""
    seen = set() if seen is None else seen
    for page in pages:
        if page.offset not in seen:
            seen.add(page.offset)
            yield (page := page.aspage())
            yield from every_page(page.pages or (), seen)


def is_reduced(page: Any) -> bool:
    return page.is_reduced or page.tags.valueof(_OLD_PAGE_TYPE) == _OLD_REDUCED


def one_picture(file: Any, at_any_rate: bool = False) -> Pages | None:
    """The largest page, if the file declares all others to be its mask or mere extras, or `at_any_rate`."""
    pages = [page for page, _ in zip(every_page(file.pages), range(_MOST_PAGES), strict=False)]
    if any(map(_is_sensor_data, pages)):
        raise raw_file()
    pictures = [page for page in pages if not _is_mask(page)] or pages
    main = max(pictures, key=lambda page: (_area(page), not is_reduced(page)))
    masks = [page for page in pages if _is_mask(page) and page is not main and not is_reduced(page)]
    others = [page for page in pictures if page is not main]
    is_one = (
        len(pages) < _MOST_PAGES
        and all(_is_declared_extra(page, main, file) for page in others)
        and (not masks or (len(masks) == 1 and _can_take_mask(main, masks[0])))
        and _is_one_plane(main, file)
    )
    if not (is_one or at_any_rate):
        return None
    return Pages(main, next(iter(masks), None), not all(_has_same_shape(page, main) for page in others))


def _is_one_plane(page: Any, file: Any) -> bool:
    """With at most one band beside its colour. ImageJ and MetaMorph may describe only the first of many."""
    if page.imagedepth > 1 or page.samplesperpixel > COLOUR_CHANNELS.get(page.photometric, 4) + 1:
        return False
    if page.offset != file.pages.first.offset:
        return True
    # A stack that is cut short has some of them. A plane that was copied out with its description has none.
    is_followed = (
        page.is_contiguous and page.offset < page.dataoffsets[0] < file.filehandle.size - page.nbytes
    )
    stated = (file.imagej_metadata or {}).get("images", 1) if is_followed else 1
    return stated == 1 and file.series[0].size <= file.series[0].keyframe.size


def _can_take_mask(page: Any, mask: Any) -> bool:
    """A mask becomes alpha, which only a picture of 8 or 16 bits has."""
    has_band = tuple(page.extrasamples) not in ((), (tifffile.EXTRASAMPLE.UNASSALPHA,))
    return page.dtype in ("bool", "uint8", "uint16") and not has_band and _area(mask) <= _area(page)


def _area(page: Any) -> int:
    return page.imagewidth * page.imagelength


def _is_sensor_data(page: Any) -> bool:
    is_tagged = any(tag in page.tags for tag in _SENSOR_TAGS)
    return is_tagged or page.photometric in _SENSOR_DATA or page.compression in _SENSOR_COMPRESSIONS


def _is_mask(page: Any) -> bool:
    return page.is_mask or page.photometric == PHOTOMETRIC.MASK


def _is_declared_extra(page: Any, main: Any, file: Any) -> bool:
    if _area(page) == _area(main):
        return is_reduced(page) and not is_reduced(main)
    return is_reduced(page) or file.is_svs or file.is_ndpi


def _has_same_shape(page: Any, main: Any) -> bool:
    """But for the rounding of each side."""
    skew = page.imagewidth * main.imagelength - page.imagelength * main.imagewidth
    return abs(skew) <= main.imagewidth + main.imagelength
