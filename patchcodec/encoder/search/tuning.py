"""What quality, effort and tune mean: the steps of an image, and how hard the encoder looks."""

import math
from typing import NamedTuple

import numpy as np

from patchcodec.encoder.colour import plane_weights
from patchcodec.encoder.search.nodes import Breadth, search_tile, start_search
from patchcodec.encoder.search.repeats import FLAT_VARIANCE, NO_LINKS, link_repeats, uses_of_cells
from patchcodec.format import layout
from patchcodec.format.decoder.patches.packing import pack, start_tile
from patchcodec.format.decoder.patches.tile import MARGIN, Tile
from patchcodec.format.image import Colour, Steps
from patchcodec.format.layout import BLOCK_CELLS, CELL, OCTAVE
from patchcodec.format.model import Model
from patchcodec.kernels.jit import kernel
from patchcodec.kernels.simd import astype, full, load, total


class Tune(NamedTuple):
    """How errors are weighed. Steps are in octaves."""

    tilt: int = 0
    first_step: float = 0.0  # of the first plane in the finest block, against the step that `quality` sets
    chroma_steps: tuple[float, float] = (0.0, 0.0)  # of the other planes, against the first
    masking: float = 0.0  # a block's step grows as this power of the variance within its cells,
    coarse_masking: float = 0.0  # and as this power of that between them
    bit_price: float = 0.35  # in squared steps
    top_boost: float = 0.0  # how much finer the step is at quality 100; it sets in at BOOST_FROM
    headroom: float = 0.0  # how much finer than the others a block may be that is copied often, or is flat
    filter_below: float = 80  # the quality from which the small filter no longer earns its time
    chroma_weight: float | None = None  # of an error in hue against one in brightness; None counts RGB alike
    chroma_rise: float = 0.0  # how much coarser the other planes are at quality 100 than at 50
    calm_variance: float = 20  # in squared levels of 8 bits: below it, a block hides no errors


TUNES = {
    "psnr": Tune(),
    "visual": Tune(
        tilt=18,
        first_step=-1.0,
        chroma_steps=(0.3, -0.55),
        masking=0.13,
        coarse_masking=0.11,
        top_boost=0.8,
        filter_below=55,
        chroma_weight=0.62,
        chroma_rise=0.3,
        calm_variance=50,
    ),
}
# Letters have no texture to hide errors in, and fine detail is all that they are: so there is no tilt.
DRAWN_TUNES = {
    "psnr": Tune(first_step=-1.25, headroom=1.25),
    "visual": Tune(first_step=-1.5, masking=0.16, top_boost=0.45, headroom=1.25),
}
EFFORTS = {
    1: Breadth(
        tries=(1, 1, 1),
        class_margin=0,
        split_margin=0,
        least_last=1.4,
        copy_tries=8,
        plain_energy=15,
        split_doubt=2,
    ),
    2: Breadth(
        tries=(1, 2, 2),
        class_margin=2,
        split_margin=0.7,
        least_last=1.3,
        copy_tries=16,
        plain_energy=6,
        split_doubt=0.7,
    ),
    3: Breadth(
        tries=(2, 2, 2),
        class_margin=3,
        split_margin=1.4,
        least_last=1.25,
        copy_tries=24,
        plain_energy=5,
        split_doubt=0.4,
    ),
    4: Breadth(
        tries=(2, 4, 4),
        class_margin=3.5,
        split_margin=2.2,
        least_last=1.2,
        copy_tries=32,
        plain_energy=3,
        split_doubt=0.3,
    ),
    5: Breadth(tries=(3, 7, 7), class_margin=5, split_margin=3.5, least_last=1.1, copy_tries=48),
    6: Breadth(tries=(4, 10, 10), class_margin=6, split_margin=4.4, least_last=1.05, copy_tries=64),
    7: Breadth(tries=(6, 16, 16), class_margin=7.5, split_margin=5.5, least_last=1.0, copy_tries=96),
    8: Breadth(tries=(10, 32, 32), class_margin=9.5, split_margin=7.5, least_last=0.9, copy_tries=192),
    9: Breadth(tries=(30, 126, 62), class_margin=15, split_margin=14, least_last=0.8, copy_tries=512),
}
COARSEST_STEP, FINEST_STEP = 17.1, 11.8  # at quality 0 and 100, in octaves
BOOST_FROM = 70
NO_FILTER, SMALL_FILTER, LARGE_FILTER = 0, 1, 3
FLAT_BLOCK_STEP = -0.75  # in a drawing, where one error in a flat block spreads to all that follow
SAMPLES_IN_A_LEVEL = layout.PLANE_RANGE // 256


def tune_for(name: str, planes: int, is_drawn: bool = False) -> Tune:
    """Colour's first plane is its brightness times the root of 3; grey gets as fine a step for that."""
    tune = (DRAWN_TUNES if is_drawn else TUNES)[name]
    return tune._replace(first_step=tune.first_step - math.log2(3 / planes) / 2)


def with_channels_alike(tune: Tune) -> Tune:
    """For a target that counts red, green and blue alike, where coarse hue would only cost bytes."""
    return tune._replace(chroma_weight=None, chroma_steps=(0, 0), chroma_rise=0)


