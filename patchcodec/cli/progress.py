"""Telling the user how a batch goes: a bar, a line where a file needs one, and a summary."""

import contextlib
import math
import sys
import threading
from collections import Counter
from typing import Any

import click

from patchcodec.batch.naming import Naming
from patchcodec.batch.outcome import Outcome
from patchcodec.batch.plan import USUAL_SKIPS, Plan
from patchcodec.files.messages import counted, printable

_BAR = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"
_TO_SAVE_MORE = "To save more, give --noise-error 0.5 or --max-error for measurements, or -q 70 for photos."
_MOST_LISTED = 3  # of the files that are skipped for a usual reason


class Console:
    """Lines that do not disturb the bar."""

    def __init__(self, files: int, quiet: bool) -> None:
        self._lock = threading.Lock()
        self._bar: Any = None
        if not quiet and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(total=files, bar_format=_BAR, leave=False, smoothing=0.05)

    def advance(self, files: float) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.set_description_str(
                    f"{int(self._bar.n + files)}/{self._bar.total} files", refresh=False
                )
                self._bar.update(min(files, self._bar.total - self._bar.n))

    def say(self, line: str, err: bool = True) -> None:
        with contextlib.nullcontext() if self._bar is None else self._bar.external_write_mode():
            click.echo(printable(line), err=err)

    def close(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()
                self._bar = None


class Worst:
    """The file with the lowest PSNR."""

    def __init__(self) -> None:
        self._psnr, self._words = math.inf, ""

    def see(self, name: object, details: dict[str, Any]) -> None:
        if details.get("psnr") is not None:
            self._psnr, self._words = min(
                (self._psnr, self._words),
                (details["psnr"], f"the worst is {name} ({errors_in_words(details)})"),
            )

    def __str__(self) -> str:
        return self._words


def errors_in_words(details: dict[str, Any]) -> str:
    words = {
        "psnr": "PSNR {:.1f} dB",
        "worst_error": "worst error {:g}",
        "max_error": "no sample off by more than {:g}",
        "noise": "noise {:.3g}",
    }
    figures = {name: value for name, value in details.items() if value and isinstance(value, int | float)}
    return ", ".join(text.format(figures[name]) for name, text in words.items() if name in figures)


def choice_in_words(details: dict[str, Any]) -> str:
    """What `encode` chose that the user did not ask for, and why."""
    words = [f"{details['target']} by default"] if details.get("is_default") else []
    if details.get("why"):
        words.append(f"as {details['why']}" if words else f"kept, as {details['why']}")
    return ", ".join(words)


def rounded(size: int) -> str:
    unit, name = next(
        (unit, name)
        for unit, name in ((10**9, "GB"), (10**6, "MB"), (10**3, "kB"))
        if size >= unit or name == "kB"
    )
    return f"{size / unit:.1f} {name}"


class Reporter(Console):
    def __init__(self, plan: Plan, naming: Naming, quiet: bool, as_json: bool, json_to_stderr: bool) -> None:
        super().__init__(len(plan.jobs), quiet)
        self._plan, self._naming, self._quiet = plan, naming, quiet
        self._as_json, self._json_to_stderr = as_json, json_to_stderr
        self._worst = Worst()
        self.counts: Counter[str] = Counter()
        self._exact_by_default: Counter[str | None] = Counter()  # by the reason

    def report(self, outcome: Outcome) -> None:
        self.counts.update([outcome.status])
        self.counts.update(bytes_in=outcome.bytes_in, bytes_out=outcome.bytes_out, noted=bool(outcome.notes))
        self.counts.update(lossy=outcome.lossy is True, lossless=outcome.lossy is False)
        self.counts.update(was_lossy=outcome.lossy is None and bool(outcome.details.get("lossy")))
        self.counts.update(salvaged=not outcome.details.keys().isdisjoint(("gaps", "damaged_header")))
        if outcome.target is None and not outcome.is_output:
            self.counts.update(left=1)
            with contextlib.suppress(OSError):
                self.counts.update(bytes_left=outcome.source.is_file() and outcome.source.stat().st_size)
        self._worst.see(outcome.source, outcome.details)
        if outcome.details.get("is_default") and outcome.details.get("target") == "exact":
            self._exact_by_default[outcome.details.get("why")] += 1
        if self._as_json:
            import json

            self.say(json.dumps(_record(outcome)), err=self._json_to_stderr)
        for line in self._lines(outcome):
            self.say(line)

    def _lines(self, outcome: Outcome) -> list[str]:
        source = outcome.source
        if outcome.status == "failed":
            return [f"Error: {source}: {outcome.reason}"]
        lines = [f"Note: {source}: {note}" for note in outcome.notes]
        if self._quiet:
            return lines
        if outcome.status == "skipped":
            self.counts.update(usual=outcome.reason in USUAL_SKIPS)
            is_listed = outcome.reason not in USUAL_SKIPS or self.counts["usual"] <= _MOST_LISTED
            return [f"Skipped {source}: {outcome.reason}"] if is_listed else []
        if outcome.reason:
            lines.append(f"Copied {source}: {outcome.reason}")
        if remark := outcome.details.get("remark"):
            lines.append(f"{source}: {remark}")
        if not self._plan.is_batch:
            details = outcome.details
            result = (
                f"the {details['kept']} file as it was" if details.get("kept") else errors_in_words(details)
            )
            remark = "; ".join(filter(None, [choice_in_words(details), result]))
            lines.append(f"{source} -> {outcome.target}: {self._sizes(remark)}")
        return lines

    def finish(self) -> None:
        self.close()
        if self._quiet or not self._plan.is_batch:
            return
        counts = self.counts
        if reasons := self._exact_by_default:
            listed = "; ".join(f"{count} as {why}" for why, count in reasons.most_common(_MOST_LISTED))
            self.say(f"Exact by default: {counted(reasons.total(), 'file')} ({listed}). {_TO_SAVE_MORE}")
        others = ("copied", "already done", "skipped", "failed", "salvaged")
        summary = ", ".join(
            [f"{counts['written']} written", *(f"{counts[s]} {s}" for s in others if counts[s])]
        )
        if counts["written"] or counts["copied"] or counts["already done"]:
            summary += f": {self._sizes(str(self._worst))}"
        if counts["noted"]:
            summary += f"; see the notes on {counts['noted']}"
        if counts["left"] and self._naming.command == "encode":
            summary += (
                f"; not in the archive: {counted(counts['left'], 'file')}, {counts['bytes_left']} bytes"
            )
            if counts["bytes_left"] >= 10**6:
                summary += f" ({rounded(counts['bytes_left'])})"
            if not self._naming.copy_rest:
                summary += " (see --copy-rest)"
        self.say(summary)

    def _sizes(self, remark: str) -> str:
        counts = self.counts
        before, after = counts["bytes_in"], counts["bytes_out"]
        large = f"{rounded(before)} -> {rounded(after)}, " if max(before, after) >= 10**6 else ""
        coding = "lossy" if counts["lossy"] else "lossless" if counts["lossless"] else ""
        if coding == "lossless" and counts["was_lossy"]:  # this step lost nothing, but an earlier one did
            coding = ""
        if counts["lossy"] and counts["lossless"]:
            coding = f"{counts['lossy']} lossy and {counts['lossless']} lossless"
        return ", ".join(
            filter(None, [f"{before} -> {after} bytes ({large}{after / max(before, 1):.1%})", remark, coding])
        )


def _record(outcome: Outcome) -> dict[str, Any]:
    record: dict[str, Any] = {"input": str(outcome.source), "status": outcome.status}
    if outcome.reason:
        record["error" if outcome.status == "failed" else "reason"] = outcome.reason
    if outcome.target is None:
        return record
    record |= {"output": str(outcome.target), "bytes_in": outcome.bytes_in, "bytes_out": outcome.bytes_out}
    details = {name: value for name, value in outcome.details.items() if name != "remark"}
    return record | {"lossy": outcome.lossy, "notes": outcome.notes} | details
