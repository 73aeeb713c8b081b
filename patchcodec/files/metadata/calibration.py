"""How large a step along each axis is, and what the channels are called, by OME's or ImageJ's description."""

import contextlib
import json
import math
from typing import Any, NamedTuple
from xml.etree import ElementTree

from patchcodec.files.formats.tiff.fields import DESCRIPTION as DESCRIPTION_TAG
from patchcodec.files.metadata import Metadata, exif, resolution
from patchcodec.format.tiff import DESCRIPTION, LOOKS

_OME_STEPS = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}
_MICROMETRES = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}  # the micrometre itself has many spellings
_SECONDS = {"ms": 1e-3, "min": 60, "h": 3600}


class Calibration(NamedTuple):
    steps: dict[str, float]  # by the axis' letter, in micrometres or seconds where the file names its unit
    channels: list[str]


def calibration(metadata: Metadata, place: int) -> Calibration:
    """Of one series. What cannot be understood is left out."""
    text = metadata.get(DESCRIPTION, b"").decode(errors="replace")
    text = text or exif.text(metadata.get("exif", b""), DESCRIPTION_TAG)
    found = Calibration({}, [])
    with contextlib.suppress(ElementTree.ParseError, ValueError, LookupError, TypeError, ZeroDivisionError):
        found = _of_imagej(text, metadata, place) if text.startswith("ImageJ=") else _of_ome(text, place)
    return found._replace(steps={letter: step for letter, step in found.steps.items() if 0 < step < math.inf})


def _of_ome(text: str, place: int) -> Calibration:
    pixels = ElementTree.fromstring(text).findall("{*}Image/{*}Pixels")[place]
    units: dict[str, Any] = _MICROMETRES | _SECONDS
    steps = {
        letter: float(pixels.attrib[name]) * units.get(pixels.get(f"{name}Unit", ""), 1)
        for letter, name in _OME_STEPS.items()
        if name in pixels.attrib
    }
    return Calibration(steps, [channel.get("Name", "") for channel in pixels.iterfind("{*}Channel")])


def _of_imagej(text: str, metadata: Metadata, place: int) -> Calibration:
    """It keeps the pixels' size in TIFF's resolution, and the unit of that in its description."""
    fields = dict(line.partition("=")[::2] for line in text.splitlines())
    unit, steps = _MICROMETRES.get(fields.get("unit", ""), 1), {}
    if LOOKS in metadata:
        stated = json.loads(metadata[LOOKS])[place].get("resolution", ())
        steps = {letter: unit * length / count for letter, (count, length) in zip("XY", stated, strict=False)}
    elif stated := resolution.stated(metadata):
        steps = {"X": unit / float(stated.x), "Y": unit / float(stated.y)}
    if "spacing" in fields:
        steps["Z"] = unit * float(fields["spacing"])
    if "finterval" in fields:
        steps["T"] = float(fields["finterval"]) * _SECONDS.get(fields.get("tunit", "s"), 1)
    return Calibration(steps, [])
