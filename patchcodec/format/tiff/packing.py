"""Entries that grow with a stack are kept as XZ data, so that they are never in memory unpacked."""

import contextlib
import io
import lzma
import struct
from collections.abc import Iterable, Iterator

from patchcodec.errors import DamagedError
from patchcodec.limits import check_metadata_size

DAMAGED = "the file is damaged: its description of the TIFF is not valid"
_PRESET = 2  # quick, and its window of 2 MiB holds what one page's fields share with the last one's


def pack(pieces: Iterable[bytes]) -> bytes:
    out = io.BytesIO()
    with lzma.LZMAFile(out, "w", preset=_PRESET) as packer:
        for piece in pieces:
            packer.write(piece)
            check_metadata_size(out.tell())
    return out.getvalue()


@contextlib.contextmanager
def trusting() -> Iterator[None]:
    """Within this, an entry that is not what it should be is reported as damage."""
    try:
        yield
    except (
        lzma.LZMAError,
        EOFError,
        ValueError,
        TypeError,
        LookupError,
        OverflowError,
        struct.error,
    ) as error:
        raise DamagedError(DAMAGED) from error


@contextlib.contextmanager
def unpacking(packed: bytes) -> Iterator[lzma.LZMAFile]:
    with trusting(), lzma.LZMAFile(io.BytesIO(packed)) as content:
        yield content
