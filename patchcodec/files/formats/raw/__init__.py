"""Camera RAW files, which only `denoise` takes. Their counts are cleaned, then developed or kept as a DNG."""

from typing import Any, BinaryIO

import numpy as np

from patchcodec.denoising.api import denoise_counts, denoise_measured
from patchcodec.denoising.settings import Denoised
from patchcodec.files.formats.raw import development, dng
from patchcodec.files.formats.raw.shot import Shot, opened
from patchcodec.files.picture import Admit, Picture
from patchcodec.threads import check_stopped

_STILL_BURNT = 0.9  # of a saturated count; a hot pixel falls further than this


def develop(stream: BinaryIO, admit: Admit, **options: Any) -> tuple[Picture, Denoised]:
    """The denoised, upright picture in 16-bit sRGB. `options` are those of `denoise_measured`."""
    with opened(stream, admit) as shot:
        done = _clean_in_place(shot, options)
        check_stopped()
        return development.developed(shot), done


def as_dng(stream: BinaryIO, admit: Admit, **options: Any) -> tuple[bytes, list[str], Denoised]:
    """A DNG of the denoised counts, and notes on what it leaves out."""
    with opened(stream, admit) as shot:
        dng.check_writable(shot)
        done = _clean_in_place(shot, options)
        return *dng.written(shot), done


def _clean_in_place(shot: Shot, options: dict[str, Any]) -> Denoised:
    counts, pattern = shot.counts, shot.pattern
    options = {"repair": True} | options
    if pattern is None or shot.libraw.num_colors != 3:
        done = denoise_measured(counts, **options)
    else:
        options.pop("max_pixels", None)
        # The two greens are one colour to the denoiser, so they need one black.
        blacks = np.array(shot.libraw.black_level_per_channel, np.int32)
        repeats = [-(-side // len(pattern)) for side in counts.shape]
        offsets: Any = 0
        if np.ptp(blacks):
            offsets = np.tile((blacks - blacks.min())[pattern], repeats)[: len(counts), : len(counts[0])]
        done = denoise_counts(counts - offsets, shot.colours, **options)
        done = done._replace(pixels=(done.pixels + offsets).clip(0, np.iinfo(counts.dtype).max))
    # A burnt-out highlight must stay saturated, or the white balance would tint it.
    is_burnt = counts >= shot.saturation
    is_burnt[is_burnt] = done.pixels[is_burnt] > _STILL_BURNT * counts[is_burnt]
    np.copyto(counts, done.pixels, "unsafe", where=~is_burnt)
    return done