def filter_for(quality: float, effort: int, tune_name: str) -> int:
    """The filter of a file whose maker names none. Every reader pays for it, so it must save or hide much."""
    if effort == max(EFFORTS):
        return LARGE_FILTER
    return SMALL_FILTER if quality < TUNES[tune_name].filter_below else NO_FILTER


def quality_for(step: float) -> float:
    """The quality that sets this step, in plane samples."""
    return 100 * (math.log2(step) + 8 - COARSEST_STEP) / (FINEST_STEP - COARSEST_STEP)


def finest_quality(tune: Tune) -> float:
    return quality_for(2 ** (layout.MIN_STEP / OCTAVE - 8 - tune.first_step + tune.top_boost))


def first_step(quality: float, tune: Tune) -> float:
    """Of the first plane, in octaves."""
    boost = tune.top_boost * min(max((quality - BOOST_FROM) / (100 - BOOST_FROM), 0), 1) ** 2
    return COARSEST_STEP + (FINEST_STEP - COARSEST_STEP) * quality / 100 + tune.first_step - boost


def steps_for(quality: float, tune: Tune, colour: Colour) -> Steps:
    weights = plane_weights(colour, tune.chroma_weight)
    others = np.array(tune.chroma_steps) + tune.chroma_rise * (min(max(quality, 0), 100) - 50) / 50
    octaves = first_step(quality, tune) + np.array([0, *others])[: len(weights)] - np.log2(weights)
    steps = np.clip(np.rint(octaves * OCTAVE), layout.MIN_STEP, layout.MAX_STEP).astype(int)
    return Steps(tuple(steps.tolist()), tune.tilt, tune.masking > 0 or tune.headroom > 0)


@kernel
def _cell_moments(plane: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
    for row in range(variances.shape[0]):
        for column in range(variances.shape[1]):
            sums = squares = full(CELL, 0, np.float32)
            origin = plane[MARGIN + row * CELL, MARGIN + column * CELL]  # keeps a flat cell's variance exact
            for y in range(MARGIN + row * CELL, MARGIN + (row + 1) * CELL):
                samples = astype(
                    load(plane, y * plane.shape[1] + MARGIN + column * CELL, CELL) - origin, np.float32
                )
                sums, squares = sums + samples, squares + samples * samples
            means[row, column] = origin + total(sums) / CELL**2
            variances[row, column] = total(squares) / CELL**2 - (total(sums) / CELL**2) ** 2


def _by_block(cells: np.ndarray) -> np.ndarray:
    rows, columns = (length // BLOCK_CELLS for length in cells.shape)
    return cells.reshape(rows, BLOCK_CELLS, columns, BLOCK_CELLS).sum(1).sum(2)


def _reuse_steps(variances: np.ndarray, links: np.ndarray) -> np.ndarray:
    """An error that is seen n times weighs n times as much, so its step is finer by the root of n."""
    detailed = variances >= FLAT_VARIANCE
    uses = detailed if links is NO_LINKS else uses_of_cells(links) * detailed
    mean_uses = (_by_block(uses) + 1) / (_by_block(uses > 0) + 1)
    return np.where(_by_block(detailed), -np.log2(mean_uses) / 2, FLAT_BLOCK_STEP)


def _blurred(blocks: np.ndarray) -> np.ndarray:
    for _ in range(2):
        padded = np.concatenate([blocks[:1], blocks, blocks[-1:]])
        blocks = (padded[:-2] + 4 * blocks + padded[2:]).T / 6
    return blocks


def _block_steps(means: np.ndarray, variances: np.ndarray, links: np.ndarray, tune: Tune) -> np.ndarray:
    """Busy blocks hide errors. Averaging logarithms keeps one edge from making a calm block look busy."""
    calm = tune.calm_variance * SAMPLES_IN_A_LEVEL**2
    octaves = tune.masking * _by_block(np.log2(1 + np.maximum(variances, 0) / calm)) / BLOCK_CELLS**2
    if tune.coarse_masking:
        between = _by_block(np.square(means)) / BLOCK_CELLS**2 - np.square(_by_block(means) / BLOCK_CELLS**2)
        # Masking reaches past a block's edge, and steps that change slowly take fewer bits.
        octaves = _blurred(octaves + tune.coarse_masking * np.log2(1 + between / calm))
    if tune.headroom:
        octaves += tune.headroom + _reuse_steps(variances, links)
    return np.clip(np.rint(octaves * OCTAVE / layout.BLOCK_STEP_UNIT), 0, layout.BLOCK_STEP_CHOICES - 1)


def choose_patches(
    model: Model, source: np.ndarray, shape: tuple[int, int], steps: Steps, tune: Tune, breadth: Breadth
) -> Tile:
    """Search the planes `source` of a tile of this height and width."""
    tile = start_tile(pack(model, True), steps, *shape, stream=None)
    means, variances = np.empty((2, *((side - 2 * MARGIN) // CELL for side in source.shape[1:])), np.float32)
    _cell_moments(source[0], means, variances)
    links = link_repeats(source[0], variances) if breadth.copy_tries else NO_LINKS
    tile.work["has_copies"] = links is not NO_LINKS
    if steps.vary:
        chosen = _block_steps(means, variances, links, tune)
        tile.work["block_steps"][: chosen.shape[0], : chosen.shape[1]] = chosen
    search_tile(tile, start_search(model, source, breadth, tune.bit_price, links))
    return tile
