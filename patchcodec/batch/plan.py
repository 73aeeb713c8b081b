"""Deciding which files a command takes and what it calls their outputs."""

import contextlib
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from patchcodec.batch.listing import Found, Places, folded, is_copy, is_within, listing
from patchcodec.batch.outcome import Outcome
from patchcodec.batch.work import ORIGINAL
from patchcodec.errors import MODEL_SUFFIX, PatchcodecError
from patchcodec.files import kinds, pca

STANDARD = Path("-")  # standard input or output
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
    needs_mark: bool = False  # the copy could be taken for an output
    if_unchanged: Path | None = None  # where the source goes, in its own format, if it has no noise to lose
    may_be_twin: bool = False  # where case does not count, another job has the same target


class Plan(NamedTuple):
    jobs: list[Job]
    left_out: list[Outcome]
    is_batch: bool


class Naming(NamedTuple):
    """What a command takes, and how it names what it makes."""

    command: str
    suffix: str | None  # of the outputs, or ORIGINAL; None for the one that suits each input
    copy_rest: bool = False

    @property
    def copies(self) -> bool:
        return self.copy_rest or self.suffix == ORIGINAL

    def takes(self, found: Found) -> bool:
        if self.suffix == ORIGINAL and is_copy(found):
            return False
        if self.command == "denoise" and found.path.suffix.lower() in kinds.HEADERLESS_RAW:
            return found.kind != kinds.PCA
        return found.kind is not None and (found.kind == kinds.PCA) == (self.command == "decode")

    def name_for(self, source: Path, kind: str | None) -> tuple[str, str]:
        """The stem and suffix of an output."""
        if self.suffix and self.suffix != ORIGINAL:
            return source.stem, self.suffix
        if self.command == "decode":
            label, suffix = look_into(source)
            if label and self.suffix == ORIGINAL:
                return label.stem_for(source.stem), label.suffix
            return source.stem, suffix
        if kind == kinds.RAW or (kind is None and source.suffix.lower() in kinds.HEADERLESS_RAW):
            return source.stem, ".tif"
        if kind is None or kind not in kinds.WRITABLE:
            return source.stem, ".png"
        return source.stem, source.suffix if kinds.kind_of_suffix(source.suffix) == kind else kinds.SUFFIXES[
            kind
        ][0]


def look_into(source: Path) -> tuple[pca.Label | None, str]:
    """A .pca file's label, and the suffix that it decodes to. Its job will name whatever is wrong with it."""
    with contextlib.suppress(OSError, PatchcodecError):
        if source.is_file():  # a pipe can be read only once
            with source.open("rb") as stream:
                head = pca.head_of(pca.mended(stream) or stream)
            return pca.label_of(head), ".tif" if pca.is_stack(head) else ".png"
    return None, ".png"


def plan(inputs: Sequence[str], output: str | None, naming: Naming) -> Plan:
    output = "-" if output == "/dev/stdout" else output  # redirected, it looks like a file to replace
    folder = None if output is None else Path(output)
    is_no_folder = folder and not folder.is_dir() and (folder.exists() or kinds.kind_of_suffix(folder.suffix))
    if naming.copy_rest and (output in (None, "-") or is_no_folder):
        raise UsageError("--copy-rest needs -o and a folder to copy into")
    if len(inputs) == 1 and (inputs[0] == "-" or not Path(inputs[0]).is_dir()) and not naming.copy_rest:
        return Plan([_single_job(Path(inputs[0]), output, naming)], [], is_batch=False)
    if "-" in (*inputs, output):
        raise UsageError("standard input and output take one picture, not a folder or several inputs")
    if is_no_folder:
        raise UsageError(f"with a folder or several inputs, -o must be a folder, and {folder} is not")
    planner = _Planner(folder, naming)
    for found in listing(inputs):
        planner.sort_out(found)
    return Plan(planner.jobs(), planner.left_out, is_batch=True)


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
        raise UsageError(f"cannot write {target.suffix} files; use .png, .tif, .jpg, .webp, .avif or .pnm")
    return usual._replace(target=target)


