"""The Metadata Working Group's regions in XMP, with which photo managers mark faces."""

import re

_REGIONS = re.compile(rb"<mwg-rs:Regions\b.*?(?:</mwg-rs:Regions>|\Z)", re.DOTALL)
_MICROSOFT_REGIONS = re.compile(rb"<MP:RegionInfo\b.*?</MP:RegionInfo>", re.DOTALL)
_AXIS = re.compile(rb"\b(st(?:Area|Dim):)([xywh])\b")
_OTHER_AXIS = bytes.maketrans(b"xywh", b"yxhw")
_CENTRE = rb"""(stArea:%b\s*(?:=\s*["']|>)\s*)(\d*\.?\d+(?:[eE]-?\d+)?)"""  # as a share of the side


def without_regions(xmp: bytes) -> bytes:
    """Also without Microsoft's, which are shares of the whole picture too."""
    return _MICROSOFT_REGIONS.sub(b"", _REGIONS.sub(b"", xmp))


def turned(xmp: bytes, transpose: bool, reverse_rows: bool, reverse_columns: bool) -> bytes:
    def turn(found: re.Match[bytes]) -> bytes:
        text = found[0]
        if transpose:
            text = _AXIS.sub(lambda name: name[1] + name[2].translate(_OTHER_AXIS), text)
        for axis in [b"y"] * reverse_rows + [b"x"] * reverse_columns:
            text = re.sub(_CENTRE % axis, lambda centre: centre[1] + b"%.6f" % (1 - float(centre[2])), text)
        return text

    return _REGIONS.sub(turn, xmp)
