"""Packing a source so that its very bytes come back."""

import contextlib

from patchcodec.errors import PatchcodecError
from patchcodec.files.dataset import Dataset
from patchcodec.files.metadata import edits, exif, segments
from patchcodec.format import kept
from patchcodec.format.kept import JPEG_START, Part, Shape

# Of a JPEG's coded data, transcoding leaves about 0.8, and hardly ever under this share,
# once the bytes that even a blank picture takes are set aside.
_LEAST_SHARE, _BLANK_BYTES_PER_PIXEL = 0.6, 0.04
_LEAST_TRANSCODED = 180  # bytes, for a single pixel
_USUAL_FRAMES = 0xC0, 0xC1, 0xC2


def shape_of(dataset: Dataset) -> Shape:
    series = dataset.sources[0].series
    if dataset.picture is None or series.dtype not in ("uint8", "uint16"):
        return Shape(series.width, series.height)
    return Shape(series.width, series.height, series.planes, 8 * dataset.picture.pixels.itemsize)


def _layout(jpeg: bytes) -> tuple[int, int]:
    """Where a JPEG's leading metadata ends, or 0 if more comes later; and where its picture ends."""
    found = list(segments.segments(jpeg))
    first = next(n for n, segment in enumerate(found) if not segment.is_metadata)
    is_leading = not any(segment.is_metadata for segment in found[first:])
    return is_leading * (found[first].at - 4), found[-1].at if found[-1].marker == segments.END else len(jpeg)


def least_size(jpeg: bytes, shape: Shape) -> float:
    """A size that `jpeg_parts` will not get under. It is far quicker than that."""
    found = list(segments.segments(jpeg))
    coded = found[-1].at - sum(len(segment.payload) for segment in found)
    busy = max(coded - _BLANK_BYTES_PER_PIXEL * shape.width * shape.height, 0)
    return min(_LEAST_TRANSCODED + _LEAST_SHARE * busy, len(jpeg))


def jpeg_parts(jpeg: bytes, threads: int) -> list[Part]:
    """None at all if JPEG XL does not take it. Only `gives_back` shows that they hold the very bytes.

    The metadata stays outside JPEG XL, so that it can be read quickly. So does whatever follows the
    picture, of which JPEG XL takes no more than 4 MB.
    """
    start, end = _layout(jpeg)
    if (picture := kept.transcoded((JPEG_START if start else b"") + jpeg[start:end], threads)) is None:
        return []
    return [part for part in (kept.deflated(jpeg[:start]), picture, kept.deflated(jpeg[end:])) if part.length]


def gives_back(shape: Shape, parts: list[Part], source: bytes, threads: int) -> bool:
    with contextlib.suppress(PatchcodecError):
        return kept.joined(shape, parts, threads) == source
    return False


def as_jpeg_xl(jpeg: bytes, shape: Shape, threads: int) -> bytes | None:
    """The JPEG XL file from which any decoder can make these very bytes again, if there is one."""
    part = kept.transcoded(jpeg, threads)
    return bytes(part.stored[:]) if part and gives_back(shape, [part], jpeg, threads) else None


def is_ordinary_jpeg(jpeg: bytes) -> bool:
    """Whether it is as we would write one: upright, of 8 bits, and not in CMYK."""
    found = list(segments.segments(jpeg))
    starts = {"exif": exif.PREFIX, "xmp": segments.XMP}
    blocks = {
        name: s.payload[len(start) :]
        for s in found[::-1]
        for name, start in starts.items()
        if s.payload.startswith(start)
    }
    frames = (s.payload for s in found if s.marker in _USUAL_FRAMES)
    return edits.orientation_of(blocks) == 1 and any(frame[0] == 8 and frame[5] != 4 for frame in frames)
