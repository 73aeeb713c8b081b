"""The items of an inventory, in a form that does not depend on how a file spells them."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

Items = dict[str, object]  # by a name that users know

TRAILER, PROFILE, RESOLUTION = "the data after its end", "the colour profile (ICC)", "the resolution"
PALETTE, LAYOUT, ORIENTATION = "its palette's indices", "the way it stores its samples", "its orientation"
COLOUR_SPACE = "its colour space"
LOOK = (PROFILE, COLOUR_SPACE)  # these are not private, so stripping is no excuse for losing them
EXIF_DIRECTORIES = (34665, 34853, 40965)
_ORIENTATION_TAG = 274
# These change when the picture is turned upright, and the places of things change whenever it is written.
_EXIF_GEOMETRY = {256, 257, _ORIENTATION_TAG, 282, 283, 296, 40962, 40963, 41486, 41487, *EXIF_DIRECTORIES}
_XMP_GEOMETRY = re.compile(
    rb"""(?<=tiff:Orientation)\s*(=\s*["']|>)\s*\d|<(xmp|xap):Thumbnails\b.*?</\2:Thumbnails>""", re.DOTALL
)


@dataclass
class Inventory:
    samples: Callable[[], Iterable[np.ndarray]]  # gives each page's stored values
    content: Items = field(default_factory=dict)  # all but the samples. Thumbnails are only copies of those.
    storage: Items = field(default_factory=dict)  # what the stored values mean; lossy coding may change it
    # A TIFF may grow past its trailer. So that is looked for among all the stretches that nothing names.
    trailer: bytes | None = None
    unnamed: set[bytes] = field(default_factory=set)

    def content_lost_in(self, other: "Inventory") -> list[str]:
        lost = _missing(self.content, other.content)
        return [*lost, TRAILER] if self.trailer and self.trailer not in other.unnamed else lost

    def storage_lost_in(self, other: "Inventory") -> list[str]:
        return _missing(self.storage, other.storage)

    def add(self, name: str, value: object) -> None:
        """A file may hold several things of one name, in any order."""
        if value:
            several = self.content.setdefault(name, Counter())
            assert isinstance(several, Counter)
            several[value] += 1

    def add_block(self, name: str, block: bytes) -> None:
        """One of the blocks that formats share: "exif", "xmp", "icc", "iptc" or "8bim"."""
        if name == "exif":
            self._add_exif(block)
        elif name == "xmp":
            self.add("XMP", _XMP_GEOMETRY.sub(b"", block))
        elif name == "icc" and block[16:20] == b"CMYK":
            self.storage[PROFILE] = block
        elif name == "icc":
            self.add(PROFILE, block)
        elif block.startswith(b"8BIM"):
            from patchcodec.files.metadata import photoshop

            parts = photoshop.split(photoshop.without_thumbnails(block))
            self.add("the Photoshop resources", parts["8bim"].rstrip(b"\0"))
            self.add_block("iptc", parts["iptc"])
        elif records := block.rstrip(b"\0"):
            self.content["IPTC"] = records  # Photoshop writes the same twice

    def _add_exif(self, block: bytes) -> None:
        from PIL import Image

        block, exif = re.sub(rb"^(Exif\0\0)+", b"", block), Image.Exif()
        try:
            exif.load(block)
            directories = [dict(exif), *(exif.get_ifd(tag) for tag in EXIF_DIRECTORIES[:2] if tag in exif)]
        except Exception:  # Pillow has many, for a block that it cannot read
            self.add("EXIF", block)
            return
        for directory in directories:
            for tag, value in directory.items():
                self.add("EXIF", tag not in _EXIF_GEOMETRY and f"{tag} {value!r}")
        if exif.get(_ORIENTATION_TAG) in range(2, 9):
            self.storage[ORIENTATION] = exif[_ORIENTATION_TAG]

    def add_resolution(self, across: float, down: float, unit: object) -> None:
        if across and down and (unit or across != down):
            self.add(RESOLUTION, (*sorted((across, down)), unit))


def through_pillow(data: bytes) -> Callable[[], list[np.ndarray]]:
    def samples() -> list[np.ndarray]:
        from PIL import Image

        Image.init()
        factory = next(factory for factory, accepts in Image.OPEN.values() if accepts and accepts(data[:16]))
        return [np.asarray(factory(io.BytesIO(data), ""))]  # `Image.open` would apply a limit of its own

    return samples


def _missing(wanted: Items, found: Items) -> list[str]:
    """The names of the items that are not `found`, or not as they were."""

    def is_there(value: object, other: object) -> bool:
        return value <= other if isinstance(value, Counter) and isinstance(other, Counter) else value == other

    return [name for name, value in wanted.items() if not is_there(value, found.get(name))]
