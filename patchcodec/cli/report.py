"""`patchcodec report`."""

from pathlib import Path

import click

from patchcodec.cli.common import one_line_errors
from patchcodec.cli.options import PATH, Several
from patchcodec.files.messages import printable


@click.command("report")
@click.argument("image", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write.")
@click.option(
    "-k",
    "--k",
    "--components",
    "ks",
    type=Several(click.IntRange(1, 144)),
    default="60,16,6,3,1",
    show_default=True,
    help="The numbers of components to show pictures for.",
)
@click.option("--force", is_flag=True, help="Write into a folder that holds other files.")
@one_line_errors
def command(image: Path, output: Path, ks: tuple[int, ...], force: bool) -> None:
    """Write a page that shows how PCA compresses IMAGE."""
    from patchcodec.reports.common.page import claim_folder
    from patchcodec.reports.common.samples import read_plain
    from patchcodec.reports.image.page import write_image_page

    if image.resolve().parent == output.resolve():  # one of the report's pictures might have its name
        raise click.UsageError("the output folder must not be the one that holds the image")
    pixels, notes = read_plain(image)
    name = printable(image.name)
    claim_folder(output, f"report {name}", force)
    click.echo(printable(write_image_page(output, name, pixels, notes, ks)), err=True)
