"""Conversions between kinds of samples."""

from typing import TYPE_CHECKING

import imagecodecs
import numpy as np

from patchcodec.files.picture import Picture
from patchcodec.format.series import colour_count

if TYPE_CHECKING:
    from PIL import Image

_ICC_DATE = slice(24, 36)
ICC_SPACE = slice(16, 20)
# By the code points of ITU-T H.273: the x and y of red, green and blue, and the light of a sample.
_PRIMARIES = {
    1: (0.64, 0.33, 0.3, 0.6, 0.15, 0.06),
    9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    12: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
_TO_LIGHT = {8: lambda v: v, 13: lambda v: np.where(v > 0.04045, ((v + 0.055) / 1.055) ** 2.4, v / 12.92)}
_D65 = 0.3127, 0.329


def full_scale(pixels: np.ndarray) -> int:
    return int(np.iinfo(pixels.dtype).max)


def packed(pixels: np.ndarray) -> np.ndarray:
    """In C order, with the usual stride even on an axis of length 1, on which imagecodecs insists."""
    return pixels.ravel().reshape(pixels.shape)


def rescale(samples: np.ndarray, old_white: int, new_white: int) -> np.ndarray:
    """Map 0..old_white onto 0..new_white, to the nearest level. Brighter samples become white."""
    levels = np.minimum(np.arange(full_scale(samples) + 1), old_white)
    table = (levels * new_white + old_white // 2) // old_white
    return table.astype(np.uint8 if new_white < 256 else np.uint16)[samples]


def take_white_level(picture: Picture) -> int:
    """The sample value of white, for a writer that accounts for it."""
    stated = picture.metadata.pop("max", b"")
    return min(int(stated), full_scale(picture.pixels)) if stated else full_scale(picture.pixels)


def with_white_level(samples: np.ndarray, white: int) -> Picture:
    """Samples that run from 0 to `white`.

    Above 8 bits they are measurements and keep their values. Below, they are spread over 0..255,
    which keeps the look and can be undone.
    """
    if white < 1:
        raise ValueError("its samples have no bits")
    pixels = rescale(samples, white, 255) if white < 255 else samples
    return Picture(pixels, {} if white in (1, 255, 65535) else {"max": b"%d" % white})


def is_bilevel(picture: Picture) -> bool:
    """Whether the picture is to be written with one bit for each pixel, and can be."""
    is_asked = picture.coding.get("bits") == "1" and picture.channels == 1
    return is_asked and bool(((picture.pixels == 0) | (picture.pixels == 255)).all())


def to_eight_bits(picture: Picture, kind: str) -> None:
    white = take_white_level(picture)
    if picture.pixels.dtype != np.uint8:
        picture.pixels = rescale(picture.pixels, white, 255)
        picture.notes.append(f"16-bit samples were scaled to 8 bits for {kind}")


def spread_alpha(picture: Picture) -> None:
    """For a format with no white level, in which an alpha of 4095 would be all but invisible."""
    is_data = picture.metadata.get("extra") == b"data"
    if picture.has_alpha and not is_data and picture.pixels.dtype == np.uint16 and "max" in picture.metadata:
        picture.pixels = rescale(picture.pixels, take_white_level(picture), 65535)
        picture.notes.append("samples were spread over 16 bits, to keep the transparency")


def flatten(picture: Picture, kind: str) -> None:
    """Remove alpha, by laying the picture on white."""
    if not picture.has_alpha:
        return
    colour, alpha = picture.pixels[..., :-1], picture.pixels[..., -1:]
    white = picture.white or full_scale(alpha)
    if picture.metadata.pop("extra", None) == b"data":
        picture.notes.append(f"{kind} cannot hold the extra channel")
    elif alpha.min() < white:
        colour = on_white(colour, rescale(alpha, white, 65535) if picture.white else alpha, white)
        picture.notes.append(f"{kind} cannot hold transparency (alpha), so the picture was laid on white")
    picture.pixels = colour[..., 0] if colour.shape[2] == 1 else colour


def on_white(colour: np.ndarray, alpha: np.ndarray, white: int) -> np.ndarray:
    """Unsigned `colour` over a background of the level `white`. `alpha` spans the whole of its type."""
    return white - premultiply(white - np.minimum(colour, white), alpha)


def premultiply(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    white = full_scale(alpha)
    return ((colour.astype(np.uint32) * alpha + white // 2) // white).astype(colour.dtype)


def unpremultiply(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """`premultiply` undoes this exactly wherever colour is at most alpha."""
    white = full_scale(alpha)
    straight = (colour.astype(np.uint32) * white + alpha // 2) // np.maximum(alpha, 1)
    return np.minimum(straight, white).astype(colour.dtype)


def grey_to_colour(picture: Picture, kind: str) -> None:
    if picture.channels > 2:
        return
    picture.pixels = np.atleast_3d(picture.pixels)[..., [0, 0, 0, 1][: picture.channels + 2]]
    if picture.metadata.get("icc", b"")[ICC_SPACE] == b"GRAY":
        del picture.metadata["icc"]
        picture.notes.append(f"{kind} cannot hold the grey colour profile")


def srgb_profile() -> bytes:
    return _undated(imagecodecs.cms_profile("srgb"))


def _undated(dated: bytes) -> bytes:
    profile = bytearray(dated)
    profile[_ICC_DATE] = np.array([2000, 1, 1, 0, 0, 0], ">u2").tobytes()  # so that runs agree
    return bytes(profile)


def tags_to_profile(picture: Picture) -> None:
    """For a format that holds no colour tags (cICP). Those of HDR have no profile, and stay."""
    primaries, transfer = picture.metadata.get("cICP", b"").ljust(2, b"\0")[:2]
    if primaries not in _PRIMARIES or transfer not in _TO_LIGHT:
        return
    curve = _TO_LIGHT[transfer](np.linspace(0, 1, 1024)).astype(np.float32)
    space, corners = ("rgb", _PRIMARIES[primaries]) if picture.channels > 2 else ("gray", None)
    profile = imagecodecs.cms_profile(space, whitepoint=_D65, primaries=corners, transferfunction=curve)
    picture.metadata["icc"] = _undated(profile)
    del picture.metadata["cICP"]


def to_srgb(picture: Picture, kind: str) -> None:
    """For a format that we can write only as sRGB. Samples whose profile is sRGB's stay as they are."""
    profile, count = picture.metadata.get("icc", b""), colour_count(picture.channels)
    if profile[ICC_SPACE] != b"RGB " or count != 3:
        return

    def converted(colour: np.ndarray) -> np.ndarray:
        return imagecodecs.cms_transform(packed(colour), profile, srgb_profile(), colorspace="rgb")

    del picture.metadata["icc"]
    trial = np.moveaxis(np.indices((6, 6, 6), np.uint8) * np.uint8(51), 0, -1).reshape(6, -1, 3)
    if np.abs(converted(trial).astype(int) - trial).max() > 1:
        picture.pixels = np.dstack([converted(picture.pixels[..., :count]), picture.pixels[..., count:]])
        picture.notes.append(f"the colours were converted to sRGB for {kind}")


def convert_cmyk(picture: Picture) -> None:
    """Turn amounts of ink, and any alpha after them, into RGB."""
    ink, alpha = packed(picture.pixels[..., :4]), picture.pixels[..., 4:]
    profile = picture.metadata.get("icc", b"")
    if profile[ICC_SPACE] == b"CMYK":
        picture.metadata["icc"] = srgb = srgb_profile()
        colour = imagecodecs.cms_transform(ink, profile, srgb, colorspace="cmyk", outcolorspace="rgb")
        picture.notes.append("CMYK was converted to sRGB through its colour profile")
    else:
        paper = full_scale(ink) - ink
        colour = premultiply(paper[..., :3], paper[..., 3:])
        picture.notes.append("CMYK was converted to RGB; it has no colour profile")
    picture.pixels = np.concatenate([colour, alpha], axis=2)
    picture.exact = False


def pixels_of(image: "Image.Image") -> np.ndarray:
    """The samples of a Pillow image, with palettes and transparent colours expanded."""
    if image.mode in ("P", "PA"):
        colours = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
        is_grey = (colours == colours[:, :1]).all() and not image.info.get("icc_profile")
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        return np.asarray(image.convert("LA" if image.mode == "RGBA" else "L") if is_grey else image)
    if image.mode in ("1", "L", "RGB") and image.has_transparency_data:
        return np.asarray(image.convert("RGBA" if image.mode == "RGB" else "LA"))
    return np.asarray(image.convert("L") if image.mode == "1" else image)
