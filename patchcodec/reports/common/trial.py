"""What the codec and the denoiser benchmarks share: how they score, time, remember and fail."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.files.messages import describe, missing_extra
from patchcodec.reports.common.journal import Journal, digest
from patchcodec.reports.common.machine import describe_machine, package_version
from patchcodec.reports.common.methods import Method
from patchcodec.reports.common.metrics import METRICS
from patchcodec.threads import Progress

Row = dict[str, Any]
Results = dict[str, Any]  # as docs/reports.md lays it out
Item = TypeVar("Item")
WARM_UP_SIDE = 96


@dataclass
class Trial:
    metrics: Sequence[str] = ("psnr", "ssim")
    repeats: int = 1
    timed: int | None = None  # how many of the images are timed; None for all
    journal: Journal = field(default_factory=Journal)
    progress: Progress = lambda done, total: None

    def __post_init__(self) -> None:
        for name in self.metrics:
            if name not in METRICS:
                raise PatchcodecError(f"{name!r} is not one of the metrics {', '.join(METRICS)}")
            if not package_version(METRICS[name].package):
                raise missing_extra(METRICS[name].name, "bench")
        self._machine = describe_machine()
        self._warm: set[object] = set()

    def begin(self, methods: Sequence[Method]) -> Results:
        if not any(method.version for method in methods):
            raise PatchcodecError(f"not installed: {', '.join(method.name for method in methods)}")
        return {
            "machine": self._machine,
            "metrics": list(self.metrics),
            "repeats": self.repeats,
            "methods": {
                method.name: {"label": method.label, "version": method.version, "recipe": method.recipe}
                for method in methods
                if method.version
            },
            "skipped": [method.name for method in methods if not method.version],
            "images": {},
            "failures": [],
            "rows": [],
        }

    def scores(self, original: np.ndarray, picture: np.ndarray) -> Row:
        pair = [digest(original), digest(picture)]

        def score(name: str) -> float | None:
            metric = METRICS[name]
            key = [name, package_version(metric.package), pair]
            return self.journal.recall(key, lambda: metric.score(original, picture))

        return {name: score(name) for name in self.metrics}

    def warm_up(self, name: str, pixels: np.ndarray, work: Callable[[np.ndarray], object]) -> None:
        """Run a method once on a corner, so that its times leave out loading and compiling."""
        if (name, pixels.ndim) not in self._warm:
            self._warm.add((name, pixels.ndim))
            with suppress(Exception):  # it may take only whole pictures; a real failure is named later
                work(pixels[:WARM_UP_SIDE, :WARM_UP_SIDE].copy())

    def row(self, key: list[object], is_timed: bool, measure: Callable[[int], tuple[Row, Row]]) -> Row:
        """`measure(repeats)` gives the facts and the times, unless they are remembered."""
        key = [*key, self.metrics, [package_version(METRICS[name].package) for name in self.metrics]]
        if not is_timed:
            return self.journal.recall(key, lambda: measure(1)[0])
        facts, times = self.journal.recall([key, self._machine, self.repeats], lambda: measure(self.repeats))
        return facts | times


def spread(items: Sequence[Item], count: int | None) -> list[Item]:
    """`count` of the items, evenly spaced; None stands for all."""
    count = len(items) if count is None else min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


@contextmanager
def noting_failure(results: Results, image: str | None, method: str | None = None) -> Iterator[None]:
    """One bad file, or one library's refusal, must not end a long run."""
    try:
        yield
    except Exception as error:  # each peer has its own exceptions
        results["failures"].append({"image": image, "method": method, "error": describe(error)})


def comparable(results: Results) -> tuple[list[Row], dict[str, str]]:
    """The rows of the images that every method can be averaged over, and why the others are left out."""
    rows = results["rows"]
    working = {row["method"] for row in rows}
    left_out = {
        f["image"]: f"{f['method']} failed on it" for f in results["failures"] if f["method"] in working
    }
    exact = {row["image"]: f"{row['method']} is exact on it, so has no PSNR" for row in rows if row["exact"]}
    if any(row["image"] not in left_out | exact for row in rows):
        left_out = exact | left_out
    return [row for row in rows if row["image"] not in left_out], left_out


def mean_of(rows: Sequence[Row], key: str) -> float | None:
    """None unless it is finite. Rows that lack the value, as all methods' do on that image, do not count."""
    values = [row[key] for row in rows if row.get(key) is not None]
    return float(np.mean(values)) if values and np.isfinite(values).all() else None


def grouped(rows: Sequence[Row], key: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    return groups
