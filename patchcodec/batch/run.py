"""Carrying out a plan, so that each output is whole and no file is replaced unasked."""

import hashlib
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from patchcodec.batch.engines import Engine
from patchcodec.batch.listing import mark_as_copy, mark_of
from patchcodec.batch.loop import Listener, attempt_all
from patchcodec.batch.models import ModelCopies, with_model
from patchcodec.batch.outcome import Outcome
from patchcodec.batch.plan import STANDARD, Job, Plan
from patchcodec.batch.work import Order, Output, Product
from patchcodec.errors import PatchcodecError
from patchcodec.files.atomic import Draft, emptied, is_stream, remove_scratch
from patchcodec.files.messages import describe
from patchcodec.threads import Progress

if TYPE_CHECKING:
    from patchcodec.batch.receipts import Receipts

_COPY_BYTES = 2**22

Make = Callable[[BinaryIO, Output], Product]


class _Refused(PatchcodecError):
    """The recipe could make nothing of the input."""


class _Unchanged(PatchcodecError):
    """The input itself is a better result than what the recipe made of it."""


class Batch:
    def __init__(self, plan: Plan, order: Order, model: bytes | None, force: bool, engine: Engine) -> None:
        self._plan, self._order, self._model, self._force, self._engine = plan, order, model, force, engine
        self._copies = ModelCopies(model) if model and order.command == "encode" else None
        settings = order.command, sorted(order.options.items()), hashlib.sha256(model or b"").digest()
        self._settings = repr(settings).encode()
        self._receipts: Receipts | None = None
        self._piped: dict[Path, bytes] = {}

    def run(self, listener: Listener) -> None:
        jobs = self._plan.jobs
        if self._plan.is_batch:
            from patchcodec.batch.receipts import Receipts

            self._receipts = Receipts()
        # Pipes are read here, because Ctrl-C cannot interrupt another thread that waits on one.
        self._piped = {job.source: _drain(job.source) for job in jobs[:1] if _is_pipe(job.source)}
        try:
            attempt_all(jobs, self._attempt, self._engine, listener)
        finally:
            remove_scratch(
                path for job in jobs for path in (job.target, job.copy) if path and path != STANDARD
            )
            if self._receipts:
                self._receipts.close()

    def _attempt(self, job: Job, progress: Progress) -> Outcome:
        refusal = ""
        if job.target != job.copy:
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
        while piece := stream.read(_COPY_BYTES):
            file.write(piece)
            progress(stream.tell(), size)
        return Product(None, [])

    def _deliver(self, job: Job, make: Make) -> Outcome:
        if _is_pipe(job.target):
            return self._pour(job, make)
        force = self._force and not job.may_be_twin
        if force or not job.target.exists():
            try:
                return self._write(job, make, force)
            except FileExistsError as error:  # another run on the same folder may have been quicker
                if error.filename != os.fspath(job.target):
                    raise
        return self._recognise(job, make)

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
        with Draft(job.target, like=status) as draft:
            with self._open(job) as stream:  # Windows replaces no open file, and the target may be this one
                size, product = _size(stream), make(stream, draft.open)
                origin = self._origin(job, stream)
            if status and _version(job.source.stat()) != _version(status):
                raise PatchcodecError("it changed while it was being read")
            outcome = _outcome(job, size, _size(draft.file), product)
            content = self._receipts.digest(draft.file) if self._receipts else ""
            self._supply(job)
            outcome.notes = [*product.notes, *draft.publish(force)]
        if self._receipts:
            self._receipts.put(job.target, origin, content, product)
        return outcome

    def _recognise(self, job: Job, make: Make) -> Outcome:
        """Accept the file that is in the way if it is what this job would write."""
        if not self._receipts:
            raise PatchcodecError(f"{job.target} already exists; --force overwrites it")
        with self._open(job) as stream:
            remake = None if job.target == job.copy else lambda output: make(stream, output)
            product = self._receipts.recognise(job.target, self._origin(job, stream), remake)
            outcome = _outcome(job, _size(stream), job.target.stat().st_size, product)
        self._supply(job)
        outcome.status = "already done"
        return outcome

    def _origin(self, job: Job, stream: BinaryIO) -> str:
        """Only a batch has a use for it."""
        settings = b"" if job.target == job.copy else self._settings + job.suffix.encode()
        return self._receipts.digest(stream, settings) if self._receipts else ""

    def _supply(self, job: Job) -> None:
        """Write what must lie beside the output."""
        if job.target == job.copy:
            if job.needs_mark:
                mark_as_copy(job.target)
        elif self._order.command == "encode":
            if self._force:
                mark_of(job.target).unlink(missing_ok=True)
            if self._copies:
                self._copies.supply(job.target.parent)


def _outcome(job: Job, bytes_in: int, bytes_out: int, product: Product) -> Outcome:
    return Outcome(
        job.source,
        "written",
        "",
        job.target,
        bytes_in,
        bytes_out,
        product.lossy,
        product.notes,
        product.details,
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
