"""The shape of a picture, or of one array of a stack. Needs neither NumPy nor numba."""

import math
from dataclasses import dataclass

from patchcodec.errors import PatchcodecError
from patchcodec.format.tiling import Tiling

SAMPLE_TYPES = {
    "bool": 1,
    **{f"{sign}int{8 * size}": size for sign in ("u", "") for size in (1, 2, 4, 8)},
    **{f"float{8 * size}": size for size in (2, 4, 8)},
}  # NumPy's names, with their bytes. A file holds a type's place in this list.
MAX_AXES = 32


def colour_count(channels: int) -> int:
    """How many of an image's channels are not alpha."""
    return 1 if channels < 3 else 3


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3) or 0 in shape or shape[2:] > (4,):
        raise PatchcodecError(f"pixels must have the shape (H, W) or (H, W, 1..4), not {shape}")


def check_axes(axes: object, dimensions: int) -> None:
    if not (isinstance(axes, str) and axes.isascii() and axes.isalpha() and axes.isupper()):
        raise PatchcodecError(f"axes must be capital letters, such as 'TCYX', not {axes!r}")
    if len(axes) != dimensions or dimensions > MAX_AXES:
        raise PatchcodecError(f"axes {axes!r} do not fit an array of {dimensions} dimensions")
    if axes.count("Y") != 1 or axes.count("X") != 1:
        raise PatchcodecError(f"axes must have one Y and one X, which {axes!r} has not")


@dataclass(frozen=True)
class Series:
    """One array of a stack. Its planes are numbered in C order along the axes other than Y and X."""

    shape: tuple[int, ...]
    axes: str
    dtype: str
    group: int = 1  # so many planes in a row share their blocks
    tile_size: int = 1
    nodata: float | None = None

    @property
    def height(self) -> int:
        return self.shape[self.axes.index("Y")]

    @property
    def width(self) -> int:
        return self.shape[self.axes.index("X")]

    @property
    def plane_axes(self) -> list[int]:
        """The places of the axes other than Y and X."""
        return [place for place, letter in enumerate(self.axes) if letter not in "YX"]

    @property
    def planes(self) -> int:
        return math.prod(self.shape[place] for place in self.plane_axes)

    @property
    def groups(self) -> int:
        return -(-self.planes // self.group)

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.width, self.height, self.tile_size)

    @property
    def tiles(self) -> int:
        return len(self.tiling.tiles)

    @property
    def is_picture(self) -> bool:
        """Whether it is one grey or colour picture."""
        return self.axes == "YX" or (self.axes == "YXS" and self.planes <= 4)

    def planes_of(self, group: int) -> range:
        return range(group * self.group, min((group + 1) * self.group, self.planes))

    def inner(self) -> "Series":
        """The smallest part of the array that is in one piece and holds whole planes."""
        first = min(self.axes.index("Y"), self.axes.index("X"))
        return Series(self.shape[first:], self.axes[first:], self.dtype)
