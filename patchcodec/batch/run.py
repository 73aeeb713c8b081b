"""Carrying out a plan, so that each output is whole and no file is replaced unasked."""

import filecmp
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Literal

from patchcodec.batch.engines import Engine
from patchcodec.batch.ledger import Ledger, Outdated
from patchcodec.batch.loop import Listener, attempt_all
from patchcodec.batch.manifest import NAME
from patchcodec.batch.models import ModelCopies, with_model
from patchcodec.batch.outcome import Outcome
from patchcodec.batch.plan import STANDARD, Plan
from patchcodec.batch.targets import Job
from patchcodec.batch.work import Order, Output, Product
from patchcodec.errors import PatchcodecError
from patchcodec.files.atomic import AtomicFile, emptied, is_stream, remove_scratch
from patchcodec.files.messages import describe
from patchcodec.format.chunks import Span, pieces_of
from patchcodec.threads import Progress

Overwriting = Literal["nothing", "outdated", "all"]
Make = Callable[[BinaryIO, Output], Product]


class _Refused(PatchcodecError):
    """The recipe could make nothing of the input."""


class _Unchanged(PatchcodecError):
    """The input itself is a better result than what the recipe made of it."""


class Batch:
    def __init__(
        self, plan: Plan, order: Order, model: bytes | None, overwriting: Overwriting, engine: Engine
    ) -> None:
        self._plan, self._order, self._model, self._engine = plan, order, model, engine
        self._overwriting = overwriting
        self._copies = ModelCopies(model) if model and order.command == "encode" else None
        self._may_be_done = plan.is_batch or overwriting == "outdated"
        self._ledger = Ledger(plan, order, model, self._may_be_done)
        self._piped: dict[Path, bytes] = {}

    def run(self, listener: Listener) -> None:
        jobs, is_finished = self._plan.jobs, False
        # Pipes are read here, because Ctrl-C cannot interrupt another thread that waits on one.
        self._piped = {job.source: _drain(job.source) for job in jobs[:1] if _is_pipe(job.source)}
        try:
            attempt_all(jobs, self._attempt, self._engine, listener)
            is_finished = True
        finally:
            remove_scratch(
                path for job in jobs for path in (job.target, job.copy) if path and path != STANDARD
            )
            self._ledger.close(is_finished)

    def _attempt(self, job: Job, progress: Progress) -> Outcome:
        refusal = ""
        if job.copy and not (job.is_copy or job.target.exists()) and self._was_copied(job.source, job.copy):
            job = job._replace(target=job.copy)  # to encode it as well would put it in the archive twice
        if not job.is_copy:
            try:
                return self._deliver(job, lambda stream, output: self._make(job, stream, output, progress))
            except _Unchanged as reason:
                assert job.if_unchanged
                refusal, job = str(reason), job._replace(target=job.if_unchanged, copy=job.if_unchanged)
            except _Refused as error:
                if job.copy is None:
                    raise
                refusal, job = str(error), job._replace(target=job.copy)
        outcome = self._deliver(job, lambda stream, output: self._copy(job, stream, output, progress))
        if outcome.status == "written":
            outcome.status, outcome.reason = "copied", refusal
        return outcome

    def _was_copied(self, source: Path, copy: Path) -> bool:
        return self._overwriting != "all" and copy.is_file() and filecmp.cmp(source, copy, shallow=False)

    def _make(self, job: Job, stream: BinaryIO, output: Output, progress: Progress) -> Product:
        order = self._order._replace(
            source_suffix=None if job.source in self._piped else job.source.suffix,
            target_suffix=job.suffix,
            # A picture that goes into a pipe has no folder to keep its model in.
            embed_model=bool(self._copies) and _is_pipe(job.target),
            added_to_name=job.added,
        )

        def make(model: bytes | None) -> Product:
            stream.seek(0)
            return self._engine.make(order, model, stream, output, progress)

        try:
            product = with_model(job.source, self._model, make)
        except (PatchcodecError, MemoryError) as error:
            raise _Refused(describe(error)) from error
        progress(1, 1)  # it raises if the batch has been stopped
        if job.if_unchanged and not product.details["removed"]:
            raise _Unchanged(product.details["remark"])
        return product

    def _copy(self, job: Job, stream: BinaryIO, output: Output, progress: Progress) -> Product:
        size, file = _size(stream), output()
        for piece in pieces_of(Span(stream)):
            file.write(piece)
            progress(stream.tell(), size)
        return Product(None, [])

    def _deliver(self, job: Job, make: Make) -> Outcome:
        if _is_pipe(job.target):
            return self._pour(job, make)
        force = self._overwriting == "all" and not job.may_be_twin
        if force or not job.target.exists():
            try:
                return self._write(job, make, force)
            except FileExistsError as error:  # another run on the same folder may have been quicker
                if error.filename != os.fspath(job.target):
                    raise
        try:
            return self._recognise(job, make)
        except Outdated:
            if self._overwriting != "outdated" or job.may_be_twin:
                raise
        return self._write(job, make, force=True)

    def _open(self, job: Job) -> BinaryIO:
        return io.BytesIO(self._piped[job.source]) if job.source in self._piped else job.source.open("rb")

    def _pour(self, job: Job, make: Make) -> Outcome:
        with self._open(job) as stream:
            size, file = _size(stream), io.BytesIO()
            product = make(stream, lambda: emptied(file))
        if job.target == STANDARD:
            _write_out(file.getbuffer())
        else:
            job.target.write_bytes(file.getbuffer())
        return _outcome(job, size, _size(file), product)

    def _write(self, job: Job, make: Make, force: bool) -> Outcome:
        status = None if job.source in self._piped else job.source.stat()
        with AtomicFile(job.target, status, job.is_copy) as output:
            with self._open(job) as stream:  # Windows replaces no open file, and the target may be this one
                size, product = _size(stream), make(stream, output.open)
                checksums = self._ledger.checksums(job, stream, output.file)
            if status and _version(job.source.stat()) != _version(status):
                raise PatchcodecError("it changed while it was being read")
            outcome = _outcome(job, size, _size(output.file), product)
            self._supply_model(job)
            if job.target.name == NAME:  # unlisted, this copy would pass for its folder's own manifest
                self._ledger.record(job, checksums, product)
            outcome.notes = [*product.notes, *output.publish(force)]
        self._ledger.record(job, checksums, product)
        return outcome

    def _recognise(self, job: Job, make: Make) -> Outcome:
        """Accept the file that is in the way if it is what this job would write."""
        if not self._may_be_done:
            raise PatchcodecError(f"{job.target} already exists; --force overwrites it")
        with self._open(job) as stream:
            product = self._ledger.recognise(job, stream, lambda output: make(stream, output))
            outcome = _outcome(job, _size(stream), job.target.stat().st_size, product)
        self._supply_model(job)
        outcome.status = "already done"
        return outcome

    def _supply_model(self, job: Job) -> None:
        if self._copies and self._model and not job.is_copy:
            self._ledger.record_model(self._copies.supply(job.target.parent), self._model)


def _outcome(job: Job, bytes_in: int, bytes_out: int, product: Product) -> Outcome:
    return Outcome(
        job.source, "written", target=job.target, bytes_in=bytes_in, bytes_out=bytes_out, **vars(product)
    )


def _size(stream: BinaryIO) -> int:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return size


def _is_pipe(target: Path) -> bool:
    return target == STANDARD or is_stream(target)


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _write_out(rest: memoryview) -> None:
    while rest:  # unbuffered, as under PYTHONUNBUFFERED, a write may take only part and raise nothing
        rest = rest[sys.stdout.buffer.write(rest) :]
    sys.stdout.buffer.flush()


def _drain(pipe: Path) -> bytes:
    return sys.stdin.buffer.read() if pipe == STANDARD else pipe.read_bytes()
