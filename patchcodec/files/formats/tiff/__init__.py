"""TIFF. tifffile codes the pixels; a picture's fields other than their layout travel as EXIF."""

from patchcodec.files.formats.tiff.reader import read
from patchcodec.files.formats.tiff.writer import write

__all__ = ["read", "write"]
