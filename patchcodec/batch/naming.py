"""Which files a command takes, and what it would call their outputs if no other file were in the way."""

from pathlib import Path
from typing import NamedTuple

from patchcodec.batch.archives import look_into, original_name
from patchcodec.batch.listing import Found, Places
from patchcodec.defaults import ORIGINAL
from patchcodec.files import kinds

DENOISED = ".denoised"


class Naming(NamedTuple):
    """What a command takes, and how it names what it makes."""

    command: str
    suffix: str | None  # of the outputs, or ORIGINAL; None for the one that suits each input
    copy_rest: bool = False

    @property
    def copies(self) -> bool:
        return self.copy_rest or self.suffix == ORIGINAL

    def takes(self, found: Found) -> bool:
        if self.copy_rest and not found.can_be_read:
            return False
        if self.command == "denoise" and found.path.suffix.lower() in kinds.HEADERLESS_RAW:
            return found.kind != kinds.PCA
        return found.kind is not None and (found.kind == kinds.PCA) == (self.command == "decode")

    def can_copy(self, found: Found, folder: Path | None, places: Places) -> bool:
        """Into the output `folder`, where it may lie already."""
        return bool(
            self.copies and folder and places.entry(folder / found.mirrored) != places.entry(found.path)
        )

    def name_for(self, source: Path, kind: str | None) -> tuple[str, str]:
        """The stem and suffix of an output."""
        if self.suffix == ORIGINAL:
            name = Path(original_name(source))
            return name.stem, name.suffix
        if self.suffix:
            return source.stem, self.suffix
        if self.command == "decode":
            return source.stem, look_into(source)[1]
        if kind == kinds.RAW or (kind is None and source.suffix.lower() in kinds.HEADERLESS_RAW):
            return source.stem, ".tif"
        if kind is None or kind not in kinds.WRITABLE:
            return source.stem, ".png"
        has_right_suffix = kinds.kind_of_suffix(source.suffix) == kind
        return source.stem, source.suffix if has_right_suffix else kinds.SUFFIXES[kind][0]
