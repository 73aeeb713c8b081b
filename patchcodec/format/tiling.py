"""Rectangles of a plane, and its cut into tiles."""

from typing import NamedTuple


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def overlap(self, other: "Box") -> "Box":
        x, y = max(self.x, other.x), max(self.y, other.y)
        right = min(self.x + self.width, other.x + other.width)
        bottom = min(self.y + self.height, other.y + other.height)
        return Box(x, y, right - x, bottom - y)

    def within(self, outer: "Box") -> "Box":
        """Counted from the corner of `outer`."""
        return self._replace(x=self.x - outer.x, y=self.y - outer.y)


class Tiling(NamedTuple):
    """Square tiles, numbered in reading order. Those at the right and the bottom may be smaller."""

    width: int
    height: int
    size: int

    @property
    def across(self) -> int:
        return -(-self.width // self.size)

    @property
    def tiles(self) -> range:
        return range(self.across * -(-self.height // self.size))

    @property
    def whole(self) -> Box:
        return Box(0, 0, self.width, self.height)

    def place(self, tile: int) -> tuple[int, int]:
        """Its row and column."""
        return divmod(tile, self.across)

    def box(self, tile: int) -> Box:
        row, column = self.place(tile)
        return Box(column * self.size, row * self.size, self.size, self.size).overlap(self.whole)

    def near(self, box: Box, reach: int = 0) -> list[int]:
        """The tiles that have a sample within `reach` of the box."""
        grown = Box(box.x - reach, box.y - reach, box.width + 2 * reach, box.height + 2 * reach)
        spans = grown.overlap(self.whole).slices
        rows, columns = (range(span.start // self.size, (span.stop - 1) // self.size + 1) for span in spans)
        return [row * self.across + column for row in rows for column in columns]
