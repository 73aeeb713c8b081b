"""Named byte strings, as the `d` chunk holds them."""

import zlib
from collections.abc import Mapping

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.format.chunks import Reader, numbers, sized
from patchcodec.limits import check_metadata_size

MAX_ENTRIES = 2**16 - 1  # a bound on the time that a bomb of empty entries can take


def pack_metadata(metadata: Mapping[str, bytes] | None) -> bytes:
    if not metadata:
        return b""
    if not isinstance(metadata, Mapping) or not all(
        isinstance(k, str) and isinstance(v, bytes) for k, v in metadata.items()
    ):
        raise PatchcodecError("metadata must map names to bytes")
    if len(metadata) > MAX_ENTRIES:
        raise PatchcodecError(f"the metadata has more than the limit of {MAX_ENTRIES} entries")
    entries = b"".join(
        sized(name.encode(errors="replace")) + sized(value) for name, value in metadata.items()
    )
    check_metadata_size(len(entries))
    return numbers(len(entries)) + zlib.compress(entries, 9, wbits=-15)


def unpack_metadata(packed: bytes) -> dict[str, bytes]:
    if not packed:
        return {}
    reader, damaged = Reader(packed), "the metadata is damaged"
    length = reader.number("metadata length")
    check_metadata_size(length)
    try:
        entries = Reader(zlib.decompressobj(-15).decompress(packed[reader.at :], length + 1), damaged)
    except zlib.error as error:
        raise DamagedError(damaged) from error
    metadata = {}
    for _ in range(MAX_ENTRIES + 1):
        if entries:
            name = str(entries.sized(), errors="replace")
            metadata[name] = bytes(entries.sized())
        elif len(entries.data) == length:
            return metadata
    raise DamagedError(damaged)
