"""The chunk that says what file a picture came from."""

import os
import re
import sys
from typing import NamedTuple

from patchcodec.errors import DamagedError
from patchcodec.format.chunks import Head, Reader, sized

PROVENANCE = ord("s")
_SUFFIX = re.compile(rf"(\.[^./\0{re.escape(os.sep)}]*)?")  # it goes into a path


class Provenance(NamedTuple):
    """The defaults are those of a file without the chunk."""

    suffix: str = ".png"
    added: str = ""  # to the source's stem, to tell this file from another's
    coding: bytes = b""  # the source's format and settings, as docs/format.md gives them
    fingerprint: bytes = b""

    def chunks(self) -> dict[int, bytes]:
        fields = os.fsencode(self.suffix), os.fsencode(self.added), self.coding, self.fingerprint
        return {PROVENANCE: b"".join(map(sized, fields))}

    def stem_for(self, stem: str) -> str:
        """The source's stem, by the .pca file's. So a file that is renamed gives a renamed source."""
        return stem.removesuffix(self.added) or stem


def _text(name: bytes) -> str:
    """As `os.fsdecode`, which on Windows would refuse a name from another system."""
    return name.decode(sys.getfilesystemencoding(), "surrogateescape")


def provenance_of(head: Head) -> Provenance | None:
    if PROVENANCE not in head.chunks:
        return None
    reader = Reader(head.chunks[PROVENANCE])
    suffix, added, coding, checksum = (bytes(reader.sized()) for _ in Provenance._fields)
    text = _text(suffix)
    if not _SUFFIX.fullmatch(text):
        raise DamagedError("the header is not valid: its source's suffix is no suffix")
    return Provenance(text, _text(added), coding, checksum)
