"""`encode`, `decode` and `info`, as users call them. Each imports only what it needs."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from patchcodec.defaults import DEFAULT_EFFORT
from patchcodec.errors import check_optional
from patchcodec.format.chunks import Buffer
from patchcodec.format.image import Info
from patchcodec.format.model import Model, check_model
from patchcodec.limits import check_samples
from patchcodec.planes import assembled, planes_of
from patchcodec.reader import Decoding, open_file
from patchcodec.reader.selection import Selection
from patchcodec.threads import Progress

if TYPE_CHECKING:
    from patchcodec.encoder.report import Report


def encode(
    pixels: np.ndarray,
    quality: float | None = None,
    effort: int = DEFAULT_EFFORT,
    tune: str = "visual",
    components: int | None = None,
    max_error: float | None = None,
    model: Model | None = None,
    threads: int | None = None,
    *,
    size: int | None = None,
    psnr: float | None = None,
    noise_error: float | None = None,
    lossless: bool = False,
    axes: str | None = None,
    nodata: float | None = None,
    valid: np.ndarray | None = None,
    white: int | None = None,
    transparent: bool = False,
    filter: int | None = None,
    preview: bool = True,
    denoise: bool = False,
    metadata: Mapping[str, bytes] | None = None,
    embed_model: bool = False,
    max_pixels: int | None = None,
    progress: Progress | None = None,
) -> bytes:
    """Compress an image or a stack.

    With no target, an ordinary 8-bit picture gets quality 70, and everything else is exact.

    Args:
        pixels: `(H, W)` or `(H, W, 1..4)`, whose second or fourth channel is exact; or any array with `axes`.
        quality: 0 to 100.
        effort: 1 to 9. Higher is slower and smaller.
        tune: "visual" spends bits where the eye notices, "psnr" where the squared error is.
            The textbook codec is always tuned for PSNR.
        components: use the textbook codec, with so many principal components of the image's own patches.
        max_error: no sample will be further off than this.
        model: from `train` or `Model.load`. Decoding needs it too, unless `embed_model` puts it in the file.
        threads: all cores by default. The bytes do not depend on it.
        size: at most so many bytes, metadata included.
        psnr: at least so many dB, over the colour samples that are picture.
        noise_error: the rms error is at most this share of the noise, at every level. 0.5 suits measurements.
        lossless: the same as `max_error=0`.
        axes: a letter of tifffile's for each axis, such as "TZYX". No channel is then alpha.
        nodata: samples of this value come back exactly, and no other takes it.
        valid: `(H, W)` booleans, false where the samples are padding. Those come back exactly.
        white: the peak of `psnr` above 8 bits; otherwise that is the highest sample less the lowest.
        transparent: the last channel really is alpha, so the colour under its zeros may be dropped.
        filter: 0 to 3. A larger one makes the file a little smaller, and slower to decode.
        preview: whether a large picture gets a small copy, which `decode` uses for `fit`.
        denoise: remove the noise first, to spend no bits on it. Targets then refer to the cleaned image.
        metadata: named byte strings to keep in the file; `info` gives them back.
        max_pixels: raises the limit of 2**28 pixels.
        progress: is called with the tiles done and the tiles in all.

    Raises:
        PatchcodecError: for a wrong array or option.
    """
    return encode_measured(**locals(), measure=False)[0]


def encode_measured(
    pixels: np.ndarray,
    *,
    axes: str | None = None,
    nodata: float | None = None,
    valid: np.ndarray | None = None,
    white: int | None = None,
    transparent: bool = False,
    denoise: bool = False,
    metadata: Mapping[str, bytes] | None = None,
    max_pixels: int | None = None,
    measure: bool = True,
    **settings: Any,
) -> tuple[bytes, "Report"]:
    """As `encode`, with the errors that were reached. The `settings` are those of `Options`."""
    from patchcodec.encoder.default import with_default
    from patchcodec.encoder.options import Options
    from patchcodec.encoder.pipeline import write_file

    check_optional("white", white, 1, whole=True)
    options, out = Options.stated(**settings, measure=measure), io.BytesIO()
    source = planes_of(pixels, axes, max_pixels).with_nodata(nodata).with_valid(valid)
    source = source._replace(white=white, is_transparent=transparent)
    options, _ = with_default([source], options)
    if denoise:
        from patchcodec.denoising.api import denoised

        source = denoised(source, options.threads, options.progress)
    report = write_file([source], options, metadata, out)
    return out.getvalue(), report


def decode(
    data: Buffer | BinaryIO,
    denoise: bool = False,
    model: Model | None = None,
    threads: int | None = None,
    *,
    region: Sequence[int] | None = None,
    fit: int | None = None,
    index: Sequence[int] | None = None,
    series: int | None = None,
    salvage: bool = False,
    max_pixels: int | None = None,
    progress: Progress | None = None,
) -> np.ndarray:
    """The pixels of a file, in the shape and dtype that they were encoded from.

    Args:
        data: the file's bytes, or the file itself if it is open and can seek.
        denoise: remove noise from the decoded image.
        model: the model that the image was encoded with, unless that is shipped or embedded.
        threads: all cores by default. The pixels do not depend on it.
        region: `(x, y, width, height)`; only the tiles that it needs are decoded.
        fit: make the picture, or the region, so small that neither side is longer than this.
        index: of a stack, only the part at these places along the leading axes.
        series: of a stack with several series, which one.
        salvage: fill in damaged parts, instead of refusing. `info` says where they are.
        max_pixels: raises the limit of 2**28 pixels.
        progress: is called with the tiles done and the tiles in all.

    Raises:
        PatchcodecError: for a damaged, cut, foreign or newer file, or a missing model.
    """
    check_model(model)
    file, decoding = open_file(data, salvage, max_pixels), Decoding(model, threads, progress)
    selection = Selection(file, file.place_of(series), index, region, fit, max_pixels)
    if not denoise:
        return selection.array(decoding)
    from patchcodec.denoising.api import denoised

    check_samples(math.prod(selection.series.shape), max_pixels)
    source = denoised(selection.planes(selection.groups(decoding)), threads, progress)
    return assembled(source.series, source.groups())


def info(data: Buffer | BinaryIO, salvage: bool = False) -> Info:
    """Describe a file without decoding it. All its checksums are checked.

    With `salvage`, damage past the header is not refused, but listed in `gaps`.
    """
    return open_file(data, salvage).info()
