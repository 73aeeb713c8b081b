"""How finely a JPEG was quantised, and the options with which Pillow does the same."""

import functools
from typing import Any

import imagecodecs
import numpy as np

from patchcodec.files.metadata.segments import FRAMES, Segment, segments
from patchcodec.files.picture import Coding

_TABLES, _PROGRESSIVE, _LOSSLESS = 0xDB, (0xC2, 0xCA), 0xC3
_STEPS = 64


def coding_of(found: list[Segment]) -> Coding:
    frame = next(segment for segment in found if segment.marker in FRAMES)
    if frame.marker == _LOSSLESS:
        return {"lossless": "1"}
    tables = _tables(found)
    usual = (quality for quality in range(100, 0, -1) if _usual_tables(quality).startswith(tables))
    coding = {"quality": str(quality)} if (quality := next(usual, None)) else {"tables": tables.hex()}
    luma, *others = frame.payload[7::3]
    if others:
        coding["chroma"] = ("444", "422", "420")[(luma >> 4 > others[0] >> 4) + (luma & 15 > others[0] & 15)]
    return coding | ({"progressive": "1"} if frame.marker in _PROGRESSIVE else {})


def _tables(found: list[Segment]) -> bytes:
    """The steps of the first two channels, in the file's zigzag order."""
    defined = {}
    for payload in (segment.payload for segment in found if segment.marker == _TABLES):
        while payload:
            steps = np.frombuffer(payload, ">u2" if payload[0] >> 4 else "u1", _STEPS, 1)
            defined[payload[0] & 15] = steps.clip(1, 255).astype(np.uint8).tobytes()
            payload = payload[1 + steps.nbytes :]
    frame = next(segment for segment in found if segment.marker in FRAMES)
    return b"".join(defined[number] for number in frame.payload[8::3][:2])


@functools.cache
def _usual_tables(quality: int) -> bytes:
    """Those of libjpeg, which most programs use."""
    return _tables(list(segments(bytes(imagecodecs.jpeg8_encode(np.zeros((2, 2, 3), np.uint8), quality)))))


def finer_of(coding: Coding, quality: int) -> Coding:
    """The setting whose every step is at least as fine as those of `coding` and of `quality`."""
    if "tables" not in coding:
        return {"quality": str(max(int(coding["quality"]), quality))}
    own = bytes.fromhex(coding["tables"])
    return {"tables": bytes(map(min, own, _usual_tables(quality))).hex()}


def pillow_options(coding: Coding) -> dict[str, Any]:
    from PIL.JpegImagePlugin import zigzag_index

    options = {"subsampling": ":".join(coding.get("chroma", "444")), "progressive": "progressive" in coding}
    if "tables" in coding and "quality" not in coding:
        steps = np.frombuffer(bytes.fromhex(coding["tables"]), np.uint8).reshape(-1, _STEPS)
        return options | {"qtables": steps[:, zigzag_index].tolist(), "quality": -1}
    return options
