"""Maker notes, many of which are directories that point at their values from the start of the file."""

import struct
from collections.abc import Iterable

from patchcodec.files.metadata.directory import EXIF_POINTER, ITEM_BYTES, Directories, Field, find

_PLACE = (EXIF_POINTER, 37500)
_HEADER_BYTES = (0, 6, 8, 10, 12)  # the names that makers put before the directory
_CANON_FOOTER = (b"II*\0", b"MM\0*")  # and then the note's own place


def relocated(block: bytes, old_fields: Iterable[Field]) -> bytes:
    """`block`, which was rebuilt from `old_fields`, with the offsets in its maker note following it."""
    directories = Directories(block)
    old, new = find(old_fields, *_PLACE), find(directories.fields, *_PLACE)
    if not (old and new and old.at and new.at) or old.value != new.value:
        return block
    note, edited, word = old.value, bytearray(block), struct.Struct(directories.order + "I")
    inside = range(old.at, old.at + len(note))
    for start in _HEADER_BYTES:
        slots = _offset_slots(note, start, directories.order)
        # Notes that count from their own start, or are no directory, do not pass this.
        if slots and all(word.unpack_from(note, slot)[0] in inside for slot in slots):
            footer = [len(note) - 4] if note[-8:-4] in _CANON_FOOTER else []
            for slot in slots + footer:
                word.pack_into(
                    edited, new.at + slot, (word.unpack_from(note, slot)[0] + new.at - old.at) % 2**32
                )
            break
    return bytes(edited)


def _offset_slots(note: bytes, start: int, order: str) -> list[int]:
    """Where a directory at `start` has its offsets."""
    count = int.from_bytes(note[start : start + 2], "big" if order == ">" else "little")
    entries = range(start + 2, start + 2 + 12 * count, 12)
    if entries.stop > len(note):
        return []
    sizes = ((at, *struct.unpack_from(order + "2xHI", note, at)) for at in entries)
    return [at + 8 for at, type, items in sizes if ITEM_BYTES.get(type, 0) * items > 4]
