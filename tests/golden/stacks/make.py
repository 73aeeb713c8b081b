"""Adds the golden stacks that are missing: `python tests/golden/stacks/make.py`.

As with the images beside them, neither a file nor its hash is ever rewritten. The scenes are crops of
scikit-image's astronaut (NASA, public domain).
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from codec_samples import photo  # noqa: E402
from sample_files import run  # noqa: E402
from stack_samples import cube, digest, fuzz_originals, measured, small_blocks  # noqa: E402

import patchcodec  # noqa: E402


def from_tiff(compression):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source.ome.tif")
        with tifffile.TiffWriter(source, byteorder=">") as writer:
            for pixels in (measured(cube(5, 12, 16)), cube(2, 9, 9).astype(np.float32)):
                options = {"compression": compression, "resolution": (4, 4), "photometric": "minisblack"}
                writer.write(pixels, metadata={"axes": "ZYX", "PhysicalSizeX": 0.25}, **options)
        run("encode", source, "--psnr", 40)
        return source.with_suffix(".pca").read_bytes()


def tiled():
    with small_blocks(3, 24):
        return patchcodec.encode(measured(cube(4, 26, 27), dtype=np.int16), axes="TYX", quality=30, nodata=-1)


def fuzzed(number):
    return lambda: fuzz_originals()[number]


RECIPES = {
    **{
        name: fuzzed(n)
        for n, name in enumerate(["cube", "bounded", "holes", "doubles", "photons", "bilevel"])
    },
    "tiled": tiled,
    "pages": lambda: patchcodec.encode(np.stack([photo(12, 18), photo(90, 18)[78:]]), axes="IYXS"),
    "wide": lambda: patchcodec.encode((cube(3, 12, 12) * 2**32).astype(np.uint32), axes="ZYX", psnr=30),
    "halves": lambda: patchcodec.encode((cube(3, 12, 12) - 0.3).astype(np.float16), axes="ZYX", psnr=50),
    "longs": lambda: patchcodec.encode(np.arange(-6, 6).reshape(3, 4) * (2**60 + 12345), lossless=True),
    "tiff-shell": lambda: from_tiff(None),
    "tiff-strips": lambda: from_tiff("zlib"),  # release 1.1.0 made tiff-fields.pca from the same source
}

if __name__ == "__main__":
    path = HERE / "hashes.json"
    hashes = json.loads(path.read_text()) if path.exists() else {}
    for name in RECIPES.keys() - hashes.keys():
        (HERE / f"{name}.pca").write_bytes(data := RECIPES[name]())
        arrays = [patchcodec.decode(data, series=n) for n in range(len(patchcodec.info(data).series))]
        hashes[name] = {"file": hashlib.sha256(data).hexdigest(), "series": list(map(digest, arrays))}
    path.write_text(json.dumps(hashes, indent=1, sort_keys=True) + "\n")
