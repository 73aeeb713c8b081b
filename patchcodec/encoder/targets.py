"""Meets what was asked for: a quality, an error bound, or the quality that gives a size or a PSNR."""

from patchcodec.encoder import rate_control
from patchcodec.encoder.measuring import measure_errors
from patchcodec.encoder.search.tuning import finest_quality
from patchcodec.encoder.source import Draft, Source
from patchcodec.encoder.tiles import Encoder
from patchcodec.errors import PatchcodecError
from patchcodec.format.layout import PLANE_RANGE

_LOWEST_QUALITY, _FIRST_QUALITY = -90, 50
_LAST_RESORTS = (_LOWEST_QUALITY, -60, -30)
_CORRECTION_OCTAVES = 17  # past the finest patches, so many more lead to exact samples


def _bracket(encoder: Encoder) -> rate_control.Bracket:
    highest = finest_quality(encoder.tune) + _CORRECTION_OCTAVES * rate_control.QUALITY_PER_OCTAVE
    return rate_control.Bracket(_LOWEST_QUALITY - 1, _FIRST_QUALITY, highest)


def _size_of(draft: Draft) -> int:
    return len(draft.to_bytes())


def _colour_bytes(draft: Draft) -> int:
    return sum(tile.layers.size for tile in draft.tiles)


def _fit_size(encoder: Encoder, size: int) -> Draft:
    draft = encoder.source.exactly_within(size, _size_of) or rate_control.fit_size(
        encoder.at_quality, _size_of, lambda draft: draft.is_exact, size, _bracket(encoder)
    )
    # Sizes jump about down here. Naming that of fixed qualities, which every search tries, keeps it true.
    draft = draft or min(map(encoder.at_quality, _LAST_RESORTS), key=_size_of)
    if (least := _size_of(draft)) > size:
        least = _size_of(encoder.source.exactly_within(least, _size_of) or draft)
        raise PatchcodecError(f"this image does not fit in {size} bytes: the least it takes is {least}")
    return draft


def _reach_psnr(encoder: Encoder, psnr: float) -> Draft:
    def psnr_of(draft: Draft) -> float:
        return measure_errors(encoder.source, draft).psnr

    draft = rate_control.reach_psnr(encoder.at_quality, psnr_of, psnr, _bracket(encoder))
    return draft or encoder.source.exactly()


def _even_encoder(source: Source, step: float | None = None, tune_name: str | None = None) -> Encoder:
    """For targets that count every sample alike."""
    return Encoder(source, source.values.evenly(step) if source.header.depth > 8 else None, tune_name)


def _display_encoder(source: Source) -> Encoder:
    if source.options.components or (source.options.size and source.options.tune == "psnr"):
        return _even_encoder(source)
    return Encoder(source, source.values.for_display() if source.header.depth > 8 else None)


def _within(source: Source, bound: int) -> Draft:
    return _even_encoder(source, bound, "psnr").within(bound) if bound else source.exactly()


def meet_target(source: Source) -> Draft:
    options = source.options
    if options.max_error is not None:
        return _within(source, int(options.max_error))
    if options.step is not None:
        encoder = _even_encoder(source, options.step, "psnr")
        return encoder.at_step(options.step * PLANE_RANGE / max(encoder.colour.spans))
    if options.size is not None:
        return _fit_size(_display_encoder(source), int(options.size))
    if options.psnr is not None:
        return _reach_psnr(_even_encoder(source, 0), float(options.psnr))
    assert options.quality is not None
    draft = _display_encoder(source).at_quality(float(options.quality))
    if options.exact_within:
        return source.exactly_within(options.exact_within * _colour_bytes(draft), _colour_bytes) or draft
    return draft
