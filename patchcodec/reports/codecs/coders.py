"""A small adapter for each codec. All take 8-bit grey or RGB pixels, and use one thread."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import AvifImagePlugin, Image, features

import patchcodec
from patchcodec.errors import PatchcodecError
from patchcodec.files.messages import printable
from patchcodec.pca.eigenimages import LUMA
from patchcodec.reports.common.machine import own_version, package_version
from patchcodec.reports.common.methods import checked_output
from patchcodec.reports.common.textbook import basis_bytes, encode_textbook

DEFAULT_EFFORTS = (1, 4)
DEFAULT_AVIF_SPEEDS = (6,)
TUNINGS = ("psnr", "visual")
OUR_QUALITIES = (10, 25, 40, 55, 70, 85)
AVIF_QUALITIES = (20, 35, 50, 65, 75, 85)  # above this, rounding to 8-bit YUV holds it back
JPEG_QUALITIES = (5, 10, 15, 25, 50, 70, 85, 95)
WEBP_QUALITIES = (5, 20, 45, 75, 85, 95)
JPEG_2000_RATIOS = (160.0, 70.0, 32.0, 16.0, 8.0)
# The textbook file carries its basis, so few components suit a small file and many a large one.
TEXTBOOK_COMPONENTS = {0: 24, 25: 48, 40: 75, 70: 144}


@dataclass(frozen=True)
class Coder:
    """A codec is its `settings`, `encode` and `decode`. A user's own may leave out all the rest."""

    name: str
    label: str
    family: str  # coders of one family differ only in how hard they try
    version: str | None  # None: not installed
    recipe: str  # what a setting is, and what else is set
    settings: tuple[Any, ...]
    encode: Callable[[np.ndarray, Any], bytes]
    decode: Callable[[bytes], np.ndarray]
    level: int | None = None  # the effort or speed
    continuous: bool = True  # numbers between the settings are settings too
    side_bytes: Callable[[bytes], int] | None = None  # of a file: the basis or model that it carries


def adopt(codec: Any, name: str, version: str) -> Coder:
    if not (hasattr(codec, "settings") and all(callable(getattr(codec, f, 0)) for f in ("encode", "decode"))):
        raise PatchcodecError(
            f"{name} is no codec: it needs settings, encode(pixels, setting) and decode(data)"
        )
    if not (isinstance(codec.settings, Iterable) and (settings := tuple(codec.settings))):
        raise PatchcodecError(f"the settings of {name} must be a list of at least one")
    return Coder(
        name,
        label=printable(getattr(codec, "label", name)),
        family=name,
        version=version,
        recipe=printable(getattr(codec, "recipe", "codec's own")),
        settings=tuple(s.item() if isinstance(s, np.generic) else s for s in settings),
        encode=codec.encode,
        decode=codec.decode,
        continuous=getattr(codec, "continuous", False),
        side_bytes=getattr(codec, "side_bytes", None),
    )


def ours(effort: int, tune: str, qualities: Iterable[int] | None = None) -> Coder:
    return Coder(
        f"patchcodec-{tune}-e{effort}",
        f"patchcodec {tune}, effort {effort}",
        f"patchcodec-{tune}",
        own_version("codec"),
        f'quality; tune="{tune}", effort={effort}',
        tuple(qualities or OUR_QUALITIES),
        lambda pixels, quality: patchcodec.encode(pixels, quality, effort=effort, tune=tune, threads=1),
        _decode_ours,
        effort,
    )


def textbook(basis: str) -> Coder:
    """`basis` is "pca", for the image's own, or "dct"."""

    def encode(pixels: np.ndarray, quality: int) -> bytes:
        count = round(np.interp(quality, list(TEXTBOOK_COMPONENTS), list(TEXTBOOK_COMPONENTS.values())))
        return encode_textbook(pixels, basis, count, quality)

    name, label = f"textbook-{basis}", f"Textbook codec, {basis.upper()}"
    recipe = "quality; components " + ", ".join(f"{k} at {q}" for q, k in TEXTBOOK_COMPONENTS.items())
    version, qualities = own_version("codec"), OUR_QUALITIES[:-1]
    return Coder(name, label, name, version, recipe, qualities, encode, _decode_ours, side_bytes=basis_bytes)


def _of_pillow(name: str, label: str, feature: str, recipe: str, settings: Any, encode: Any) -> Coder:
    return Coder(name, label, name, _pillow_version(feature), recipe, settings, encode, _pillow_decode)


def jpeg(optimised: bool = False) -> Coder:
    name, label = ("jpeg-optimised", "JPEG, optimised") if optimised else ("jpeg", "JPEG")
    recipe = "quality; Pillow's defaults (4:2:0)" + (" with optimize=True" if optimised else "")
    feature = "libjpeg_turbo" if features.version("libjpeg_turbo") else "jpg"
    encode = partial(_pillow_encode, format="JPEG", optimize=optimised)
    return _of_pillow(name, label, feature, recipe, JPEG_QUALITIES, encode)


