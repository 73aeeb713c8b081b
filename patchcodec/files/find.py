"""Finding the files under the paths that a user names."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from patchcodec.errors import PatchcodecError
from patchcodec.files.atomic import is_scratch
from patchcodec.files.kinds import PCA, kind_of_file


def walk(folder: Path) -> Iterator[Path]:
    """Everything under `folder` in order of name, but for the folders that the walk enters.

    So a folder among the results is one that was not entered: it is a link, or could not be listed.
    """
    try:
        children = sorted(folder.iterdir())
    except OSError:
        yield folder
        return
    for child in children:
        if os.path.isdir(child) and not os.path.islink(child):  # noqa: PTH112, PTH114 (Path's may raise)
            yield from walk(child)
        elif not is_scratch(child):
            yield child


def find_images(inputs: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The named files, and the images under the named folders, each once and in a fixed order."""
    found: dict[Path, Path] = {}
    for named in map(Path, inputs):
        if not named.exists():
            raise PatchcodecError(f"{named}: no such file or folder")
        for path in filter(_is_image, walk(named)) if named.is_dir() else [named]:
            found.setdefault(path.resolve(), path)
    return list(found.values())


def _is_image(path: Path) -> bool:
    return path.is_file() and kind_of_file(path) not in (None, PCA)
