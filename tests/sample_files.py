"""Small image files for the tests of reading, writing and the commands, made by other libraries."""

import functools
import io
import itertools
import json
import os
import struct
import types
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image, ImageOps
from skimage import data as skimage_data

from patchcodec.batch.manifest import NAME
from patchcodec.cli import main
from patchcodec.files.model_file import Model
from patchcodec.files.read import read_stream
from patchcodec.format.model import default_model

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX's links, modes, pipes or signals")

SECRET = "Secret Street 7"
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" dc:source="Secret Street 7"/>'
    b"</rdf:RDF></x:xmpmeta>"
)
IPTC = b"\x1c\x02\x00\x00\x02\x00\x04\x1c\x02\x78\x00\x0fSecret Street 7\0"
WIDE_PROFILE = bytes(imagecodecs.cms_profile("adobergb"))
_ASTRONAUT = skimage_data.astronaut()


def photo(height=24, width=36, channels=3, dtype=np.uint8, seed=0):
    top, left = 60 + 7 * seed % 200, 150 + 11 * seed % 200
    crop = np.dstack([_ASTRONAUT, _ASTRONAUT[::-1, :, 0]])[top : top + height, left : left + width, :channels]
    if dtype == np.uint16:
        crop = crop * np.uint16(256) + np.random.default_rng(seed).integers(0, 256, crop.shape, np.uint16)
    return (crop[..., 0] if channels == 1 else crop).copy()


def saved(image, kind, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def png_chunk(name, content):
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


def png_with(pixels, *chunks):
    plain = bytes(imagecodecs.png_encode(pixels))
    return plain[:33] + b"".join(png_chunk(*chunk) for chunk in chunks) + plain[33:]


def segment(marker, payload):
    return bytes([0xFF, marker]) + struct.pack(">H", len(payload) + 2) + payload


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif.update({274: orientation, 271: "Maker", 315: SECRET})
    exif[34665] = {36867: "2020:01:02 03:04:05", 37500: b"maker note of 26 bytes ...", 40962: 36, 40963: 24}
    exif[34853] = {1: "N", 2: (52.0, 31.0, 12.5)}
    return exif


def described(rating, keywords):
    """XMP as a catalogue program writes it."""
    items = "".join(f"<rdf:li>{word}</rdf:li>" for word in keywords)
    return XMP.replace(
        b'dc:source="Secret Street 7"/>',
        f'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="{rating}">'
        f"<dc:subject><rdf:Bag>{items}</rdf:Bag></dc:subject></rdf:Description>".encode(),
    )


def exif_with_thumbnail(thumbnail):
    """Little-endian EXIF: a directory with the make, then one that describes `thumbnail`."""
    first = struct.pack("<HHHI4sI", 1, 271, 2, 4, b"Cam\0", 26)
    second = struct.pack("<HHHIIHHIII", 2, 513, 4, 1, 56, 514, 4, 1, len(thumbnail), 0)
    return b"Exif\0\0II*\0\x08\0\0\0" + first + second + thumbnail


def cmyk_profile():
    """A press whose cyan ink prints red, so that a conversion that ignores it cannot pass."""
    corners = b"".join(
        bytes([20 if k else 130 if c else 255, 128 + 70 * (c and not k), 128 + 50 * (c and not k)])
        for c, _, _, k in itertools.product((0, 1), repeat=4)
    )
    ramp, identity = bytes(range(256)), struct.pack(">9i", *(65536 * np.eye(3, dtype=int).ravel()))
    table = b"mft1" + bytes(4) + bytes([4, 3, 2, 0]) + identity + ramp * 4 + corners + ramp * 3
    header = struct.pack(">I4xI4s4s4s12x4s", 144 + len(table), 0x02100000, b"prtr", b"CMYK", b"Lab ", b"acsp")
    white = struct.pack(">3i", 63190, 65536, 54061)
    tags = struct.pack(">I4sII", 1, b"A2B0", 144, len(table))
    return (header.ljust(68, b"\0") + white).ljust(128, b"\0") + tags + table


def read(data, suffix=""):
    return read_stream(io.BytesIO(data), lambda width, height: None, suffix)


def opened(data):
    return Image.open(io.BytesIO(data))


def displayed(data, mode="RGB"):
    """What a viewer that obeys the orientation tag shows."""
    return np.asarray(ImageOps.exif_transpose(opened(data)).convert(mode))


def distance(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b).mean()


def run(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    separator = json.dumps(os.sep)[1:-1] if "--json" in arguments else os.sep
    return types.SimpleNamespace(  # with / in every path, on any system
        stdout_bytes=result.stdout_bytes,
        stdout=result.stdout.replace(separator, "/"),
        stderr=result.stderr.replace(os.sep, "/"),
        output=result.output.replace(os.sep, "/"),
    )


def put(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def tree(top):
    files = (path for path in Path(top).rglob("*") if path.is_file() and path.name != NAME)
    return {path.relative_to(top).as_posix(): path.read_bytes() for path in files}


def verified(*arguments, status=0):
    """The statuses by file, and the last line."""
    result = run("verify", *(arguments or ("archive", "--against", "photos")), "--json", status=status)
    answer = result.stderr.splitlines()[-1]
    assert answer.startswith("No: " if status else "Yes: ")
    return {
        record["input"]: record["status"] for record in map(json.loads, result.stdout.splitlines())
    }, answer


@functools.cache
def collection_model():
    """The shipped model with one weight changed, which makes it another."""
    base = default_model()
    arrays = base.arrays | base.search_arrays
    changed = arrays["12.basis"].copy()
    changed.flat[0] ^= 1
    return Model.from_arrays(arrays | {"12.basis": changed}, base, level=1)
