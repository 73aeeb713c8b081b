"""The options of `denoise`, and its result."""

from typing import NamedTuple

import numpy as np

from patchcodec.denoising.network import efforts
from patchcodec.denoising.noise import Noise
from patchcodec.errors import PatchcodecError, check_number, check_optional
from patchcodec.threads import Progress, thread_count

MAX_STRENGTH = 4
MAX_COMPONENTS = 144  # of the textbook filter's patches


class Settings(NamedTuple):
    """The options of `denoise`, once they are checked."""

    sigma: float | None = None
    effort: int = efforts.DEFAULT_EFFORT
    components: int | None = None
    strength: float = 1.0
    threads: int | None = None
    progress: Progress | None = None
    repair: bool | None = None  # None: only in photos


class Denoised(NamedTuple):
    pixels: np.ndarray
    noise: Noise | None = None  # the measurement, of the noisiest layer if there were several
    removed: float = 0.0  # the root mean square of the change, in the picture's units

    @property
    def remark(self) -> str:
        """One line for a person."""
        if not self.removed:
            advice = "if you see noise, state its size in levels, as in --sigma 5"
            if self.noise is None:
                return "nothing was changed"
            if not self.noise.sigma:
                return f"no noise found; {advice}"
            return f"none removed, as what looks like noise is texture or too faint; {advice}"
        went = f"removed noise of {self.removed:.3g} levels"
        return f"{went}; measured {self.noise.describe()}" if self.noise else went


def checked_settings(
    sigma: float | None = None,
    effort: int = efforts.DEFAULT_EFFORT,
    components: int | None = None,
    threads: int | None = None,
    *,
    strength: float = 1.0,
    progress: Progress | None = None,
    repair: bool | None = None,
) -> Settings:
    check_optional("sigma", sigma, 0)
    check_number("strength", strength, 0, MAX_STRENGTH)
    check_number("effort", effort, 1, 9, whole=True)
    check_optional("components", components, 1, MAX_COMPONENTS, whole=True)
    if repair not in (None, False, True):
        raise PatchcodecError(f"repair must be True, False or None, not {repair!r}")
    stated = None if sigma is None else float(sigma)
    return Settings(stated, int(effort), components, float(strength), thread_count(threads), progress, repair)
