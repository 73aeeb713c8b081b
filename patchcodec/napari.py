"""The reader that lets napari open .pca files. napari finds it by the entry point of `napari.yaml`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from patchcodec import arrays
from patchcodec.files import kinds
from patchcodec.files.metadata.calibration import calibration

_LEAST_CHUNK = 2048  # pixels a side
_MOST_LAYERS = 8  # more channels are bands, and get a slider

Layer = tuple[Any, dict[str, Any], str]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[Layer]] | None:
    is_ours = (each.is_file() and kinds.kind_of_file(each) == kinds.PCA for each in _listed(path))
    return read if all(is_ours) else None


def read(paths: str | list[str]) -> list[Layer]:
    """A layer for each series, which napari splits by channel. Nothing is decoded until it is shown."""
    layers = []
    for path in _listed(paths):
        with arrays.open(path, 0) as first:
            count = first.series_count
        for place in range(count):
            name = f"{path.stem} {place}" if count > 1 else path.stem
            layers.append(_layer(arrays.open(path, place), place, name))
    return layers


def _listed(paths: str | list[str]) -> list[Path]:
    return list(map(Path, paths if isinstance(paths, list) else [paths]))


def _layer(array: arrays.LazyArray, place: int, name: str) -> Layer:
    import dask.array  # it comes with napari

    lengths = dict(zip(array.axes, array.shape, strict=True))
    is_rgb = lengths.get("S") in (3, 4) and array.dtype == "uint8"
    few = [letter for letter in "CS" if 1 < lengths.get(letter, 0) <= _MOST_LAYERS]
    channel = few[0] if few and not is_rgb else ""
    # A chunk is one plane, so that a slider decodes no others.
    chunks = [
        -(-_LEAST_CHUNK // size) * size if letter in "YX" else length if letter == "S" else 1
        for letter, size, length in zip(array.axes, array.chunks, array.shape, strict=True)
    ]
    last = "YXS" if is_rgb else "YX"
    order = sorted(range(array.ndim), key=lambda axis: last.find(array.axes[axis]))
    data = dask.array.from_array(array, tuple(chunks)).transpose(order)
    axes = [array.axes[axis] for axis in order]
    steps, names = calibration(array.metadata, place)
    options: dict[str, Any] = {"name": name, "rgb": is_rgb}
    if channel:
        count = lengths[channel]
        names = names if channel == "C" and len(names) == count else [""] * count
        options["name"] = [f"{name} {own or f'{channel}{number}'}" for number, own in enumerate(names)]
        options["channel_axis"] = axes.index(channel)
    shown = [letter for letter in axes if letter != ("S" if is_rgb else channel)]
    return data, options | {"scale": tuple(steps.get(letter, 1.0) for letter in shown)}, "image"
