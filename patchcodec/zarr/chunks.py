"""A Zarr chunk as .pca pictures and stacks."""

import base64
import dataclasses
import itertools
import math
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

import patchcodec
from patchcodec.defaults import DEFAULT_EFFORT
from patchcodec.encoder.options import Options
from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.format import stack
from patchcodec.format.chunks import MAGIC, STACK, Reader, read_head
from patchcodec.format.series import SAMPLE_TYPES
from patchcodec.limits import check_samples
from patchcodec.planes import checked_nodata
from patchcodec.threads import cached_property, run_jobs

TARGETS = ("quality", "psnr", "max_error", "noise_error")
_NUMBER_BYTES = 4
_DAMAGED = "this Zarr chunk is damaged or cut short"


class _Stored(NamedTuple):
    """One of a chunk's files."""

    planes: range
    data: bytes
    is_replacement: bool = False  # of a plane that a stack before it holds too

    def to_bytes(self) -> bytes:
        numbers = [self.planes.start] * self.is_replacement + [len(self.data)]
        return b"".join(number.to_bytes(_NUMBER_BYTES, "little") for number in numbers) + self.data


class _Decoded(np.ndarray):
    """A decoded chunk that remembers its files, also through copies.

    To write part of a chunk, Zarr decodes it, changes a copy and encodes that. Coding the untouched
    samples again would add to their error at each write, so the encoder has to know what they were.
    """

    stored: "list[_Stored] | None"

    def __array_finalize__(self, parent: Any) -> None:
        self.stored = getattr(parent, "stored", None)


