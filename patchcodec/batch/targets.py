"""Giving each input of a batch an output that replaces no input, and that no other input has."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from patchcodec.batch.archives import look_into
from patchcodec.batch.listing import Found, Places, folded, numbered
from patchcodec.batch.manifest import NAME, Manifest
from patchcodec.batch.naming import DENOISED, Naming
from patchcodec.defaults import ORIGINAL
from patchcodec.files import kinds

_LONGEST_NAME = 255  # bytes, on most file systems


class Job(NamedTuple):
    source: Path
    target: Path
    suffix: str = ""  # it stands for the format to write
    added: str = ""  # to the source's stem, to tell the target from another's
    copy: Path | None = None  # where the source goes unchanged if it is refused; `target` if it always does
    original: Path | None = None  # where an archive would be restored to, were that done in place
    if_unchanged: Path | None = None  # where the source goes, in its own format, if it has no noise to lose
    may_be_twin: bool = False  # where case does not count, another job has the same target

    @property
    def is_copy(self) -> bool:
        return self.target == self.copy


class Targets:
    """Copies and restored files keep their names if they possibly can, and other outputs give way."""

    def __init__(self, folder: Path | None, naming: Naming, inputs: Sequence[Found] = ()) -> None:
        self._folder, self._naming, self._places = folder, naming, Places()
        self._is_archive = naming.command == "encode"
        self._inputs = {self._places.real(found.path) for found in inputs}
        self._used = set(self._inputs)  # real paths
        self._homes: dict[Path, Path] = {}
        self._earlier: dict[tuple[str, bool], Path] = {}  # by the original, and by whether it is a copy
        self._of_others: set[str] = set()  # outputs that are there, and say that they are of another file

    def job(self, found: Found, added: str = "") -> Job:
        """With no regard for other files."""
        naming, path, home = self._naming, found.path, self._home(found)
        stem, suffix = naming.name_for(path, found.kind)
        is_beside = self._places.entry(home / "_") == self._places.entry(path.parent / "_")
        marking = DENOISED if naming.command == "denoise" and is_beside else ""
        target = home / f"{stem}{added}{marking}{suffix}"
        original = path if self._folder is None else self._folder / found.mirrored
        return Job(path, target, ORIGINAL if naming.suffix == ORIGINAL else suffix, added, original=original)

    def with_fallback(self, job: Job, kind: str | None) -> Job:
        """As a PNG, a HEIC is many times as large and has no gain map. That must not be for nothing."""
        if self._naming.command != "denoise" or self._naming.suffix or kind != "HEIC":
            return job
        copy = job.target.with_suffix(kinds.SUFFIXES[kind][0])
        return job if self._places.real(copy) in self._inputs else job._replace(if_unchanged=copy)

    def restoring(self, taken: list[Found], rest: list[Found], places: dict[Path, Path]) -> list[Job]:
        """`places` has each file's place in a restored folder."""

        def target_of(found: Found) -> Path:
            place = places[found.path]
            return self._claim(self._folder / place if self._folder else found.path.with_name(place.name))

        jobs = [Job(found.path, target_of(found), ORIGINAL) for found in taken]
        jobs += [Job(found.path, (copy := target_of(found)), ORIGINAL, copy=copy) for found in rest]
        return self._with_twins(jobs)

    def converting(self, taken: list[Found], rest: list[Found], manifest: Manifest | None) -> list[Job]:
        """What an archive already holds of an original keeps its name, and no other file takes that."""
        if manifest:
            self._reserve(manifest)
        jobs = {found: self.job(found) for found in taken + rest}
        folders = {folder for home in set(self._homes.values()) for folder in (home, *home.parents)}
        self._used.update(map(os.path.realpath, folders))
        copied = (found for found in jobs if self._naming.can_copy(found, self._folder, self._places))
        copies = {found: self._copy_for(found, jobs[found]) for found in copied}

        settled = {found: job for found in taken if (job := self._as_before(found, jobs[found]))}
        jobs |= settled | self._apart({found: jobs[found] for found in taken if found not in settled})
        if not self._naming.copies:
            return [self.with_fallback(job, found.kind) for found, job in jobs.items()]

        only_copied = set(rest)
        for found, copy in copies.items():
            is_copy = found in only_copied or len(os.fsencode(jobs[found].target.name)) > _LONGEST_NAME
            jobs[found] = jobs[found]._replace(copy=copy, target=copy if is_copy else jobs[found].target)
        return self._with_twins(list(jobs.values()))

    def _home(self, found: Found) -> Path:
        """The folder for a file's output. Where an old file of the archive has its name, it gets a number."""
        if self._folder is None:
            return found.path.parent
        if (place := found.mirrored.parent) not in self._homes:
            home = self._folder
            for part in place.parts:
                home = next(one for one in numbered(home / part) if not (self._is_archive and one.is_file()))
            self._homes[place] = home
        return self._homes[place]

    def _is_old_folder(self, path: Path) -> bool:
        return self._is_archive and os.path.isdir(path)  # noqa: PTH112 (Path's may raise)

    def _claim(self, path: Path) -> Path:
        """`path`, with a number if that is used."""
        unused = (one for one in numbered(path) if self._places.real(one) not in self._used)
        free = next(itertools.filterfalse(self._is_old_folder, unused))
        self._used.add(self._places.real(free))
        return free

    def _reserve(self, manifest: Manifest) -> None:
        assert self._folder
        self._used |= {str(manifest.path), self._places.real(self._folder / NAME)}
        top = Path(os.path.realpath(self._folder))
        for entry in sorted(manifest.entries.values(), key=lambda entry: not entry.stale):
            self._used.add(str(path := manifest.folder / entry.file))
            if path.is_relative_to(top):
                key = str(manifest.folder / entry.original), bool(entry.copy)
                self._earlier[key] = self._folder / path.relative_to(top)

    def _listed(self, job: Job, is_copy: bool) -> Path | None:
        return self._earlier.get((self._places.entry(job.original or job.source), is_copy))

    def _copy_for(self, found: Found, job: Job) -> Path:
        return self._listed(job, is_copy=True) or self._claim(self._home(found) / found.mirrored.name)

    def _as_before(self, found: Found, job: Job) -> Job | None:
        """The job, with the target that an earlier run gave its source."""
        if not (self._is_archive and (target := self._listed(job, is_copy=False) or self._unlisted(found))):
            return None
        self._used.add(self._places.real(target))
        return job._replace(target=target, added=target.stem.removeprefix(found.path.stem))

    def _unlisted(self, found: Found) -> Path | None:
        """An output that no manifest lists, but that says it is of a file with this name."""
        for target in (self.job(found, added).target for added in ("", found.path.suffix)):
            is_there = os.path.isfile(target) and self._places.real(target) not in self._used  # noqa: PTH113
            if is_there and (provenance := look_into(target)[0]):
                if provenance.stem_for(target.stem) + provenance.suffix == found.path.name:
                    return target
                self._of_others.add(self._places.folded(target))
        return None

    def _apart(self, jobs: dict[Found, Job]) -> dict[Found, Job]:
        """Inputs that would share an output keep their suffix in its name, and if need be a number."""
        key_of, unavailable = self._places.folded, set(map(folded, self._used)) | self._of_others
        # What cannot be read will have no output, and must not cost a sibling its name.
        rivals = (found for found in jobs if found.can_be_read or not self._is_archive)
        keys = {found: key_of(jobs[found].target) for found in rivals}
        claims = Counter(keys.values())
        clashes = [
            found
            for found, key in keys.items()
            if claims[key] > 1 or key in unavailable or self._is_old_folder(jobs[found].target)
        ]
        unavailable |= claims.keys()
        counters: dict[str, Iterator[int]] = {}
        for found in sorted(clashes, key=lambda found: found.path):  # whatever the order of the arguments
            is_like_input = not self._naming.suffix and jobs[found].suffix == found.path.suffix
            job = self.job(found, added := "" if is_like_input else found.path.suffix)
            counter = counters.setdefault(key_of(job.target), itertools.count(1))
            while key_of(job.target) in unavailable:
                job = self.job(found, f"{added}-{next(counter)}")
            unavailable.add(key_of(job.target))
            jobs[found] = job
        return jobs

    def _with_twins(self, jobs: list[Job]) -> list[Job]:
        paths = self._inputs | {self._places.real(job.copy or job.target) for job in jobs}
        claims = Counter(map(folded, paths))
        return [job._replace(may_be_twin=claims[self._places.folded(job.target)] > 1) for job in jobs]
