"""Limits that are checked before anything large is allocated."""

from patchcodec.errors import TooLargeError

MAX_PIXELS = 2**28
MAX_METADATA_BYTES = 2**28  # a motion photo carries a whole video
MAX_MODEL_BYTES = 2**26
PLANES_IN_LIMIT = 16  # an array in memory may have the samples of so many planes of the largest size


def check_pixels(width: int, height: int, max_pixels: int | None) -> None:
    """Refuse an image larger than `max_pixels`; None stands for the default limit."""
    limit = MAX_PIXELS if max_pixels is None else max_pixels
    if width * height > limit:
        raise TooLargeError(
            f"{width}x{height} is more than the limit of {limit} pixels; "
            "raise it with --max-pixels (max_pixels)"
        )


def check_samples(count: int, max_pixels: int | None) -> None:
    if count > (limit := PLANES_IN_LIMIT * max(MAX_PIXELS if max_pixels is None else max_pixels, 1)):
        raise TooLargeError(
            f"{count} samples at once are more than the limit of {limit}; "
            "decode a part, or raise the limit with --max-pixels (max_pixels)"
        )


def check_metadata_size(size: int) -> None:
    if size > MAX_METADATA_BYTES:
        raise TooLargeError(f"its metadata is past the limit of {MAX_METADATA_BYTES >> 20} MiB")
