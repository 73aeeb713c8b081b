"""`encode`, `decode` and `info`, as users call them. Each imports only what its kind of file needs."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

import patchcodec
from patchcodec.codec import reading
from patchcodec.codec.container import image
from patchcodec.codec.container.chunks import KEPT, STACK, Buffer, head_in
from patchcodec.codec.container.model import Model
from patchcodec.defaults import DEFAULT_EFFORT
from patchcodec.errors import PatchcodecError
from patchcodec.threads import Progress
from patchcodec.values.fitting import check_fit

if TYPE_CHECKING:
    from patchcodec.codec.encoder.images import Encoded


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

    With no target, label masks stay exact, measurements keep to half their own noise, and all else
    gets quality 70.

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
    return encode_measured(**locals(), measure=False).data


def encode_measured(
    pixels: np.ndarray,
    *,
    lossless: bool = False,
    axes: str | None = None,
    denoise: bool = False,
    metadata: Mapping[str, bytes] | None = None,
    max_pixels: int | None = None,
    measure: bool = True,
    **settings: Any,
) -> "Encoded":
    """As `encode`, with the errors that were reached. The `settings` are those of `Options`."""
    from patchcodec.codec.encoder.fills import TooManyFills
    from patchcodec.codec.encoder.images import encode_image
    from patchcodec.codec.encoder.options import Options, check_one_target
    from patchcodec.codec.encoder.source import checked_pixels, is_image

    if lossless:
        check_one_target(**settings | {"lossless": True, "max_error": settings.get("max_error") or None})
        settings["max_error"] = 0
    options = Options(**settings, measure=measure)
    if denoise:
        keywords = {"threads": options.threads, "progress": options.progress, "nodata": options.nodata}
        pixels = patchcodec.denoise(pixels, axes=axes, max_pixels=max_pixels, valid=options.valid, **keywords)
    if axes is None and is_image(pixels):
        with contextlib.suppress(TooManyFills):  # a stack holds any padding
            return encode_image(checked_pixels(pixels, max_pixels), options, metadata)
    from patchcodec.codec.encoder.stacks.targets import encode_stack

    return encode_stack(pixels, axes, options, metadata, max_pixels)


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
    reading.check_model(model)
    check_fit(fit)
    chunks, axes = head_in(data).chunks, None
    stack: Any = data if STACK in chunks else None
    if KEPT in chunks:
        from patchcodec.files import kept

        stack = kept.stack_in(data := _whole(data), salvage, max_pixels)
    if stack is not None:
        from patchcodec.codec import stack_reading

        pixels, axes = stack_reading.decode(
            stack, model, threads, region, max_pixels, progress, fit, salvage, index, series
        )
    elif (index is not None and np.size(index)) or series:
        raise PatchcodecError("index and series choose from a stack, and this file holds one picture")
    elif KEPT in chunks:
        pixels = kept.decode(_whole(data), threads, region, max_pixels, progress, fit, salvage)
    else:
        pixels = reading.decode(data, model, threads, region, max_pixels, progress, fit, salvage)
    if not denoise:
        return pixels
    keywords = {"axes": None if axes in ("YX", "YXS") else axes, "nodata": info(data, salvage=True).nodata}
    return patchcodec.denoise(pixels, threads=threads, max_pixels=max_pixels, progress=progress, **keywords)


def info(data: Buffer | BinaryIO, salvage: bool = False) -> image.Info:
    """Describe a file without decoding it. All its checksums are checked.

    With `salvage`, damage past the header is not refused, but listed in `gaps`.
    """
    chunks = head_in(data).chunks
    if STACK in chunks:
        from patchcodec.codec.container import stack

        return stack.info(data, salvage)
    if KEPT in chunks:
        from patchcodec.files import kept

        return kept.info(_whole(data), salvage)
    return image.info(data, salvage)


def _whole(data: Buffer | BinaryIO) -> Buffer:
    if isinstance(data, Buffer):
        return data
    data.seek(0)
    return data.read()


def encode_with_basis(pixels: np.ndarray, basis: np.ndarray, quality: float) -> bytes:
    """The textbook codec on given orthonormal rows of 144, such as the DCT's, in place of the image's own."""
    return encode_measured(
        pixels, quality=quality, components=len(basis), basis=basis, threads=1, measure=False
    ).data
