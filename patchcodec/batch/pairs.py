"""Pairing each file of an archive with the original under whose name it would come back."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from patchcodec.batch.archives import Archives
from patchcodec.batch.listing import FOLDER_LINK, Found, Places, is_within, listing
from patchcodec.batch.outcome import Outcome

UNLISTED = "no manifest lists it"


class Check(NamedTuple):
    source: Path  # in the archive
    is_copy: bool
    original: Path | None
    sha256: str  # that the manifest gives it, if any


class Pairs(NamedTuple):
    checks: list[Check]
    originals: list[Path]
    left_out: list[Outcome]
    is_inside: bool  # part of the archive lies in a folder of originals, and would go with that


def pair(named: Sequence[str], against: Sequence[str]) -> Pairs:
    """Several archives are parts of one. Several folders of originals are in it under their names."""
    places, archives = Places(), Archives()
    parts = [listing([path]) for path in named]
    stored = {places.entry(found.path): found for part in parts for found in part}
    left_out = [Outcome(found.path, "failed", found.error) for found in stored.values() if found.error]
    left_out += _faults_of_manifests(named, list(stored.values()), archives)
    stored = {entry: found for entry, found in stored.items() if not found.error and not found.oddity}
    folders, originals = [os.path.realpath(path) for path in against if Path(path).is_dir()], []
    for found in listing(against):
        twin = stored.get(places.entry(found.path))
        if twin and _belongs_to_archive(twin, found, archives):
            continue
        if found.oddity and not _leads_elsewhere(found, folders, places):
            left_out.append(Outcome(found.path, "skipped", found.oddity))
            continue
        originals.append(found)
        if twin:  # a file does not stand for itself
            del stored[places.entry(found.path)]
        if found.error or found.oddity:
            left_out.append(Outcome(found.path, "missing", found.error or found.oddity))
    restored: dict[Path, Path] = {}
    for part in parts:
        holders = [
            found for found in part if places.entry(found.path) in stored and archives.holds_original(found)
        ]
        restored |= archives.restored_places(holders)
    files = [found for found in stored.values() if found.path in restored or found.is_ours]
    paired = _paired(files, restored, [found for found in originals if not found.error and not found.oddity])
    checks = []
    for found in files:
        is_copy, listed = archives.is_copy(found), archives.listed(found.path)
        # A link may lead to the original.
        original = None if is_copy and found.path.is_symlink() else paired.get(found.path)
        checks.append(Check(found.path, is_copy, original, listed[1].sha256 if listed else ""))
    is_inside = any(is_within(places.real(check.source), folder) for check in checks for folder in folders)
    return Pairs(checks, [found.path for found in originals], left_out, is_inside)


def _faults_of_manifests(named: Sequence[str], stored: list[Found], archives: Archives) -> Iterator[Outcome]:
    """Lines that cannot be read, and files that are listed under the named folders and are not there."""
    tops = {Path(os.path.realpath(path)): Path(path) for path in named if Path(path).is_dir()}
    there = {archives.real(found.path) for found in stored}
    manifests = set(filter(None, map(archives.covering, {*tops, *(path.parent for path in there)})))
    for manifest in sorted(manifests, key=lambda manifest: manifest.path):
        if manifest.bad_lines:
            yield Outcome(manifest.path, "damaged", f"its line {manifest.bad_lines[0]} cannot be read")
        for path in (manifest.folder / name for name in manifest.entries):
            if path not in there and (top := next(filter(path.is_relative_to, tops), None)):
                yield Outcome(tops[top] / path.relative_to(top), "gone", "the manifest lists it")


def _belongs_to_archive(stored: Found, original: Found, archives: Archives) -> bool:
    """For a file that both walks came upon."""
    if not (archives.is_copy(stored) and archives.holds_original(stored)):
        return True
    return bool(stored.top and original.top and original.top.resolve() in stored.top.resolve().parents)


def _leads_elsewhere(found: Found, folders: list[str], places: Places) -> bool:
    """Whoever sees such a link's files among the originals will think that they are in the archive."""
    return found.oddity == FOLDER_LINK and not any(is_within(places.real(found.path), f) for f in folders)


def _paired(stored: list[Found], restored: dict[Path, Path], originals: list[Found]) -> dict[Path, Path]:
    """A disk may have composed or decomposed the accents in a name, which counts if nothing fits better."""
    if len(stored) == len(originals) == 1 and not stored[0].top and not originals[0].top:  # named as a pair
        return {stored[0].path: originals[0].path}
    by_place = {found.mirrored: found.path for found in originals}
    taken = set(restored.values())
    others = {_composed(place): path for place, path in by_place.items() if place not in taken}
    pairs = ((path, by_place.get(place) or others.get(_composed(place))) for path, place in restored.items())
    return {path: original for path, original in pairs if original}


def _composed(place: Path) -> str:
    return unicodedata.normalize("NFC", str(place))
