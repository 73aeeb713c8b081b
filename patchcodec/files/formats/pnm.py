"""PBM, PGM, PPM and PAM. Pillow would rescale 12-bit samples and cut 16-bit colour to 8 bits."""

import re
from typing import BinaryIO

import numpy as np

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.files import samples
from patchcodec.files.picture import Admit, Picture, admit_whole_file, several_pictures

_MOST_HEADER_BYTES = 2**20
_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,10})"
_HEADER_END = rb"(?:#[^\r\n]*+)?\s"
_COMMENT = re.compile(rb"# ?([^\r\n]*)")
_TUPLE_TYPES = {1: b"GRAYSCALE", 2: b"GRAYSCALE_ALPHA", 3: b"RGB", 4: b"RGB_ALPHA"}


def _header(head: bytes) -> tuple[int, int, int, int, int]:
    """Its length, then width, height, channels and the value of white."""
    if found := re.match(rb"P[14]" + _NUMBER * 2 + _HEADER_END, head):
        return found.end(), int(found[1]), int(found[2]), 1, 1
    if found := re.match(rb"P[2356]" + _NUMBER * 3 + _HEADER_END, head):
        return found.end(), int(found[1]), int(found[2]), 3 if head[1] in b"36" else 1, int(found[3])
    if found := re.match(rb"P7.*?\nENDHDR\r?\n", head, re.DOTALL):
        words = dict(re.findall(rb"^[ \t]*([A-Z]+)[ \t]+(\S+)", found[0], re.MULTILINE))
        if not words.get(b"TUPLTYPE", b"RGB").startswith((b"BLACKANDWHITE", b"GRAYSCALE", b"RGB")):
            raise PatchcodecError(f"PAM of type {words[b'TUPLTYPE'].decode('latin-1')} is not supported")
        width, height, channels, white = (
            int(words[key]) for key in (b"WIDTH", b"HEIGHT", b"DEPTH", b"MAXVAL")
        )
        return found.end(), width, height, channels, white
    raise DamagedError("this PNM file is damaged: its header cannot be read")


def read(stream: BinaryIO, admit: Admit) -> Picture:
    start, width, height, channels, white = _header(stream.read(_MOST_HEADER_BYTES))
    if not (0 < white < 65536 and channels in _TUPLE_TYPES and width > 0 and height > 0):
        raise DamagedError("this PNM file is damaged: its header is out of range")
    data = admit_whole_file(stream, width, height, admit)
    if data[1] in b"123":
        values = _text_samples(data[start:], are_bits=data[1] in b"1")
    else:
        values = _binary_samples(data, start, width, height * channels, white)
    if values.size < width * height * channels:
        raise DamagedError("this PNM file is cut short")
    values = values[: width * height * channels].reshape(height, width, channels)
    if values.min() < 0 or values.max() > white:
        raise DamagedError(f"this PNM file is damaged: it has samples outside its stated range of 0..{white}")
    values = values.astype(np.uint8 if white < 256 else np.uint16)
    is_pbm = data[1] in b"14"  # in which 1 is ink
    picture = samples.with_white_level(1 - values if is_pbm else values, white)
    picture.metadata["comment"] = b"\n".join(_COMMENT.findall(data, 0, start))
    picture.coding = {"bits": "1"} if is_pbm else {}
    return picture


def _text_samples(text: bytes, are_bits: bool) -> np.ndarray:
    text = _COMMENT.sub(b"", text)
    if b"P" in text:
        raise several_pictures("a PNM file of several frames")
    if are_bits:
        return np.frombuffer(text.translate(None, b" \t\r\n\v\f"), np.uint8) - ord("0")
    return np.fromstring(text, np.int64, sep=" ") if text.strip() else np.empty(0)


def _binary_samples(data: bytes, start: int, width: int, rows: int, white: int) -> np.ndarray:
    are_bits = data[1] in b"4"
    size = rows * ((width + 7) // 8 if are_bits else width * (1 if white < 256 else 2))
    if data[start - 1 : start + 1] == b"\r\n" and len(data) == start + size + 1:
        start += 1  # a header that was written as text on Windows
    if len(data) < start + size:
        raise DamagedError("this PNM file is cut short")
    if re.compile(rb"\s*P[1-7]\s").match(data, start + size):
        raise several_pictures("a PNM file of several frames")
    raster = np.frombuffer(data, np.uint8, size, start)
    if are_bits:
        return np.unpackbits(raster.reshape(rows, -1), axis=1, count=width).ravel()
    return raster if white < 256 else raster.view(">u2")


def write(picture: Picture, threads: int) -> bytes:
    """PGM or PPM, as the picture needs, or PAM if it has alpha. A PBM comes back as one."""
    white = samples.take_white_level(picture)
    pixels = samples.rescale(picture.pixels, 255, white) if white < 255 else np.minimum(picture.pixels, white)
    height, width = pixels.shape[:2]
    comments = b"".join(b"# %b\n" % line for line in picture.metadata.pop("comment", b"").splitlines())
    if samples.is_bilevel(picture):
        return b"P4\n%b%d %d\n" % (comments, width, height) + np.packbits(pixels == 0, axis=1).tobytes()
    if picture.has_alpha:
        layout = b"P7\n%bWIDTH %d\nHEIGHT %d\nDEPTH %d\nMAXVAL %d\nTUPLTYPE %b\nENDHDR\n"
        header = layout % (comments, width, height, picture.channels, white, _TUPLE_TYPES[picture.channels])
    else:
        header = b"P%d\n%b%d %d\n%d\n" % (5 if picture.channels == 1 else 6, comments, width, height, white)
    return header + pixels.astype(">u2" if white > 255 else np.uint8, copy=False).tobytes()
