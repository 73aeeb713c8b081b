"""Reading a TIFF's picture: from its samples and its fields to grey or RGB with straight alpha."""

import os
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.files import samples
from patchcodec.files.formats import quality
from patchcodec.files.formats.tiff import fields, pages, palettes, stored
from patchcodec.files.formats.tiff.looks import look_of, profile_for, stored_look
from patchcodec.files.metadata import Metadata, edits, exif, resolution
from patchcodec.files.metadata.directory import Directories
from patchcodec.files.picture import Admit, Coding, Picture, several_pictures
from patchcodec.format.tiff.pages import Look

_WHOLE_RANGES = [2**bits - 1 for bits in range(9, 16)]


def read(stream: BinaryIO, admit: Admit) -> Picture:
    if (found := pages.one_picture(pages.opened(stream))) is None:
        raise several_pictures("a multi-page TIFF or a stack")
    return picture_of(found, stream, admit)


def picture_of(found: pages.Pages, stream: BinaryIO, admit: Admit) -> Picture:
    page, first = found.main, Directories(stream, skip=fields.LAYOUT)
    if first.next >= stream.seek(0, os.SEEK_END):
        raise DamagedError(pages.CUT_SHORT)
    _check_channels(page)
    admit(page.imagewidth, page.imagelength)
    # Where a thumbnail comes first, the camera's fields are often with it.
    is_first = page.offset == page.parent.pages.first.offset
    own = first if is_first else Directories(stream, fields.LAYOUT, page.offset)
    metadata = fields.metadata_of(own, (field for field in first.fields if field.tag not in resolution.TAGS))
    picture = _shown(page, stream, metadata)
    picture.coding = _coding(page, picture)
    if found.mask:
        _apply_mask(picture, stored.samples_of(found.mask, stream)[..., 0])
    picture.notes += fields.notes_on_lost(own)
    if found.has_others:
        picture.notes.append("its other small pictures, such as a slide's label, cannot be kept")
    return picture


def shows_its_samples(found: pages.Pages) -> bool:
    """Whether the picture's pixels are the very values that its page stores, before any turn."""
    page = found.main
    return (
        page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
        and not (stored.is_converted(page) or stored.needs_libtiff(page))
        and isinstance(page.bitspersample, int)
        and page.bitspersample >= 8
        and EXTRASAMPLE.ASSOCALPHA not in page.extrasamples
        and not (found.mask and page.samplesperpixel > pages.COLOUR_CHANNELS[page.photometric])
    )


def _check_channels(page: Any) -> None:
    if page.photometric not in pages.COLOUR_CHANNELS:
        name = getattr(page.photometric, "name", page.photometric)
        raise PatchcodecError(f"TIFF in the colour space {name} is not supported")
    is_only_luma = (page.photometric, page.samplesperpixel) == (PHOTOMETRIC.YCBCR, 1)
    if not (is_only_luma or page.samplesperpixel >= pages.COLOUR_CHANNELS[page.photometric]):
        raise DamagedError("this TIFF file is damaged: it has fewer channels than its colour space")


def _shown(page: Any, stream: BinaryIO, metadata: Metadata) -> Picture:
    picture = Picture(stored.samples_of(page, stream), metadata)
    if stored.is_converted(page):
        picture.exact = False
        picture.notes.append("YCbCr was converted to RGB")
    if not stored.needs_libtiff(page):
        apply_look(picture, look_of(page))
    is_level = page.photometric not in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
    if is_level and (page.bitspersample, page.dtype) == (16, np.uint16):
        white = _stated_white(page)
        if 255 < white < 65535 and picture.pixels.max() <= white:
            picture.metadata["max"] = b"%d" % white
    return picture


