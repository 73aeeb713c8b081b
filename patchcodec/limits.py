"""Limits that are checked before anything large is allocated."""

from patchcodec.errors import PatchcodecError

MAX_PIXELS = 2**28
MAX_METADATA_BYTES = 2**28  # a motion photo carries a whole video
MAX_MODEL_BYTES = 2**26


def check_pixels(width: int, height: int, max_pixels: int | None) -> None:
    """Refuse an image larger than `max_pixels`; None stands for the default limit."""
    limit = MAX_PIXELS if max_pixels is None else max_pixels
    if width * height > limit:
        raise PatchcodecError(
            f"{width}x{height} is more than the limit of {limit} pixels; "
            "raise it with --max-pixels (max_pixels)"
        )
