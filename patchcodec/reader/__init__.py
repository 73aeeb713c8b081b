"""The one way to read a .pca file, be it an image, a stack or a kept source."""

from typing import BinaryIO

from patchcodec.format.chunks import KEPT, STACK, Buffer, head_in
from patchcodec.reader.stored import Decoding, StoredFile

__all__ = ["Decoding", "StoredFile", "open_file"]


def open_file(data: Buffer | BinaryIO, salvage: bool = False, max_pixels: int | None = None) -> StoredFile:
    """Only the header is read. With `salvage`, damaged parts are filled in, and not refused."""
    head = head_in(data)
    # Each kind imports only what it needs, so that a command starts sooner.
    if STACK in head.chunks:
        from patchcodec.reader.stack import StoredStack

        return StoredStack(data, head, salvage)
    if KEPT in head.chunks:
        from patchcodec.reader.kept import open_kept

        return open_kept(data, head, salvage, max_pixels)
    from patchcodec.reader.image import StoredImage

    return StoredImage(data, head, salvage)