class _Planner:
    def __init__(self, folder: Path | None, naming: Naming) -> None:
        self._folder, self._naming, self._places = folder, naming, Places()
        self._real_folder = folder and os.path.realpath(folder)
        self._taken: list[Found] = []
        self._rest: list[Found] = []  # to be copied
        self.left_out: list[Outcome] = []

    def sort_out(self, found: Found) -> None:
        naming, path = self._naming, found.path
        lies_there = not self._real_folder or is_within(self._places.entry(path), self._real_folder)
        if found.error:
            self.left_out.append(Outcome(path, "failed", found.error))
        elif found.oddity:
            self.left_out.append(Outcome(path, "skipped", found.oddity))
        elif (naming.command == "denoise" or naming.copies) and self._is_earlier_output(found):
            self.left_out.append(Outcome(path, "skipped", _IS_OUTPUT, is_output=True))
        elif naming.takes(found):
            self._taken.append(found)
        elif self._copy_of(found) and (naming.copy_rest or is_copy(found)):
            self._rest.append(found)
        elif path.suffix != MODEL_SUFFIX or (naming.command == "encode" and not lies_there):
            reason = "not an image" if found.kind is None else _IS_PCA if found.is_ours else _IS_NOT_PCA
            is_output = lies_there and (found.is_ours or naming.copy_rest)
            self.left_out.append(Outcome(path, "skipped", reason, is_output=is_output))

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

    def job(self, found: Found, added: str = "") -> Job:
        naming, path = self._naming, found.path
        stem, suffix = naming.name_for(path, found.kind)
        beside = path.parent / "_"
        home = beside if self._folder is None else self._folder / found.mirrored.parent / "_"
        is_beside = naming.command == "denoise" and self._places.entry(home) == self._places.entry(beside)
        target = home.parent / f"{stem}{added}{DENOISED * is_beside}{suffix}"
        return Job(path, target, ORIGINAL if naming.suffix == ORIGINAL else suffix, added)

    def jobs(self) -> list[Job]:
        """Copies and restored files keep their names if they possibly can, and other outputs give way."""
        places, naming = self._places, self._naming
        inputs = {places.real(found.path) for found in self._taken + self._rest}  # no output may replace one
        used = set(inputs)
        copies = [self._with_copy(Job(found.path, found.path), found, used) for found in self._rest]
        copies = [job._replace(target=job.copy) for job in copies if job.copy]
        jobs = [self.job(found) for found in self._taken]
        if naming.suffix == ORIGINAL:
            jobs = [job._replace(target=self._free(job.target, used)) for job in jobs]
        else:
            jobs = [self._with_copy(job, found, used) for job, found in zip(jobs, self._taken, strict=True)]
            self._separate(jobs, set(map(folded, used)))
        if not naming.copies:
            return [
                self.with_fallback(job, found.kind, inputs)
                for job, found in zip(jobs, self._taken, strict=True)
            ]
        claims = Counter(map(folded, used))
        return [job._replace(may_be_twin=claims[places.folded(job.target)] > 1) for job in jobs + copies]

    def with_fallback(self, job: Job, kind: str | None, inputs: set[str]) -> Job:
        """As a PNG, a HEIC is many times as large and has no gain map. That must not be for nothing."""
        if self._naming.command != "denoise" or self._naming.suffix or kind != "HEIC":
            return job
        copy = job.target.with_suffix(kinds.SUFFIXES[kind][0])
        return job if self._places.real(copy) in inputs else job._replace(if_unchanged=copy)

    def _with_copy(self, job: Job, found: Found, used: set[str]) -> Job:
        if (copy := self._copy_of(found)) is None:
            return job
        return job._replace(copy=self._free(copy, used), needs_mark=self._naming.copy_rest and found.is_ours)

    def _free(self, path: Path, used: set[str]) -> Path:
        """`path`, with a number if it is among the `used` ones, which it then joins."""
        numbered = (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in itertools.count(1))
        free = next(each for each in itertools.chain([path], numbered) if self._places.real(each) not in used)
        used.add(self._places.real(free))
        return free

    def _separate(self, jobs: list[Job], unavailable: set[str]) -> None:
        """Inputs that would share an output keep their suffix in its name, and if need be a number."""
        keys = [self._places.folded(job.target) for job in jobs]
        claims = Counter(keys)
        clashes = [n for n, key in enumerate(keys) if claims[key] > 1 or key in unavailable]
        unavailable |= claims.keys()
        numbers: dict[str, Iterator[int]] = {}
        for n in sorted(clashes, key=lambda n: jobs[n].source):  # whatever the order of the arguments
            found = self._taken[n]
            is_like_input = not self._naming.suffix and jobs[n].suffix == found.path.suffix
            job = self.job(found, added := "" if is_like_input else found.path.suffix)
            counter = numbers.setdefault(self._places.folded(job.target), itertools.count(1))
            while self._places.folded(job.target) in unavailable:
                job = self.job(found, f"{added}-{next(counter)}")
            unavailable.add(self._places.folded(job.target))
            jobs[n] = jobs[n]._replace(target=job.target, added=job.added)