def apply_look(picture: Picture, look: Look) -> None:
    """From stored samples of the shape (H, W, C) to what they show."""
    photometric = look["photometric"]
    if picture.pixels.dtype not in (np.uint8, np.uint16):
        if photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
            name = PHOTOMETRIC(photometric).name
            raise PatchcodecError(f"{name} TIFF with {picture.pixels.dtype} samples is not supported")
    elif photometric == PHOTOMETRIC.PALETTE and look["colormap"]:
        palettes.apply(picture, np.array(look["colormap"], np.uint16))
    else:
        _set_levels(picture, 2 ** look["bits"] - 1, is_inverted=photometric == PHOTOMETRIC.MINISWHITE)
    if photometric == PHOTOMETRIC.SEPARATED:
        samples.convert_cmyk(picture)
    picture.is_alpha_guessed = not look["extrasamples"]
    if picture.has_alpha and look["extrasamples"]:
        _interpret_extra(picture, look["extrasamples"][0])


def page_as_shown(page: Picture, place: int) -> Picture:
    """A stack's plane, or one of its pages, as a picture with no entries but those of its look."""
    values = np.array(np.atleast_3d(page.pixels), np.uint8 if page.pixels.dtype == bool else None)
    look, picture = stored_look(page.metadata, place), Picture(values)
    is_whole_page = look and look["separate"] * look["interleaved"] == picture.channels
    if look and is_whole_page and picture.pixels.dtype in (np.uint8, np.uint16):
        picture.metadata["icc"] = profile_for(look, page.metadata)
        apply_look(picture, look)
        picture.metadata.pop("palette", None)
    edits.set_orientation(picture.metadata, edits.orientation_of(page.metadata))
    return picture


def _set_levels(picture: Picture, top: int, is_inverted: bool) -> None:
    """Make 0 black, and note white. The no-data value goes the way of the samples."""
    nodata = picture.nodata

    def levelled(values: np.ndarray) -> Picture:
        if is_inverted:
            values[..., 0] = top - values[..., 0]
        return samples.with_white_level(values, top)

    result = levelled(picture.pixels)
    picture.pixels = result.pixels
    picture.metadata |= result.metadata
    if nodata is not None and nodata <= top:
        moved = levelled(np.array([nodata], picture.pixels.dtype)).pixels[0]
        picture.metadata["exif"] = exif.with_nodata(picture.metadata["exif"], int(moved))


def _stated_white(page: Any) -> int:
    """The largest sample value counts only where it is the top of a sensor's range."""
    white, largest = (np.max(page.tags.valueof(tag, 0)) for tag in (fields.WHITE_LEVEL, fields.MAX_SAMPLE))
    return int(white or (largest if largest in _WHOLE_RANGES else 0))


def _interpret_extra(picture: Picture, kind: int) -> None:
    picture.metadata["extra"] = next((name for name, code in fields.EXTRA_KINDS.items() if code == kind), b"")
    if kind == EXTRASAMPLE.ASSOCALPHA and picture.pixels.dtype in (np.uint8, np.uint16):
        colour, alpha = picture.pixels[..., :-1], picture.pixels[..., -1:]
        if (colour > alpha).any():
            picture.exact = False
            picture.notes.append("premultiplied colours that were brighter than their alpha were clipped")
        colour[...] = samples.unpremultiply(colour, alpha)


def _apply_mask(picture: Picture, mask: np.ndarray) -> None:
    """What a mask page leaves out becomes transparent. The mask may have a resolution of its own."""
    pixels = picture.pixels
    places = (np.arange(new) * old // new for new, old in zip(pixels.shape[:2], mask.shape, strict=True))
    if not picture.has_alpha:
        opaque = picture.white or samples.full_scale(pixels)
        picture.pixels = np.dstack([pixels, np.full(pixels.shape[:2], opaque, pixels.dtype)])
    picture.pixels[..., -1] *= mask[np.ix_(*places)] > 0
    picture.is_alpha_guessed = False


def _coding(page: Any, picture: Picture) -> Coding:
    coding = {"bits": "1"} if page.bitspersample == 1 else {}
    if page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS:
        rate = quality.rate(sum(page.databytecounts), picture.pixels, {})
        return coding | {"compression": str(int(COMPRESSION.JPEG))} | rate
    return coding | {"compression": str(int(page.compression))}
