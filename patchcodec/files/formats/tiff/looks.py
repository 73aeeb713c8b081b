"""A page's look: how its samples are to be understood. It holds nothing private."""

import json
from typing import Any

from tifffile import EXTRASAMPLE, PHOTOMETRIC

from patchcodec.files.formats.tiff import stored
from patchcodec.files.metadata import Metadata
from patchcodec.files.metadata.resolution import TAGS
from patchcodec.files.samples import ICC_SPACE
from patchcodec.format.tiff import LOOKS
from patchcodec.format.tiff.packing import trusting
from patchcodec.format.tiff.pages import Look

_SPACES = {PHOTOMETRIC.MINISWHITE: b"GRAY", PHOTOMETRIC.MINISBLACK: b"GRAY", PHOTOMETRIC.SEPARATED: b"CMYK"}


def _resolution(page: Any) -> dict[str, Any]:
    across, down, unit = (page.tags.valueof(tag) for tag in TAGS)
    if not all(isinstance(ratio, tuple) and len(ratio) == 2 and min(ratio) > 0 for ratio in (across, down)):
        return {}
    return {"resolution": [across, down], "resolutionunit": int(unit) if unit in range(1, 6) else 2}


def look_of(page: Any) -> Look:
    separate, _, _, _, interleaved = page.shaped
    is_converted = page.photometric == PHOTOMETRIC.YCBCR and page.compression in stored.JPEG
    return {
        "photometric": int(PHOTOMETRIC.RGB if is_converted else page.photometric),
        "separate": separate,
        "interleaved": interleaved,
        "extrasamples": list(map(int, page.extrasamples)),
        # tifffile spreads out unequal depths, as in RGB 5-6-5.
        "bits": page.bitspersample if isinstance(page.bitspersample, int) else 8,
        "colormap": None if page.colormap is None else page.colormap.tolist(),
        "compressed": page.compression != 1,
    } | _resolution(page)


def stored_look(metadata: Metadata, place: int) -> Look | None:
    """That of a stack's series, if it came from a TIFF."""
    with trusting():
        return dict(json.loads(metadata[LOOKS])[place]) if LOOKS in metadata else None


def profile_for(look: Look, metadata: Metadata) -> bytes:
    """A stack's colour profile, if it is one for pages of this look."""
    profile = metadata.get("icc", b"")
    return profile if profile[ICC_SPACE] == _SPACES.get(look["photometric"], b"RGB ") else b""


def alpha_in(look: Look | None) -> list[bool]:
    """For each of a pixel's samples, whether it is alpha."""
    if not look:
        return []
    with trusting():
        extras = [kind != EXTRASAMPLE.UNSPECIFIED for kind in look["extrasamples"]]
        return [False] * (look["separate"] * look["interleaved"] - len(extras)) + extras
