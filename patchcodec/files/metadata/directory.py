"""TIFF directories, of which TIFF files, EXIF and a JPEG's index of pictures are all made.

Libraries turn their fields into Python values and back, which changes types and moves maker notes
away from the offsets inside them. Here a field stays the bytes that it was, where it was.
"""

import io
import struct
from collections.abc import Container, Iterable
from typing import BinaryIO, NamedTuple

from patchcodec.limits import check_metadata_size

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED = 1, 2, 3, 4, 5, 7
EXIF_POINTER, GPS_POINTER, INTEROP_POINTER = 34665, 34853, 40965

ITEM_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4}
ITEM_BYTES |= {16: 8, 17: 8, 18: 8, 129: 1}  # BigTIFF's integers, and EXIF 3's UTF-8
_INTEGER_CODES = {1: "B", 3: "H", 4: "I", 5: "I", 8: "h", 9: "i", 13: "I", 16: "Q", 18: "Q"}
_POINTERS_UNDER = {None: (EXIF_POINTER, GPS_POINTER), EXIF_POINTER: (INTEROP_POINTER,)}
_MOST_FIELDS = 65535


class Field(NamedTuple):
    tag: int
    type: int
    value: bytes
    at: int | None = None  # where the value lies, if it is in place already
    children: tuple["Field", ...] | None = None  # the directory that it points to

    def integers(self, order: str) -> tuple[int, ...]:
        """A rational gives two; text and floats give none."""
        if (code := _INTEGER_CODES.get(self.type)) is None:
            return ()
        return struct.unpack(f"{order}{len(self.value) // struct.calcsize(order + code)}{code}", self.value)

    def moved(self) -> "Field":
        """The field, to be packed into another file."""
        return self._replace(at=None, children=self.children and tuple(c.moved() for c in self.children))


def integer_field(tag: int, type: int, order: str, *values: int) -> Field:
    return Field(tag, type, struct.pack(f"{order}{len(values)}{_INTEGER_CODES[type]}", *values))


def find(fields: Iterable[Field] | None, tag: int, *deeper: int) -> Field | None:
    """The field with `tag`, or the one reached through it by the `deeper` tags."""
    found = next((field for field in fields or () if field.tag == tag), None)
    return find(found.children, *deeper) if found and deeper else found


class Directories:
    """The first directory of a TIFF structure, or that at `start`, and those under it.

    Damaged fields are passed over.
    """

    def __init__(self, source: bytes | BinaryIO, skip: Container[int] = (), start: int = 0) -> None:
        self._stream = io.BytesIO(source) if isinstance(source, bytes) else source
        self._length = self._stream.seek(0, io.SEEK_END)
        self._skip = skip
        self._bytes_read = 0
        head = self._read(0, 2) + self._read(2, 2)
        self.order = ">" if head.startswith(b"MM") else "<"
        self._is_big = head in (b"II+\0", b"MM\0+")
        self._word = 8 if self._is_big else 4
        start = (start or self.number(self._word, self._word)) if head[:2] in (b"II", b"MM") else 0
        self.fields, self.link_at = self.directory(start)
        self.next = self.number(self.link_at, self._word) if self.link_at else 0

    def integer(self, *tags: int) -> int | None:
        found = find(self.fields, *tags)
        return next(iter(found.integers(self.order)), None) if found else None

    def number(self, at: int, size: int) -> int:
        return int.from_bytes(self._read(at, size), "big" if self.order == ">" else "little")

    def directory(self, start: int, pointer: int | None = None) -> tuple[tuple[Field, ...], int]:
        """The fields of the directory at `start`, and the place of its link to the next one."""
        if start < 8:
            return (), 0
        first, entry_bytes = start + (8 if self._is_big else 2), 4 + 2 * self._word
        end = first + min(self.number(start, first - start), _MOST_FIELDS) * entry_bytes
        fields = []
        unvisited = set(_POINTERS_UNDER.get(pointer, ()))
        for field in filter(None, map(self._field, range(first, min(end, self._length), entry_bytes))):
            if field.tag in unvisited and (offsets := field.integers(self.order)):
                unvisited.remove(field.tag)
                field = field._replace(children=self.directory(offsets[0], field.tag)[0])
            fields.append(field)
        return tuple(fields), end

    def _field(self, entry: int) -> Field | None:
        tag, type = self.number(entry, 2), self.number(entry + 2, 2)
        size = self.number(entry + 4, self._word) * ITEM_BYTES.get(type, 0)
        at = entry + 4 + self._word
        if size > self._word:
            at = self.number(at, self._word)
        if tag in self._skip or not size or at + size > self._length:
            return None
        self._bytes_read += size
        check_metadata_size(self._bytes_read)
        return Field(tag, type, self._read(at, size), at)

    def _read(self, at: int, size: int) -> bytes:
        if at + size > self._length:
            return b""
        self._stream.seek(at)
        return self._stream.read(size)


def with_root(body: bytes, fields: Iterable[Field], order: str, link: int = 0) -> bytes:
    """A TIFF structure that keeps `body` where it is, with `fields` appended as its first directory."""
    start = max(len(body) + len(body) % 2, 8)
    head = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HI", 42, start)
    return b"".join(
        [head, memoryview(body)[8:], bytes(start - max(len(body), 8)), _pack(fields, order, start, link)]
    )


def _pack(fields: Iterable[Field], order: str, start: int, link: int = 0) -> bytes:
    fields = sorted(fields, key=lambda field: field.tag)
    table, values = bytearray(struct.pack(f"{order}H", len(fields))), bytearray()
    for field in fields:
        free = start + 6 + 12 * len(fields) + len(values)
        if field.at is None and field.children is not None:
            values += _pack(field.children, order, free)
            field = integer_field(field.tag, LONG, order, free)
        slot = field.value
        if len(slot) > 4:
            slot = struct.pack(f"{order}I", free if field.at is None else field.at)
            if field.at is None:
                values += field.value + bytes(len(field.value) % 2)
        count = len(field.value) // ITEM_BYTES[field.type]
        table += struct.pack(f"{order}HHI4s", field.tag, field.type, count, slot)
    return bytes(table + struct.pack(f"{order}I", link) + values)
