"""The package's exceptions, and the check of an option that is a number."""

import math
from numbers import Integral, Real
from typing import Any

MODEL_SUFFIX = ".pcamodel"  # a model is looked for under its id and this


class PatchcodecError(Exception):
    """Bad data or bad options. The message is one line that names the cause."""


class DamagedError(PatchcodecError):
    """A file is cut short or breaks the rules of its format, as opposed to holding what we cannot handle."""


class TooLargeError(PatchcodecError):
    """Something is past one of the stated limits."""


class MissingModelError(PatchcodecError):
    """An image needs a model that was not given."""

    def __init__(self, model_id: str) -> None:
        super().__init__(model_id)
        self.model_id = model_id

    def __str__(self) -> str:
        name = self.model_id + MODEL_SUFFIX
        return f"this image needs the model file {name}: put it beside the image or name it"


def check_number(name: str, value: Any, low: float, high: float = math.inf, whole: bool = False) -> None:
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and value != math.inf):
        span = f"from {low} up" if high == math.inf else f"from {low} to {high}"
        raise PatchcodecError(
            f"{name} must be {'a whole number' if whole else 'a number'} {span}, not {value!r}"
        )


def check_optional(name: str, value: Any, low: float, high: float = math.inf, whole: bool = False) -> None:
    if value is not None:
        check_number(name, value, low, high, whole)
