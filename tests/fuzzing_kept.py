"""Damages files of kept sources, with their checksums repaired so that the damage reaches the libraries.

`fuzzing.py` runs these cases among its own.
"""

import io
from pathlib import Path

import patchcodec
from patchcodec.format import kept
from patchcodec.format.chunks import KEPT, read_head, write_head
from patchcodec.format.provenance import provenance_of

FILES = [path.read_bytes() for path in sorted(Path(__file__).with_name("golden").glob("kept/*.pca"))]


def damaged(random, scramble):
    data = FILES[random.integers(len(FILES))]
    head, file, way = read_head(data), kept.File(data), random.random()
    chunks = {kind: bytes(body) for kind, body in head.chunks.items()}
    if way < 0.3:
        kind = random.choice(list(chunks))
        return write_head(chunks | {kind: scramble(chunks[kind], random)}) + data[head.size :]
    if way < 0.45:  # with no repair, for salvage
        return data[: head.size] + scramble(data[head.size :], random)
    parts, number = (
        [part._replace(stored=bytes(part.stored[:])) for part in file.parts],
        random.integers(len(file.parts)),
    )
    parts[number] = parts[number]._replace(stored=scramble(parts[number].stored, random))
    del chunks[KEPT]
    kept.write(file.shape, parts, chunks, out := io.BytesIO())
    return out.getvalue()


def run_case(random, scramble, most_pixels):
    """Returns, or raises a PatchcodecError."""
    data, salvage = damaged(random, scramble), random.random() < 0.5
    fit = 16 if random.random() < 0.2 else None
    pixels = patchcodec.decode(data, threads=1, fit=fit, salvage=salvage, max_pixels=most_pixels)
    header = patchcodec.info(data, salvage=salvage)
    assert fit or pixels.size == header.width * header.height * header.channels
    provenance_of(read_head(data))
