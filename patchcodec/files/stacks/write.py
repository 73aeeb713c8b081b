"""Writing a stack as a TIFF that is as like its source as it can be."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from patchcodec.files.metadata import Metadata
from patchcodec.files.stacks import pages, shell
from patchcodec.files.stacks.packing import trusting
from patchcodec.stacks.planes import assembled
from patchcodec.stacks.series import Series

OWN_ENTRIES = (shell.NAME, pages.FIELDS, pages.LOOKS)


def stripped(metadata: Metadata) -> Metadata:
    """What is needed to read the samples rightly, and nothing private."""
    return {name: value for name, value in metadata.items() if name == pages.LOOKS}


def _look(metadata: Metadata, place: int) -> Any:
    return json.loads(metadata[pages.LOOKS])[place] if pages.LOOKS in metadata else None


def channels_with_alpha(metadata: Metadata, place: int) -> int:
    """How many planes in a row make a picture whose last is alpha, by the series' TIFF fields; or 0."""
    with trusting():
        look = _look(metadata, place)
        return int(look["separate"] * look["interleaved"]) if look and any(look["extrasamples"][-1:]) else 0


def _in_c_order(series: Series, groups: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Planes that are interleaved, as colours are, wait for one another."""
    inner, held = series.inner(), []
    for group in groups:
        for plane in range(len(group)):
            held.append(group[plane : plane + 1])
            if len(held) == inner.planes:
                yield assembled(inner, held)
                held = []
        del group  # or it would be in memory beside the next


def write_stack(
    out: BinaryIO,
    stored: Sequence[Series],
    series: Sequence[Series],
    groups: Iterable[Iterable[np.ndarray]],
    metadata: Metadata,
    reductions: Mapping[int, float] | None = None,
) -> list[str]:
    """Write `series`, each from its groups of planes, and say what could not be kept.

    `metadata` came with the series as they were `stored`. `reductions` has the places among those of
    the ones to write, and by how much each was made smaller.
    """
    samples = map(_in_c_order, series, groups)
    is_whole = [one.shape for one in stored] == [one.shape for one in series]
    with trusting():
        reductions = reductions or dict.fromkeys(range(len(stored)), 1)
        looks = [_look(metadata, place) for place in reductions]
        for look, reduction in zip(looks, reductions.values(), strict=True):
            if look and "resolution" in look and reduction != 1:
                look["resolution"] = [count / unit / reduction for count, unit in look["resolution"]]
    if is_whole and shell.NAME in metadata:
        sizes = [math.prod(one.shape) * np.dtype(one.dtype).itemsize for one in series]
        shell.fill(metadata[shell.NAME], out, sizes, samples)
    elif is_whole and pages.FIELDS in metadata:
        pages.write_with_fields(metadata[pages.FIELDS], looks, out, series, samples)
    else:
        pages.write_plain(looks, metadata.get(pages.DESCRIPTION, b""), out, series, samples)
        if metadata.keys() & {shell.NAME, pages.FIELDS}:
            return ["a part of a stack keeps its axes, resolution and description, but not its other fields"]
    return []
