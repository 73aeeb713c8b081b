"""Where a JPEG's coded picture ends, and whether it is sound.

Decoders fill in what is missing without a word. libjpeg does notice, and simplejpeg passes that on.
"""

import bisect
import re
from typing import NamedTuple

import simplejpeg

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.files.metadata.segments import END, FRAMES, Segment, pack, segments

_SCAN, _END_MARKER = 0xDA, b"\xff\xd9"
_SEQUENTIAL, _PROGRESSIVE = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA)
_COEFFICIENTS = 64
_WHOLE_SPECTRUM = bytes([0, _COEFFICIENTS - 1, 0])
_ANY_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # but for those that restart a scan
_UNREAD = re.compile(r"(\d+) extraneous bytes")
_USUAL_EXCESS = 1024  # other data seldom goes so many bytes without what looks like a marker
_SAMSUNG_TRAILER = b"SEFT"


class Scans(NamedTuple):
    found: list[Segment]  # the picture's segments, metadata included
    body: bytes  # its tables and scans with no metadata, up to an end marker
    end: int  # where the file goes on with other things
    unread: int  # stray bytes in the scans: padding, or a sign of damage


def coded_picture(data: bytes) -> Scans:
    found, limit = _up_to_last_scan(data)
    body = _without_metadata(data, found, limit)
    has_end = data.startswith(_END_MARKER, limit)
    # An interrupted copy often leaves zeros, which decode.
    if not has_end and data.endswith(bytes(16)) and limit == len(data):
        raise DamagedError("this JPEG file is cut short")
    unread = _unread(body, needs_proof=not has_end)
    if unread is None:
        cause = "damaged: part of its picture is missing" if has_end else "cut short or damaged"
        raise PatchcodecError(f"this JPEG file is {cause}")
    # Some cameras leave the end marker out. In Samsung's panoramas, other data follows at once.
    if not has_end or (unread and data.endswith(_SAMSUNG_TRAILER)):
        needed = _needed(body)
        return Scans(found, body[:needed] + _END_MARKER, limit - (len(body) - needed), 0)
    return Scans(found, body + _END_MARKER, limit + len(_END_MARKER), unread)


def _up_to_last_scan(data: bytes) -> tuple[list[Segment], int]:
    """The segments until every coefficient is known in full, and the place of the next marker."""
    found: list[Segment] = []
    missing, is_progressive = 0, False
    for segment in segments(data):
        if segment.marker == END:  # a progressive file may leave the finest bits out
            return found, segment.at - len(_END_MARKER)
        found.append(segment)
        payload = segment.payload
        if segment.marker in FRAMES:
            missing, is_progressive = payload[5] * _COEFFICIENTS, segment.marker in _PROGRESSIVE
        elif segment.marker == _SCAN and missing and payload:
            first, last, bits = payload[-3:] if is_progressive else _WHOLE_SPECTRUM
            missing -= payload[0] * (last + 1 - first) * (bits & 15 == 0)
            if missing <= 0:
                after = _ANY_MARKER.search(data, segment.at + len(payload))
                return found, after.start() if after else len(data)
    raise DamagedError("this JPEG file is cut short")


def _without_metadata(data: bytes, found: list[Segment], limit: int) -> bytes:
    """Also without the harmless faults that would draw libjpeg's first warning, the only one that we see."""
    is_sequential = any(segment.marker in _SEQUENTIAL for segment in found)
    parts: list[bytes | memoryview] = []
    for segment, end in zip(found, [later.at - 4 for later in found[1:]] + [limit], strict=True):
        if segment.marker == _SCAN:
            header = segment.payload[:-3] + _WHOLE_SPECTRUM if is_sequential else segment.payload
            parts += [pack(_SCAN, header), memoryview(data)[segment.at + len(header) : end]]
        elif not segment.is_metadata:
            parts.append(pack(segment.marker, segment.payload))
    return b"".join(parts)


def _unread(body: bytes, needs_proof: bool = True) -> int | None:
    """The bytes that decoding leaves over, or None if the scans are not whole."""
    try:
        simplejpeg.decode_jpeg(b"\xff\xd8" + body + _END_MARKER, "GRAY", min_height=1, min_width=1)
    except ValueError as warning:
        if count := _UNREAD.search(str(warning)):
            return int(count[1])
        # It cannot judge 12 bits, lossless coding or odd sampling. There, the end marker has to do.
        return None if needs_proof or str(warning).startswith("Corrupt") else 0
    return 0


def _needed(body: bytes) -> int:
    """The length of the shortest start of `body` that is the whole picture."""

    def is_whole(length: int) -> bool:
        return _unread(body[:length]) is not None

    near = max(len(body) - _USUAL_EXCESS, 0)
    return bisect.bisect_left(range(len(body)), True, lo=0 if is_whole(near) else near, key=is_whole)
