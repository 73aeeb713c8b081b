"""What a recipe is given for one file, and what it gives back."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import patchcodec
from patchcodec.batch.budget import Budget
from patchcodec.limits import check_pixels
from patchcodec.threads import Progress

PIXELS_IN_WORK = Budget(50_000_000)  # for the whole process: four photos of 12 MP, or one larger

Output = Callable[[], BinaryIO]  # gives the output file, empty, to write, seek and read


class Order(NamedTuple):
    """One file's part of a command."""

    command: str  # "encode", "decode", "denoise" or "verify"
    options: dict[str, Any]  # keywords of the function with that name, "strip", and an output's "quality"
    max_pixels: int | None
    source_suffix: str | None = None  # None where the source has no name
    target_suffix: str = ""  # empty where the recipe is to choose
    embed_model: bool = False
    added_to_name: str = ""  # what the target's stem has more than the source's


@dataclass
class Product:
    lossy: bool | None
    notes: list[str]
    details: dict[str, Any] = field(default_factory=dict)  # they go into the JSON


@dataclass
class Work:
    order: Order
    model: Any
    output: Output
    take: Callable[[int], None]
    threads: int
    all_threads: int
    progress: Progress | None
    _is_admitted: bool = False

    def admit(self, width: int, height: int) -> None:
        """Check a size against the limit. The first call also waits until there is memory for it."""
        check_pixels(width, height, self.order.max_pixels)
        if not self._is_admitted:  # to wait while holding memory could be to wait for ever
            self._is_admitted = True
            self.take(width * height)
        # A picture that keeps others out of memory gets their threads.
        share = math.ceil(self.all_threads * min(width * height / PIXELS_IN_WORK.total, 1))
        self.threads = max(self.threads, share)

    def keywords(self) -> dict[str, Any]:
        """For the denoiser."""
        options = {name: value for name, value in self.order.options.items() if name != "quality"}
        return options | {
            "threads": self.threads,
            "max_pixels": self.order.max_pixels,
            "progress": self.progress,
        }


@functools.lru_cache(maxsize=4)
def parse_model(data: bytes) -> Any:
    return patchcodec.Model.from_bytes(data)


@contextlib.contextmanager
def working(
    order: Order,
    model: bytes | None,
    output: Output,
    threads: int = 1,
    all_threads: int = 1,
    progress: Progress | None = None,
) -> Iterator[Work]:
    """An order's work on `threads` of the `all_threads` that the batch has. Leaving it frees its memory."""
    with PIXELS_IN_WORK.claim() as take:
        yield Work(order, model and parse_model(model), output, take, threads, all_threads, progress)