@dataclass(frozen=True, kw_only=True)
class ChunkCoder:
    quality: float | None = None
    psnr: float | None = None
    max_error: float | None = None
    noise_error: float | None = None
    lossless: bool = False
    nodata: float | None = None
    effort: int = DEFAULT_EFFORT
    tune: str = "psnr"
    model: Any = field(default=None, repr=False)  # held as the bytes of its file

    def __post_init__(self) -> None:
        targets: dict[str, Any] = {name: getattr(self, name) for name in TARGETS}
        if sum(target is not None for target in targets.values()) + self.lossless != 1:
            raise PatchcodecError(f"state exactly one of {', '.join(TARGETS)} and lossless")
        Options(**targets, effort=self.effort, tune=self.tune)
        checked_nodata(self.nodata)
        if isinstance(self.model, str | os.PathLike):
            object.__setattr__(self, "model", patchcodec.Model.load(self.model))
        if not isinstance(self.model, bytes | None):
            object.__setattr__(self, "model", self.model.to_bytes())

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        if unknown := settings.keys() - {field.name for field in dataclasses.fields(cls)}:
            raise PatchcodecError(f"unknown settings for the Zarr codec: {sorted(unknown)}")
        if settings.get("model") is not None:
            settings = settings | {"model": base64.b64decode(settings["model"])}
        return cls(**settings)

    def settings(self) -> dict[str, Any]:
        """For the array's metadata, which is JSON."""
        model = {"model": base64.b64encode(self.model).decode()} if self.model else {}
        options = self._options()
        if not math.isfinite(options.get("nodata", 0)):  # JSON has no such number, and it is no-data anyway
            del options["nodata"]
        return options | model

    def _options(self) -> dict[str, Any]:
        stated = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)} | {
            "model": None
        }
        return {
            name: np.array(value).item()
            for name, value in stated.items()
            if value is not None and value is not False
        }

    @cached_property
    def _model(self) -> Any:
        return self.model and patchcodec.Model.from_bytes(self.model)

    def encode_chunk(self, chunk: np.ndarray, fill: Any, nodata: float | None = None) -> bytes:
        """`nodata` is the array's, and counts if the codec states none."""
        dtype = chunk.dtype.newbyteorder("=")
        planes = np.asarray(chunk, dtype).reshape(-1, *_plane_shape(chunk.shape))
        kept, exact, fresh = self._compare(planes, getattr(chunk, "stored", None))
        # A blank plane is exact and on its own, so that it is still the fill value when its turn comes.
        exact |= {number for number in fresh if _is_blank(planes[number])}
        jobs = [range(number, number + 1) for number in exact]
        jobs += _runs(fresh - exact, may_join=planes.shape[3:] in ((), (3,)))

        def encode(run: range) -> _Stored:
            part = planes[run.start : run.stop]
            options: dict[str, Any] = {"lossless": True, "effort": self.effort}
            if run.start not in exact:
                options = self._options() | {"model": self._model, "valid": _written(part, fill)}
                if self.nodata is None and nodata is not None:
                    options["nodata"] = nodata
            if len(run) > 1:
                options |= {"axes": "ZYXS"[: part.ndim]} | ({"white": 255} if dtype == np.uint8 else {})
            pixels, threads = part if len(run) > 1 else part[0], None if len(jobs) == 1 else 1
            data = patchcodec.encode(pixels, threads=threads, max_pixels=part.size, preview=False, **options)
            return _Stored(run, data, any(run.start in old.planes for old in kept))

        files = sorted(
            kept + run_jobs(encode, jobs, None), key=lambda file: (file.is_replacement, file.planes.start)
        )
        return b"".join(file.to_bytes() for file in files)

    def _compare(
        self, planes: np.ndarray, stored: list[_Stored] | None
    ) -> tuple[list[_Stored], set[int], set[int]]:
        """The files that can stay, the planes that were written to again, and those that are new."""
        if stored is None:
            return [], set(), set(range(len(planes)))
        before = self._planes_of(stored, planes.shape, planes.dtype)
        changed = {
            number for number in range(len(planes)) if before[number].tobytes() != planes[number].tobytes()
        }
        kept = [file for file in stored if len(file.planes) > 1 or file.planes.start not in changed]
        fresh = {
            file.planes.start
            for file in stored
            if file not in kept
            and not file.is_replacement
            and _is_blank(before[file.planes.start])
            and patchcodec.info(file.data).lossless
        }
        return kept, changed - fresh, fresh

    def decode_chunk(self, data: bytes, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        stored, plane = _files_in(data), _plane_shape(shape)
        count = math.prod(shape) // math.prod(plane)
        if _plane_count(stored) != count or any(file.planes.stop > count for file in stored):
            raise DamagedError(_DAMAGED)
        decoded = self._planes_of(stored, (count, *plane), dtype).reshape(shape).view(_Decoded)
        decoded.stored = stored
        return decoded

    def _planes_of(self, stored: list[_Stored], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        planes, threads = np.empty(shape, dtype), None if len(stored) == 1 else 1

        def decode(file: _Stored) -> None:
            out = planes[file.planes.start : file.planes.stop]
            part = patchcodec.decode(file.data, model=self._model, threads=threads, max_pixels=out.size)
            if part.shape != out.shape[len(out) == 1 :] or part.dtype.name != dtype.name:
                raise PatchcodecError("this Zarr chunk belongs to an array of another shape or type")
            out[...] = part

        for is_replacement in (False, True):
            run_jobs(decode, [file for file in stored if file.is_replacement == is_replacement], None)
        return planes


def check_type(dtype: np.dtype) -> None:
    if dtype.name not in SAMPLE_TYPES:
        raise PatchcodecError(f"the Zarr codec holds integers and floats, not {dtype}")


def stated_layout(data: bytes) -> tuple[tuple[int, ...], np.dtype]:
    """A shape and a type for a stored chunk, by its own files."""
    stored = _files_in(data)
    first = patchcodec.info(stored[0].data)
    if isinstance(first, stack.StackInfo):
        plane, dtype = first.shape[len(stored[0].planes) > 1 :], first.dtype
    else:
        plane, dtype = (first.height, first.width, first.channels), f"uint{first.depth}"
    shape = _plane_count(stored), *plane
    check_samples(math.prod(shape), None)
    return shape, np.dtype(dtype)


def _plane_count(stored: list[_Stored]) -> int:
    return sum(len(file.planes) for file in stored if not file.is_replacement)


def _files_in(data: bytes) -> list[_Stored]:
    """A chunk's files. A replacement has two numbers before it, and any other file has one."""
    reader, stored, first = Reader(data, _DAMAGED), list[_Stored](), 0

    def number() -> int:
        return int.from_bytes(reader.take(_NUMBER_BYTES), "little")

    while reader or not stored:
        if stored and not data.startswith(MAGIC, reader.at + _NUMBER_BYTES):
            stored.append(_Stored(range(plane := number(), plane + 1), bytes(reader.take(number())), True))
            continue
        file = bytes(reader.take(number()))
        series = stack.File(file).header.series[0] if STACK in read_head(file).chunks else None
        count = series.shape[0] if series and series.axes.startswith("Z") else 1
        stored.append(_Stored(range(first, first := first + count), file))
    return stored


def _runs(numbers: set[int], may_join: bool) -> list[range]:
    """Planes that follow one another become a stack, unless they have alpha, which a stack does not know."""
    places = enumerate(sorted(numbers))
    runs = [[n for _, n in run] for _, run in itertools.groupby(places, lambda at: at[1] - at[0] * may_join)]
    return [range(run[0], run[-1] + 1) for run in runs]


def _is_blank(plane: np.ndarray) -> bool:
    patterns = plane.view(f"u{plane.itemsize}")
    return bool(patterns.min() == patterns.max())


def _written(planes: np.ndarray, fill: Any) -> np.ndarray | None:
    """Where the picture is. Zarr puts the fill value past an array's edge, and where nothing was written."""
    if fill is None:
        return None
    is_written = (planes != fill).any(axis=(0, *range(3, planes.ndim)))
    rows, columns = is_written.any(axis=1), is_written.any(axis=0)
    return None if rows.all() and columns.all() else rows[:, None] & columns


def _plane_shape(chunk_shape: tuple[int, ...]) -> tuple[int, ...]:
    """The last two axes that are longer than 1, or the last three if they end in 2 to 4 channels."""
    axes = tuple(length for length in chunk_shape if length > 1)
    return axes[-3:] if len(axes) > 2 and axes[-1] <= 4 else (1, 1, *axes)[-2:]
