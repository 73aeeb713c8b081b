"""What a file that has just been encoded decodes to, and how far off that is."""

from collections.abc import Sequence

import numpy as np

from patchcodec.analysis.distortion import combined
from patchcodec.encoder.options import Options
from patchcodec.encoder.report import Report
from patchcodec.encoder.source import Draft, Source
from patchcodec.format.decoder.tiles import decode_tiles
from patchcodec.format.decoder.values import to_quarters
from patchcodec.format.image import File
from patchcodec.threads import run_jobs


def decoded_pixels(draft: Draft, tiles: Sequence[int], options: Options) -> np.ndarray:
    known = {number: tile.planes for number, tile in enumerate(draft.tiles) if tile.planes}
    whole = draft.header.tiling.whole
    return decode_tiles(File(draft.to_bytes()), whole, tiles, options.model, options.threads, known=known)


def measure_errors(source: Source, draft: Draft) -> Report:
    """Tiles whose errors are not known yet are decoded."""
    header, options, errors = draft.header, source.options, [tile.errors for tile in draft.tiles]
    if unknown := [number for number, found in enumerate(errors) if found is None]:
        pixels = decoded_pixels(draft, unknown, options)

        def compare(number: int) -> None:
            colour = pixels[header.tiling.box(number).slices][..., : header.colours]
            errors[number] = source.tiles[number].errors(to_quarters(colour) if header.is_mosaic else colour)

        run_jobs(compare, unknown, options.threads)
    total, bound = combined(filter(None, errors)), 0 if draft.is_exact else header.max_error
    if not total.worst:
        return Report(max_error=bound)
    peak = source.planes.peak(source.values.widest if header.depth > 8 else 0)
    return Report(total.psnr(peak), total.worst, bound)
