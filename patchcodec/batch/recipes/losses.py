"""What coding a source's samples would lose, found by writing its other parts back and taking stock."""

import dataclasses
import io
from typing import BinaryIO

from patchcodec.errors import PatchcodecError
from patchcodec.files.inventory import LOOK, inventory_of
from patchcodec.files.metadata import Metadata
from patchcodec.files.picture import Picture
from patchcodec.files.write import image_bytes, is_lossy

_TRIAL_SIDE = 8  # what else a file holds does not depend on its size


def why_not_verbatim(picture: Picture) -> list[str]:
    """Why writing the pixels in their own format would not give the stored values, if that is plain."""
    if "palette" in picture.coding or picture.kind == "GIF":
        return ["its palette's indices"]
    return ["its exact values"] if not picture.exact or is_lossy(picture.kind, picture.coding) else []


def losses(stream: BinaryIO, picture: Picture, metadata: Metadata, content: bool, storage: bool) -> list[str]:
    """The names of what would not come back with `metadata`: its look, its `content`, its `storage`."""
    coding = {name: value for name, value in picture.coding.items() if name != "rate"}
    corner = dataclasses.replace(
        picture, pixels=picture.pixels[:_TRIAL_SIDE, :_TRIAL_SIDE], metadata=metadata
    )
    try:
        original, trial = inventory_of(stream), inventory_of(io.BytesIO(image_bytes(corner, "", coding)[0]))
    except PatchcodecError:
        return ["parts of it that are not understood"]
    lost = [name for name in original.content_lost_in(trial) if content or name in LOOK]
    return lost + original.storage_lost_in(trial) if storage else lost
