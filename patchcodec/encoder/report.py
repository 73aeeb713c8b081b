"""What the encoder reached."""

import math
from typing import NamedTuple


class Report(NamedTuple):
    """Errors are those of the colour samples that are picture. The defaults are those of an exact file."""

    psnr: float = math.inf  # of the worst series
    worst_error: float = 0
    max_error: float | None = 0  # the bound that the file states
    noise: float | None = None  # the typical sigma, where the target needed it


UNMEASURED = Report(math.nan, math.nan, None)
