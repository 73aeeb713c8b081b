"""BMP, which we only read."""

import struct
from typing import BinaryIO

from PIL.BmpImagePlugin import BmpImageFile

from patchcodec.files import samples
from patchcodec.files.metadata import resolution
from patchcodec.files.picture import Admit, Metadata, Picture, admit_whole_file

_FILE_HEADER_BYTES = 14
_WITH_RESOLUTION, _WITH_PROFILE = 40, 124  # the sizes of the headers that brought them
_EMBEDDED_PROFILE = b"DEBM"


def read(stream: BinaryIO, admit: Admit) -> Picture:
    image = BmpImageFile(stream)
    header = memoryview(admit_whole_file(stream, *image.size, admit))[_FILE_HEADER_BYTES:]
    (header_bytes,) = struct.unpack_from("<I", header)
    metadata: Metadata = {}
    if header_bytes >= _WITH_RESOLUTION:
        x, y = struct.unpack_from("<ii", header, 24)
        metadata |= resolution.entry(x, y, "m")
    if header_bytes >= _WITH_PROFILE and header[56:60] == _EMBEDDED_PROFILE:
        start, size = struct.unpack_from("<II", header, 112)
        metadata["icc"] = image.info["icc_profile"] = bytes(header[start : start + size])
    return Picture(samples.pixels_of(image), metadata)