def webp() -> Coder:
    encode, recipe = partial(_pillow_encode, format="WEBP"), "quality; Pillow's defaults (method 4)"
    return _of_pillow("webp", "WebP", "webp", recipe, WEBP_QUALITIES, encode)


def jpeg2000() -> Coder:
    def encode(pixels: np.ndarray, ratio: float) -> bytes:
        options = {"quality_layers": [ratio], "irreversible": True, "mct": int(pixels.ndim == 3)}
        return _pillow_encode(pixels, None, format="JPEG2000", **options)

    recipe = "compression ratio; 9/7 wavelet, colour transform"
    return _of_pillow("jpeg2000", "JPEG 2000", "jpg_2000", recipe, JPEG_2000_RATIOS, encode)


def jpeg_xl() -> Coder:
    import imagecodecs

    return Coder(
        "jpegxl",
        "JPEG XL",
        "jpegxl",
        imagecodecs.jpegxl_version() if imagecodecs.JPEGXL.available else None,
        "distance; effort 7",
        (12.0, 7.0, 4.0, 2.0, 1.0, 0.5),
        lambda pixels, distance: bytes(
            imagecodecs.jpegxl_encode(pixels, distance=distance, effort=7, lossless=False, numthreads=1)
        ),
        lambda data: imagecodecs.jpegxl_decode(data, numthreads=1),
    )


def avif(speed: int = 6, for_psnr: bool = False) -> Coder:
    options: dict[str, Any] = {"subsampling": "4:4:4", "advanced": {"tune": "psnr"}} if for_psnr else {}
    family, label = ("avif-psnr", "AVIF for PSNR") if for_psnr else ("avif", "AVIF")
    version = _pillow_version("avif")
    return Coder(
        f"{family}-s{speed}",
        f"{label}, speed {speed}",
        family,
        version and f"{version}, {AvifImagePlugin._avif.codec_versions()}",
        f"quality; speed={speed}, " + ("4:4:4, tune=psnr" if for_psnr else "Pillow's defaults (4:2:0)"),
        AVIF_QUALITIES,
        partial(_pillow_encode, format="AVIF", speed=speed, max_threads=1, **options),
        _avif_decode,
        speed,
    )


def lineup(
    efforts: Iterable[int] = DEFAULT_EFFORTS,
    tunings: Iterable[str] = TUNINGS,
    speeds: Iterable[int] = DEFAULT_AVIF_SPEEDS,
    qualities: Iterable[int] | None = None,
) -> list[Coder]:
    return [
        *(ours(effort, tune, qualities) for tune in tunings for effort in efforts),
        *(textbook("pca"), textbook("dct"), jpeg(), jpeg(optimised=True), webp(), jpeg2000(), jpeg_xl()),
        *(avif(speed, for_psnr) for for_psnr in (False, True) for speed in speeds),
    ]


def round_trip(coder: Coder, pixels: np.ndarray, setting: Any) -> tuple[bytes, np.ndarray]:
    data = as_file(coder.encode(pixels.copy(), setting))
    return data, like(pixels, coder.decode(data))


def as_file(data: Any) -> bytes:
    """What `encode` gave. Only bytes have a size that can be compared."""
    try:
        return bytes(memoryview(data))
    except TypeError:
        raise PatchcodecError(f"encode must give bytes, not {type(data).__name__}") from None


def like(original: np.ndarray, decoded: Any) -> np.ndarray:
    """What `decode` gave, as a viewer would show it. WebP has no grey, and gives three channels for one."""
    decoded = np.asarray(decoded)
    if original.ndim == 2 and decoded.shape == (*original.shape, 3):
        decoded = decoded @ LUMA
    return np.rint(checked_output(decoded, original.shape)).astype(np.uint8)


def _decode_ours(data: bytes) -> np.ndarray:
    return patchcodec.decode(data, threads=1)


def _pillow_version(feature: str) -> str | None:
    version = features.version(feature)
    return version and f"{feature} {version} in {package_version('pillow')}"


def _pillow_encode(pixels: np.ndarray, quality: int | None = None, **options: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, quality=quality, **options)
    return file.getvalue()


def _pillow_decode(data: bytes) -> np.ndarray:
    with Image.open(io.BytesIO(data)) as image:
        return np.asarray(image)


def _avif_decode(data: bytes) -> np.ndarray:
    before = AvifImagePlugin.DEFAULT_MAX_THREADS  # Pillow's only control of the decoder's threads
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    try:
        return _pillow_decode(data)
    finally:
        AvifImagePlugin.DEFAULT_MAX_THREADS = before
