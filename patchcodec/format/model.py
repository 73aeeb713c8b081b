"""A model: the integer arrays that turn a tile's stream into planes, and the file that holds them."""

import functools
import hashlib
import json
import math
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import imagecodecs
import numpy as np

from patchcodec.errors import MODEL_SUFFIX, DamagedError, MissingModelError, PatchcodecError
from patchcodec.format.chunks import CHECKSUM_BYTES, seal
from patchcodec.format.image import MODEL_ID_BYTES as ID_BYTES
from patchcodec.format.shapes import Arrays, check_decoder_arrays, check_search_arrays
from patchcodec.limits import MAX_MODEL_BYTES
from patchcodec.threads import cached_property

MAGIC = b"\x89PCM"
VERSION = 1
_NO_BASE = bytes(ID_BYTES)
_HEAD = struct.Struct(f"<4sB{ID_BYTES}sI")  # magic, version, base, length of the decoder's part
_SEARCH_ONLY = "search."  # arrays that only the encoder reads; they do not enter the model's id

# The id and name of every model that a release has shipped. Stored images name them, so none may ever leave.
SHIPPED = {"1386258cbaf3": "photos-1"}
DEFAULT_ID = "1386258cbaf3"
SHIPPED_FOLDER = Path(__file__).parents[1] / "models"


class Model:
    """The arrays in the bytes of a model file. `id` is a hash of everything that a decoder reads."""

    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_MODEL_BYTES:
            raise PatchcodecError(f"the model file is larger than the limit of {MAX_MODEL_BYTES} bytes")
        if not data.startswith(MAGIC):
            raise DamagedError("not a patchcodec model file")
        if len(data) > len(MAGIC) and data[len(MAGIC)] != VERSION:
            raise PatchcodecError(f"this model has format version {data[len(MAGIC)]}: upgrade patchcodec")
        if len(data) < _HEAD.size + CHECKSUM_BYTES or data != seal(data[:-CHECKSUM_BYTES]):
            raise DamagedError("the model file is damaged or cut short")
        _, _, base_id, length = _HEAD.unpack_from(data)
        self._data, self._decoder_end = data, _HEAD.size + length
        self.id = hashlib.sha256(data[: self._decoder_end]).digest()[:ID_BYTES].hex()
        self._base = None if base_id == _NO_BASE else shipped_model(base_id.hex())
        part = data[_HEAD.size : self._decoder_end]
        self.arrays: Arrays = _unpack(part, self._base.arrays if self._base else {})
        check_decoder_arrays(self.arrays)

    @cached_property
    def search_arrays(self) -> Arrays:
        """The arrays that guide the encoder."""
        part = self._data[self._decoder_end : -CHECKSUM_BYTES]
        if not part:
            raise PatchcodecError("this model can only decode")
        arrays = _unpack(part, self._base.search_arrays if self._base else {})
        check_search_arrays(self.arrays, arrays)
        return arrays

    def derived(self, make: Callable[..., Arrays], *options: Any) -> Arrays:
        """The arrays of numbers that `make(self, *options)` gives. A shipped model keeps them on disk."""
        return make(self, *options)

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], base: "Model | None" = None, level: int = 19
    ) -> Self:
        """A model of int16 arrays. With a shipped model as `base`, it holds only what differs from that."""
        search = {name: array for name, array in arrays.items() if name.startswith(_SEARCH_ONLY)}
        decoder = {name: array for name, array in arrays.items() if name not in search}
        part = _pack(decoder, base.arrays if base else {}, level)
        head = _HEAD.pack(MAGIC, VERSION, bytes.fromhex(base.id) if base else _NO_BASE, len(part))
        return cls(seal(head + part + _pack(search, base.search_arrays if base else {}, level)))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(bytes(data))

    def to_bytes(self, decoder_only: bool = False) -> bytes:
        return seal(self._data[: self._decoder_end]) if decoder_only else self._data

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[Any]]:
        return type(self), (self._data,)

    def __repr__(self) -> str:
        return f"<patchcodec.Model {self.id}, {len(self.to_bytes())} bytes>"


