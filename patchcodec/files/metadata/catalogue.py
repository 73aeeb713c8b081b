"""What people look for a photo by: its date, camera, rating and keywords."""

import contextlib
import math
import struct
from typing import Any
from xml.etree import ElementTree

from patchcodec.files.metadata import Metadata, exif
from patchcodec.files.metadata.directory import Directories, find

_RATING, _WINDOWS_KEYWORDS = 18246, 40094  # of EXIF
_XMP_RATING = "{http://ns.adobe.com/xap/1.0/}Rating"
_XMP_KEYWORDS = (
    ".//{http://purl.org/dc/elements/1.1/}subject//{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
)
_IPTC_RECORD = struct.Struct(">B2sH")
_IPTC_MARK, _IPTC_KEYWORD = 0x1C, bytes([2, 25])


def facts(metadata: Metadata) -> dict[str, Any]:
    """XMP goes before the older blocks, which programs often leave as they were."""
    block, xmp = metadata.get("exif", b""), _parsed(metadata.get("xmp", b""))
    fields = Directories(block)
    keywords = [item.text or "" for item in xmp.iterfind(_XMP_KEYWORDS)]
    keywords = keywords or _iptc_keywords(metadata.get("iptc", b""))
    if not keywords and (windows := find(fields.fields, _WINDOWS_KEYWORDS)):
        keywords = windows.value.decode("utf-16-le", "replace").rstrip("\0").split(";")
    rating = _xmp_rating(xmp)
    return {
        "date": exif.date(block) or None,
        "camera": exif.camera(block) or None,
        "rating": fields.integer(_RATING) if rating is None else rating,
        "keywords": list(dict.fromkeys(filter(None, map(str.strip, keywords)))),
    }


def _parsed(xmp: bytes) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(xmp.rstrip(b"\0"))
    except (ElementTree.ParseError, ValueError, LookupError):
        return ElementTree.Element("empty")


def _xmp_rating(xmp: ElementTree.Element) -> int | None:
    """From 0 to 5 stars, or -1 for a rejected photo. It may be an element or an attribute."""
    for element in xmp.iter():
        stated = element.text if element.tag == _XMP_RATING else element.get(_XMP_RATING)
        with contextlib.suppress(ValueError, OverflowError):
            return math.floor(float(stated or ""))
    return None


def _iptc_keywords(block: bytes) -> list[str]:
    keywords, at = [], 0
    while at + _IPTC_RECORD.size <= len(block) and block[at] == _IPTC_MARK:
        _, kind, size = _IPTC_RECORD.unpack_from(block, at)
        at += _IPTC_RECORD.size + size
        if kind == _IPTC_KEYWORD:
            try:
                keywords.append(block[at - size : at].decode())
            except UnicodeDecodeError:  # many files do not state their character set
                keywords.append(block[at - size : at].decode("cp1252", "replace"))
    return keywords
