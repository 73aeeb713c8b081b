"""The chunks of a PNG."""

from collections.abc import Iterator

from zlib_ng import zlib_ng

from patchcodec.errors import DamagedError

SIGNATURE = b"\x89PNG\r\n\x1a\n"
FOR_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")

Chunk = tuple[bytes, bytes | memoryview]  # type and content


def walk(data: bytes | memoryview, at: int, crc_bytes: int) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's type, and the whole of it from its length on."""
    view = memoryview(data)
    while at < len(data):
        end = at + 8 + int.from_bytes(view[at : at + 4]) + crc_bytes
        if end > len(data):
            raise DamagedError("this PNG file is cut short")
        yield bytes(view[at + 4 : at + 8]), view[at:end]
        at = end


def pack(name: bytes, content: bytes | memoryview) -> bytes:
    checksum = zlib_ng.crc32(content, zlib_ng.crc32(name))
    return b"".join([len(content).to_bytes(4), name, content, checksum.to_bytes(4)])
