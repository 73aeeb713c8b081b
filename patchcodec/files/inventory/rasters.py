"""The inventories of BMP, GIF and PNM."""

import re
import struct
from typing import BinaryIO

import numpy as np

from patchcodec.files.formats import bmp, gif
from patchcodec.files.inventory.items import LAYOUT, PALETTE, TRAILER, Inventory, through_pillow

_BMP_SRGB = (b"", b"BGRs", b" niW", b"DEBM")  # colour spaces that say nothing, or that a profile says
_PNM_TOKEN = re.compile(rb"#[^\r\n]*|[^\s#]+")
_PNM_CHANNELS = {b"1": 1, b"2": 1, b"3": 3, b"4": 1, b"5": 1, b"6": 3}
_PAM_WORDS = (b"WIDTH", b"HEIGHT", b"DEPTH", b"MAXVAL")


def of_bmp(stream: BinaryIO) -> Inventory:
    layout = bmp.layout_of(data := stream.read())
    header, table = data[14 : 14 + layout.header_bytes], data[14 + layout.header_bytes : layout.start]

    def rows() -> list[np.ndarray]:
        stored = np.frombuffer(data, np.uint8, layout.end - layout.start, layout.start)
        stored = stored.reshape(abs(layout.height), -1)[:: -1 if layout.height > 0 else 1]
        return [stored[:, : layout.width * layout.bits // 8]]

    is_plain = layout.bits >= 8 and not layout.is_run_length_coded
    found = Inventory(rows if is_plain else through_pillow(data))
    masks = data[54:70] if layout.has_masks else b""
    found.storage[LAYOUT] = layout.bits, is_plain, masks
    if layout.bits <= 8:
        found.storage[PALETTE] = table
    else:
        found.add("the data before its pixels", table[12 if layout.has_masks else 0 :].strip(b"\0"))
    found.add("the header's reserved fields", data[6:10].strip(b"\0"))
    if len(header) >= 32:
        across, down = struct.unpack_from("<ii", header, 24)
        found.add_resolution(across, down, "m")
    if header[56:60] not in _BMP_SRGB:
        found.add("its calibrated colours", header[56:108].strip(b"\0"))
    found.add_block("icc", data[layout.profile])
    found.add(TRAILER, data[max(layout.end, layout.profile.stop) :])
    return found


def of_gif(stream: BinaryIO) -> Inventory:
    data = stream.read()
    found = Inventory(through_pillow(data), storage={PALETTE: data[13 : gif.end_of_table(data, 10, 13)]})
    found.add("the shape of its pixels", data[12])
    for block in gif.blocks_in(data):
        if block.startswith(gif.CONTROL):
            found.add("its delay", block[4:6].strip(b"\0"))
        elif block.startswith(gif.END):
            found.add(TRAILER, block[1:])
        elif block.startswith(gif.IMAGE):
            found.storage["its own palette"] = block[10 : gif.end_of_table(block, 9, 10)]
        elif block.startswith(gif.COMMENT):
            found.add("the comment", block)
        else:
            found.add("its extensions", block)
    return found


def of_pnm(stream: BinaryIO) -> Inventory:
    data = stream.read()
    form, words, comments = data[1:2], list[bytes](), []
    for token in _PNM_TOKEN.finditer(data, 2):
        if token[0].startswith(b"#"):
            comments.append(token[0][1:].strip())
            continue
        words.append(token[0])
        if token[0] == b"ENDHDR" or (form != b"7" and len(words) == (2 if form in b"14" else 3)):
            break
    if form == b"7":
        width, height, channels, white = (int(words[words.index(word) + 1]) for word in _PAM_WORDS)
    else:
        width, height, white, channels = *map(int, [*words, b"1"][:3]), _PNM_CHANNELS[form]
    start, dtype = token.end() + 1, np.dtype("u1" if white < 256 else ">u2")
    size = height * (-(-width // 8) if form == b"4" else width * channels * dtype.itemsize)
    start += data[start - 1 : start + 1] == b"\r\n" and len(data) == start + size + 1

    def text() -> list[bytes]:
        return re.findall(rb"\d" if form == b"1" else rb"\S+", re.sub(rb"#[^\r\n]*", b"", data[start:]))

    def samples() -> list[np.ndarray]:
        if form in b"123":
            values = np.array(text()[: height * width * channels], int)
        elif form == b"4":
            values = np.unpackbits(np.frombuffer(data, "u1", size, start).reshape(height, -1), 1, width)
        else:
            values = np.frombuffer(data[start : start + size], dtype)
        return [values.astype(np.uint16).reshape(height, width, channels)]

    found = Inventory(samples, storage={LAYOUT: (channels, white, form in b"14")})
    if form in b"123":
        comments += [comment.strip() for comment in re.findall(rb"#([^\r\n]*)", data[start:])]
        found.add(TRAILER, b" ".join(text()[height * width * channels :]))
    else:
        found.add(TRAILER, data[start + size :].strip())
    for comment in comments:
        found.add("the comment", comment)
    return found
