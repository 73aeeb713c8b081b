"""Google's Photo Sphere fields in XMP, with which cameras mark panoramas."""

import re


def is_closed(xmp: bytes) -> bool:
    """Whether the picture goes all the way round, so that its left and right edges join."""

    def value(name: bytes) -> bytes | None:
        found = re.search(rb"""GPano:%b\s*(?:=\s*["']|>)\s*(\w+)""" % name, xmp)
        return found[1] if found else None

    is_whole = value(b"CroppedAreaImageWidthPixels") in (None, value(b"FullPanoWidthPixels"))
    return is_whole and value(b"ProjectionType") in (b"equirectangular", b"cylindrical")
