"""How strongly the filter should work on a tile."""

import numpy as np

from patchcodec.format import layout
from patchcodec.format.decoder.patches.filter import apply_filter
from patchcodec.format.decoder.patches.filter_input import Decoded, fill_margins
from patchcodec.format.decoder.patches.tile import MARGIN
from patchcodec.format.layout import PLANES
from patchcodec.format.model import Model


def best_strengths(model: Model, choice: int, tile: Decoded, source: np.ndarray) -> bytes:
    """The strength for each plane that does most good, by least squares on a few strips."""
    strips, strip_rows = 4, 6 if choice == 1 else 12  # the small filter is the one that must be quick
    tops = [(2 * i + 1) * tile.height // (4 * strips) * 2 for i in range(strips)]
    rows = (
        [(top, top + strip_rows) for top in tops]
        if tile.height > 2 * strips * strip_rows
        else [(0, tile.height)]
    )
    fill_margins(tile, {})
    filtered = apply_filter(model, choice, tile, bytes([layout.FULL_STRENGTH] * PLANES), rows)
    sampled = np.s_[
        :, np.concatenate([np.arange(*strip) for strip in rows]) + MARGIN, MARGIN : MARGIN + tile.width
    ]
    plain = tile.planes[sampled].astype(np.float32)
    change, error = filtered[sampled] - plain, source[sampled] - plain
    gains = ((change * error).sum((1, 2)) + 1) / ((change * change).sum((1, 2)) + 1)
    # The rest of the tile is more like what the filter was trained on than a few strips suggest.
    gains += 0.25 * (1 - gains) * (gains > 0.25)
    return np.rint(np.clip(gains, 0, 1.5) * layout.FULL_STRENGTH).astype(np.uint8).tobytes()
