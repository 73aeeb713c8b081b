"""Denoising one picture: its parts, their layers, and what is done to each."""

import math
from typing import NamedTuple

import numpy as np

from patchcodec.analysis import mosaic
from patchcodec.analysis.labels import is_labels
from patchcodec.analysis.validity import hidden_samples, nodata_mask
from patchcodec.denoising import layers, points, samples, tiles
from patchcodec.denoising.faults.repair import repaired
from patchcodec.denoising.layers import Layer
from patchcodec.denoising.network.efforts import Finder
from patchcodec.denoising.noise import Noise
from patchcodec.denoising.passes import Pass, Region, find_noise
from patchcodec.denoising.planes import FARTHEST, to_planes
from patchcodec.denoising.settings import Denoised, Settings
from patchcodec.denoising.survey import survey
from patchcodec.errors import PatchcodecError
from patchcodec.format.decoder.values import SITES
from patchcodec.format.series import colour_count

NOTICEABLE = 0.15  # of sigma; where the network finds less, the reading was of texture
ROUNDING = 0.5  # counts; whole numbers cannot lose noise as weak as this

Index = tuple[slice, ...]


class _Source(NamedTuple):
    """The colours, a channel of data, or a plane of a mosaic."""

    place: Index
    given: Layer
    sound: Layer  # without faults; if those are to stay, without stripes, which the network would fade
    is_repaired: bool


def clean(
    pixels: np.ndarray,
    settings: Settings,
    valid: np.ndarray | None = None,
    *,
    nodata: float | None = None,
    noise: Noise | None = None,
    alpha: bool = True,
    plain: bool = False,
) -> Denoised:
    """Denoise checked pixels, but for those outside the (H, W) mask `valid`.

    `plain` says that no sensor gave these very samples, so that they hold no mosaic and no faults.
    """
    is_textbook = settings.components is not None
    is_measured = settings.sigma is None and not is_textbook
    if not settings.strength or settings.sigma == 0:
        return Denoised(pixels.copy())
    if is_measured and not plain and _is_label_mask(pixels, nodata):
        return Denoised(pixels.copy())
    sources = _sources(pixels, valid, nodata, alpha, None if plain or is_textbook else settings)
    parts, readings = [], []
    for source in sources:
        parts.append(part := Region(source.sound if source.is_repaired else source.given, []))
        if settings.components is not None:
            part.passes.extend(_textbook_passes(source.sound, settings.components))
            continue
        split = layers.split(source.sound, is_white=not is_measured)
        for layer in split:
            readings.append(_reading(layer, settings, noise if len(sources) == len(split) == 1 else None))
            part.passes.extend(_network_passes(layer, readings[-1], settings, source.is_repaired))

    found = iter(find_noise([part for part in parts if part.passes], settings))
    result = pixels.copy()
    for source, part in zip(sources, parts, strict=True):
        target = np.atleast_3d(result)[source.place]
        if part.samples is not source.given:  # it was repaired, which counts even if it has no noise
            target[...] = part.samples.colours
        if part.passes:
            amounts = next(found)
            if not is_measured or _is_noticeable(amounts, part.unit, readings):
                part.subtract(amounts, settings.strength, target, nodata)
    return Denoised(result, max(readings, key=lambda reading: reading.sigma) if is_measured else None)


def measurement(pixels: np.ndarray, nodata: float | None) -> Noise:
    """The measurement of the noisiest part, with its colours together."""
    sources = _sources(pixels, None, nodata, True, Settings())
    return max((survey(source.sound) for source in sources), key=lambda reading: reading.sigma)


def _is_label_mask(pixels: np.ndarray, nodata: float | None) -> bool:
    channels = np.atleast_3d(np.asarray(pixels))
    return channels.shape[2] == 1 and is_labels(channels[..., 0], nodata_mask(channels[..., 0], nodata))


