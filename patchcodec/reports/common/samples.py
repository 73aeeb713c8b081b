"""Reading the pictures that are measured."""

import contextlib
import os
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from patchcodec.errors import PatchcodecError
from patchcodec.files.find import find_images
from patchcodec.files.kinds import kind_of_file
from patchcodec.files.messages import printable
from patchcodec.files.read import read_image
from patchcodec.files.samples import on_white
from patchcodec.format.series import colour_count
from patchcodec.pca.eigenimages import check_size

WHITE = 255
GRID = 24


def read_pixels(path: Path) -> np.ndarray:
    """Any error names the file."""
    return read_image(path).pixels


def mask_values(path: Path, pixels: np.ndarray) -> np.ndarray | None:
    """The one number that each pixel of a mask has: its grey level, or its place in the file's palette."""
    if path.is_file():  # a pipe cannot be read twice
        unreadable = OSError, ValueError, Image.DecompressionBombError  # Pillow takes less than we do
        with contextlib.suppress(*unreadable), Image.open(path) as image:
            if image.mode == "P":
                return np.asarray(ImageOps.exif_transpose(image))
    planes = np.atleast_3d(pixels)
    colours = planes[..., : colour_count(planes.shape[2])]
    return colours[..., 0] if (colours == colours[..., :1]).all() else None


def named_images(inputs: Iterable[Path], outside: Path | None = None) -> dict[str, Path]:
    """The images under `inputs` but not under `outside`, each by the shortest path that tells them apart."""
    paths = [
        path
        for path in find_images(inputs)
        if not (outside and path.resolve().is_relative_to(outside.resolve()))
    ]
    if not paths:
        raise PatchcodecError("found no images" + (" outside the output folder" if outside else ""))
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (a link keeps its own name)
    root = os.path.commonpath([path.parent for path in whole])
    return {
        printable(name.relative_to(root).as_posix()): path for name, path in zip(whole, paths, strict=True)
    }


def plain(*pictures: np.ndarray) -> tuple[list[np.ndarray], list[str]]:
    """The pictures as 8-bit grey or RGB, which every peer takes, all on one scale; and what that changed."""
    planes = [np.atleast_3d(picture) for picture in pictures]
    if any(picture.dtype not in (np.uint8, np.uint16) for picture in planes):
        raise PatchcodecError("only pictures of 8 or 16 bits, unsigned, can be measured")
    colours = [picture[..., : colour_count(picture.shape[2])] for picture in planes]
    results, notes = [], []
    for picture, colour in zip(planes, colours, strict=True):
        if picture.dtype == np.uint16:
            # A 12-bit sensor's picture would be nearly black if it were divided by 257.
            top = max(int(other.max()) for other in colours if other.dtype == np.uint16)
            bits = max(top.bit_length(), 8)
            colour = np.rint(colour * np.float32(WHITE / (2**bits - 1))).astype(np.uint8)
            notes.append(f"scaled to 8 bits from the {bits} that it uses")
        if picture.shape[2] in (2, 4) and picture[..., -1].min() < np.iinfo(picture.dtype).max:
            colour = on_white(colour, picture[..., -1:], WHITE)
            notes.append("laid on white, without its transparency")
        results.append(np.ascontiguousarray(colour[..., 0] if colour.shape[2] == 1 else colour))
    return results, list(dict.fromkeys(notes))


def read_plain(path: Path) -> tuple[np.ndarray, list[str]]:
    (pixels,), notes = plain(read_pixels(path))
    return pixels, notes


def read_labelled(folder: Path) -> tuple[list[np.ndarray], list[str], list[Path]]:
    """Pictures of one size, their labels and their paths, from a folder that holds a folder per label."""
    labels, paths = [], []
    for child in sorted(folder.iterdir()):
        if child.name.startswith(".") or child.name == "__MACOSX":
            continue
        if child.is_file() and kind_of_file(child):
            raise PatchcodecError(f"{child} has no label; put it in a folder named after one")
        found = find_images([child]) if child.is_dir() else []
        labels += [child.name] * len(found)
        paths += found
    if not paths:
        raise PatchcodecError(f"{folder} must hold a folder of pictures for each label")
    images = [read_pixels(path) for path in paths]
    sizes = [image.shape[:2] for image in images]
    usual = max(dict.fromkeys(sizes), key=sizes.count)  # so that the odd one out is the one named
    for path, size in zip(paths, sizes, strict=True):
        check_size(path, size, usual)
    return images, labels, paths


def add_noise(clean: np.ndarray, sigma: float, name: str) -> np.ndarray:
    """White and Gaussian, neither clipped nor rounded, and always the same for one name and sigma."""
    random = np.random.default_rng([zlib.crc32(name.encode()), int(sigma)])
    return clean + sigma * random.standard_normal(clean.shape)


def busiest(pixels: np.ndarray, side: int) -> tuple[slice, slice]:
    """The square of at most `side` with the most fine detail, on the grid of the largest patches."""
    plane = np.atleast_3d(pixels)[..., pixels.ndim - 2].astype(np.int16)  # green, or grey
    detail = np.abs(plane - np.roll(plane, (1, 1), (0, 1))).clip(0, 16)  # a hard edge is not much detail
    for axis in (0, 1):
        sums = np.insert(detail.cumsum(axis, np.int32), 0, 0, axis)
        starts = np.arange(0, max(plane.shape[axis] - side, 0) + 1, GRID)
        detail = sums.take(starts + side, axis, mode="clip") - sums.take(starts, axis)
    top, left = (GRID * int(index) for index in np.unravel_index(detail.argmax(), detail.shape))
    return slice(top, top + side), slice(left, left + side)
