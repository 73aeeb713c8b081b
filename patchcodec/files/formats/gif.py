"""GIF, which we only read."""

from typing import BinaryIO

from PIL.GifImagePlugin import GifImageFile

from patchcodec.files import samples
from patchcodec.files.formats import through_pillow
from patchcodec.files.picture import Admit, Picture, several_pictures


def read(stream: BinaryIO, admit: Admit) -> Picture:
    image = GifImageFile(stream)
    admit(*image.size)
    if image.is_animated:
        raise several_pictures("a GIF animation of several frames")
    return Picture(samples.pixels_of(image), through_pillow.blocks_of(image.info))
