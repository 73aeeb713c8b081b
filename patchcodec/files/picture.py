"""A picture with everything that its file said about it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

Metadata = dict[str, bytes]  # the entries are specified in docs/files.md

# A reader calls this with width and height before it allocates. It may refuse, or wait for memory.
Admit = Callable[[int, int], None]


@dataclass
class Picture:
    pixels: np.ndarray  # (H, W) or (H, W, 2..4)
    metadata: Metadata = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what could not be kept, for the user to read
    exact: bool = True  # whether the file's samples can be had back from `pixels`

    @property
    def channels(self) -> int:
        return 1 if self.pixels.ndim == 2 else self.pixels.shape[2]

    @property
    def has_alpha(self) -> bool:
        return self.channels in (2, 4)
