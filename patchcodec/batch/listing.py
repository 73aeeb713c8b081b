"""The files under the paths that a command is given."""

import itertools
import os
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from patchcodec.errors import MODEL_SUFFIX
from patchcodec.files import kinds
from patchcodec.files.atomic import is_scratch
from patchcodec.files.find import walk

FOLDER_LINK, SPECIAL = "a link to a folder", "not a regular file"
_MARK = re.compile(r"\.patchcodec-[0-9a-f]{8}\.copy")


class Found(NamedTuple):
    path: Path
    mirrored: Path  # its place under an output folder
    top: Path | None  # the named folder that it was found in
    kind: str | None = None  # as `kinds` names it
    oddity: str = ""  # why it has no bytes to read: FOLDER_LINK or SPECIAL
    error: str = ""  # why it cannot be read

    @property
    def is_ours(self) -> bool:
        """Whether it looks like something that `encode` makes."""
        return self.kind == kinds.PCA or self.path.suffix in (".pca", MODEL_SUFFIX)

    @property
    def can_be_read(self) -> bool:
        is_raw = self.kind == "TIFF" and kinds.kind_of_suffix(self.path.suffix) == kinds.RAW
        return self.kind in kinds.READABLE and not is_raw


def listing(inputs: Sequence[str]) -> list[Found]:
    """Each path once, and each with a place of its own. Those from several folders start with their names."""
    by_real: dict[str, Found] = {}
    for named in map(Path, inputs):
        is_folder = os.path.isdir(named)  # noqa: PTH112 (Path's may raise)
        real = Path(os.path.realpath(named if is_folder else named.parent))
        top = Path(real.name if is_folder and len(inputs) > 1 else "")
        for path in walk(named) if is_folder else [named]:
            below = path.relative_to(named) if is_folder else Path(named.name)
            if (key := str(real / below)) not in by_real and not is_scratch(path):
                by_real[key] = _looked_at(Found(path, top / below, named if is_folder else None))
    claims = Counter(found.mirrored for found in by_real.values())
    taken = {place for place, count in claims.items() if count == 1}
    for key in sorted(key for key, found in by_real.items() if claims[found.mirrored] > 1):
        taken.add(place := next(one for one in numbered(by_real[key].mirrored) if one not in taken))
        by_real[key] = by_real[key]._replace(mirrored=place)
    return list(by_real.values())


def numbered(path: Path) -> Iterator[Path]:
    """The path, and then the same with ever higher numbers."""
    yield path
    yield from (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in itertools.count(1))


def _looked_at(found: Found) -> Found:
    path = found.path
    try:
        if path.is_file() or not path.exists():
            return found._replace(kind=kinds.kind_of_file(path))
        if path.is_dir() and not path.is_symlink():
            next(path.iterdir(), None)  # the walk could not list it, and this raises the reason
        return found._replace(oddity=FOLDER_LINK if path.is_dir() else SPECIAL)
    except OSError as error:
        return found._replace(error=error.strerror or str(error))


class Places:
    """Where paths really lead. It remembers folders, since a batch has many files in each."""

    def __init__(self) -> None:
        self._folders: dict[Path, str] = {}

    def real(self, path: Path) -> str:
        if os.path.islink(path):  # noqa: PTH114 (Path's may raise)
            return os.path.realpath(path)
        return self.entry(path)

    def entry(self, path: Path) -> str:
        """The same, but a link stands for itself."""
        if (folder := self._folders.get(path.parent)) is None:
            folder = self._folders[path.parent] = os.path.realpath(path.parent)
        return os.path.join(folder, path.name)  # noqa: PTH118 (Path's is slow)

    def folded(self, path: Path) -> str:
        return folded(self.real(path))


def folded(name: str) -> str:
    """Many file systems do not tell upper from lower case, nor composed from decomposed accents."""
    return unicodedata.normalize("NFC", name).casefold()


def is_within(real_path: str, real_folder: str) -> bool:
    return f"{real_path}{os.sep}".startswith(real_folder.rstrip(os.sep) + os.sep)


def is_mark(path: Path) -> bool:
    """In an archive of 1.1.0, an empty file of such a name says that a .pca or model file was only copied."""
    return _MARK.fullmatch(path.name) is not None


def is_marked_as_copy(path: Path) -> bool:
    name = os.fsencode(unicodedata.normalize("NFC", path.name))
    return path.with_name(f".patchcodec-{zlib.crc32(name):08x}.copy").exists()
