"""Chooses each tile's layers, for a quality or for an error bound."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from patchcodec.analysis.sampling import middle_of
from patchcodec.defaults import DEFAULT_EFFORT
from patchcodec.encoder.colour import measure_colour, to_planes
from patchcodec.encoder.rate_control import QUALITY_PER_OCTAVE
from patchcodec.encoder.scales import Scale
from patchcodec.encoder.search.tuning import (
    EFFORTS,
    TUNES,
    Tune,
    choose_patches,
    filter_for,
    finest_quality,
    quality_for,
    steps_for,
    tune_for,
    with_channels_alike,
)
from patchcodec.encoder.search.writing import write_layer
from patchcodec.encoder.source import Draft, Source
from patchcodec.encoder.tile_source import CodedTile, TileSource
from patchcodec.format.decoder.colour import to_pixels
from patchcodec.format.decoder.patches.layer import as_decoded
from patchcodec.format.decoder.patches.tile import Tile
from patchcodec.format.image import Header, Layers, Patches
from patchcodec.format.layout import OCTAVE, PLANE_RANGE
from patchcodec.format.model import Model, default_model
from patchcodec.format.shapes import filter_layers

# Qualities past the finest that patches can give add a correction. This is its step to begin with, in steps
# of the patches: it then corrects only outliers.
FIRST_CORRECTION = 16
BOUNDED_STEPS = (0.44, 1.3)  # that patches try under an error bound, as shares of the correction's
_LOOSE = 1 / 24  # of the range: only under so coarse a correction can the coarser patches win
_TEXTBOOK_OUTLIER = 4  # nominal ranges
KEPT_TILES = 32  # up to so many keep their planes until their errors have been measured
_TRIAL_SIZES, _TRIAL_EFFORT = {8: 192, 16: 120}, 3  # by depth; deep samples are slow to store
HEADER_OF_PATCHES = 32  # bytes, about


class _Plan(NamedTuple):
    """How the patches of one file are coded."""

    model: Model
    patches: Patches
    tune: Tune


class Encoder:
    """Codes one image, at several qualities if need be."""

    def __init__(self, source: Source, scale: Scale | None = None, tune_name: str | None = None) -> None:
        self.source, self.header, self.options = source, source.header, source.options
        # The textbook codec has one step for everything.
        self.tune_name = "psnr" if self.options.components else tune_name or self.options.tune
        self.tune = tune_for(self.tune_name, self.header.colours, source.is_drawn)
        if self.options.psnr is not None:
            self.tune = with_channels_alike(self.tune)
        self.colour = measure_colour(
            source.colour, scale, source.masks.hidden, source.is_drawn, self.tune.chroma_weight
        )
        self.breadth, self.textbook = EFFORTS[self.options.effort], None
        if self.options.components:
            from patchcodec.encoder.textbook import Textbook  # it brings SciPy

            self.textbook = Textbook(source.colour, self.colour, self.options.components, self.options.basis)

    def _plan(self, quality: float, tune: Tune, filter_choice: int) -> _Plan:
        steps = steps_for(min(quality, finest_quality(tune)), tune, self.colour)
        model = self.textbook.model(steps) if self.textbook else self.options.model or default_model()
        if filter_choice and (self.textbook or not filter_layers(model.arrays, filter_choice)):
            filter_choice = 0
        return _Plan(model, Patches(model.id, self.colour, steps, filter_choice), tune)

    def _header_for(self, plan: _Plan) -> Header:
        carries = self.textbook or (self.options.embed_model and self.options.model)
        carried = plan.model.to_bytes(decoder_only=True) if carries else b""
        components = len(self.textbook.basis) if self.textbook else None
        return dataclasses.replace(self.header, patches=plan.patches, model=carried, components=components)

    def _search(self, plan: _Plan, picture: np.ndarray) -> tuple[Tile, np.ndarray]:
        """The patches for a tile's picture, and the planes that they stand for."""
        planes = to_planes(picture, self.colour)
        shape = picture.shape[0], picture.shape[1]
        return choose_patches(plan.model, planes, shape, plan.patches.steps, plan.tune, self.breadth), planes

    def _pixels(self, searched: Tile, picture: np.ndarray) -> np.ndarray:
        return to_pixels(searched.planes, self.colour, picture.shape[0], picture.shape[1], self.header.depth)

    def _base(self, plan: _Plan, picture: np.ndarray) -> tuple[bytes, np.ndarray]:
        """Patches to correct, and their pixels. With its filter off, a tile does not need its neighbours."""
        searched, _ = self._search(plan, picture)
        return write_layer(plan.model, plan.patches, searched, None), self._pixels(searched, picture)

    def _patches_alone(self, plan: _Plan, tile: TileSource) -> CodedTile:
        searched, planes = self._search(plan, tile.picture())
        layers = Layers(write_layer(plan.model, plan.patches, searched, planes), mask=tile.mask)
        if not self.options.measure:
            return CodedTile(layers)
        if len(self.source.tiles) <= (KEPT_TILES if plan.patches.filter else 1):
            return CodedTile(layers, planes=as_decoded(searched))
        errors = None if plan.patches.filter else tile.errors(self._pixels(searched, tile.colour))
        return CodedTile(layers, errors)

    def _refined(self, plan: _Plan, refinement: float, tile: TileSource) -> CodedTile:
        """Patches, and a correction that is finer by `refinement` octaves than one of outliers alone."""
        layer, base = self._base(plan, tile.picture())
        top = 2**self.header.depth - 1
        patch_step = 2 ** (max(plan.patches.steps.planes) / OCTAVE - 8) * self._widest_span() / PLANE_RANGE
        # The textbook codec's errors may be large by design.
        outlier = _TEXTBOOK_OUTLIER * self._widest_span() if self.textbook else FIRST_CORRECTION * patch_step
        coarsest = min(max(outlier, 2), top)
        step, surplus = divmod(max(coarsest / 2**refinement, 1), 1)
        # Steps are whole. So that sizes have no gaps, a fraction leaves the last rows with outliers only.
        aim, rows = tile.colour.copy(), np.s_[round(len(base) * max(1 - 4 * surplus / step, 0)) :]
        aim[rows] = np.where(np.abs(aim[rows].astype(int) - base[rows]) > coarsest / 2, aim[rows], base[rows])
        return tile.with_correction(layer, base, int(step), aim)

    def _widest_span(self) -> int:
        """In samples."""
        return self.source.values.widest if self.colour.curves else max(self.colour.spans)

    def _lossy_tile(self, plan: _Plan, refinement: float, tile: TileSource) -> CodedTile:
        coded = self._refined(plan, refinement, tile) if refinement else self._patches_alone(plan, tile)
        if (self.textbook or (self.options.step and self.header.depth > 8)) and not refinement:
            return coded
        return tile.or_exact(coded, HEADER_OF_PATCHES // len(self.source.tiles))

    def at_quality(self, quality: float, filter_choice: int | None = None) -> Draft:
        """Qualities go on below 0 and above 100, all the way to exact."""
        if self.options.filter is not None:
            filter_choice = self.options.filter
        elif filter_choice is None:
            filter_choice = filter_for(quality, self.options.effort, self.tune_name)
        plan = self._plan(quality, self.tune, filter_choice)
        refinement = max(quality - finest_quality(self.tune), 0) / QUALITY_PER_OCTAVE
        return self.source.draft(
            self._header_for(plan), functools.partial(self._lossy_tile, plan, refinement)
        )

    def at_step(self, step: float) -> Draft:
        """The step is in plane samples. At the fine steps that this is for, a filter gains nothing."""
        # The step promises an error. Low efforts may try fewer classes, but must not drop more detail.
        usual = EFFORTS[max(self.options.effort, DEFAULT_EFFORT)]
        self.breadth = usual._replace(tries=self.breadth.tries, class_margin=self.breadth.class_margin)
        return self.at_quality(quality_for(step / 2**self.tune.first_step), 0)

    def _bounded(self, plan: _Plan | None, step: int, tile: TileSource) -> CodedTile:
        picture = tile.picture()
        layer, base = self._base(plan, picture) if plan else (b"", None)
        return tile.with_correction(layer, base, step, picture)

    def _best_plan(self, step: int) -> _Plan | None:
        """How fine the patches under a correction should be, if any, varies: try a few on a piece."""
        busiest = max(self.source.tiles, key=lambda tile: tile.rough_size)
        piece = busiest.cut(middle_of(busiest.colour.shape, _TRIAL_SIZES[self.header.depth]))
        if self.header.depth > 8:
            piece.effort = min(piece.effort, _TRIAL_EFFORT)
        is_loose = step > _LOOSE * (self.source.values.widest if self.header.depth > 8 else 256)
        in_planes = step * PLANE_RANGE / max(self.colour.spans)
        qualities = [quality_for(share * in_planes) for share in BOUNDED_STEPS[: 1 + is_loose]]
        plans = [self._plan(quality, TUNES["psnr"], 0) for quality in qualities]
        return min(
            plans if self.textbook else [None, *plans],
            key=lambda plan: self._bounded(plan, step, piece).layers.size,
        )

    def within(self, max_error: int) -> Draft:
        step = 2 * min(max_error, 2 ** (self.header.depth - 1) - 1) + 1
        if self.header.depth > 8:  # the correction then takes much of the bytes, whatever the patches
            self.breadth = EFFORTS[max(self.options.effort - 1, 1)]
        plan = self._best_plan(step)

        def code(tile: TileSource) -> CodedTile:
            coded = self._bounded(plan, step, tile)
            if coded.errors and coded.errors.worst > max_error:  # a sample had to move off the no-data value
                coded = self._bounded(plan, step - 2, tile)
            if plan and not self.textbook and tile.rough_size < 2 * coded.layers.size:
                plain = self._bounded(None, coded.layers.stored_step, tile)
                if plain.errors and plain.errors.worst <= max_error and plain.layers.size < coded.layers.size:
                    coded = plain
            return tile.or_exact(coded, 0)

        header = self._header_for(plan) if plan else self.header
        return self.source.draft(
            dataclasses.replace(header, max_error=min(max_error, 2**header.depth - 1)), code
        )
