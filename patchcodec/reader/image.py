"""Reading an image file."""

from typing import BinaryIO

import numpy as np

from patchcodec.files.metadata import Metadata
from patchcodec.format import image
from patchcodec.format.chunks import Buffer, Head
from patchcodec.format.decoder.tiles import decode_tiles
from patchcodec.format.image import Info
from patchcodec.format.metadata import unpack_metadata
from patchcodec.format.provenance import provenance_of
from patchcodec.format.tiling import Box
from patchcodec.reader.preview import rough
from patchcodec.reader.stored import Decoding, StoredFile, picture_series


class StoredImage(StoredFile):
    is_stack = False

    def __init__(self, data: Buffer | BinaryIO, head: Head, salvage: bool) -> None:
        self._file, self._salvage = image.File(data), salvage
        header = self._file.header
        shape = header.height, header.width, header.channels
        shape_of_array = shape if header.channels > 1 or header.channel_axis else shape[:2]
        self.series = (picture_series(shape_of_array, header.depth, header.tile_size, header.nodata),)
        self.max_error = 0 if all(entry.exact for entry in self._file.entries) else header.max_error
        self.provenance, self.preview = provenance_of(head), self._file.preview

    def metadata(self) -> Metadata:
        return unpack_metadata(self._file.header.metadata)

    def check(self) -> None:
        if not self._salvage:
            self._file.check_whole()

    def describe(self) -> Info:
        return image.info(self._file)

    def read(self, place: int, planes: range, box: Box, decoding: Decoding) -> np.ndarray:
        file, header = self._file, self._file.header
        tiles = header.tiling.near(box)
        gaps = set(filter(file.fault, tiles)) if self._salvage else set()
        sound = [tile for tile in tiles if tile not in gaps]
        pixels = decode_tiles(file, box, sound, decoding.model, decoding.threads, decoding.progress)
        if gaps:
            shape = header.height, header.width, header.channels
            filling = rough(file.preview, shape, header.depth, box, header.nodata)
            for gap in gaps:
                part = header.tiling.box(gap).overlap(box).within(box).slices
                pixels[part] = filling[part]
        return np.moveaxis(pixels, 2, 0)[planes.start : planes.stop]
