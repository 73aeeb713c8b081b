"""The Zarr codec, as each of Zarr's two formats wants it. Zarr finds both classes by entry point."""

import asyncio
import dataclasses
import inspect
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.files.messages import missing_extra
from patchcodec.zarr.chunks import TARGETS, ChunkCoder, check_type, stated_layout

try:
    import numcodecs
    from zarr.abc.codec import ArrayArrayCodec, ArrayBytesCodec
    from zarr.codecs import ShardingCodec, TransposeCodec
    from zarr.core.array_spec import ArraySpec
    from zarr.core.buffer import Buffer, NDBuffer
    from zarr.registry import register_codec
except ImportError:
    raise ImportError(str(missing_extra("the Zarr codec", "zarr"))) from None

NAME = "patchcodec"


def _filters_beside(codec: object) -> list[Any]:
    """Zarr does not tell a codec about the others. But those who are setting it up hold the list of all."""
    frame = inspect.currentframe()
    filters: list[Any] = []
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("zarr."):
            for value in frame.f_locals.values():
                codecs = value.codecs if isinstance(value, ShardingCodec) else value
                if isinstance(codecs, tuple | list) and any(_holds(other, codec) for other in codecs):
                    filters += [other for other in codecs if isinstance(other, ArrayArrayCodec)]
    return filters


def _holds(outer: object, codec: object) -> bool:
    return outer is codec or (
        isinstance(outer, ShardingCodec) and any(_holds(one, codec) for one in outer.codecs)
    )


@dataclass(frozen=True, kw_only=True)
class PatchCodec(ChunkCoder, ArrayBytesCodec):
    """For Zarr format 3. Pass it as `serializer=`.

    It takes one of `quality`, `psnr`, `max_error`, `noise_error` and `lossless`. `model` is a
    `patchcodec.Model` or the path of one. It is kept in the array's metadata.
    """

    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls.from_settings(data.get("configuration", {}))

    def to_dict(self) -> dict[str, Any]:
        return {"name": NAME, "configuration": self.settings()}

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Self:
        """An error in what a filter made of the samples has no bound, so behind one the codec is exact."""
        check_type(array_spec.dtype.to_native_dtype())
        if all(isinstance(codec, TransposeCodec) for codec in _filters_beside(self)):
            return self
        return dataclasses.replace(self, **dict.fromkeys(TARGETS), lossless=True)  # type: ignore[arg-type]

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError  # Zarr's way of saying that it varies

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        chunk = np.asanyarray(chunk_data.as_numpy_array(), chunk_spec.dtype.to_native_dtype())
        chunk = chunk.reshape(chunk_spec.shape)
        fill = chunk_spec.fill_value
        nodata = float(fill) if fill else None  # 0 is what an array has that states none
        data = await asyncio.to_thread(self.encode_chunk, chunk, fill, nodata)
        return chunk_spec.prototype.buffer.from_bytes(data)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        shape, dtype = chunk_spec.shape, chunk_spec.dtype.to_native_dtype()
        chunk = await asyncio.to_thread(self.decode_chunk, chunk_data.to_bytes(), shape, dtype)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(chunk)


@dataclass(frozen=True, kw_only=True)
class PatchCompressor(ChunkCoder, numcodecs.abc.Codec):
    """For Zarr format 2. Pass it as `compressors=`, with the options of `PatchCodec`.

    That format tells a compressor nothing about the array, and takes what it returns as bytes in memory.
    """

    codec_id = NAME

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls.from_settings({name: value for name, value in config.items() if name != "id"})

    def get_config(self) -> dict[str, Any]:
        return {"id": NAME, **self.settings()}

    def encode(self, buf: Any) -> bytes:
        chunk = buf if isinstance(buf, np.ndarray) else np.frombuffer(buf, np.uint8)
        if not chunk.flags.c_contiguous and chunk.flags.f_contiguous:
            chunk = chunk.T
        check_type(chunk.dtype)
        if not chunk.dtype.isnative:
            raise PatchcodecError("in Zarr format 2, the codec holds only little-endian samples")
        if chunk.ndim < 2:  # as filters leave it, and an error in their differences or bytes has no bound
            return ChunkCoder(lossless=True, effort=self.effort).encode_chunk(chunk, None)
        return self.encode_chunk(chunk, chunk.flat[-1])  # if the chunk is padded, that is the fill value

    def decode(self, buf: Any, out: Any = None) -> Any:
        data = bytes(buf)
        chunk = self.decode_chunk(data, *stated_layout(data))
        return chunk if out is None else numcodecs.compat.ndarray_copy(chunk, out)


register_codec(NAME, PatchCodec)
numcodecs.register_codec(PatchCompressor)
