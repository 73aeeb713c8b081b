"""Which arrays a model must hold. Kernels trust these checks: they keep every access in bounds."""

from collections.abc import Mapping

import numpy as np

from patchcodec.errors import DamagedError
from patchcodec.format import layout
from patchcodec.format.layout import MAX_WIDTH, MEMORY, SIDE_FEATURES, SIZES

Arrays = Mapping[str, np.ndarray]
MAX_FILTER_LAYERS = 32
MAX_PACE = 15


def class_count(arrays: Arrays, size: int) -> int:
    """The classes of this patch size, twins included. A size without any is not used."""
    return len(arrays.get(f"{size}.start", ()))


def filter_layers(arrays: Arrays, choice: int) -> list[np.ndarray]:
    """The layers of a filter, each as (output, row, column, input); none if the model lacks it."""
    layers: list[np.ndarray] = []
    while (name := f"filter{choice}.{len(layers)}") in arrays:
        layers.append(arrays[name])
    return layers


def _require(holds: object, name: str) -> None:
    if not holds:
        raise DamagedError(
            f"the model is not valid: its array {name!r} is missing or does not fit the others"
        )


def _shape(arrays: Arrays, name: str, *expected: int | range) -> tuple[int, ...]:
    _require(name in arrays and arrays[name].ndim == len(expected), name)
    for length, allowed in zip(arrays[name].shape, expected, strict=True):
        _require(length in allowed if isinstance(allowed, range) else length == allowed, name)
    return arrays[name].shape


def _check_network(arrays: Arrays, prefix: str, inputs: int, classes: int) -> int:
    looks, _ = _shape(arrays, f"{prefix}.look", range(0, MAX_WIDTH + 1, 16), inputs)
    hidden, _ = _shape(arrays, f"{prefix}.hidden", range(MAX_WIDTH + 1), looks + SIDE_FEATURES)
    _shape(arrays, f"{prefix}.choice", classes + 1, hidden)
    return hidden


def _check_level(arrays: Arrays, size: int) -> None:
    area, context = size * size, layout.context_length(size)
    stored, kept, _ = _shape(arrays, f"{size}.basis", range(1, layout.MAX_CLASSES + 1), range(area + 1), area)
    _, rank, _ = _shape(arrays, f"{size}.reduce", stored, range(context + 1), context)
    _shape(arrays, f"{size}.expand", stored, area, rank)
    _shape(arrays, f"{size}.coarseness", stored, kept)
    _shape(arrays, f"{size}.memory", stored, kept + 1, 3, MEMORY)
    _shape(arrays, f"{size}.bias", stored, kept + 1, 2)
    classes = class_count(arrays, size)
    _require(classes in (stored, 2 * stored) and classes <= layout.MAX_CLASSES, f"{size}.start")
    _shape(arrays, f"{size}.start", classes, MEMORY, _check_network(arrays, str(size), context, classes))
    if f"{size}.mean" in arrays:
        _shape(arrays, f"{size}.mean", layout.PLANES, area)


def _check_filter(arrays: Arrays, choice: int) -> None:
    inputs, reach = layout.FILTER_INPUTS, 0
    layers = filter_layers(arrays, choice)
    for index in range(len(layers)):
        name, widths = f"filter{choice}.{index}", range(16, layout.MAX_FILTER_WIDTH + 1, 16)
        inputs, rows, columns, _ = _shape(arrays, name, widths, range(1, 4, 2), range(1, 4, 2), inputs)
        reach += rows - 1
        _require(rows == columns and reach <= layout.FILTER_REACH and index < MAX_FILTER_LAYERS, name)


def check_decoder_arrays(arrays: Arrays) -> None:
    used = [size for size in SIZES if f"{size}.start" in arrays and arrays[f"{size}.start"].shape[:1] != (0,)]
    _require(used, "12.start")
    for size in SIZES[SIZES.index(used[0]) : SIZES.index(used[-1]) + 1]:
        _require(f"{size}.start" in arrays and arrays[f"{size}.start"].ndim == 3, f"{size}.start")
        _check_level(arrays, size)
    _shape(arrays, "magnitudes", layout.MAGNITUDE_TABLES, layout.SYMBOLS)
    counts = arrays["magnitudes"]
    _require((counts >= 0).all() and (counts.sum(1) == layout.CERTAIN - layout.SYMBOLS).all(), "magnitudes")
    _shape(arrays, "stops", layout.BINS)
    _require(((arrays["stops"] >= 0) & (arrays["stops"] <= layout.CERTAIN - 2)).all(), "stops")
    _shape(arrays, "pace", 1)
    _require(1 <= arrays["pace"][0] <= MAX_PACE, "pace")
    for choice in range(1, layout.FILTER_CHOICES):
        _check_filter(arrays, choice)


def check_search_arrays(arrays: Arrays, search: Arrays) -> None:
    for size in SIZES:
        if classes := class_count(arrays, size):
            _check_network(search, f"search.{size}", layout.context_length(size) + size * size, classes)
            _shape(search, f"search.{size}.tail", *arrays[f"{size}.bias"].shape[:2])
