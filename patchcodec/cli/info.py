"""`patchcodec info`"""

import dataclasses
import json
from typing import Any

import click

import patchcodec
from patchcodec.cli.common import one_line_errors
from patchcodec.errors import PatchcodecError
from patchcodec.files.messages import printable

_CHANNELS = {1: "grey", 2: "grey and alpha", 3: "RGB", 4: "RGB and alpha"}


@click.command("info")
@click.argument("file", type=click.Path(readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON.")
@one_line_errors
def command(file: str, as_json: bool) -> None:
    """Show what a .pca file holds, without decoding it."""
    from patchcodec.files.read import read_pca

    try:
        with click.open_file(file, "rb") as stream:
            header = patchcodec.info(read_pca(stream))  # type: ignore[arg-type]
    except PatchcodecError as error:
        raise PatchcodecError(f"{file}: {error}") from error
    facts = {field.name: getattr(header, field.name) for field in dataclasses.fields(header)}
    facts["metadata"] = {name: len(value) for name, value in header.metadata.items()}
    facts["bits_per_pixel"] = round(8 * header.size / (header.width * header.height), 4)
    for line in [json.dumps(facts)] if as_json else _lines(facts):
        click.echo(printable(line))


def _lines(facts: dict[str, Any]) -> list[str]:
    bound = f", no sample off by more than {facts['max_error']}" if facts["max_error"] else ""
    channels = _CHANNELS[facts["channels"]]
    entries = [f"{name} ({size} bytes)" for name, size in facts["metadata"].items()]
    rows = {
        "picture": f"{facts['width']}x{facts['height']}, {channels}, {facts['depth']} bits",
        "size": f"{facts['size']} bytes, {facts['bits_per_pixel']:.3f} bits per pixel",
        "coding": "lossless" if facts["lossless"] else f"lossy{bound}",
        "components": facts["components"],
        "model": facts["model"],
        "tiles": f"{facts['tiles']}, {facts['exact_tiles']} exact",
        "metadata": ", ".join(entries) or "none",
        "format": f"version {facts['version']}",
    }
    return [f"{name:<11}{value}" for name, value in rows.items() if value is not None]
