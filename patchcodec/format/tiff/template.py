"""A template: a TIFF less the samples that are coded. Filling it gives back every other byte."""

import itertools
import json
import lzma
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from patchcodec.errors import DamagedError
from patchcodec.format.tiff.packing import DAMAGED, pack, unpacking

_STRETCH = 2**20

Extent = tuple[int, int]  # an offset and a length


class Template(NamedTuple):
    order: str  # of the bytes in a sample: "<" or ">"
    size: int  # of the file
    spans: Sequence[Sequence[Extent]]  # for each series, where its samples lay
    pages: Sequence[Sequence[int]] = ()  # for each series, its directories, if the spans held coded strips

    def gaps(self) -> list[Extent]:
        spans = [(0, 0), *sorted((at, length) for at, length in itertools.chain(*self.spans)), (self.size, 0)]
        return [(at + length, after - at - length) for (at, length), (after, _) in itertools.pairwise(spans)]

    @property
    def is_sound(self) -> bool:
        """Whether the spans lie in the file, and apart."""
        return all(length >= 0 for _, length in itertools.chain(self.gaps(), *self.spans))

    def entry(self, source: BinaryIO) -> bytes:
        def read(at: int, length: int) -> bytes:
            source.seek(at)
            return source.read(length)

        fields = {name: value for name, value in self._asdict().items() if value}
        line = json.dumps(fields, separators=(",", ":")).encode() + b"\n"
        return pack(itertools.chain([line], itertools.starmap(read, _pieces(self.gaps()))))


def _pieces(spans: Iterable[Extent]) -> Iterator[Extent]:
    for start, length in spans:
        yield from ((at, min(_STRETCH, start + length - at)) for at in range(start, start + length, _STRETCH))


def write_gaps(entry: bytes, out: BinaryIO) -> Template:
    """Write all of the file but its samples."""
    with unpacking(entry) as content:
        template = Template(**json.loads(content.readline(2**28)))
        if not template.is_sound or template.order not in ("<", ">"):
            raise DamagedError(DAMAGED)
        for at, length in _pieces(template.gaps()):
            out.seek(at)
            if out.write(content.read(length)) != length:
                raise lzma.LZMAError
    return template


def fill_shell(
    entry: bytes, out: BinaryIO, sizes: Sequence[int], samples: Iterable[Iterable[np.ndarray]]
) -> None:
    """Write a file whose spans hold each series' `samples` in C order. `sizes` are their bytes."""
    template = write_gaps(entry, out)
    if [sum(length for _, length in spans) for spans in template.spans] != sizes:
        raise DamagedError(DAMAGED)
    order: Any = template.order
    for spans, arrays in zip(template.spans, samples, strict=True):
        places, room = iter(spans), 0
        for array in arrays:
            data = np.ascontiguousarray(array, array.dtype.newbyteorder(order)).reshape(-1).view(np.uint8)
            while len(data):
                if not room:
                    at, room = next(places)
                    out.seek(at)
                written = out.write(data[:room].data)
                data, room = data[written:], room - written
    out.seek(0, os.SEEK_END)
