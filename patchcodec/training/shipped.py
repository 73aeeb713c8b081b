"""Makes the codec's shipped model: python -m patchcodec.training.shipped PHOTOS -o MODEL"""

import logging
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
from PIL import Image

from patchcodec.files.model_file import Model
from patchcodec.threads import one_blas_thread
from patchcodec.training.exercises import draw_exercises
from patchcodec.training.parameters import to_arrays
from patchcodec.training.photos import train_photo_model

HELD_OUT = 12  # every so many photos, by name, are left for choosing the encoder's settings
LARGE = 1000  # a photo with more pixels than this on each side also serves at half its size


def _read_photos(folder: Path) -> list[np.ndarray]:
    paths = sorted(folder.iterdir())
    images = [Image.open(path).convert("RGB") for index, path in enumerate(paths) if index % HELD_OUT]
    return [
        np.asarray(image)
        for image in images + [image.reduce(2) for image in images if min(image.size) > LARGE]
    ]


@click.command(context_settings={"show_default": True})
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, help="Rewritten after every round."
)
@click.option("--rounds", default=36, type=click.IntRange(1), help="Of fitting classes and networks.")
@click.option("--crops", default=1500, help="Encoded in each round.")
@click.option(
    "--filter-steps", default=90_000, help="With 0, the model gets no filters and torch is not needed."
)
@click.option("--filter-crops", default=7000)
@click.option("--filter-batch", default=64)
@click.option("--seed", default=0)
def main(
    folder: Path,
    output: Path,
    rounds: int,
    crops: int,
    filter_steps: int,
    filter_crops: int,
    filter_batch: int,
    seed: int,
) -> None:
    """Train the codec's model on a FOLDER of 8-bit photos of at least 288x288."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("patchcodec").setLevel(logging.INFO)
    photos = _read_photos(folder)
    with one_blas_thread(), ThreadPoolExecutor(1) as beside:
        filters = None
        for done, parameters in enumerate(train_photo_model(photos, rounds, crops, seed), 1):
            arrays = to_arrays(parameters)
            model = Model.from_arrays(arrays, level=1)
            model.save(output)
            # By now the model's errors are of their final kind, so the GPU can start on them.
            if filter_steps and done == math.ceil(rounds / 3):
                from patchcodec.training.filters import train_filters

                exercises = draw_exercises(photos, filter_crops, np.random.default_rng([seed, 1]))
                filters = beside.submit(train_filters, model, exercises, filter_steps, filter_batch, seed)
        Model.from_arrays(arrays | (filters.result() if filters else {})).save(output)


if __name__ == "__main__":
    main()
