"""A RAW file as LibRaw unpacks it, with the fields that LibRaw does not pass on."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.files.formats import jpeg
from patchcodec.files.formats.tiff.fields import LAYOUT
from patchcodec.files.messages import missing_extra
from patchcodec.files.metadata.directory import (
    EXIF_POINTER,
    GPS_POINTER,
    INTEROP_POINTER,
    Directories,
    Field,
    find,
)
from patchcodec.files.picture import Admit
from patchcodec.threads import cached_property

SUBFILE_TYPE, PHOTOMETRIC, MODEL, SUB_DIRECTORIES, DNG_VERSION = 254, 262, 272, 330, 50706
MOSAIC, LINEAR = 32803, 34892  # values of PHOTOMETRIC
_ORIGINAL_FILE = 50828  # a whole RAW file, which a converter may have put into a DNG
# Description, make, model, date, artist, XMP, copyright and IPTC. The other fields are about the counts.
_DESCRIBING = {270, 271, MODEL, 306, 315, 700, 33432, 33723, EXIF_POINTER, GPS_POINTER}
_OUTDATED = {40961, INTEROP_POINTER, 41730}  # the colour space of the camera's JPEGs, and the mosaic
_CR3_HEAD_BYTES = 2**20
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, by LibRaw's `flip`
_PERIODS = (2, 4, 6, 8, 16)
_LEAST_SATURATION, _PILED_UP = 0.75, 1e-4  # shares of the white level, and of the sites

# From linear sRGB to XYZ, under D65.
TO_XYZ = np.array(
    [[0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227]]
)


class Shot:
    def __init__(self, libraw: Any, description: Directories, dng: list[tuple[Field, ...]]) -> None:
        self.libraw = libraw
        self.description = description  # what the camera says of itself and of the occasion
        self.order = description.order
        # Of a DNG, the first directory and those under it. Otherwise, none.
        self.directories = dng
        self.orientation = _ORIENTATIONS[libraw.sizes.flip & 7]

    @property
    def counts(self) -> np.ndarray:
        """A view of the sites that saw light. Where each has all its colours, they are a third axis."""
        counts = self.libraw.raw_image_visible
        return counts if counts.ndim == 2 else counts[..., : 3 if self.libraw.num_colors >= 3 else 1]

    @cached_property
    def pattern(self) -> np.ndarray | None:
        """The square of LibRaw's colour numbers that `counts` repeat, if they are a mosaic."""
        if self.counts.ndim == 3 or self.libraw.num_colors == 1:
            return None
        # rawpy's own `raw_pattern` reads outside LibRaw's table where X-Trans has a wide margin.
        top, left, side = self.libraw.sizes.top_margin, self.libraw.sizes.left_margin, 2 * max(_PERIODS)
        sites = np.array([self.libraw.raw_color(top + y, left + x) for y, x in np.ndindex(side, side)])
        sites = sites.reshape(side, side).astype(np.uint8)
        period = next(
            step
            for step in _PERIODS
            if (sites[step:] == sites[:-step]).all() and (sites[:, step:] == sites[:, :-step]).all()
        )
        return sites[:period, :period]

    @property
    def colours(self) -> np.ndarray:
        """The `pattern`, with one number for both greens."""
        assert self.pattern is not None
        return np.where(self.pattern < self.libraw.num_colors, self.pattern, 1)

    @cached_property
    def saturation(self) -> int:
        """The count of a burnt-out site. Some sensors stop short of the white level that LibRaw knows."""
        white, highest = self.libraw.white_level, int(self.counts.max())
        is_piled_up = np.count_nonzero(self.counts == highest) > _PILED_UP * self.counts.size + 1
        stated = self.libraw.camera_white_level_per_channel or []
        limits = [*stated, highest if is_piled_up else white]
        return int(min([white, *(limit for limit in limits if limit > _LEAST_SATURATION * white)]))

    @property
    def white_balance(self) -> np.ndarray:
        """A factor for each colour, of which the least is 1: the camera's own, or else those of daylight."""
        libraw, count = self.libraw, self.libraw.num_colors
        choices = (libraw.camera_whitebalance[:count], libraw.daylight_whitebalance[:count], [1.0] * count)
        factors = np.array(next(each for each in choices if min(each) > 0))
        return factors / factors.min()

    @property
    def from_xyz(self) -> np.ndarray | None:
        """The camera's response under D65, if LibRaw has it in its table of cameras."""
        matrix = self.libraw.rgb_xyz_matrix[: self.libraw.num_colors]
        return matrix if matrix.any() else None

    @property
    def to_srgb(self) -> np.ndarray:
        """From white-balanced colours to linear sRGB. A matrix in the file goes before LibRaw's table."""
        count = self.libraw.num_colors
        if (stated := self.libraw.color_matrix[:, :count]).any() and count > 1:
            return stated
        if self.from_xyz is None or count == 1:
            return np.eye(3, count) if count > 1 else np.ones((3, 1))
        from_srgb = self.from_xyz @ TO_XYZ
        return np.linalg.pinv(from_srgb / from_srgb.sum(axis=1, keepdims=True))

    @property
    def crop(self) -> tuple[slice, slice]:
        """The part of `counts` that the camera means for the picture."""
        sizes = self.libraw.sizes
        return (
            _span(sizes.crop_top_margin - sizes.top_margin, sizes.crop_height, sizes.height),
            _span(sizes.crop_left_margin - sizes.left_margin, sizes.crop_width, sizes.width),
        )

    @cached_property
    def main_directory(self) -> tuple[Field, ...]:
        """Of a DNG, the directory of the counts."""
        for fields in self.directories:
            if self.integers(fields, PHOTOMETRIC) in ((MOSAIC,), (LINEAR,)) and not any(
                self.integers(fields, SUBFILE_TYPE)
            ):
                return fields
        return ()

    def integers(self, fields: tuple[Field, ...], tag: int) -> tuple[int, ...]:
        return found.integers(self.order) if (found := find(fields, tag)) else ()

    def dng_value(self, tag: int) -> bytes:
        """Empty if the field is missing, or the file is no DNG."""
        found = find((*self.main_directory, *(self.directories or [()])[0]), tag)
        return found.value if found else b""


