"""The encoder's options, checked."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from patchcodec.defaults import DEFAULT_EFFORT
from patchcodec.errors import PatchcodecError
from patchcodec.format.layout import FILTER_CHOICES
from patchcodec.format.model import Model, check_model
from patchcodec.threads import Progress, thread_count

TUNE_NAMES = ("visual", "psnr")
MAX_COMPONENTS = 144
TARGETS = ("quality", "size", "psnr", "max_error", "noise_error", "lossless", "step")


def check_one_target(spell: Callable[[str], str] = str, /, **options: object) -> None:
    """At most one of the targets among the `options` is given. `spell` gives their names in the message."""
    given = [name for name in TARGETS if options.get(name) is not None and options[name] is not False]
    if len(given) > 1:
        raise PatchcodecError(f"give only one of {' and '.join(map(spell, given))}")


def _check_number(name: str, value: Any, kind: type, low: float, high: float) -> None:
    is_number = isinstance(value, kind) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and value != math.inf):
        span = f"from {low} up" if high == math.inf else f"from {low} to {high}"
        noun = "a whole number" if kind is Integral else "a number"
        raise PatchcodecError(f"{name} must be {noun} {span}, not {value!r}")


def checked_white(white: int | None) -> int | None:
    if white is not None:
        _check_number("white", white, Integral, 1, math.inf)
    return white


@dataclass(frozen=True)
class Options:
    quality: float | None = None
    size: int | None = None
    psnr: float | None = None
    max_error: float | None = None
    noise_error: float | None = None
    effort: int = DEFAULT_EFFORT
    tune: str = "visual"
    components: int | None = None
    basis: np.ndarray | None = None  # orthonormal rows for the textbook codec, in place of the image's own
    model: Model | None = None
    embed_model: bool = False
    threads: int | None = None
    progress: Progress | None = None
    _: KW_ONLY
    step: float | None = None  # the least squared error at this step, in samples, with no guesses about them
    filter: int | None = None
    exact_within: float = 0  # a picture is exact after all, if that takes at most so many times the bytes
    preview: bool = True
    chunks: Mapping[int, bytes] = field(default_factory=dict)  # more for the header, which decoders skip
    measure: bool = False  # whether to find the error that was reached

    @classmethod
    def stated(cls, lossless: bool = False, **options: Any) -> Self:
        """As users give them. Every way of asking for no error becomes `max_error=0`."""
        check_one_target(**options | {"lossless": lossless, "max_error": options.get("max_error") or None})
        if options.get("noise_error") == 0 and options.get("max_error") is None:
            options["noise_error"], lossless = None, True
        if lossless:
            options["max_error"] = 0
        return cls(**options)

    @property
    def has_target(self) -> bool:
        return any(getattr(self, name, None) is not None for name in TARGETS)

    def __post_init__(self) -> None:
        ranges: dict[str, tuple[type, float, float]] = {
            "quality": (Real, 0, 100),
            "size": (Integral, 1, math.inf),
            "psnr": (Real, 0, math.inf),
            "max_error": (Real, 0, math.inf),
            "noise_error": (Real, 0, math.inf),
            "components": (Integral, 1, MAX_COMPONENTS),
            "filter": (Integral, 0, FILTER_CHOICES - 1),
        }
        given = [name for name in ranges if getattr(self, name) is not None]
        for name in given:
            _check_number(name, getattr(self, name), *ranges[name])
        check_one_target(**vars(self))
        _check_number("effort", self.effort, Integral, 1, 9)
        if self.tune not in TUNE_NAMES:
            raise PatchcodecError(f"tune must be 'visual' or 'psnr', not {self.tune!r}")
        check_model(self.model)
        if self.model and self.components:
            raise PatchcodecError("components learns its own model, so it does not go with model")
        thread_count(self.threads)
