"""Reading an image file of any supported format."""

import os

import numpy as np
from PIL import Image, ImageOps

from patchcodec.files.picture import Picture
from patchcodec.limits import check_pixels


def read_image(path: str | os.PathLike[str], max_pixels: int | None = None) -> Picture:
    """The upright picture in a file."""
    with Image.open(path) as image:
        check_pixels(*image.size, max_pixels)
        upright = ImageOps.exif_transpose(image)
    if upright.mode in ("P", "1"):
        upright = upright.convert("RGB")
        pixels = np.array(upright)
        return Picture(pixels[..., 0].copy() if (pixels == pixels[..., :1]).all() else pixels)
    return Picture(np.array(upright))
