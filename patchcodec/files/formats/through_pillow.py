"""What the formats that Pillow codes for us have in common."""

import io
from typing import Any

import numpy as np
from PIL import Image

from patchcodec.files.metadata import Metadata, exif, resolution

_CLEAR = 255  # the transparent colour's place in a palette


def blocks_of(info: dict[Any, Any]) -> Metadata:
    """The entries for the blocks in a Pillow image's `info`."""
    names = {"icc": "icc_profile", "exif": "exif", "xmp": "xmp", "comment": "comment"}
    blocks = {name: info.get(key) or b"" for name, key in names.items()}
    metadata = {
        name: block.encode() if isinstance(block, str) else bytes(block) for name, block in blocks.items()
    }
    return metadata | {"exif": exif.without_prefix(metadata["exif"])}


def take_blocks(metadata: Metadata) -> dict[str, bytes]:
    """Pillow's options for a format that holds a profile, EXIF and XMP, and nothing else."""
    resolution.move_into_exif(metadata)
    names = {"icc": "icc_profile", "exif": "exif", "xmp": "xmp"}
    return {option: metadata.pop(name) for name, option in names.items() if name in metadata}


def save(pixels: np.ndarray | Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image = Image.fromarray(np.ascontiguousarray(pixels)) if isinstance(pixels, np.ndarray) else pixels
    image.save(file, kind, **options)
    return file.getvalue()


def exactly_paletted(pixels: np.ndarray, most: int = 256) -> Image.Image | None:
    """None unless these are 8-bit RGB or RGBA, of at `most` so many colours."""
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((3,), (4,)):
        return None
    image = Image.fromarray(np.ascontiguousarray(pixels))
    if image.getcolors(most) is None:
        return None
    colours, places = np.unique(np.asarray(image.convert("RGBA")).view("<u4"), return_inverse=True)
    image = Image.fromarray(places.astype(np.uint8).reshape(pixels.shape[:2]))
    entries = colours.view(np.uint8).reshape(-1, 4)[:, : pixels.shape[2]]
    image.putpalette(entries.tobytes(), "RGBA"[: pixels.shape[2]])
    return image


def _in_colours(colours: np.ndarray, most: int) -> Image.Image:
    """Pillow's quantisers do not promise to keep colours that would fit."""
    return exactly_paletted(colours, most) or Image.fromarray(colours).quantize(
        most, Image.Quantize.MEDIANCUT
    )


def paletted(pixels: np.ndarray) -> Image.Image:
    """8-bit pixels in at most 256 colours, of which one stands for all that is more than half transparent."""
    image = Image.fromarray(np.ascontiguousarray(pixels))
    if not image.has_transparency_data:
        return _in_colours(np.asarray(image.convert("RGB")), 256)
    colours, is_clear = np.array(image.convert("RGB")), pixels[..., -1] < 128
    colours[is_clear] = colours[np.unravel_index(is_clear.argmin(), is_clear.shape)]  # these need no colour
    image = _in_colours(colours, _CLEAR)
    image.putpalette(bytes(image.getpalette() or []).ljust(3 * 256, b"\0"))
    image.paste(_CLEAR, mask=Image.fromarray(is_clear))
    image.info["transparency"] = _CLEAR
    return image
