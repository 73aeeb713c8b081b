"""From the paths that a command is given to its jobs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from patchcodec.batch.archives import Archives
from patchcodec.batch.listing import Found, Places, is_within, listing
from patchcodec.batch.manifest import Manifest
from patchcodec.batch.naming import DENOISED, Naming
from patchcodec.batch.outcome import Outcome
from patchcodec.batch.targets import Job, Targets
from patchcodec.defaults import ORIGINAL
from patchcodec.errors import MODEL_SUFFIX, PatchcodecError
from patchcodec.files import kinds

STANDARD = Path("-")  # standard input or output

# The reasons for which a folder that was worked on before has files skipped by the thousand.
_IS_PCA, _IS_NOT_PCA, _IS_OUTPUT = USUAL_SKIPS = "already a .pca file", "not a .pca file", "an earlier output"


class UsageError(PatchcodecError):
    """The inputs and the output do not go together."""


class Plan(NamedTuple):
    jobs: list[Job]
    left_out: list[Outcome]
    is_batch: bool
    archives: Archives
    manifest: Manifest | None = None  # of the archive that is being made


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
    archives = Archives()
    manifest = archives.begin(folder) if folder and naming.command == "encode" else None
    sorter = _Sorter(folder, naming, archives)
    for found in listing(inputs):
        sorter.sort_out(found)
    taken, rest = sorter.taken, sorter.rest
    targets = Targets(folder, naming, taken + rest)
    if naming.suffix == ORIGINAL:
        jobs = targets.restoring(taken, rest, archives.restored_places(taken + rest))
    else:
        jobs = targets.converting(taken, rest, manifest)
    return Plan(jobs, sorter.left_out, True, archives, manifest)


def _single_job(source: Path, output: str | None, naming: Naming) -> Job:
    is_file = source != STANDARD and source.is_file()
    kind = kinds.kind_of_file(source) if naming.command == "denoise" and is_file else None
    is_folder = output not in (None, "-") and (output.endswith(("/", os.sep)) or Path(output).is_dir())
    if is_folder and source == STANDARD:
        raise UsageError("standard input has no name, so -o must name a file")
    targets = Targets(Path(output) if output and is_folder else None, naming)
    usual = targets.job(Found(source, Path(source.name), None, kind))
    if not is_file and not naming.suffix:
        usual = usual._replace(suffix="")  # the recipe will see what the pipe brings
    if output == "-" or (output is None and source == STANDARD):
        return usual._replace(target=STANDARD)
    if output is None or is_folder:
        return targets.with_fallback(usual, kind)
    target = Path(output)
    wanted = kinds.kind_of_suffix(target.suffix)
    if naming.command == "encode":
        if wanted not in (None, kinds.PCA):
            raise UsageError(f"encode writes .pca files, not {target.suffix}")
        return usual._replace(target=target)
    is_own_format = not is_file or wanted in (None, kinds.kind_of_suffix(usual.target.suffix))
    if naming.suffix == ORIGINAL and is_own_format:
        return usual._replace(target=target)
    if wanted in kinds.WRITABLE or (naming.command == "denoise" and target.suffix.lower() == kinds.DNG):
        return Job(source, target, target.suffix)
    if target.suffix:
        raise UsageError(kinds.cannot_write(target.suffix))
    return usual._replace(target=target)


class _Sorter:
    """Tells the files to convert from those to copy and those to leave out."""

    def __init__(self, folder: Path | None, naming: Naming, archives: Archives) -> None:
        self._folder, self._naming, self._archives, self._places = folder, naming, archives, Places()
        self._real_folder = folder and os.path.realpath(folder)
        self.taken: list[Found] = []
        self.rest: list[Found] = []  # to be copied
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
        elif self._is_bookkeeping(found, lies_there):
            pass
        elif naming.takes(found) and not (naming.suffix == ORIGINAL and self._archives.is_copy(found)):
            self.taken.append(found)
        elif naming.can_copy(found, self._folder, self._places):
            self.rest.append(found)
        elif path.suffix != MODEL_SUFFIX or (naming.command == "encode" and not lies_there):
            reason = "not an image" if found.kind is None else _IS_PCA if found.is_ours else _IS_NOT_PCA
            is_output = lies_there and (found.is_ours or naming.copy_rest)
            self.left_out.append(Outcome(path, "skipped", reason, is_output=is_output))

    def _is_bookkeeping(self, found: Found, lies_there: bool) -> bool:
        """Whether it is a manifest, a model or the like of the archive that is being read or written."""
        if self._naming.command == "decode":
            return not self._archives.holds_original(found)
        return lies_there and self._archives.is_manifest(found.path)

    def _is_earlier_output(self, found: Found) -> bool:
        if found.top is None:
            return False
        if self._naming.command == "denoise" and found.kind and found.path.stem.endswith(DENOISED):
            return True
        if not self._real_folder or not is_within(self._places.entry(found.path), self._real_folder):
            return False
        return not is_within(os.path.realpath(found.top), self._real_folder)
