"""A Zarr 3 codec that stores each plane of a chunk as a .pca picture. Zarr finds it by entry point."""

import asyncio
import base64
import dataclasses
import functools
import math
import os
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

import patchcodec
from patchcodec.errors import PatchcodecError
from patchcodec.files.messages import missing_extra
from patchcodec.threads import run_jobs

try:
    from zarr.abc.codec import ArrayBytesCodec
    from zarr.core.array_spec import ArraySpec
    from zarr.core.buffer import Buffer, NDBuffer
    from zarr.registry import register_codec
except ImportError:
    raise ImportError(str(missing_extra("the Zarr codec", "zarr"))) from None

NAME = "patchcodec"
_LENGTH_BYTES = 4


class _Decoded(np.ndarray):
    """A decoded chunk that remembers its pictures, also through copies.

    To write part of a chunk, Zarr decodes it, changes a copy and encodes that. Coding the untouched
    samples again would add to their error at each write, so the encoder has to know what they were.
    """

    pictures: list[bytes] | None

    def __array_finalize__(self, parent: Any) -> None:
        self.pictures = getattr(parent, "pictures", None)


@dataclass(frozen=True, kw_only=True)
class PatchCodec(ArrayBytesCodec):
    """Pass it as `serializer=`, with one of `quality`, `psnr`, `max_error` and `lossless`.

    `model` is a `patchcodec.Model` or the path of one. It is kept in the array's metadata.
    """

    is_fixed_size = False

    quality: float | None = None
    psnr: float | None = None
    max_error: int | None = None
    lossless: bool = False
    effort: int = 4
    tune: str = "psnr"
    model: Any = field(default=None, repr=False)  # held as the bytes of its file

    def __post_init__(self) -> None:
        if (
            sum(target is not None for target in (self.quality, self.psnr, self.max_error)) + self.lossless
            != 1
        ):
            raise PatchcodecError("state exactly one of quality, psnr, max_error and lossless")
        if isinstance(self.model, str | os.PathLike):
            object.__setattr__(self, "model", patchcodec.Model.load(self.model))
        if not isinstance(self.model, bytes | None):
            object.__setattr__(self, "model", self.model.to_bytes())

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        settings = dict(data.get("configuration", {}))
        if unknown := settings.keys() - {field.name for field in dataclasses.fields(cls)}:
            raise PatchcodecError(f"unknown settings for the Zarr codec: {sorted(unknown)}")
        if settings.get("model") is not None:
            settings["model"] = base64.b64decode(settings["model"])
        return cls(**settings)

    def to_dict(self) -> dict[str, Any]:
        model = {"model": base64.b64encode(self.model).decode()} if self.model else {}
        return {"name": NAME, "configuration": self._options() | model}

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Self:
        dtype = array_spec.dtype.to_native_dtype()
        if dtype.kind != "u" or dtype.itemsize > 2:
            raise PatchcodecError(f"the Zarr codec holds uint8 and uint16, not {dtype}")
        return self

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError  # Zarr's way of saying that it varies

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        data = await asyncio.to_thread(self._encode_chunk, chunk_data.as_numpy_array(), chunk_spec)
        return chunk_spec.prototype.buffer.from_bytes(data)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        chunk = await asyncio.to_thread(self._decode_chunk, chunk_data.to_bytes(), chunk_spec)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(chunk)

    def _options(self) -> dict[str, Any]:
        stated = {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if field.name != "model"
        }
        return {
            name: np.array(value).item()
            for name, value in stated.items()
            if value is not None and value is not False
        }

    @functools.cached_property
    def _model(self) -> Any:
        return self.model and patchcodec.Model.from_bytes(self.model)

    def _encode_chunk(self, chunk: np.ndarray, spec: ArraySpec) -> bytes:
        dtype = spec.dtype.to_native_dtype().newbyteorder("=")
        planes = np.asarray(chunk, dtype).reshape(-1, *_plane_shape(spec.shape))
        earlier = getattr(chunk, "pictures", None) or [None] * len(planes)
        threads = None if len(planes) == 1 else 1
        pictures = run_jobs(
            lambda n: self._encode_plane(planes[n], earlier[n], threads), range(len(planes)), None
        )
        return b"".join(len(picture).to_bytes(_LENGTH_BYTES, "little") + picture for picture in pictures)

    def _encode_plane(self, plane: np.ndarray, earlier: bytes | None, threads: int | None) -> bytes:
        # A blank plane is exact, so that it is still the fill value when its turn to be written comes.
        must_be_exact = plane.min() == plane.max()
        if earlier is not None:
            before = self._decode_plane(earlier, plane.shape, plane.dtype, threads)
            if np.array_equal(before, plane):
                return earlier
            must_be_exact |= not (before.min() == before.max() and patchcodec.info(earlier).lossless)
        options = (
            {"lossless": True, "effort": self.effort}
            if must_be_exact
            else self._options() | {"model": self._model}
        )
        return patchcodec.encode(plane, threads=threads, max_pixels=plane.size, **options)

    def _decode_chunk(self, data: bytes, spec: ArraySpec) -> np.ndarray:
        shape, dtype = _plane_shape(spec.shape), spec.dtype.to_native_dtype()
        chunk = np.empty(spec.shape, dtype)
        planes, pictures, at = chunk.reshape(-1, *shape), [], 0
        for _ in range(len(planes)):
            start = at + _LENGTH_BYTES
            at = start + int.from_bytes(data[at:start], "little")
            pictures.append(data[start:at])
        if at != len(data):
            raise PatchcodecError("this Zarr chunk is damaged or cut short")
        threads = None if len(planes) == 1 else 1

        def decode(n: int) -> None:
            planes[n] = self._decode_plane(pictures[n], shape, dtype, threads)

        run_jobs(decode, range(len(planes)), None)
        decoded = chunk.view(_Decoded)
        decoded.pictures = pictures
        return decoded

    def _decode_plane(
        self, picture: bytes, shape: tuple[int, ...], dtype: np.dtype, threads: int | None
    ) -> np.ndarray:
        plane = patchcodec.decode(picture, model=self._model, threads=threads, max_pixels=math.prod(shape))
        if plane.shape != shape or plane.itemsize != dtype.itemsize:
            raise PatchcodecError("this Zarr chunk belongs to an array of another shape or type")
        return plane


def _plane_shape(chunk_shape: tuple[int, ...]) -> tuple[int, ...]:
    """The last two axes that are longer than 1, or the last three if they end in 2 to 4 channels."""
    axes = tuple(length for length in chunk_shape if length > 1)
    return axes[-3:] if len(axes) > 2 and axes[-1] <= 4 else (1, 1, *axes)[-2:]


register_codec(NAME, PatchCodec)
