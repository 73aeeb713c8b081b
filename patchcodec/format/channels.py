"""How an image's array is laid out: grey or colour, then alpha if there is any."""

from patchcodec.errors import PatchcodecError


def colour_count(channels: int) -> int:
    """How many of an image's channels are not alpha."""
    return 1 if channels < 3 else 3


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3) or 0 in shape or shape[2:] > (4,):
        raise PatchcodecError(f"pixels must have the shape (H, W) or (H, W, 1..4), not {shape}")
