"""Writing a searched tile's layer of patches."""

import numpy as np

from patchcodec.encoder.search.strengths import best_strengths
from patchcodec.format.decoder.patches import entropy
from patchcodec.format.decoder.patches.layer import as_decoded, strength_bytes
from patchcodec.format.decoder.patches.syntax import MOST_SYMBOLS, code_tile
from patchcodec.format.decoder.patches.tile import Tile
from patchcodec.format.image import Patches
from patchcodec.format.model import Model


def write_layer(model: Model, patches: Patches, tile: Tile, source: np.ndarray | None) -> bytes:
    """The layer of a tile that has been searched. The filter is fitted to `source`, or without it is off."""
    tile = tile._replace(stream=np.empty(2 * MOST_SYMBOLS * tile.planes.size, np.uint16))
    _, cursor = code_tile(tile, entropy.WRITER)
    stream = entropy.finish(tile.stream[:cursor])
    if patches.filter and source is not None:
        return best_strengths(model, patches.filter, as_decoded(tile), source) + stream
    return bytes(strength_bytes(patches)) + stream
