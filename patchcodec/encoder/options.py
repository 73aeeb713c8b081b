"""The encoder's options, checked."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np

from patchcodec.defaults import DEFAULT_EFFORT
from patchcodec.errors import PatchcodecError, check_number, check_optional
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
        check_optional("quality", self.quality, 0, 100)
        check_optional("size", self.size, 1, whole=True)
        for name in ("psnr", "max_error", "noise_error"):
            check_optional(name, getattr(self, name), 0)
        check_optional("components", self.components, 1, MAX_COMPONENTS, whole=True)
        check_optional("filter", self.filter, 0, FILTER_CHOICES - 1, whole=True)
        check_number("effort", self.effort, 1, 9, whole=True)
        check_one_target(**vars(self))
        if self.tune not in TUNE_NAMES:
            raise PatchcodecError(f"tune must be 'visual' or 'psnr', not {self.tune!r}")
        check_model(self.model)
        if self.model and self.components:
            raise PatchcodecError("components learns its own model, so it does not go with model")
        thread_count(self.threads)
