"""What a file holds, found without the readers that the encoder uses.

Those take from a file what they understand. An inventory works the other way round: all that it does not
know to be mere coding is listed. So comparing two inventories shows a loss that nobody foresaw.
"""

from importlib import import_module
from typing import BinaryIO

from patchcodec.files import kinds
from patchcodec.files.formats import reading
from patchcodec.files.inventory.items import LOOK, Inventory

__all__ = ["LOOK", "Inventory", "inventory_of"]

_MODULES = {"TIFF": "tiff", "PNG": "png", "BMP": "rasters", "GIF": "rasters", "PNM": "rasters"}


def inventory_of(stream: BinaryIO) -> Inventory:
    """Of a readable kind of file. No samples are decoded until they are asked for."""
    kind = kinds.kind_of_stream(stream) or ""
    module = import_module(f"{__name__}.{_MODULES.get(kind, 'photos')}")
    with reading(kind):
        found: Inventory = getattr(module, f"of_{kind.lower().replace(' ', '')}")(stream)
    return found
