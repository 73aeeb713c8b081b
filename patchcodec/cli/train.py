"""`patchcodec train`"""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from patchcodec.cli.common import going_on, one_line_errors
from patchcodec.cli.options import force_option, inputs_argument, threads_option
from patchcodec.errors import PatchcodecError

if TYPE_CHECKING:
    import numpy as np

# Reading stops at either of these: only a sample is learnt from anyway.
MOST_FILES = 5000
MOST_SAMPLES = 2_000_000_000


def _read_some(paths: list[Path], failed: list[Path]) -> Iterator["np.ndarray"]:
    from patchcodec.files.read import read_image
    from patchcodec.planes import checked_picture

    samples = 0
    for path in paths[:MOST_FILES]:
        with going_on(path, failed):
            yield (pixels := checked_picture(read_image(path).pixels))
            samples += pixels.size
        if samples > MOST_SAMPLES:
            return


@click.command("train")
@inputs_argument()
@click.option(
    "-o",
    "--output",
    metavar="MODEL",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The model file to write.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the random choices.")
@threads_option
@force_option
@click.option("--quiet", is_flag=True, help="Show no progress.")
@one_line_errors
def command(
    inputs: tuple[str, ...], output: Path, seed: int, threads: int | None, force: bool, quiet: bool
) -> None:
    """Adapt the default model to a collection of images.

    An INPUT is an image or a folder of them. One image in five is held aside, to measure the saving.
    Use the model with `encode --model`.
    """
    from tqdm import tqdm

    from patchcodec.files.atomic import write_atomic
    from patchcodec.files.find import find_images
    from patchcodec.training.collection import STEPS, adapt

    paths, failed = find_images(inputs), list[Path]()
    if output.exists() and any(output.samefile(path) for path in paths):
        raise PatchcodecError(f"{output} is one of the inputs")
    if output.exists() and not force:
        raise PatchcodecError(f"{output} exists: images may need it. Give --force to overwrite it")
    random.Random(seed).shuffle(paths)
    with tqdm(total=STEPS, desc="training", unit="step", leave=False, disable=quiet or None) as bar:
        training = adapt(_read_some(paths, failed), seed, threads, lambda done, _: bar.update(done - bar.n))
    write_atomic(output, training.model.to_bytes(), overwrite=force)
    click.echo(training.describe(len(paths) - len(failed)), err=True)
    if failed:
        raise SystemExit(1)
