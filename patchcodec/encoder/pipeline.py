"""From planes to a file. The container is chosen last: an image if that can hold them, else a stack."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import BinaryIO

from patchcodec.encoder.fills import TooManyFills
from patchcodec.encoder.images import encode_image
from patchcodec.encoder.options import Options
from patchcodec.encoder.report import Report
from patchcodec.format.series import colour_count
from patchcodec.planes import Planes


def write_file(
    sources: Sequence[Planes], options: Options, metadata: Mapping[str, bytes] | None, out: BinaryIO
) -> Report:
    """Write a file into the empty stream `out`. The options have a target.

    A picture's errors are measured only if the options ask to measure them.
    """
    first = sources[0]
    if first.pixels is not None:
        # The steps of noise_error follow the level, which only a stack's quantiser can.
        if first.series.dtype in ("uint8", "uint16") and not options.noise_error:
            with contextlib.suppress(TooManyFills):  # a stack holds any padding
                data, report = encode_image(first, options, metadata)
                out.write(data)
                return report
        channels = first.series.planes
        sources = [first.with_alpha([channel >= colour_count(channels) for channel in range(channels)])]
    from patchcodec.encoder.stacks.writer import write_stack

    return write_stack(sources, options, metadata, out)
