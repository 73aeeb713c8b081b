"""`patchcodec info`"""

import dataclasses
import io
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import click

from patchcodec.cli.common import check_paths, one_line_errors
from patchcodec.cli.options import inputs_argument, json_option
from patchcodec.errors import PatchcodecError
from patchcodec.files import kinds, pca
from patchcodec.files.atomic import is_stream
from patchcodec.files.messages import cause_in, counted, gaps_in_words, printable
from patchcodec.format.provenance import provenance_of

_CHANNELS = {1: "grey", 2: "grey and alpha", 3: "RGB", 4: "RGB and alpha"}

Facts = dict[str, Any]


@click.command("info")
@inputs_argument()
@json_option
@one_line_errors
def command(inputs: tuple[str, ...], as_json: bool) -> None:
    """Show what .pca files hold, without decoding them.

    An INPUT is a .pca file, a folder of them, or - for standard input. Where there are several, each
    gets one line.
    """
    check_paths(*inputs)
    is_list = len(inputs) > 1 or Path(inputs[0]).is_dir()
    files = faults = 0
    for path in _files(inputs):
        files += 1
        try:
            with _opened(path) as stream:
                facts = {"input": str(path)} | _facts(stream, path)
        except (PatchcodecError, OSError) as error:
            facts = {"input": str(path), "damage": cause_in(path, error)}
        if as_json or "width" in facts:
            for line in [json.dumps(facts)] if as_json else [_line(facts)] if is_list else _lines(facts):
                click.echo(printable(line))
        if facts["damage"]:
            faults += 1
            click.echo(printable(f"Error: {path}: {facts['damage']}"), err=True)
    if not files:
        raise PatchcodecError("found no .pca files")
    if faults:
        sys.exit(1)


def _files(inputs: tuple[str, ...]) -> Iterator[Path]:
    from patchcodec.batch.listing import listing

    for named in inputs:
        if Path(named).is_dir() and named != "-":
            yield from (found.path for found in listing([named]) if found.kind == kinds.PCA or found.error)
        else:
            yield Path(named)


def _opened(path: Path) -> BinaryIO:
    if str(path) == "-":
        return io.BytesIO(sys.stdin.buffer.read())
    return io.BytesIO(path.read_bytes()) if is_stream(path) else path.open("rb")


def _facts(stream: BinaryIO, path: Path) -> Facts:
    from patchcodec.files.metadata import catalogue
    from patchcodec.reader import open_file

    try:
        header, damage = open_file(pca.checked(stream)).info(), None
    except PatchcodecError as error:
        stream = pca.with_trusted_header(stream) or stream
        header, damage = open_file(pca.checked(stream), salvage=True).info(), str(error)
    facts = {field.name: getattr(header, field.name) for field in dataclasses.fields(header)}
    pixels = header.width * header.height
    if series := facts.get("series"):
        facts["series"] = [{"shape": one.shape, "axes": one.axes, "dtype": one.dtype} for one in series]
        pixels = sum(math.prod(one.shape) for one in series)
    provenance = provenance_of(pca.head_of(stream))
    return facts | {
        "metadata": {name: len(value) for name, value in header.metadata.items()},
        "bits_per_pixel": round(8 * header.size / pixels, 4),
        **catalogue.facts(header.metadata),
        "original": provenance and provenance.stem_for(path.stem) + provenance.suffix,
        "damage": damage,
    }


def _coding(facts: Facts) -> str:
    if facts["kept"]:
        return f"lossless, the {facts['kept']} file as it was"
    bound = f", no sample off by more than {facts['max_error']}" if facts["max_error"] else ""
    return "lossless" if facts["lossless"] else f"lossy{bound}"


def _array(series: Facts) -> str:
    return f"{'x'.join(map(str, series['shape']))} ({series['axes']}), {series['dtype']}"


def _line(facts: Facts) -> str:
    is_picture = facts.get("axes", "YX") in ("YX", "YXS")
    size = "x".join(map(str, (facts["width"], facts["height"]) if is_picture else facts["shape"]))
    coding = "damaged" if facts["damage"] else "lossless" if facts["lossless"] else "lossy"
    date, camera = facts["date"] or "", facts["camera"] or ""
    return f"{size:>11} {facts['size']:>10} bytes  {coding:<8}  {date:<19}  {camera:<28}  {facts['input']}"


def _lines(facts: Facts) -> list[str]:
    entries = [f"{name} ({size} bytes)" for name, size in facts["metadata"].items()]
    channels = _CHANNELS.get(facts["channels"]) or counted(facts["channels"], "channel")
    rows = {
        "picture": f"{facts['width']}x{facts['height']}, {channels}, {facts['depth']} bits",
        "stack": "; ".join(map(_array, facts.get("series", ()))) or None,
        "size": f"{facts['size']} bytes, {facts['bits_per_pixel']:.3f} bits per pixel",
        "coding": _coding(facts),
        "original": facts["original"],
        "date": facts["date"],
        "camera": facts["camera"],
        "rating": facts["rating"],
        "keywords": ", ".join(facts["keywords"]) or None,
        "components": facts["components"],
        "model": facts["model"],
        "tiles": None if facts["kept"] else f"{facts['tiles']}, {facts['exact_tiles']} exact",
        "damaged": gaps_in_words(facts["gaps"]) or None,
        "preview": "yes" if facts["has_preview"] else None,
        "metadata": ", ".join(entries) or "none",
        "format": f"version {facts['version']}",
    }
    return [f"{name:<11}{value}" for name, value in rows.items() if value is not None]
