"""Making the template of a TIFF: all its bytes but the samples that are coded."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, BinaryIO

from tifffile import PHOTOMETRIC

from patchcodec.errors import TooLargeError
from patchcodec.files.formats.tiff import stored
from patchcodec.files.formats.tiff.series import Page, Run
from patchcodec.files.metadata import Metadata
from patchcodec.format.tiff import SHELL, STRIPS
from patchcodec.format.tiff.strips import BYTE_CODECS
from patchcodec.format.tiff.template import Template
from patchcodec.limits import MAX_METADATA_BYTES

_STRIP_FIELDS = {False: {273, 279}, True: {324, 325}}  # offsets and lengths, by whether a page is tiled


def _has_plain_strips(run: Run) -> bool:
    """Whether new strips can take the place of the old ones."""
    page = run.first
    if not isinstance(page.bitspersample, int) or page.dtype is None:
        return False
    is_whole_bytes = page.bitspersample == 8 * page.dtype.itemsize
    is_coded_colour = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in BYTE_CODECS
    return (
        (is_whole_bytes or page.dtype.kind in "ub")
        and not (is_coded_colour and (stored.is_converted(page) or page.compression not in stored.JPEG))
        and not stored.needs_libtiff(page)
        and not (page.is_lsm or page.is_ndpi or page.is_stk)  # their own fields lead into the strips
        and page.imagedepth == 1
        and page.size * len(run.pages) == math.prod(run.shape)
        and all(code in page.tags for code in _STRIP_FIELDS[page.is_tiled])
        and len(page.dataoffsets) == math.prod(page.chunked)
    )


def template_entry(
    file: Any, stream: BinaryIO, runs: Sequence[Run], pages: Sequence[Page], may_be_shell: bool = True
) -> Metadata:
    """The entry that the file can be written again from, with the samples of `runs`, if there is one."""
    if len({page.is_reduced for run in runs for page in run.pages}) > 1:
        return {}  # a thumbnail or a slide's label that counts as a series, and must yet come back as it is
    if "BLOCK_LEADER" in (file.gdal_structural_metadata or {}):
        return {}  # a cloud-optimised GeoTIFF states each tile's length and last bytes beside it
    order, size = file.byteorder, file.filehandle.size
    spans = [run.spans() for run in runs]
    if may_be_shell and all(spans):
        name, template = SHELL, Template(order, size, [one or [] for one in spans])
    elif all(map(_has_plain_strips, runs)):
        strips = [[strip for page in run.pages for strip in page.strips] for run in runs]
        offsets = [[page.offset for page in run.pages] for run in runs]
        name, template = STRIPS, Template(order, size, strips, offsets)
    else:
        return {}
    coded = {page.offset for run in runs for page in run.pages}
    # Writers may let pages share a strip, which must then neither change nor go.
    others = {strip for page in pages if page.offset not in coded for strip in page.strips}
    is_small = sum(length for _, length in template.gaps()) <= MAX_METADATA_BYTES  # or packing takes minutes
    if is_small and Template(order, size, [*template.spans, sorted(others)]).is_sound:
        with contextlib.suppress(TooLargeError):
            return {name: template.entry(stream)}
    return {}
