"""Deciding which files a command takes and what it calls their outputs."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from patchcodec.batch.archives import Archives, look_into, original_name
from patchcodec.batch.listing import Found, Places, folded, is_within, listing, numbered
from patchcodec.batch.manifest import NAME, Manifest
from patchcodec.batch.outcome import Outcome
from patchcodec.batch.work import ORIGINAL
from patchcodec.errors import MODEL_SUFFIX, PatchcodecError
from patchcodec.files import kinds

STANDARD = Path("-")  # standard input or output
_LONGEST_NAME = 255  # bytes, on most file systems
DENOISED = ".denoised"

# The reasons for which a folder that was worked on before has files skipped by the thousand.
_IS_PCA, _IS_NOT_PCA, _IS_OUTPUT = USUAL_SKIPS = "already a .pca file", "not a .pca file", "an earlier output"


class UsageError(PatchcodecError):
    """The inputs and the output do not go together."""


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


class Plan(NamedTuple):
    jobs: list[Job]
    left_out: list[Outcome]
    is_batch: bool
    archives: Archives
    manifest: Manifest | None = None  # of the archive that is being made


class Naming(NamedTuple):
    """What a command takes, and how it names what it makes."""

    command: str
    suffix: str | None  # of the outputs, or ORIGINAL; None for the one that suits each input
    copy_rest: bool = False

    @property
    def copies(self) -> bool:
        return self.copy_rest or self.suffix == ORIGINAL

    def takes(self, found: Found) -> bool:
        if self.copy_rest and not _can_be_read(found):
            return False
        if self.command == "denoise" and found.path.suffix.lower() in kinds.HEADERLESS_RAW:
            return found.kind != kinds.PCA
        return found.kind is not None and (found.kind == kinds.PCA) == (self.command == "decode")

    def name_for(self, source: Path, kind: str | None) -> tuple[str, str]:
        """The stem and suffix of an output."""
        if self.suffix and self.suffix != ORIGINAL:
            return source.stem, self.suffix
        if self.command == "decode":
            name = Path(original_name(source))
            return (
                (name.stem, name.suffix) if self.suffix == ORIGINAL else (source.stem, look_into(source)[1])
            )
        if kind == kinds.RAW or (kind is None and source.suffix.lower() in kinds.HEADERLESS_RAW):
            return source.stem, ".tif"
        if kind is None or kind not in kinds.WRITABLE:
            return source.stem, ".png"
        has_right_suffix = kinds.kind_of_suffix(source.suffix) == kind
        return source.stem, source.suffix if has_right_suffix else kinds.SUFFIXES[kind][0]


def _can_be_read(found: Found) -> bool:
    """Most RAW files are TIFFs."""
    return found.kind in kinds.READABLE and (found.kind, kinds.kind_of_suffix(found.path.suffix)) != (
        "TIFF",
        kinds.RAW,
    )


def plan(inputs: Sequence[str], output: str | None, naming: Naming) -> Plan:
    output = "-" if output == "/dev/stdout" else output  # redirected, it looks like a file to replace
    folder = None if output is None else Path(output)
    is_no_folder = folder and not folder.is_dir() and (folder.exists() or kinds.kind_of_suffix(folder.suffix))
    if naming.copy_rest and (output in (None, "-") or is_no_folder):
        raise UsageError("--copy-rest needs -o and a folder to copy into")
    if len(inputs) == 1 and (inputs[0] == "-" or not Path(inputs[0]).is_dir()) and not naming.copy_rest:
        return Plan([_single_job(Path(inputs[0]), output, naming)], [], False, Archives())
    if "-" in (*inputs, output):
        raise UsageError("standard input and output take one picture, not a folder or several inputs")
    if is_no_folder:
        raise UsageError(f"with a folder or several inputs, -o must be a folder, and {folder} is not")
    planner = _Planner(folder, naming)
    manifest = planner.archives.begin(folder) if folder and naming.command == "encode" else None
    for found in listing(inputs):
        planner.sort_out(found)
    jobs, archives = planner.jobs(manifest), planner.archives
    if manifest:  # asked later, a manifest that is only a copied original would pass for its folder's own
        for path in {job.target.parent: job.target for job in jobs}.values():
            archives.covering(archives.real(path).parent)
    return Plan(jobs, planner.left_out, True, archives, manifest)


def _single_job(source: Path, output: str | None, naming: Naming) -> Job:
    is_file = source != STANDARD and source.is_file()
    kind = kinds.kind_of_file(source) if naming.command == "denoise" and is_file else None
    is_folder = output not in (None, "-") and (output.endswith(("/", os.sep)) or Path(output).is_dir())
    if is_folder and source == STANDARD:
        raise UsageError("standard input has no name, so -o must name a file")
    planner = _Planner(Path(output) if output and is_folder else None, naming)
    usual = planner.job(Found(source, Path(source.name), None, kind))
    if not is_file and not naming.suffix:
        usual = usual._replace(suffix="")  # the recipe will see what the pipe brings
    if output == "-" or (output is None and source == STANDARD):
        return usual._replace(target=STANDARD)
    if output is None or is_folder:
        return planner.with_fallback(usual, kind, set())
    target = Path(output)
    wanted = kinds.kind_of_suffix(target.suffix)
    if naming.command == "encode":
        if wanted not in (None, kinds.PCA):
            raise UsageError(f"encode writes .pca files, not {target.suffix}")
    elif naming.suffix == ORIGINAL and (
        not is_file or wanted in (None, kinds.kind_of_suffix(usual.target.suffix))
    ):
        pass
    elif wanted in kinds.WRITABLE or (naming.command == "denoise" and target.suffix.lower() == kinds.DNG):
        return Job(source, target, target.suffix)
    elif target.suffix:
        raise UsageError(
            f"cannot write {target.suffix} files; use .png, .tif, .jpg, .webp, .avif, .jxl or .pnm"
        )
    return usual._replace(target=target)


class _Planner:
    def __init__(self, folder: Path | None, naming: Naming) -> None:
        self._folder, self._naming, self._places = folder, naming, Places()
        self._real_folder = folder and os.path.realpath(folder)
        self._taken: list[Found] = []
        self._rest: list[Found] = []  # to be copied
        self.left_out: list[Outcome] = []
        self.archives = Archives()
        self._homes: dict[Path, Path] = {}
        self._of_others: set[str] = set()  # outputs that are there, and say that they are of another file

    def sort_out(self, found: Found) -> None:
        naming, path = self._naming, found.path
        lies_there = not self._real_folder or is_within(self._places.entry(path), self._real_folder)
        if found.error:
            self.left_out.append(Outcome(path, "failed", found.error))
        elif found.oddity:
            self.left_out.append(Outcome(path, "skipped", found.oddity))
        elif (naming.command == "denoise" or naming.copies) and self._is_earlier_output(found):
            self.left_out.append(Outcome(path, "skipped", _IS_OUTPUT, is_output=True))
        elif self._is_bookkeeping(found, lies_there):
            pass
        elif naming.takes(found) and not (naming.suffix == ORIGINAL and self.archives.is_copy(found)):
            self._taken.append(found)
        elif self._copy_of(found):
            self._rest.append(found)
        elif path.suffix != MODEL_SUFFIX or (naming.command == "encode" and not lies_there):
            reason = "not an image" if found.kind is None else _IS_PCA if found.is_ours else _IS_NOT_PCA
            is_output = lies_there and (found.is_ours or naming.copy_rest)
            self.left_out.append(Outcome(path, "skipped", reason, is_output=is_output))

    def _is_bookkeeping(self, found: Found, lies_there: bool) -> bool:
        """Whether it is a manifest, a model or the like of the archive that is being read or written."""
        if self._naming.command == "decode":
            return not self.archives.holds_original(found)
        return lies_there and self.archives.is_manifest(found.path)

    def _is_earlier_output(self, found: Found) -> bool:
        if found.top is None:
            return False
        if self._naming.command == "denoise" and found.kind and found.path.stem.endswith(DENOISED):
            return True
        if not self._real_folder or not is_within(self._places.entry(found.path), self._real_folder):
            return False
        return not is_within(os.path.realpath(found.top), self._real_folder)

    def _copy_of(self, found: Found) -> Path | None:
        if self._naming.copies and self._folder:
            copy = self._folder / found.mirrored
            return copy if self._places.entry(copy) != self._places.entry(found.path) else None
        return None

    def _home(self, found: Found) -> Path:
        """The folder for a file's output. Where an old file of the archive has its name, it gets a number."""
        if self._folder is None:
            return found.path.parent
        if (place := found.mirrored.parent) not in self._homes:
            home = self._folder
            for part in place.parts:
                is_archive = self._naming.command == "encode"
                home = next(one for one in numbered(home / part) if not (is_archive and one.is_file()))
            self._homes[place] = home
        return self._homes[place]

    def job(self, found: Found, added: str = "") -> Job:
        naming, path, home = self._naming, found.path, self._home(found)
        stem, suffix = naming.name_for(path, found.kind)
        is_beside = self._places.entry(home / "_") == self._places.entry(path.parent / "_")
        marking = DENOISED if naming.command == "denoise" and is_beside else ""
        target = home / f"{stem}{added}{marking}{suffix}"
        original = path if self._folder is None else self._folder / found.mirrored
        return Job(path, target, ORIGINAL if naming.suffix == ORIGINAL else suffix, added, original=original)

    def jobs(self, manifest: Manifest | None) -> list[Job]:
        """Copies and restored files keep their names if they possibly can, and other outputs give way."""
        places, naming = self._places, self._naming
        inputs = {places.real(found.path) for found in self._taken + self._rest}  # no output may replace one
        if naming.suffix == ORIGINAL:
            jobs = self._restoring(set(inputs))
        else:
            jobs = self._converting(set(inputs), manifest)
        if not naming.copies:
            return [
                self.with_fallback(job, found.kind, inputs)
                for job, found in zip(jobs, self._taken, strict=True)
            ]
        claims = Counter(map(folded, inputs | {places.real(job.copy or job.target) for job in jobs}))
        return [job._replace(may_be_twin=claims[places.folded(job.target)] > 1) for job in jobs]

    def _restoring(self, used: set[str]) -> list[Job]:
        restored, jobs = self.archives.restored_places(self._taken + self._rest), list[Job]()
        for found in self._taken + self._rest:
            place = restored[found.path]
            target = self._free(
                self._folder / place if self._folder else found.path.with_name(place.name), used
            )
            jobs.append(
                Job(found.path, target, ORIGINAL, copy=target if len(jobs) >= len(self._taken) else None)
            )
        return jobs

    def _converting(self, used: set[str], manifest: Manifest | None) -> list[Job]:
        """What an archive already holds of an original keeps its name, and no other file takes that."""
        earlier: dict[tuple[str, bool], Path] = {}
        if manifest and self._folder:
            used |= {str(manifest.path), self._places.real(self._folder / NAME)}
            top = Path(os.path.realpath(self._folder))
            for entry in sorted(manifest.entries.values(), key=lambda entry: not entry.stale):
                used.add(str(path := manifest.folder / entry.file))
                if path.is_relative_to(top):
                    earlier[str(manifest.folder / entry.original), bool(entry.copy)] = (
                        self._folder / path.relative_to(top)
                    )

        def known(job: Job, is_copy: bool) -> Path | None:
            return earlier.get((self._places.entry(job.original or job.source), is_copy))

        everything = self._taken + self._rest
        jobs = [self.job(found) for found in everything]
        used |= {
            os.path.realpath(folder) for home in set(self._homes.values()) for folder in (home, *home.parents)
        }
        for number, (job, found) in enumerate(zip(jobs, everything, strict=True)):
            if self._copy_of(found):
                copy = known(job, True) or self._free(self._home(found) / found.mirrored.name, used)
                jobs[number] = job._replace(
                    copy=copy, target=copy if number >= len(self._taken) else job.target
                )
        settled = {}
        for number, found in enumerate(self._taken if self._naming.command == "encode" else ()):
            if target := known(jobs[number], False) or self._own_earlier_output(found, used):
                settled[number] = jobs[number]._replace(
                    target=target, added=target.stem.removeprefix(found.path.stem)
                )
                used.add(self._places.real(target))
        self._separate(
            jobs,
            [number for number in range(len(self._taken)) if number not in settled],
            set(map(folded, used)),
        )
        jobs = [settled.get(number, job) for number, job in enumerate(jobs)]
        is_too_long = [len(os.fsencode(job.target.name)) > _LONGEST_NAME for job in jobs]
        return [
            job._replace(target=job.copy) if job.copy and too_long else job
            for job, too_long in zip(jobs, is_too_long, strict=True)
        ]

    def _own_earlier_output(self, found: Found, used: set[str]) -> Path | None:
        """One that no manifest lists, but that says it is of a file with this name."""
        for added in ("", found.path.suffix):
            target = self.job(found, added).target
            if os.path.isfile(target) and self._places.real(target) not in used:  # noqa: PTH113 (Path's may raise)
                if (provenance := look_into(target)[0]) is None:
                    continue
                if provenance.stem_for(target.stem) + provenance.suffix == found.path.name:
                    return target
                self._of_others.add(self._places.folded(target))
        return None

    def with_fallback(self, job: Job, kind: str | None, inputs: set[str]) -> Job:
        """As a PNG, a HEIC is many times as large and has no gain map. That must not be for nothing."""
        if self._naming.command != "denoise" or self._naming.suffix or kind != "HEIC":
            return job
        copy = job.target.with_suffix(kinds.SUFFIXES[kind][0])
        return job if self._places.real(copy) in inputs else job._replace(if_unchanged=copy)

    def _is_folder(self, path: Path) -> bool:
        return self._naming.command == "encode" and os.path.isdir(path)  # noqa: PTH112 (Path's may raise)

    def _free(self, path: Path, used: set[str]) -> Path:
        """`path`, with a number if it is among the `used` ones, which it then joins."""
        free = next(
            one for one in numbered(path) if self._places.real(one) not in used and not self._is_folder(one)
        )
        used.add(self._places.real(free))
        return free

    def _separate(self, jobs: list[Job], numbers: list[int], unavailable: set[str]) -> None:
        """Inputs that would share an output keep their suffix in its name, and if need be a number."""
        keys = {number: self._places.folded(jobs[number].target) for number in numbers}
        # What cannot be read will have no output, and must not cost a sibling its name.
        is_encoding = self._naming.command == "encode"
        numbers = [number for number in numbers if not is_encoding or _can_be_read(self._taken[number])]
        claims = Counter(keys[number] for number in numbers)
        unavailable |= self._of_others
        clashes = [
            n
            for n in numbers
            if claims[keys[n]] > 1 or keys[n] in unavailable or self._is_folder(jobs[n].target)
        ]
        unavailable |= claims.keys()
        counters: dict[str, Iterator[int]] = {}
        for number in sorted(
            clashes, key=lambda number: jobs[number].source
        ):  # whatever the order of the arguments
            found = self._taken[number]
            is_like_input = not self._naming.suffix and jobs[number].suffix == found.path.suffix
            job = self.job(found, added := "" if is_like_input else found.path.suffix)
            counter = counters.setdefault(self._places.folded(job.target), itertools.count(1))
            while self._places.folded(job.target) in unavailable:
                job = self.job(found, f"{added}-{next(counter)}")
            unavailable.add(self._places.folded(job.target))
            jobs[number] = jobs[number]._replace(target=job.target, added=job.added)
