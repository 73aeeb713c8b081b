"""Adds the golden files of kept sources that are missing: `python tests/golden/kept/make.py`.

Neither a file nor its hashes is ever rewritten. The picture is a crop of scikit-image's astronaut (NASA,
public domain).
"""

import hashlib
import io
import json
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageOps
from skimage import data

import patchcodec
from patchcodec.batch.recipes.common import file_fingerprint
from patchcodec.files import kept
from patchcodec.files.dataset import read_dataset
from patchcodec.files.read import read_stream
from patchcodec.format import kept as container
from patchcodec.format.image import PREVIEW
from patchcodec.format.provenance import Provenance

HERE = Path(__file__).parent
HASHES = HERE / "hashes.json"


def digest(content):
    """The SHA-256 of bytes, or of an array's little-endian samples."""
    if isinstance(content, np.ndarray):
        content = content.astype(content.dtype.newbyteorder("<")).tobytes()
    return hashlib.sha256(content).hexdigest()


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def sources():
    """By name: the bytes."""
    face = Image.fromarray(data.astronaut()[70:166, 170:290])
    exif = Image.Exif()
    exif.update({274: 6, 271: "Maker", 270: "a golden file " * 9})
    plain = saved(face, "JPEG", quality=90)
    scan = plain.index(b"\xff\xda")
    pages = [face.rotate(angle).crop((30, 30, 70, 60)).convert("1") for angle in (0, 90, 180)]
    return {
        "turned.JPG": saved(face, "JPEG", quality=90, exif=exif, comment="golden") + b"a trailer " * 20,
        "progressive.jpeg": saved(ImageOps.grayscale(face), "JPEG", quality=98, progressive=True),
        "late-comment.jpg": plain[:scan] + b"\xff\xfe\0\6late" + plain[scan:],
        "ink.jpg": saved(face.crop((0, 0, 32, 24)).convert("CMYK"), "JPEG"),
        "alpha.webp": saved(face.convert("RGBA").rotate(9), "WEBP", quality=40),
        "small.avif": saved(face, "AVIF", quality=40),
        "deep.png": bytes(imagecodecs.png_encode(np.asarray(face)[:9, :11, :2] * np.uint16(257))),
        "preview.jpg": plain,
        "pages.tif": saved(pages[0], "TIFF", compression="group4", save_all=True, append_images=pages[1:]),
        "heights.tif": saved(pages[0].convert("F"), "TIFF", compression="tiff_adobe_deflate"),
    }


def main():
    hashes = json.loads(HASHES.read_text()) if HASHES.exists() else {}
    for name, source in sources().items():
        if (path := HERE / f"{name}.pca").exists() or path.name in hashes:
            continue
        if (suffix := Path(name).suffix) == ".tif":
            pixels = tifffile.imread(io.BytesIO(source))
        else:
            pixels = read_stream(io.BytesIO(source), lambda *_: None).pixels
        chunks = Provenance(suffix, suffix, b"", file_fingerprint(io.BytesIO(source))).chunks()
        if name.startswith("preview"):
            chunks[PREVIEW] = patchcodec.encode(pixels[::4, ::4], 30)
        shape = kept.shape_of(read_dataset(io.BytesIO(source), lambda *_: None, None))
        parts = kept.jpeg_parts(source, 1) if source.startswith(container.JPEG_START) else []
        with path.open("wb") as out:
            container.write(shape, parts or [container.plain(source)], chunks, out)
        hashes[path.name] = {"source": digest(source), "shape": shape, "pixels": digest(pixels)}
        HASHES.write_text(json.dumps(hashes, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