def _sources(
    pixels: np.ndarray, valid: np.ndarray | None, nodata: float | None, alpha: bool, settings: Settings | None
) -> list[_Source]:
    """With their faults repaired as the `settings` ask. With none, a sensor's patterns are not looked for."""
    channels = np.atleast_3d(np.asarray(pixels))
    count = colour_count(channels.shape[2])
    used = channels[..., : count if alpha else None]
    hidden = hidden_samples(used, nodata, valid, unsigned_markers=not (settings and settings.repair))
    hidden = None if hidden is None else np.broadcast_to(hidden, used.shape)
    groups: list[list[Index]] = [[np.s_[:, :, :count]]]
    if settings and count == 1 and mosaic.is_mosaic(channels[..., 0]):
        groups = [[(*site, np.s_[:1]) for site in SITES]]
    if used.shape[2] > count:
        groups.append([np.s_[:, :, count:]])

    def layer_at(index: Index) -> Layer:
        colours = channels[index]
        kept = np.s_[..., : 1 if colours.shape[2] > 1 and samples.is_neutral(colours) else None]
        layer = Layer.of(colours[kept], None if hidden is None else hidden[index][kept])
        if math.isinf(layer.high - layer.low):
            raise PatchcodecError("the image's samples span more than a float can hold")
        return layer

    sources = []
    for group in groups:
        given = [layer_at(index)._replace(is_raw=len(group) > 1) for index in group]
        is_asked = bool(settings and (given[0].is_photo if settings.repair is None else settings.repair))
        sound = given
        if settings:
            sound = repaired(given, settings.strength) if is_asked else repaired(given, 1, with_specks=False)
        for index, old, new in zip(group, given, sound, strict=True):
            sources.append(_Source(index, old, new, is_asked))
    return sources


def _reading(layer: Layer, settings: Settings, noise: Noise | None) -> Noise:
    if settings.sigma is not None:
        sigma = min(settings.sigma, FARTHEST * (layer.high - layer.low))
        return Noise.white(sigma, layer.planes)
    if noise is None:
        return survey(layer)
    if noise.planes != layer.planes:
        raise PatchcodecError("the noise was measured on a grey image and this one is colour, or the reverse")
    return noise


def _network_passes(layer: Layer, noise: Noise, settings: Settings, is_repaired: bool) -> list[Pass]:
    if noise.pixels and layer.colours.dtype.kind != "f" and noise.by_brightness.max() < ROUNDING:
        return []
    dazzling = math.inf if layer.colours.itemsize == 1 else points.DAZZLING
    if noise.stabilised:
        curve, noise = noise.stabilised
        layer = layer._replace(curve=curve)
        if curve.is_logarithm:  # it brings the brightest target within a few sigmas of the speckle
            dazzling = points.HEIGHT
    if not noise.sigma:
        return []
    noise, origin = layer.as_told(noise), layer.origin()
    finder = Finder(noise, origin, settings.effort, extra=max(settings.strength - 1, 0))
    return [
        Pass(
            layer,
            lambda planes, _: finder.find_noise(planes),
            origin,
            noise,
            dazzling,
            spares_points=not is_repaired,
        )
    ]


def _textbook_passes(layer: Layer, components: int) -> list[Pass]:
    from patchcodec.denoising import textbook

    origin, span = layer.origin(), layer.high - layer.low
    if not span:
        return []
    windows = (textbook.patches_in(tile.core) for tile in tiles.cut(*layer.colours.shape[:2]))
    pieces = (to_planes(layer.read(*window), origin, span) for window in windows)
    projection = textbook.Projection(pieces, components)
    return [
        Pass(layer, lambda planes, _: projection.find_noise(planes), origin, Noise.white(span, layer.planes))
    ]


def _is_noticeable(found: np.ndarray, unit: float, readings: list[Noise]) -> bool:
    expected = min(noise.sigma * math.sqrt(noise.share) for noise in readings if noise.sigma)
    step = math.isqrt(found.size) // 512 | 1
    return unit * math.sqrt(np.square(found[::step, ::step], dtype=float).mean()) > NOTICEABLE * expected