class _Shipped(Model):
    """Unpacking a model takes longer than decoding a photo, so this one's file is read only if it must be."""

    def __init__(self, model_id: str) -> None:
        self.id = model_id

    @cached_property
    def _whole(self) -> Model:
        model = Model((SHIPPED_FOLDER / f"{SHIPPED[self.id]}{MODEL_SUFFIX}").read_bytes())
        if model.id != self.id:
            raise PatchcodecError(f"the model {SHIPPED[self.id]} has been changed: install patchcodec again")
        return model

    @cached_property
    def arrays(self) -> Arrays:  # type: ignore[override]
        return self.derived(lambda model: model._whole.arrays)

    @cached_property
    def search_arrays(self) -> Arrays:
        return self.derived(lambda model: model._whole.search_arrays)

    def derived(self, make: Callable[..., Arrays], *options: Any) -> Arrays:
        from patchcodec.kernels.cache import cached_arrays  # lossless files do without these
        from patchcodec.kernels.fingerprint import fingerprint

        key = fingerprint(make, self.id, options)
        return cached_arrays(SHIPPED[self.id], key, lambda: make(self, *options))

    def to_bytes(self, decoder_only: bool = False) -> bytes:
        return self._whole.to_bytes(decoder_only)

    def __reduce__(self) -> tuple[Callable[..., Model], tuple[Any]]:
        return shipped_model, (self.id,)


def check_model(model: object) -> None:
    if model is not None and not isinstance(model, Model):
        raise PatchcodecError(
            f"model must be a patchcodec.Model (see Model.load), not {type(model).__name__}"
        )


def default_model() -> Model:
    return shipped_model(DEFAULT_ID)


@functools.lru_cache(maxsize=2)
def embedded_model(data: bytes) -> Model:
    """The images of a collection often carry the same one."""
    return Model(data)


@functools.cache
def shipped_model(model_id: str) -> Model:
    """The model with this id among those that come with the package."""
    if model_id not in SHIPPED:
        raise MissingModelError(model_id)
    return _Shipped(model_id)


def _inherited(base: Arrays, name: str, shape: tuple[int, ...]) -> np.ndarray:
    return base[name] if name in base and base[name].shape == shape else np.zeros((), np.int16)


def _pack(arrays: Arrays, base: Arrays, level: int) -> bytes:
    """One Zstandard frame: the shapes as a line of JSON, then each array's low bytes and high bytes."""
    parts = [
        json.dumps({name: a.shape for name, a in arrays.items()}, separators=(",", ":")).encode() + b"\n"
    ]
    for name, array in arrays.items():
        change = (array.astype(np.int16) - _inherited(base, name, array.shape)).ravel()
        # Folding the sign into the lowest bit leaves small numbers with a high byte of zero.
        parts.append(((change << 1) ^ (change >> 15)).astype("<i2").view(np.uint8).reshape(-1, 2).T.tobytes())
    return bytes(imagecodecs.zstd_encode(b"".join(parts), level=level))


def _unpack(part: bytes, base: Arrays) -> Arrays:
    arrays = dict(base)
    try:
        content = imagecodecs.zstd_decode(part, out=np.empty(MAX_MODEL_BYTES, np.uint8).data)
        line, _, body = bytes(content).partition(b"\n")
        at = 0
        for name, shape in json.loads(line).items():
            if not all(type(length) is int and length >= 0 for length in shape):
                raise ValueError(shape)
            low, high = np.frombuffer(body, np.uint8, 2 * math.prod(shape), at).reshape(2, -1)
            folded = low | high.astype(np.uint16) << 8
            change = ((folded >> 1) ^ -(folded & 1)).view(np.int16).reshape(shape)
            arrays[name] = change + _inherited(base, name, change.shape)
            at += change.nbytes
    except (
        imagecodecs.ZstdError,
        ValueError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise DamagedError("the model's arrays are damaged, or larger than the limit") from error
    return arrays
