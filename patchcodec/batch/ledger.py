"""What a run knows of the outputs that are there already, and what it records of its own."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from patchcodec.batch.archives import look_into, original_name
from patchcodec.batch.listing import listing
from patchcodec.batch.manifest import Entry, Manifest, sha256_of
from patchcodec.batch.plan import Plan
from patchcodec.batch.targets import Job
from patchcodec.batch.work import Order, Output, Product
from patchcodec.errors import MODEL_SUFFIX, DamagedError, PatchcodecError
from patchcodec.files import kinds, pca
from patchcodec.files.atomic import emptied, scratch_stream
from patchcodec.format.provenance import provenance_of


class Outdated(PatchcodecError):
    """An output is whole, and its input has changed since."""


class Ledger:
    """An archive's manifest says where each output came from. For others, one in the user's cache does."""

    def __init__(self, plan: Plan, order: Order, model: bytes | None, is_wanted: bool) -> None:
        self._plan, self._archives, self._order, self._is_wanted = plan, plan.archives, order, is_wanted
        words = [order.command, *(f"{name}={value}" for name, value in sorted(order.options.items()))]
        self._options = " ".join(
            [*words, f"model={hashlib.sha256(model).hexdigest()[:12]}"] if model else words
        )

    def _manifest(self, path: Path) -> Manifest | None:
        """A single file that is written into an archive is listed too."""
        if self._order.command != "encode":
            return None
        folder = self._archives.real(path).parent
        found = self._archives.covering(folder)
        is_part = found and (found.folder == folder or found.name_of(folder) in found.folders)
        return found if is_part or found is self._plan.manifest else None

    def _receipts(self, job: Job) -> Manifest | None:
        """The manifest that knows the input's checksum, which is private where the file was stripped."""
        manifest = self._manifest(job.target)
        if manifest and (job.is_copy or not self._order.options.get("strip")):
            return manifest
        return self._archives.in_cache(self._archives.real(job.target).parent) if self._is_wanted else None

    def _options_of(self, job: Job) -> str:
        return f"{self._options} {job.suffix}"

    def checksums(self, job: Job, source: BinaryIO, output: BinaryIO) -> tuple[str, str]:
        """Of the input and the output, if anything will record them."""
        if not (self._is_wanted or self._manifest(job.target)):
            return "", ""
        content = sha256_of(output)
        return content if job.is_copy else sha256_of(source), content

    def record(
        self, job: Job, checksums: tuple[str, str], product: Product, are_options_known: bool = True
    ) -> None:
        (source, content), path = checksums, self._archives.real(job.target)
        entry = Entry(path.name, content, copy=job.is_copy)
        if not job.is_copy:
            options = self._options_of(job) if are_options_known else ""
            said = [product.lossy, product.notes, product.details]
            entry = entry._replace(source=source, options=options, said=said)
        manifest, receipts = self._manifest(job.target), self._receipts(job)
        if manifest:
            public = entry if receipts is manifest else entry._replace(source="")
            original = self._original_of(job, manifest)
            manifest.record(public._replace(file=manifest.name_of(path), original=manifest.name_of(original)))
        if receipts and receipts is not manifest:
            with contextlib.suppress(OSError):
                receipts.record(entry)

    def _original_of(self, job: Job, manifest: Manifest) -> Path:
        """Where in the archive's folder the job's source would be restored."""
        target = self._archives.real(job.target)
        if not (job.original and self._plan.manifest):
            return target.with_name(original_name(target))
        original = self._archives.real(job.original)
        return original if original.is_relative_to(manifest.folder) else target.with_name(original.name)

    def record_model(self, path: Path, model: bytes) -> None:
        if manifest := self._manifest(path):
            manifest.record(
                Entry(manifest.name_of(self._archives.real(path)), hashlib.sha256(model).hexdigest())
            )

    def recognise(self, job: Job, stream: BinaryIO, remake: Callable[[Output], Product]) -> Product:
        """What was said of the job's target, if that is whole and is what the job would write."""
        with job.target.open("rb") as existing:
            source, content = checksums = sha256_of(stream), sha256_of(existing)
        receipts, target = self._receipts(job), job.target
        known = receipts.entries.get(receipts.name_of(self._archives.real(target))) if receipts else None
        is_edited = bool(known and known.sha256 != content)
        if job.is_copy:
            product, is_same_input, are_options_known = Product(None, []), source == content, True
        elif known and known.source and not is_edited:
            is_same_input, are_options_known = known.source == source, bool(known.options)
            if is_same_input and not self._would_do(job, known.options):
                raise PatchcodecError(f"{target} already exists, from other options; --force overwrites it")
            product = _product_in(known)
        else:
            product, is_same_input, are_options_known = self._examine(job, stream, content, remake, is_edited)
        if is_same_input:
            self.record(job, checksums, product, are_options_known)
            return product
        if is_edited:
            raise PatchcodecError(
                f"{target} was damaged or edited after it was written; --force overwrites it"
            )
        way = "--update or --force" if self._order.command == "encode" else "--force"
        raise Outdated(
            f"{target} already exists, and its input is another or has changed; {way} overwrites it"
        )

    def _would_do(self, job: Job, options: str) -> bool:
        """A file whose options are not known does, unless it breaks a bound that is asked for now."""
        if options:
            return options == self._options_of(job)
        from patchcodec.reader import open_file

        wanted = 0 if self._order.options.get("lossless") else self._order.options.get("max_error")
        with job.target.open("rb") as stream:
            bound = open_file(stream).max_error
        return wanted is None or (bound is not None and bound <= wanted)

    def _examine(
        self, job: Job, stream: BinaryIO, content: str, remake: Callable[[Output], Product], is_edited: bool
    ) -> tuple[Product, bool, bool]:
        """With no receipt: what to say of the target, and whether it is of this input and these options."""
        from patchcodec.batch.recipes.common import file_fingerprint

        _check_sound(job.target)
        listed, provenance = self._archives.listed(job.target), look_into(job.target)[0]
        recorded = provenance.fingerprint if provenance else b""
        # An earlier release made other bytes of the same input, and what it made is taken into the manifest.
        is_older = bool(self._plan.manifest and recorded and not (listed and listed[1].options))
        is_same_input = not self._order.options.get("strip") and recorded == file_fingerprint(stream)
        if not (is_older and is_same_input):
            with scratch_stream(job.target.stat().st_size) as file:
                product = remake(lambda: emptied(file))
                if sha256_of(file) == content:
                    return product, True, True
                remade = provenance_of(pca.head_of(file)) if recorded else None
                is_same_input = bool(remade and remade.fingerprint == recorded)
        if is_same_input and is_older and self._would_do(job, ""):
            return _product_of(job.target), True, False
        if (is_same_input or not recorded) and not is_edited:
            raise PatchcodecError(
                f"{job.target} already exists, from another input or other options; --force overwrites it"
            )
        return Product(None, []), False, False

    def _unlisted(self, manifest: Manifest, takes_all: bool) -> Iterator[Entry]:
        """What an earlier release put into the archive, of originals that this run did not see."""
        archives = self._archives
        seen = (path for job in self._plan.jobs for path in (job.source, job.target, job.copy) if path)
        known = set(map(archives.real, seen))
        for found in listing([os.fspath(manifest.folder)]):
            path = found.path
            if found.error or found.oddity or path in known or not (found.is_ours or takes_all):
                continue
            if archives.listed(path) or archives.covering(path.parent) is not manifest:
                continue
            is_copy, has_original = archives.is_copy(found), archives.holds_original(found)
            if has_original or path.suffix == MODEL_SUFFIX:
                original = manifest.name_of(path if is_copy else path.with_name(original_name(path)))
                with path.open("rb") as stream:
                    yield Entry(
                        manifest.name_of(path), sha256_of(stream), original if has_original else "", is_copy
                    )

    def close(self, is_finished: bool) -> None:
        takes_all = any(job.copy for job in self._plan.jobs)
        for manifest in self._archives.manifests():
            if manifest is self._plan.manifest:
                manifest.tidy(self._unlisted(manifest, takes_all) if is_finished and manifest.entries else ())
            else:
                with contextlib.suppress(OSError):
                    manifest.tidy()


def _product_in(entry: Entry) -> Product:
    with contextlib.suppress(TypeError, ValueError):  # anybody may have edited the manifest
        lossy, notes, details = entry.said
        return Product(lossy, list(notes), dict(details))
    return Product(None, [])


def _product_of(path: Path) -> Product:
    from patchcodec.reader import open_file

    with path.open("rb") as stream:
        return Product(open_file(stream).max_error != 0, [])


def _check_sound(path: Path) -> None:
    from patchcodec.files.read import read_image
    from patchcodec.reader import open_file

    try:
        if (kind := kinds.kind_of_file(path)) == kinds.PCA:
            with path.open("rb") as stream:
                open_file(pca.checked(stream)).info()
        elif kind in kinds.WRITABLE:
            read_image(path)
    except DamagedError as error:
        raise PatchcodecError(f"{path} is damaged; delete it and run this again, or give --force") from error
    except PatchcodecError:  # such as a stack, which is no picture
        pass
