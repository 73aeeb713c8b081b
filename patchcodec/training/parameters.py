"""A model in floats, as training holds it, and its conversion to and from the integers of a model file."""

import re

import numpy as np

from patchcodec.encoder import units
from patchcodec.format.layout import CERTAIN
from patchcodec.format.model import Model

Parameters = dict[str, np.ndarray]

# By the last part of an array's name: what one is as an integer, and the multiple to which it is rounded.
# Rounding more coarsely than the format must keeps the file small.
_PRECISION: dict[str, tuple[float | np.ndarray, int | np.ndarray]] = {
    "basis": (units.MATRIX_UNIT, 1),
    "reduce": (units.MATRIX_UNIT, 2),
    "expand": (units.MATRIX_UNIT, 4),
    "look": (units.MATRIX_UNIT, 2),
    "hidden": (units.MATRIX_UNIT, 8),
    "choice": (units.MATRIX_UNIT, 8),
    "start": (units.MATRIX_UNIT, 32),
    "memory": (units.MEMORY_UNITS, np.array([[1], [4], [4]])),
    "bias": (units.BIAS_UNITS, 16),
    "coarseness": (1, 8),
    "tail": (1, 8),
}
_COARSER = {"basis": 8, "reduce": 6, "expand": 4, "search.look": 64, "search.hidden": 8, "search.choice": 8}
MAX_INFLOW = 2.0  # so that its product with any news fits 16 bits


def to_arrays(parameters: Parameters, base: Model | None = None) -> dict[str, np.ndarray]:
    """With a `base`, it is the change from that which gets rounded, its bulk more coarsely."""
    arrays = units.table_arrays(parameters["magnitudes"], parameters["stops"])
    origins = {**base.arrays, **base.search_arrays} if base else {}
    for name, values in parameters.items():
        if name not in arrays:
            unit, grain = _PRECISION.get(name.rpartition(".")[2], (1, 1))
            if name.endswith(".memory"):
                values = np.clip(values, -MAX_INFLOW, MAX_INFLOW)
            if base:
                grain = grain * _COARSER.get(re.sub(r"\d+\.", "", name), 1)
            origin = origins.get(name, 0)
            rounded = origin + np.rint((values * unit - origin) / grain) * grain
            arrays[name] = np.clip(rounded, -32767, 32767).astype(np.int16)
    return arrays


def from_model(model: Model) -> Parameters:
    parameters = {}
    for name, array in {**model.arrays, **model.search_arrays}.items():
        unit, _ = _PRECISION.get(name.rpartition(".")[2], (1, 1))
        parameters[name] = (array / unit).astype(np.float32)
    parameters["magnitudes"] = model.arrays["magnitudes"] / model.arrays["magnitudes"].sum(1, keepdims=True)
    parameters["stops"] = model.arrays["stops"] / (CERTAIN - 2)
    return parameters
