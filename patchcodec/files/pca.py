"""Looking into a .pca file without reading all of it, and the chunk that says what file it came from."""

import contextlib
import io
import os
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import patchcodec
from patchcodec.codec.container import chunks
from patchcodec.codec.container.chunks import CHECKSUM_BYTES, KEPT, STACK, Head, Reader, sized
from patchcodec.errors import PatchcodecError
from patchcodec.files import kinds

if TYPE_CHECKING:
    from patchcodec.codec.container.image import Info
    from patchcodec.codec.container.stack import File

LABEL, _METADATA, _PREVIEW = b"sdp"
_PIECE_BYTES = 2**20


def _checked(stream: BinaryIO) -> BinaryIO:
    """Another file, which may be huge, is refused by its start and by name."""
    stream.seek(0)
    start = stream.read(kinds.HEAD_BYTES)
    if (kind := kinds.kind_of_bytes(start)) != kinds.PCA:
        cause = f"it is {kind}" if kind else "its start is foreign or damaged" if start else "it is empty"
        raise PatchcodecError(f"not a patchcodec (.pca) file: {cause}")
    stream.seek(0)
    return stream


def head_of(stream: BinaryIO) -> Head:
    """The header alone. The stream is left at its start."""
    return chunks.head_of(_checked(stream))


def contents(stream: BinaryIO) -> bytes:
    """All the bytes of a .pca file."""
    return _checked(stream).read()


def mended(stream: BinaryIO) -> BinaryIO | None:
    """If the header fails its checksum: the file with that taken on trust, less what may not be readable.

    Most of a header is preview and metadata, and damage there need not cost the picture.
    """
    with contextlib.suppress(PatchcodecError):
        head_of(stream)
        return None
    from patchcodec.codec.container.metadata import unpack_metadata

    data = contents(stream)
    reader = Reader(data, chunks.CUT_SHORT)
    reader.take(len(chunks.MAGIC) + 1)
    reader.sized()
    start = data[: reader.at]
    found = {
        kind: bytes(body) for kind, body in chunks.read_head(start + chunks.checksum(start)).chunks.items()
    }
    found.pop(_PREVIEW, None)
    try:
        unpack_metadata(found.get(_METADATA, b""))
    except PatchcodecError:
        del found[_METADATA]
    return io.BytesIO(chunks.write_head(found) + data[reader.at + CHECKSUM_BYTES :])


def is_stack(head: Head) -> bool:
    """Whether a file reads as a stack, be it of blocks or a kept TIFF."""
    if KEPT not in head.chunks:
        return STACK in head.chunks
    from patchcodec.codec.container.kept import read_shape

    return read_shape(Reader(head.chunks[KEPT])).is_stack


def open_stack(stream: BinaryIO, salvage: bool, max_pixels: int | None) -> "File":
    from patchcodec.codec.container import kept, stack

    if STACK in head_of(stream).chunks:
        return stack.File(stream, salvage)
    from patchcodec.files.stacks.kept import stand_in

    return stand_in(kept.File(stream.read()), salvage, max_pixels)


def metadata_of(stream: BinaryIO) -> dict[str, bytes]:
    """From the header alone, unless the file keeps a picture's source, which then holds it."""
    from patchcodec.codec.container.metadata import unpack_metadata

    head = head_of(stream)
    if KEPT in head.chunks and not is_stack(head):
        return info_of(stream).metadata
    return unpack_metadata(bytes(head.chunks.get(_METADATA, b"")))


def info_of(stream: BinaryIO, salvage: bool = False) -> "Info":
    """As `patchcodec.info`, but it names a file of another kind."""
    header: Info = patchcodec.info(_checked(stream), salvage)
    return header


def fingerprint(stream: BinaryIO) -> bytes:
    """The CRC-32 of a whole file. The stream is left at its start."""
    value = stream.seek(0)
    while piece := stream.read(_PIECE_BYTES):
        value = zlib.crc32(piece, value)
    stream.seek(0)
    return value.to_bytes(CHECKSUM_BYTES, "little")


class Label(NamedTuple):
    """What a .pca file says of its source. The defaults are those of a file with no label."""

    suffix: str = ".png"
    added: str = ""  # to the source's stem, to tell this file from another's
    coding: bytes = b""  # as `origin.entry` gives it
    fingerprint: bytes = b""

    def chunks(self) -> dict[int, bytes]:
        fields = os.fsencode(self.suffix), os.fsencode(self.added), self.coding, self.fingerprint
        return {LABEL: b"".join(map(sized, fields))}

    def stem_for(self, stem: str) -> str:
        """The source's stem, by the .pca file's. So a file that is renamed gives a renamed source."""
        return stem.removesuffix(self.added) or stem


def label_of(head: Head) -> Label | None:
    if LABEL not in head.chunks:
        return None
    reader = Reader(head.chunks[LABEL])
    suffix, added, coding, checksum = (bytes(reader.sized()) for _ in Label._fields)
    if (
        b"\0" in suffix or os.fsencode(Path(f"a{os.fsdecode(suffix)}").suffix) != suffix
    ):  # it goes into a path
        raise PatchcodecError("the header is not valid: its source's suffix is no suffix")
    return Label(os.fsdecode(suffix), os.fsdecode(added), coding, checksum)
