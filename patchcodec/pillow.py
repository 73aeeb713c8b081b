"""Importing this module lets Pillow, and so imageio and scikit-image, open and save .pca files."""

import functools
import math
import os
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageFile

import patchcodec
from patchcodec.errors import MissingModelError, PatchcodecError
from patchcodec.files import kinds, pillow_metadata, samples
from patchcodec.files.metadata import Metadata
from patchcodec.files.picture import Picture
from patchcodec.resizing import fitted_size

# By the type of a single plane's samples: Pillow's mode, and the type that holds them there.
_GREY_MODES = {"bool": ("1", "u1"), "uint8": ("L", "u1"), "uint16": ("I;16", "<u2")}
_GREY_MODES |= dict.fromkeys(("int8", "int16", "int32"), ("I", "i4"))
_GREY_MODES |= dict.fromkeys(("float16", "float32"), ("F", "f4"))
_COLOUR_MODES = {2: "LA", 3: "RGB", 4: "RGBA"}
_OPTIONS = ["quality", "effort", "tune", "components", "max_error", "size", "psnr", "noise_error"]
_OPTIONS += ["lossless", "model", "threads", "denoise", "max_pixels", "filter", "nodata", "transparent"]


class PcaError(PatchcodecError, OSError):
    """Pillow's callers expect an OSError from a bad file."""


def _accept(prefix: bytes) -> bool:
    return kinds.kind_of_bytes(prefix) == kinds.PCA


def _mode_of(header: Any) -> str:
    """A stack that holds a single plane or picture counts as that."""
    is_stack = hasattr(header, "axes")
    dtype = header.dtype if is_stack else f"uint{header.depth}"
    axes = zip(header.axes, header.shape, strict=True) if is_stack else []
    long_axes = "".join(letter for letter, length in axes if length > 1 or letter in "YX")
    if is_stack and (len(header.series) > 1 or long_axes not in ("YX", "YXS")):
        raise PcaError("this file holds a stack; read it, or one plane of it, with patchcodec.imread")
    if header.channels == 1 and dtype in _GREY_MODES:
        return _GREY_MODES[dtype][0]
    if header.channels in _COLOUR_MODES and dtype == "uint8":
        return _COLOUR_MODES[header.channels]
    kind = "colour or alpha" if header.channels > 1 else "samples"
    raise PcaError(
        f"Pillow cannot hold {header.depth}-bit {kind} of {dtype}; read this file with patchcodec.imread"
    )


def _of_picture(metadata: Metadata) -> Metadata:
    """A stack's entries for rebuilding its TIFF would not fit the picture that a caller saves."""
    return {name: value for name, value in metadata.items() if not name.startswith("tiff.")}


class PcaImageFile(ImageFile.ImageFile):
    format = "PCA"
    format_description = "patchcodec image"
    _thumbnail_side: int | None = None

    def _open(self) -> None:
        assert self.fp is not None
        start, data = self.fp.tell(), self.fp.read()
        if not _accept(data[: kinds.HEAD_BYTES]):
            raise SyntaxError("not a patchcodec file")
        try:
            header = patchcodec.info(data)
        except PatchcodecError as error:
            raise PcaError(str(error)) from error
        self._mode, self._size = _mode_of(header), (header.width, header.height)
        self.info.update(pillow_metadata.info_of(_of_picture(header.metadata)))
        # Pillow applies its own limit to the size as soon as we return.
        order = _Order(self.filename, header.width * header.height, None)
        self.tile = [ImageFile._Tile("patchcodec", (0, 0, *self.size), start, order)]

    def draft(
        self, mode: str | None, size: tuple[int, int] | None
    ) -> tuple[str, tuple[int, int, float, float]] | None:
        """Decode to the smallest size that covers `size`. A large picture's preview may then do."""
        if not (size and self.tile) or (order := _Order(*self.tile[0].args or ())).fit:
            return None
        fit = self._thumbnail_side or max(self._longer_sides(size))
        if fit >= max(self.size):
            return None
        self._size = fitted_size(self.height, self.width, fit)[::-1]
        self.tile = [self.tile[0]._replace(extents=(0, 0, *self.size), args=order._replace(fit=fit))]
        return self.mode, (0, 0, *self.size)

    def thumbnail(
        self,
        size: tuple[float, float],
        resample: Image.Resampling = Image.Resampling.BICUBIC,
        reducing_gap: float | None = 2.0,
    ) -> None:
        """Pillow asks for a draft of twice the size, as JPEG's are coarse. Ours need no such margin."""
        is_smooth = resample != Image.Resampling.NEAREST
        self._thumbnail_side = min(self._longer_sides(size)) if is_smooth else max(self.size)
        try:
            super().thumbnail(size, resample, reducing_gap)
        finally:
            self._thumbnail_side = None
        self.load()  # where the draft had the right size, Pillow has not; and the file may now be closed

    def _longer_sides(self, size: tuple[float, float]) -> list[int]:
        """The picture's longer side when it is as wide as `size`, and when it is as high."""
        return [
            max(math.ceil(int(new) * max(self.size) / old), 1)
            for new, old in zip(size, self.size, strict=True)
        ]


class _Order(NamedTuple):
    filename: str | bytes
    max_pixels: int
    fit: int | None


class _Decoder(ImageFile.PyDecoder):
    _pulls_fd = True

    def decode(self, buffer: Any) -> tuple[int, int]:
        assert self.fd is not None
        order = _Order(*self.args)
        decode = functools.partial(
            patchcodec.decode, self.fd.read(), fit=order.fit, max_pixels=order.max_pixels
        )
        try:
            try:
                pixels = decode()
            except MissingModelError as missing:
                if not order.filename:
                    raise
                from patchcodec.batch.models import parsed_model_beside

                pixels = decode(model=parsed_model_beside(Path(os.fsdecode(order.filename)), missing))
        except PatchcodecError as error:
            raise PcaError(str(error)) from error
        held = np.ascontiguousarray(pixels, _GREY_MODES[pixels.dtype.name][1])
        self.set_as_raw(held.data.cast("B"), "1;8" if self.mode == "1" else None)  # type: ignore[arg-type]
        return -1, 0


def _pixels(image: Image.Image) -> np.ndarray:
    pixels = samples.pixels_of(image.convert("RGB") if image.mode in ("RGBX", "YCbCr") else image)
    if image.mode.startswith("I") and pixels.min() >= 0 and pixels.max() < 2**16:
        return pixels.astype(np.uint16)
    if image.mode not in ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "YCbCr", "I", "F"):
        raise PcaError(f"cannot write mode {image.mode} as PCA; it holds grey or RGB")
    return pixels


def _save(image: Image.Image, file: IO[bytes], filename: str | bytes) -> None:
    pixels = _pixels(image)
    picture = Picture(pixels, pillow_metadata.metadata_of(image, pixels))
    options: dict[str, Any] = {
        "white": picture.white,
        "nodata": picture.nodata,
        "transparent": picture.is_transparent,
    }
    options |= {name: image.encoderinfo[name] for name in _OPTIONS if name in image.encoderinfo}
    if isinstance(options.get("model"), str | os.PathLike):
        options["model"] = patchcodec.Model.load(options["model"])
    # The file may be a stream, with no folder to keep a model in.
    embed = options.get("model") is not None
    file.write(patchcodec.encode(pixels, metadata=picture.metadata, embed_model=embed, **options))


Image.register_open("PCA", PcaImageFile, _accept)
Image.register_decoder("patchcodec", _Decoder)
Image.register_save("PCA", _save)
Image.register_extension("PCA", ".pca")
Image.register_mime("PCA", "image/x-patchcodec")
