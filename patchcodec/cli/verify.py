"""`patchcodec verify`"""

import json
import sys
from collections import Counter
from pathlib import Path

import click

from patchcodec.batch.engines import Threads
from patchcodec.batch.loop import attempt_all
from patchcodec.batch.models import read_model
from patchcodec.batch.outcome import Outcome
from patchcodec.batch.pairs import UNLISTED, Pairs, pair
from patchcodec.cli.common import check_paths, one_line_errors
from patchcodec.cli.converting import ending_on_interrupt
from patchcodec.cli.options import TYPED_PATH, json_option, max_pixels_option, threads_option
from patchcodec.cli.progress import Console, Worst, errors_in_words
from patchcodec.errors import PatchcodecError
from patchcodec.files.messages import counted

_FAULTS = {
    "damaged": "damaged",
    "gone": "gone from the archive",
    "missing model": "missing a model",
    "unconfirmed": "impossible to confirm",
    "failed": "impossible to check",
}


@click.command("verify")
@click.argument("archives", metavar="ARCHIVE...", nargs=-1, required=True, type=TYPED_PATH)
@click.option(
    "--against",
    metavar="ORIGINALS",
    multiple=True,
    type=TYPED_PATH,
    help="The folder or file that was encoded. Repeat it if there were several.",
)
@click.option("--model", metavar="FILE", help="The pictures' model, if it does not lie beside them.")
@threads_option
@max_pixels_option
@click.option("--quiet", is_flag=True, help="Print only what is wrong, and the last line.")
@json_option
@one_line_errors
def command(
    archives: tuple[str, ...],
    against: tuple[str, ...],
    model: str | None,
    threads: int | None,
    max_pixels: int | None,
    quiet: bool,
    as_json: bool,
) -> None:
    """Check that an archive is sound and holds all of its originals.

    Every file is checked against the manifest, and every .pca file is decoded. With --against, what would
    be restored is compared with each original. The last line gives the answer, and the exit status is 1 if
    that is no.
    """
    from patchcodec.batch.verify import Verifier

    check_paths(*archives, *against)
    pairs = pair(archives, against)
    if against and not pairs.originals:  # as with a disk that is not mounted
        raise PatchcodecError(f"found no originals in {', '.join(against)}")
    if (
        not against
        and not pairs.left_out
        and all(check.is_copy and not check.sha256 for check in pairs.checks)
    ):
        raise PatchcodecError("found nothing to verify")
    engine = Threads(threads, sum(not check.is_copy for check in pairs.checks))
    verifier = Verifier(engine, read_model(Path(model)) if model else None, max_pixels)
    findings = _Findings(pairs, quiet, as_json)
    with ending_on_interrupt(findings.close, "Interrupted, with no answer."):
        for outcome in pairs.left_out:
            findings.report(outcome)
        attempt_all(pairs.checks, verifier.attempt, engine, findings)
    if not findings.finish():
        sys.exit(1)


class _Findings(Console):
    def __init__(self, pairs: Pairs, quiet: bool, as_json: bool) -> None:
        super().__init__(len(pairs.checks), quiet)
        self._pairs, self._quiet, self._as_json = pairs, quiet, as_json
        self._counts: Counter[str] = Counter()
        self._worst = Worst()
        self._held: dict[Path, str] = {}  # how each original is in the archive
        self._with_losses: set[Path] = set()
        self._named: set[Path] = set()  # originals that have had their line

    def report(self, outcome: Outcome) -> None:
        self._counts[outcome.status] += 1
        self._counts["unlisted"] += outcome.reason == UNLISTED
        self._named.add(outcome.target or outcome.source)
        if outcome.status == "sound" and outcome.target:
            is_same = outcome.details["same_bytes"]
            self._held[outcome.target] = (
                "byte for byte" if is_same else "lossy" if outcome.lossy else "with exact pixels"
            )
            self._worst.see(outcome.target, outcome.details)
            self._with_losses.update([outcome.target] if outcome.notes else [])
        if self._as_json:
            self.say(json.dumps(_record(outcome)), err=False)
        for line in self._lines(outcome):
            self.say(line, err=self._as_json)

    def _lines(self, outcome: Outcome) -> list[str]:
        lines = [f"Lost: {outcome.target}: {', '.join(outcome.notes)}"] if outcome.notes else []
        if outcome.status == "sound":
            is_shown = outcome.lossy and not self._quiet and not self._as_json
            return (
                [f"Sound: {outcome.source}: {errors_in_words(outcome.details)}", *lines]
                if is_shown
                else lines
            )
        if outcome.status == "skipped":
            return [] if outcome.reason == UNLISTED else [f"Not archived: {outcome.source}: {outcome.reason}"]
        keep = f"; keep {outcome.target}" if outcome.target else ""
        return [f"{outcome.status.capitalize()}: {outcome.source}: {outcome.reason}{keep}", *lines]

    def finish(self) -> bool:
        """Give the answer."""
        self.close()
        originals = self._pairs.originals
        for path in originals:
            if path not in self._named:
                self.report(Outcome(path, "missing", "it has no counterpart in the archive"))
        faults = [
            f"{_are(self._counts[s], 'file')} {words}" for s, words in _FAULTS.items() if self._counts[s]
        ]
        if absent := len(originals) - len(self._held):
            faults.insert(
                0, f"{absent} of {counted(len(originals), 'original')} {_verb(absent)} not in the archive"
            )
        advice = " Keep the originals." if originals else ""
        self.say(f"No: {', and '.join(faults)}.{advice}" if faults else self._yes(), err=self._as_json)
        return not faults

    def _yes(self) -> str:
        if not self._pairs.originals:
            files, unlisted = counted(self._counts["sound"], "file"), self._counts["unlisted"]
            if unlisted:
                return f"Yes: what can be checked is sound ({files}). No manifest lists the other {unlisted}."
            return f"Yes: everything is sound ({files}). To learn whether all is there, give --against."
        ways = Counter(self._held.values())
        listed = ", ".join(f"{count} {way}" for way, count in sorted(ways.items()))
        sentences = [f"Yes: everything is there ({counted(len(self._held), 'original')}: {listed})."]
        if lossy := ways["lossy"]:
            worst = f"; {self._worst}" if str(self._worst) else ""
            sentences.append(f"{_are(lossy, 'file')} lossy, and will not come back exactly{worst}.")
        if self._with_losses:
            sentences.append(f"{len(self._with_losses)} lost metadata, as --strip asked.")
        if self._pairs.is_inside:
            sentences.append("The archive lies among the originals, so do not delete their folder.")
        return " ".join(sentences)


def _verb(count: int) -> str:
    return "is" if count == 1 else "are"


def _are(count: int, noun: str) -> str:
    return f"{counted(count, noun)} {_verb(count)}"


def _record(outcome: Outcome) -> dict[str, object]:
    record: dict[str, object] = {"input": str(outcome.source), "status": outcome.status}
    if outcome.reason:
        record["reason"] = outcome.reason
    if outcome.target:
        record |= {"original": str(outcome.target), "lost": outcome.notes}
    return record | outcome.details
