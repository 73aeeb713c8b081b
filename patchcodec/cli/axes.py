"""`patchcodec axes`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from patchcodec.cli.common import check_free, going_on, one_line_errors
from patchcodec.cli.options import PATH, force_option, inputs_argument
from patchcodec.errors import PatchcodecError
from patchcodec.files.atomic import write_atomic
from patchcodec.files.messages import printable

if TYPE_CHECKING:
    import numpy as np

COLUMNS = ("file", "object", "area", "x", "y", "major", "minor", "angle", "round")


@click.command("axes")
@inputs_argument(kind=PATH)
@click.option(
    "-o", "--output", type=PATH, help="Write a .csv table, or draw the axes into this picture or folder."
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list with an entry for each object.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV with a row for each object.")
@click.option(
    "--labels/--no-labels",
    default=None,
    help="Whether each value above zero is one object, with that number.  [default: if it looks so]",
)
@click.option("--background", type=click.Choice(["auto", "dark", "light"]), default="auto", show_default=True)
@click.option(
    "--threshold", type=click.FloatRange(min=0), help="Objects differ from the background by more than this."
)
@click.option("--min-area", type=click.IntRange(min=1), default=1, help="Leave out objects of fewer pixels.")
@force_option
@one_line_errors
def command(
    inputs: tuple[Path, ...],
    output: Path | None,
    as_json: bool,
    as_csv: bool,
    min_area: int,
    force: bool,
    **finding: Any,
) -> None:
    """Centroid, axes and angle of each object in masks or label images, or in folders of them.

    The angle is in degrees, anticlockwise from the horizontal.
    """
    from patchcodec.pca.shapes import measure_shapes
    from patchcodec.reports.common.page import to_csv
    from patchcodec.reports.common.samples import named_images, read_pixels

    if as_json and as_csv:
        raise click.UsageError("give only one of --json and --csv")
    several = len(inputs) > 1 or inputs[0].is_dir()
    table = output if output and output.suffix.lower() == ".csv" else None
    masks = named_images(inputs, outside=output) if several else {printable(inputs[0].name): inputs[0]}
    drawings = {name: output / f"{name}.png" if several else output for name in masks if output and not table}
    check_free(force, table, *drawings.values())
    rows, failed = [], list[Path]()
    for name, path in masks.items():
        with going_on(path, failed):
            mask = read_pixels(path)
            found = measure_shapes(_objects(path, mask, **finding))
            shapes = [shape for shape in found if shape.area >= min_area]
            if drawings:
                from patchcodec.reports.drawings import draw_axes, picture_kind

                drawn = draw_axes(mask, shapes, picture_kind(drawings[name].suffix))
                write_atomic(drawings[name], drawn, overwrite=force)
            if not shapes:
                _remark(path, "no objects")
            for facts in map(asdict, shapes):
                number, is_round = facts.pop("number"), facts["angle"] is None
                rows.append({"file": name, "object": number, **facts, "round": is_round})
    if table:
        write_atomic(table, to_csv(rows, COLUMNS), overwrite=force)
    if as_json:
        click.echo(json.dumps(rows))
    elif not table:
        click.echo(
            to_csv(rows, COLUMNS) if as_csv else "".join(_line(row, several) for row in rows), nl=False
        )
    if failed:
        raise SystemExit(1)


def _objects(
    path: Path, mask: "np.ndarray", labels: bool | None, background: str, threshold: float | None
) -> "np.ndarray":
    """The number of each pixel's object."""
    import numpy as np

    from patchcodec.pca.shapes import find_objects, own_numbers
    from patchcodec.reports.common.samples import mask_values

    values = None if labels is False else mask_values(path, mask)
    if labels:
        if values is None or (values % 1).any():
            raise PatchcodecError(f"{path}: --labels needs whole numbers, in grey or from a palette")
        return values
    regions, cut = find_objects(mask, background, threshold)
    if cut is not None and threshold is None:
        _remark(path, f"the edges are soft: objects are what differs from the background by over {cut:.4g}")
    if cut is not None or values is None or values.shape != regions.shape:
        return regions
    objects = own_numbers(values, regions)
    if objects is not regions and np.count_nonzero(np.unique(objects)) < regions.max():
        _remark(path, "a label that is in several pieces counts as one object; --no-labels parts them")
    return objects


def _remark(path: Path, text: str) -> None:
    click.echo(printable(f"{path}: {text}"), err=True)


def _line(row: dict[str, Any], with_file: bool) -> str:
    angle = "too round to have a major axis" if row["round"] else f"angle {row['angle']:.1f}"
    sizes = "area {area}, centroid x {x:.2f} y {y:.2f}, major {major:.2f}, minor {minor:.2f}".format(**row)
    place = f"{row['file']}: " if with_file else ""
    return f"{place}object {row['object']}: {sizes}, {angle}\n"
