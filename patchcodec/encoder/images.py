"""From pixels to an image file, with its preview and the errors that it reached."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from patchcodec.encoder import preview
from patchcodec.encoder.measuring import decoded_pixels, measure_errors
from patchcodec.encoder.options import Options
from patchcodec.encoder.report import UNMEASURED, Report
from patchcodec.encoder.source import Source
from patchcodec.encoder.targets import meet_target
from patchcodec.format.image import PREVIEW, Header
from patchcodec.planes import Planes, planes_of


def encode_and_decode(planes: Planes, options: Options) -> tuple[bytes, np.ndarray]:
    """A file with no preview, and the `(H, W, channels)` that it gives, sooner than by reading it."""
    draft = meet_target(Source(planes, dataclasses.replace(options, measure=True)))
    return draft.to_bytes(), decoded_pixels(draft, range(len(draft.tiles)), options)


def preview_of(pixels: np.ndarray, budget: float, transparent: bool = False) -> bytes:
    """The body of a preview chunk of about so many bytes, or nothing."""

    def encode(small: np.ndarray, quality: float) -> bytes:
        planes = planes_of(small, None, None)._replace(is_transparent=transparent)
        return encode_image(planes, Options(quality, effort=preview.EFFORT, threads=1))[0]

    return preview.make_preview(pixels, budget, encode)


def _with_preview(source: Source, header: Header, size: int) -> Header:
    options = source.options
    is_exact = options.max_error == 0
    if not options.preview or options.step or options.components or (is_exact and options.effort == 1):
        return header
    share = preview.SHARE_OF_EXACT if is_exact else preview.SHARE
    chunk = preview_of(source.pixels, share * size, source.planes.is_transparent)
    return dataclasses.replace(header, extras={**header.extras, PREVIEW: chunk})


def encode_image(
    planes: Planes, options: Options, metadata: Mapping[str, bytes] | None = None
) -> tuple[bytes, Report]:
    """The file of a picture of 8 or 16 bits, with its errors if the options ask to measure them."""
    source = Source(planes, dataclasses.replace(options, measure=True) if options.psnr else options, metadata)
    if options.size:  # the preview must fit too
        source.header = _with_preview(source, source.header, options.size)
    draft = meet_target(source)
    data = draft.to_bytes()
    if not options.size and (header := _with_preview(source, draft.header, len(data))).extras.get(PREVIEW):
        data = draft._replace(header=header).to_bytes()
    return data, measure_errors(source, draft) if options.measure else UNMEASURED