def _span(start: int, length: int, side: int) -> slice:
    """LibRaw may begin a site after the file does, to keep the mosaic's phase. An unknown crop is empty."""
    return slice(max(start, 0), min(start + length, side)) if length and -2 < start < side else slice(0, side)


@contextlib.contextmanager
def opened(stream: BinaryIO, admit: Admit) -> Iterator[Shot]:
    try:
        import rawpy
    except ImportError:
        raise missing_extra("denoising camera RAW", "raw") from None
    description, dng = _description(stream), _dng_directories(stream)
    stream.seek(0)
    try:
        with rawpy.RawPy() as libraw:
            libraw.open_buffer(stream)
            if not dng and not find(description.fields, MODEL):
                # The other formats leave the EXIF to their preview. Unpacking frees the bytes that hold it.
                with contextlib.suppress(rawpy.LibRawError, PatchcodecError):
                    description = _preview_description(libraw.extract_thumb().data) or description
            libraw.unpack()  # rawpy tells no size before this, but LibRaw has a limit of its own
            admit(libraw.sizes.raw_width, libraw.sizes.raw_height)
            yield Shot(libraw, description, dng)
    except rawpy.LibRawError as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise PatchcodecError(
            f"this RAW file is damaged, or of a camera that LibRaw does not know ({cause})"
        ) from error


def _description(stream: BinaryIO) -> Directories:
    """Most RAW files are TIFFs. Canon's CR3 holds one TIFF structure for each directory, in boxes."""
    skipped = LAYOUT | _OUTDATED | {_ORIGINAL_FILE}
    directories = Directories(stream, skipped)
    stream.seek(0)
    if (head := stream.read(_CR3_HEAD_BYTES))[4:11] == b"ftypcrx":
        boxes = {
            found[1]: Directories(head[found.end() :], skipped)
            for found in re.finditer(rb"CMT([124])(?=II\*\0)", head)
        }
        directories = boxes.get(b"1", directories)
        for box, tag in ((b"2", EXIF_POINTER), (b"4", GPS_POINTER)):
            if box in boxes and not find(directories.fields, tag):
                directories.fields += (Field(tag, 0, b"", children=boxes[box].fields),)
    directories.fields = tuple(field for field in directories.fields if field.tag in _DESCRIBING)
    return directories


def _preview_description(preview: object) -> Directories | None:
    block = jpeg.outline(io.BytesIO(preview)).metadata.get("exif") if isinstance(preview, bytes) else None
    return _description(io.BytesIO(block)) if block else None


def _dng_directories(stream: BinaryIO) -> list[tuple[Field, ...]]:
    first = Directories(stream, {_ORIGINAL_FILE})
    if not find(first.fields, DNG_VERSION):
        return []
    starts = under.integers(first.order) if (under := find(first.fields, SUB_DIRECTORIES)) else ()
    return [first.fields, *(first.directory(start)[0] for start in starts)]
