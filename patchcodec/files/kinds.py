"""Telling what a file is from its first bytes."""

import re
from pathlib import Path
from typing import BinaryIO

HEAD_BYTES = 348
RAW = "camera RAW"
PCA = "PCA"
DNG = ".dng"  # the one RAW format that we write
HEADERLESS_RAW = (".raw", ".bay")  # LibRaw knows some by their size; most such files are no pictures at all

_SIGNATURES = {
    PCA: rb"\x89PCA",
    "DICOM": rb".{128}DICM",  # its first bytes are free, and may be those of a TIFF
    # Most RAW files are TIFFs whose first page is a small preview; the TIFF reader knows the rest of them.
    RAW: rb"II\*\0....CR|II(RO|RS|U\0)|MMOR|FUJIFILMCCD-RAW|....ftypcrx |II\x1a\0\0\0HEAPCCDR|\0MRM|FOVb"
    rb"|II\*\0....IIII.waR|MM\0\*....MMMMRaw",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WebP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(....){0,12}avi[fs]",
    "HEIC": rb"....ftyp(....){0,12}he(i[cxms]|v[cx])",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "PNM": rb"P[1-6]\s+[#\d]|P[1-6]#|P7\s+[#A-Z]",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "Photoshop": rb"8BPS\0",
    "OpenEXR (float samples)": rb"v/1\x01",
    "PFM (float samples)": rb"P[Ff]\s+\d",
    "FITS": rb"SIMPLE\s*=",
    "NIfTI": rb".{344}n[+i]1\0|....n[+i]2\0",
    "Zeiss CZI": rb"ZISRAWFILE",
    "Nikon ND2": rb"\xda\xce\xbe\x0a",
}

# The first suffix of a format is the one that we give it.
SUFFIXES = {
    "PNG": (".png", ".apng"),
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "TIFF": (".tif", ".tiff"),
    "WebP": (".webp",),
    "AVIF": (".avif",),
    "HEIC": (".heic", ".heif", ".hif"),
    "JPEG XL": (".jxl",),
    "GIF": (".gif",),
    "BMP": (".bmp",),
    "PNM": (".pnm", ".pgm", ".ppm", ".pbm", ".pam"),
    PCA: (".pca",),
    RAW: (
        *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".kdc"),
        *(".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf"),
        *(".srw", ".x3f"),
    ),
}
WRITABLE = ("PNG", "TIFF", "JPEG", "WebP", "AVIF", "JPEG XL", "PNM")
READABLE = (*WRITABLE, "HEIC", "GIF", "BMP")
_BY_SUFFIX = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes}


def kind_of_bytes(head: bytes) -> str | None:
    """The name of the image format that starts with `head`, whether or not we can read it."""
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


def kind_of_stream(stream: BinaryIO) -> str | None:
    """The same for a stream, which is left at its start."""
    stream.seek(0)
    kind = kind_of_bytes(stream.read(HEAD_BYTES))
    stream.seek(0)
    return kind


def kind_of_suffix(suffix: str) -> str | None:
    return _BY_SUFFIX.get(suffix.lower())


def cannot_write(suffix: str) -> str:
    *others, last = (SUFFIXES[kind][0] for kind in WRITABLE)
    return f"cannot write {suffix} files; use {', '.join(others)} or {last}"


def kind_of_file(path: Path) -> str | None:
    """What a file holds or, failing that, claims to: a damaged photo must be an error and not be skipped."""
    claimed = kind_of_suffix(path.suffix)
    with path.open("rb", buffering=0) as file:
        head = file.read(HEAD_BYTES)
    if head.startswith(b"\0\5\x16\7"):  # the "._photo.jpg" that macOS leaves beside each file on other disks
        return None
    return kind_of_bytes(head) or claimed
