"""Checking the files of an archive, each against its original if it has one."""

import contextlib
import io
from pathlib import Path

from patchcodec.batch.engines import Threads
from patchcodec.batch.manifest import sha256_of
from patchcodec.batch.models import read_model, with_model
from patchcodec.batch.outcome import Outcome
from patchcodec.batch.pairs import UNLISTED, Check
from patchcodec.batch.recipes.verify import Comparison, compare, have_same_bytes
from patchcodec.batch.work import Order
from patchcodec.errors import MODEL_SUFFIX, DamagedError, MissingModelError, PatchcodecError
from patchcodec.files.messages import cause_in
from patchcodec.reader import open_file
from patchcodec.threads import Progress

_DETAILS = ("psnr", "worst_error", "same_bytes")


class Verifier:
    def __init__(self, engine: Threads, model: bytes | None, max_pixels: int | None) -> None:
        self._engine, self._model, self._order = engine, model, Order("verify", {}, max_pixels)

    def attempt(self, check: Check, progress: Progress) -> Outcome:
        """The outcome's target is the original."""
        outcome = Outcome(check.source, "sound", target=check.original, bytes_in=check.source.stat().st_size)
        try:
            if check.is_copy:
                _check_copy(check, outcome)
            elif check.source.suffix == MODEL_SUFFIX:
                read_model(check.source)
            else:
                found = self._compared(check, progress)
                outcome.status, outcome.reason, outcome.notes = found.status, found.reason, list(found.lost)
                if check.original:
                    outcome.lossy = found.worst_error != 0
                    outcome.details = {name: getattr(found, name) for name in _DETAILS}
            if check.sha256 and outcome.status == "sound":
                _check_listed(check)
        except MissingModelError as error:
            outcome.status, outcome.reason = "missing model", f"it needs {error.model_id}{MODEL_SUFFIX}"
        except (PatchcodecError, OSError) as error:
            outcome.reason = cause_in(check.source, error)
            outcome.status = "damaged" if isinstance(error, DamagedError) else "failed"
            outcome.details = _extent(check.source)
        return outcome

    def _compared(self, check: Check, progress: Progress) -> Comparison:
        source, original = check.source, check.original
        with (
            source.open("rb") as stream,
            original.open("rb") if original else contextlib.nullcontext() as other,
        ):
            order = self._order._replace(source_suffix=original.suffix if original else None)
            return with_model(
                source,
                self._model,
                lambda model: self._engine.carry_out(
                    lambda work: compare(stream, other, work), order, model, io.BytesIO, progress
                ),
            )


def _check_listed(check: Check) -> None:
    with check.source.open("rb") as stream:
        if sha256_of(stream) != check.sha256:
            raise DamagedError("it has changed since it was archived")


def _check_copy(check: Check, outcome: Outcome) -> None:
    if check.original is None:
        if not check.sha256:
            outcome.status, outcome.reason = "skipped", UNLISTED
        return
    with check.source.open("rb") as copy, check.original.open("rb") as original:
        outcome.details["same_bytes"] = have_same_bytes(copy, original)
    if not outcome.details["same_bytes"]:
        outcome.status, outcome.reason = "different", "it is damaged, or its original has been changed since"


def _extent(source: Path) -> dict[str, object]:
    """Which parts of a picture are damaged, if its header is sound."""
    with contextlib.suppress(PatchcodecError, OSError), source.open("rb") as stream:
        return {"gaps": list(map(list, open_file(stream, salvage=True).info().gaps))}
    return {}
