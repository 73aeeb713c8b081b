"""Writing a stack as a TIFF that is as like its source as it can be."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from patchcodec.files.formats.tiff.looks import profile_for, stored_look
from patchcodec.files.metadata import Metadata, edits, exif
from patchcodec.format.series import Series
from patchcodec.format.tiff import DESCRIPTION, FIELDS, SHELL, STRIPS, WHOLE_FILE, pages
from patchcodec.format.tiff.packing import trusting
from patchcodec.format.tiff.pages import Look
from patchcodec.format.tiff.strips import fill_strips
from patchcodec.format.tiff.template import fill_shell
from patchcodec.planes import assembled

Groups = Iterable[Iterable[np.ndarray]]  # for each series, its groups of planes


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


def write_whole(
    out: BinaryIO, series: Sequence[Series], groups: Groups, metadata: Metadata, is_picture: bool = False
) -> None:
    """Write the source again around all its series, from one of the `WHOLE_FILE` entries."""
    samples = map(_in_c_order, series, groups)
    if SHELL in metadata:
        sizes = [math.prod(one.shape) * np.dtype(one.dtype).itemsize for one in series]
        fill_shell(metadata[SHELL], out, sizes, samples)
    elif STRIPS in metadata:
        fill_strips(metadata[STRIPS], out, samples, is_picture)
    else:
        looks = [stored_look(metadata, place) or {} for place in range(len(series))]
        pages.write_with_fields(metadata[FIELDS], looks, out, series, samples)


def _plain_look(series: Series, look: Look | None) -> Look:
    """A look that suits the array: the source's, unless its samples are no longer laid out as they were."""
    axes, shape = series.axes, series.shape
    interleaved = shape[-1] if axes[-3:-1] == "YX" else 1
    separate = shape[-3] if axes.endswith("SYX") else 1
    if look and (look["separate"], look["interleaved"]) == (separate, interleaved):
        return look | {"compressed": False}
    is_colour = "S" in axes[-3:] and separate * interleaved == 3
    plain = {
        "photometric": int(PHOTOMETRIC.RGB if is_colour else PHOTOMETRIC.MINISBLACK),
        "extrasamples": [0] * (0 if is_colour else separate * interleaved - 1),
        "colormap": None,
        "compressed": False,
        "bits": 8,
    }
    return (look or {}) | plain | {"separate": separate, "interleaved": interleaved}


def _options(series: Series, look: Look, reduction: float, metadata: Metadata) -> dict[str, Any]:
    """For `TiffWriter.write`."""
    texts = {exif.GDAL_METADATA: exif.text(metadata.get("exif", b""), exif.GDAL_METADATA)}
    texts[exif.NODATA] = "" if series.nodata is None else f"{series.nodata:.17g}"
    options = pages.keywords_for(look, np.dtype(series.dtype))
    options["extratags"] = [(tag, "s", 0, text.encode(), False) for tag, text in texts.items() if text]
    options["iccprofile"] = profile_for(look, metadata) or None
    if (orientation := edits.orientation_of(metadata)) != 1:
        options["extratags"].append((exif.ORIENTATION, "H", 1, orientation, False))
    if look["photometric"] == PHOTOMETRIC.MASK:
        options["subfiletype"] = tifffile.FILETYPE.MASK
    if "resolution" in look:
        options["resolutionunit"], options["resolution"] = look["resolutionunit"], look["resolution"]
        if reduction != 1:
            options["resolution"] = [count / unit / reduction for count, unit in look["resolution"]]
    return options


def write_plain(
    out: BinaryIO,
    series: Sequence[Series],
    groups: Groups,
    metadata: Metadata,
    reductions: Mapping[int, float],
) -> list[str]:
    """Write each series in tifffile's own way, which can say any shape and axes. Say what is not kept.

    `reductions` has the places that the series had in the source, and by how much each was made smaller.
    """
    source = {"source": str(metadata[DESCRIPTION], errors="replace")} if DESCRIPTION in metadata else {}
    with trusting(), tifffile.TiffWriter(out, bigtiff=pages.is_big(series), ome=False) as writer:
        for one, planes, (place, reduction) in zip(series, groups, reductions.items(), strict=True):
            look = _plain_look(one, stored_look(metadata, place))
            page = pages.page_shape(one, look) if "YX" in one.axes[-3:] else one.shape[-2:]
            writer.write(
                pages.cut_into_pages(_in_c_order(one, planes), page),
                shape=one.shape,
                dtype=one.dtype,
                metadata={"axes": one.axes} | source,
                **_options(one, look, reduction, metadata),
            )
            source = {}
    if metadata.keys().isdisjoint(WHOLE_FILE):
        return []
    return ["a part of a stack keeps its axes, resolution and description, but not its other fields"]
