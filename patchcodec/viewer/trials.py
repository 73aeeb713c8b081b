"""Trying a setting on the part of a picture that is in view."""

import functools
import os
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from patchcodec import api
from patchcodec.denoising import denoise, measure_noise
from patchcodec.denoising.samples import is_neutral
from patchcodec.errors import PatchcodecError
from patchcodec.files.formats.quality import nearest
from patchcodec.files.picture import Picture
from patchcodec.format.series import colour_count
from patchcodec.format.tiling import Box
from patchcodec.reports.codecs import coders
from patchcodec.reports.common.metrics import psnr
from patchcodec.threads import cached_property

MOST_PIXELS = 896 * 640  # so many are coded or denoised within half a second
_WORDS = {
    "quality": ("encode", "-q"),
    "components": ("encode", "--components"),
    "strength": ("denoise", "--strength"),
}
_PEERS: dict[str, Callable[[], Any]] = {"AVIF": coders.avif, "JPEG": lambda: coders.jpeg(optimised=True)}
_QUALITIES = range(101)


class Result(NamedTuple):
    pixels: np.ndarray
    facts: dict[str, Any]


class Trials:
    """Of one picture."""

    def __init__(self, picture: Picture) -> None:
        self._picture = picture

    def ours(self, box: Box, setting: str, value: float) -> Result:
        if setting not in _WORDS:
            raise PatchcodecError(f"there is no setting {setting!r}")
        part, picture = self._part(box), self._picture
        if setting == "strength":
            return Result(self._denoised(part, value), {})
        target: dict[str, Any] = {setting: int(value) if setting == "components" else value}
        data, report = api.encode_measured(
            part, white=picture.white, nodata=picture.nodata, transparent=picture.is_transparent, **target
        )
        return Result(api.decode(data), {"bytes": len(data), "psnr": _finite(report.psnr)})

    def peer(self, box: Box, name: str, size: int, is_wanted: Callable[[], bool]) -> Result:
        """Another codec's result at its quality that comes nearest to `size` bytes."""
        part = np.atleast_3d(self._part(box))
        if name not in _PEERS or part.dtype != np.uint8:
            raise PatchcodecError("only 8-bit pictures are compared, and only with AVIF and JPEG")
        coder, colours = _PEERS[name](), part[..., :3] if colour_count(part.shape[2]) == 3 else part[..., 0]

        @functools.cache
        def coded(quality: int) -> bytes:
            if not is_wanted():
                raise PatchcodecError("a newer trial has taken its place")
            return coder.encode(np.ascontiguousarray(colours), quality)

        data = coded(nearest(_QUALITIES, lambda quality: len(coded(quality)), size))
        pixels = coder.decode(data)
        pixels = pixels[..., 0] if pixels.ndim > colours.ndim else pixels
        return Result(pixels, {"bytes": len(data), "psnr": _finite(psnr(colours, pixels))})

    def _part(self, box: Box) -> np.ndarray:
        if box.width * box.height > MOST_PIXELS:
            raise PatchcodecError(f"a trial takes at most {MOST_PIXELS} pixels")
        return np.ascontiguousarray(self._picture.pixels[box.slices])

    @cached_property
    def _noise(self) -> Any:
        """Of the whole picture, as the command would measure it."""
        return measure_noise(self._picture.pixels, nodata=self._picture.nodata)

    def _denoised(self, part: np.ndarray, strength: float) -> np.ndarray:
        nodata = self._picture.nodata
        colours = np.atleast_3d(part)[..., : colour_count(self._picture.channels)]
        is_grey_part = self._noise.planes > 1 and is_neutral(colours)
        return denoise(part, strength=strength, nodata=nodata, noise=None if is_grey_part else self._noise)


def command(path: Path, setting: str, value: float) -> str:
    """What would do the same to the whole file, for this system's shell."""
    verb, option = _WORDS[setting]
    name = os.path.join(os.curdir, path) if str(path).startswith("-") else str(path)  # noqa: PTH118
    words = ["patchcodec", verb, name, option, f"{value:g}"]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _finite(score: float | None) -> float | None:
    return score if score is not None and np.isfinite(score) else None
