"""Which manifest speaks for a file, and under which name each file of an archive comes back."""

import contextlib
import hashlib
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from patchcodec.batch.listing import Found, Places, is_mark, is_marked_as_copy, numbered
from patchcodec.batch.manifest import NAME, Entry, Manifest
from patchcodec.errors import MODEL_SUFFIX, PatchcodecError
from patchcodec.files import origin, pca
from patchcodec.format.chunks import KEPT, STACK, Reader
from patchcodec.format.provenance import Provenance, provenance_of


def look_into(source: Path) -> tuple[Provenance | None, str]:
    """What a .pca file says of its source, and the suffix that it decodes to. Its job will name any fault."""
    with contextlib.suppress(OSError, PatchcodecError):
        if source.is_file():  # a pipe can be read only once
            with source.open("rb") as stream:
                head = pca.head_of(pca.with_trusted_header(stream) or stream)
            is_stack = STACK in head.chunks
            if KEPT in head.chunks:
                from patchcodec.format.kept import read_shape

                is_stack = read_shape(Reader(head.chunks[KEPT])).is_stack
            return (provenance := provenance_of(head)), origin.usual_suffix(provenance, is_stack)
    return None, ".png"


def original_name(source: Path) -> str:
    """By the .pca file alone."""
    provenance, suffix = look_into(source)
    return provenance.stem_for(source.stem) + provenance.suffix if provenance else source.stem + suffix


def cache_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("patchcodec") / "outputs"


class Archives:
    """The manifests that a command comes upon. Any thread may use it."""

    def __init__(self) -> None:
        self._places, self._lock = Places(), threading.RLock()
        self._by_folder: dict[Path, Manifest | None] = {}
        self._in_cache: dict[Path, Manifest | None] = {}

    def real(self, path: Path) -> Path:
        return Path(self._places.entry(path))

    def covering(self, folder: Path) -> Manifest | None:
        """For a real folder: an outer one that lists files in it, as when archives nest, or else its own."""
        with self._lock:
            if folder not in self._by_folder:
                outer = None if folder == folder.parent else self.covering(folder.parent)
                is_part = outer and outer.name_of(folder) in outer.folders
                has_own = not is_part and os.path.isfile(folder / NAME)  # noqa: PTH113 (Path's may raise)
                self._by_folder[folder] = Manifest(folder) if has_own else outer
            return self._by_folder[folder]

    def begin(self, folder: Path) -> Manifest:
        """The manifest for a folder that is to be an archive, or is part of one."""
        real = Path(os.path.realpath(folder))
        found = self.covering(real)
        if found is None or (found.folder != real and found.name_of(real) not in found.folders):
            self._by_folder = {real: (found := Manifest(real))}
        return found

    def listed(self, path: Path) -> tuple[Manifest, Entry] | None:
        manifest = self.covering((real := self.real(path)).parent)
        entry = manifest and manifest.entries.get(manifest.name_of(real))
        return (manifest, entry) if manifest and entry else None

    def is_manifest(self, path: Path) -> bool:
        """One that an outer manifest lists is only a copied original."""
        return path.name == NAME and not self.listed(path)

    def is_copy(self, found: Found) -> bool:
        """Whether a file in an archive is an original as it was, and not something that `encode` made."""
        if listed := self.listed(found.path):
            return bool(listed[1].copy)
        return not found.is_ours or is_marked_as_copy(found.path)

    def in_cache(self, folder: Path) -> Manifest | None:
        """For outputs that are no archive, and for what one must not say. Losing it costs only time."""
        with self._lock:
            if folder not in self._in_cache:
                self._in_cache[folder] = None
                with contextlib.suppress(OSError, RuntimeError, KeyError):  # a user may have no home
                    if (home := cache_folder()).is_absolute():
                        home.parent.mkdir(0o755, parents=True, exist_ok=True)  # the kernels' cache
                        home.mkdir(0o700, exist_ok=True)
                        name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
                        self._in_cache[folder] = Manifest(folder, home / f"{name}.txt")
            return self._in_cache[folder]

    def manifests(self) -> set[Manifest]:
        return set(filter(None, [*self._by_folder.values(), *self._in_cache.values()]))

    def holds_original(self, found: Found) -> bool:
        is_model = found.path.suffix == MODEL_SUFFIX and not self.is_copy(found)
        is_own_mark = is_mark(found.path) and not self.listed(found.path)
        return not (is_model or is_own_mark or self.is_manifest(found.path))

    def _wanted_place(self, found: Found) -> Path:
        if not (listed := self.listed(found.path)) or not listed[1].original:
            return (
                found.mirrored if self.is_copy(found) else found.mirrored.with_name(original_name(found.path))
            )
        # Only the parts that differ from the file's own can lie under the folder that was named.
        file, original = listed[1].file.split("/"), listed[1].original.split("/")
        parts = list(found.mirrored.parts)
        for back in range(1, min(len(parts), len(file), len(original)) + 1):
            if file[-back] != original[-back]:
                parts[-back] = original[-back]
        return Path(*parts)

    def restored_places(self, files: Sequence[Found]) -> dict[Path, Path]:
        """For each file's path, its place in a restored folder. A stale file gives way to a current one."""

        def rank(found: Found) -> tuple[bool, bool, bool]:
            listed = self.listed(found.path)
            # Without a manifest, a copy that shares a picture's name was refused before that was repaired.
            return bool(listed and listed[1].stale), not listed, self.is_copy(found)

        wanted = {found.path: self._wanted_place(found) for found in sorted(files, key=rank)}
        names, places = _Names(), {}
        for may_rename in (False, True):
            for path, place in wanted.items():
                if path not in places and (may_rename or names.free(place) == place):
                    places[path] = names.claim(place)
        return places


class _Names:
    """Places that are all different, and of which none is another's folder."""

    def __init__(self) -> None:
        self._files: set[Path] = set()
        self._folders: set[Path] = set()

    def free(self, place: Path) -> Path:
        folder = Path()
        for part in place.parts[:-1]:
            folder = next(one for one in numbered(folder / part) if one not in self._files)
        return next(
            one for one in numbered(folder / place.name) if not (one in self._files or one in self._folders)
        )

    def claim(self, place: Path) -> Path:
        self._files.add(place := self.free(place))
        self._folders.update(place.parents)
        return place
