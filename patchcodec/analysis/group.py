"""A group of planes: its samples, and which of them are not picture."""

from collections.abc import Iterator

import numpy as np

from patchcodec.analysis.inpainting import fill_smoothly
from patchcodec.analysis.validity import hidden_samples, nodata_mask
from patchcodec.planes import CHANNEL_LETTERS, Planes
from patchcodec.threads import cached_property

_ALL = slice(0, None)
_FEW_CHANNELS = 8  # more are bands, which one detector took


class Group:
    def __init__(
        self, source: Planes, planes: range, is_exact: bool = False, unsigned_markers: bool = True
    ) -> None:
        self.source, self.planes, self.is_exact = source, planes, is_exact
        self.samples, self._unsigned_markers = source.read(planes), unsigned_markers

    def hidden_in(self, number: int) -> np.ndarray | None:
        """A blank plane is all hidden. Exact coding need only set aside what is no number."""
        plane, source = self.samples[number], self.source
        if self.is_exact:
            return nodata_mask(plane, source.nodata) if plane.dtype.kind == "f" else None
        valid = None if source.valid is None else source.valid[self.planes[number]]
        if plane.min() == plane.max() or (valid is not None and not valid.any()):
            return np.ones(plane.shape, bool)
        return hidden_samples(plane, source.nodata, valid, self._unsigned_markers)

    @cached_property
    def hidden(self) -> np.ndarray | None:
        """The samples that are not picture. They come back exact, and count for nothing."""
        hidden = None
        for number in range(len(self.samples)):
            if (mask := self.hidden_in(number)) is not None:
                hidden = np.zeros(self.samples.shape, bool) if hidden is None else hidden
                hidden[number] = mask
        return hidden

    def as_exact(self) -> "Group":
        return Group(self.source._replace(read=lambda _: self.samples), self.planes, is_exact=True)

    def plane(self, number: int) -> tuple[np.ndarray, np.ndarray | None]:
        """A plane's samples, and which are hidden."""
        return self.samples[number], None if self.hidden is None else self.hidden[number]

    def _shown_planes(self) -> Iterator[np.ndarray]:
        for plane, hidden in map(self.plane, range(len(self.samples))):
            yield plane if hidden is None else plane[~hidden]

    @cached_property
    def ranges(self) -> list[tuple[float, float] | None]:
        """Each plane's least and greatest sample of picture, if it has any."""
        return [(one.min().item(), one.max().item()) if one.size else None for one in self._shown_planes()]

    @property
    def range(self) -> tuple[float, float] | None:
        ends = [end for ends in self.ranges if ends for end in ends]
        return (min(ends), max(ends)) if ends else None

    @cached_property
    def is_whole(self) -> bool:
        """Whether all samples of picture are whole numbers. Counts are often kept as floats."""
        return self.samples.dtype.kind != "f" or all(
            np.array_equal(plane, np.rint(plane)) for plane in self._shown_planes()
        )

    @property
    def has_bands(self) -> bool:
        series = self.source.series
        return any(
            letter in CHANNEL_LETTERS and length > _FEW_CHANNELS
            for letter, length in zip(series.axes, series.shape, strict=True)
        )

    def channels(self) -> Iterator[tuple[list[int], tuple[float, float]]]:
        """The planes that came from each detector, with their range. Those that show nothing are left out."""
        series = self.source.series
        places = np.unravel_index(self.planes, [1, *(series.shape[axis] for axis in series.plane_axes)])[1:]
        members: dict[tuple[int, ...], list[int]] = {}
        for plane in (plane for plane, ends in enumerate(self.ranges) if ends):
            channel = tuple(
                place[plane]
                for axis, place in zip(series.plane_axes, places, strict=True)
                if series.axes[axis] in CHANNEL_LETTERS and series.shape[axis] <= _FEW_CHANNELS
            )
            members.setdefault(channel, []).append(plane)
        for planes in members.values():
            ends = [end for plane in planes for end in self.ranges[plane] or ()]
            yield planes, (min(ends), max(ends))


class Piece:
    """The same rectangle of each plane of a group."""

    def __init__(self, group: Group, rows: slice = _ALL, columns: slice = _ALL) -> None:
        self.group, self.part = group, (_ALL, rows, columns)
        self.samples = group.samples[self.part]

    @cached_property
    def hidden(self) -> np.ndarray | None:
        hidden = self.group.hidden
        return hidden[self.part] if hidden is not None and hidden[self.part].any() else None

    @cached_property
    def filled(self) -> np.ndarray:
        """The samples, with the hidden ones continuing the others."""
        if self.hidden is None:
            return self.samples
        filled = self.samples.copy()
        for plane, mask, ends in zip(filled, self.hidden, self.group.ranges, strict=True):
            if mask.any():
                low, high = ends or self.group.range or (0, 0)
                plane[mask] = np.clip(fill_smoothly(plane, mask)[mask], low, high)
        return filled
