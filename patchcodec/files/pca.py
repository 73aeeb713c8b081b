"""Looking into a .pca file without reading all of it."""

import contextlib
import io
from typing import BinaryIO

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.files import kinds
from patchcodec.format import chunks
from patchcodec.format.chunks import CHECKSUM_BYTES, Head, Reader

_METADATA, _PREVIEW = b"dp"


def checked(stream: BinaryIO) -> BinaryIO:
    """Another file, which may be huge, is refused by name. The stream is left at its start."""
    if (kind := kinds.kind_of_stream(stream)) != kinds.PCA:
        cause = (
            f"it is {kind}"
            if kind
            else "its start is foreign or damaged"
            if stream.read(1)
            else "it is empty"
        )
        raise DamagedError(f"not a patchcodec (.pca) file: {cause}")
    return stream


def head_of(stream: BinaryIO) -> Head:
    """The header alone. The stream is left at its start."""
    return chunks.head_of(checked(stream))


def with_trusted_header(stream: BinaryIO) -> BinaryIO | None:
    """If the header fails its checksum: the file with that taken on trust, less what may not be readable.

    Most of a header is preview and metadata, and damage there need not cost the picture.
    """
    with contextlib.suppress(PatchcodecError):
        head_of(stream)
        return None
    from patchcodec.format.metadata import unpack_metadata

    data = checked(stream).read()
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
