"""The inventories of JPEG, WebP, AVIF, HEIC and JPEG XL."""

import io
import struct
from collections import defaultdict
from typing import BinaryIO

import imagecodecs
import numpy as np

from patchcodec.files.formats import heif
from patchcodec.files.inventory.items import COLOUR_SPACE, ORIENTATION, TRAILER, Inventory, through_pillow
from patchcodec.files.metadata import attachments, segments

_JPEG_BLOCKS = {b"Exif\0\0": "exif", segments.XMP: "xmp", segments.ICC: "icc", b"Photoshop 3.0\0": "8bim"}
_JPEG_CODING = (b"Adobe", b"JFXX\0")  # the transform of its colours, and a thumbnail
_WEBP_BLOCKS = {b"ICCP": "icc", b"EXIF": "exif", b"XMP ": "xmp"}
_WEBP_CODING = (b"VP8X", b"VP8 ", b"VP8L", b"ALPH")
_PILLOW_BLOCKS = {"icc_profile": "icc", "exif": "exif", "xmp": "xmp"}
_HEIF_CODING = (b"ftyp", b"meta", b"mdat", b"free", b"skip")


def of_jpeg(stream: BinaryIO) -> Inventory:
    data, pieces, index = stream.read(), defaultdict(list), b""
    found, every = Inventory(through_pillow(data)), list(segments.segments(data))
    end = every[-1].at if every[-1].marker == segments.END else len(data)
    for marker, payload, at in (segment for segment in every if segment.is_metadata):
        prefix = next(filter(payload.startswith, _JPEG_BLOCKS), None)
        if marker == segments.COMMENT:
            pieces["comment"].append(payload)
        elif prefix:
            pieces[_JPEG_BLOCKS[prefix]].append(payload[len(prefix) :])
        elif payload.startswith(attachments.PREFIX):
            skipped = len(attachments.PREFIX)
            index = index or attachments.rebased(payload[skipped:], at + skipped - end, 0)
        elif not payload.startswith((b"JFIF\0", *_JPEG_CODING)):
            found.add("its other JPEG segments", (marker, payload))
    found.add("the comment", b"".join(pieces.pop("comment", [])).replace(b"\n", b""))
    found.add_block("icc", b"".join(piece[2:] for piece in sorted(pieces.pop("icc", []))))
    for packet in pieces.pop("xmp", []):
        found.add_block("xmp", packet)
    for name, block in pieces.items():
        found.add_block(name, b"".join(block))
    appended = {"tail": data[end:], "mpf": index}
    attachments.drop_previews(appended)
    found.add(attachments.GAIN_MAP, attachments.gain_map_only(appended).get("tail"))
    if appended["tail"].strip(b"\0\xff"):  # cameras pad their files
        others = (name for name in attachments.names(appended) if name != attachments.GAIN_MAP)
        found.add(", ".join(others) or TRAILER, appended["tail"])
    return found


def of_webp(stream: BinaryIO) -> Inventory:
    data, at = stream.read(), 12
    found, end = Inventory(through_pillow(data)), 8 + int.from_bytes(data[4:8], "little")
    while at + 8 <= end:
        name, size = struct.unpack_from("<4sI", data, at)
        if name in _WEBP_BLOCKS:
            found.add_block(_WEBP_BLOCKS[name], data[at + 8 : at + 8 + size])
        elif name not in _WEBP_CODING:
            found.add(f"the WebP chunk {name.decode('latin-1')}", data[at : at + 8 + size])
        at += 8 + size + size % 2
    found.add(TRAILER, data[end:])
    return found


def _of_boxes(found: Inventory, data: bytes, info: dict[str, bytes]) -> Inventory:
    for key, name in _PILLOW_BLOCKS.items():
        if info.get(key):
            found.add_block(name, info[key])
    for name in heif.other_pictures(data):
        found.add(name, True)
    for box, content in heif.boxes_in(memoryview(data)):
        if box not in _HEIF_CODING:
            found.add(f"the box {box.decode('latin-1')}", (bytes(content),))
    return found


def of_avif(stream: BinaryIO) -> Inventory:
    from PIL.AvifImagePlugin import AvifImageFile

    data = stream.read()
    return _of_boxes(Inventory(through_pillow(data)), data, AvifImageFile(io.BytesIO(data)).info)  # type: ignore[arg-type]


def of_heic(stream: BinaryIO) -> Inventory:
    from patchcodec.files.formats.heic import library

    data = stream.read()
    file = library("reading").open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    found = _of_boxes(Inventory(lambda: [np.asarray(file)]), data, file.info)
    found.storage.pop(ORIENTATION, None)  # its samples come upright, and EXIF only repeats how
    return found


def of_jpegxl(stream: BinaryIO) -> Inventory:
    from patchcodec.files.formats import jpegxl

    data = stream.read()
    found = Inventory(lambda: [imagecodecs.jpegxl_decode(data, keeporientation=True, numthreads=1)])
    codestream, boxes = jpegxl.split(data)
    for box, content in boxes:
        if box in jpegxl.BLOCKS:
            found.add_block(jpegxl.BLOCKS[box], jpegxl.block_in(box, content))
        else:
            found.add(f"the box {box.decode('latin-1')}", (content,))
    # Our writer states none of these, so a file that does is kept.
    header = jpegxl.header_of(codestream)
    found.add(COLOUR_SPACE, header.colours != b"")
    for name in header.peculiarities:
        found.add(name, True)
    return found
