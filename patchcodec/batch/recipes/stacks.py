"""What each command makes of a stack. No more than a group of planes is ever in memory."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from patchcodec.batch.recipes.pictures import drop_noisy_copies, written
from patchcodec.batch.work import ORIGINAL, Comparison, Product, Work
from patchcodec.codec.container.metadata import unpack_metadata
from patchcodec.codec.stack_reading import Part, chosen_series
from patchcodec.errors import PatchcodecError
from patchcodec.files import kinds, pca
from patchcodec.files.messages import gaps_in_words
from patchcodec.files.metadata import Metadata, edits, exif
from patchcodec.files.picture import Picture
from patchcodec.files.stacks import write
from patchcodec.files.stacks.kept import dataset_in
from patchcodec.files.stacks.read import Dataset, read_stack
from patchcodec.stacks.planes import Planes, assembled, reader_in_order, series_for
from patchcodec.stacks.series import SAMPLE_TYPES, Series
from patchcodec.threads import Progress
from patchcodec.values.masks import nodata_mask

_TARGETS = ("quality", "size", "psnr", "max_error", "effort", "tune", "components", "filter")
_UNLIKE = 0.5  # an error this large beside the planes' own spread is another picture's, not a codec's


def _admit(work: Work, series: Sequence[Series]) -> None:
    """A group counts as a picture of as many pixels, though the limit is for one plane."""
    samples = max(min(one.group, one.planes) * one.height * one.width for one in series)
    work.admit(min(samples, work.order.max_pixels or 2**28), 1)


def _details(series: Sequence[Series]) -> dict[str, Any]:
    first = series[0]
    described = [{"shape": list(one.shape), "axes": one.axes, "dtype": one.dtype} for one in series]
    size = {"width": first.width, "height": first.height, "channels": first.planes}
    return size | {"depth": 8 * SAMPLE_TYPES[first.dtype], **described[0], "series": described}


def _counted(work: Work, series: Sequence[Series], place: int) -> Progress | None:
    """Turns one series' count of planes into that of all."""
    before, total = (sum(one.planes for one in some) for some in (series[:place], series))
    progress = work.progress
    return progress and (lambda done, _: progress(before + done, total))


def _dataset(stream: BinaryIO, work: Work) -> Dataset:
    dataset = read_stack(stream, work.order.max_pixels)
    _admit(work, [source.series for source in dataset.sources])
    return dataset._replace(
        sources=[one.with_nodata(work.order.options.get("nodata")) for one in dataset.sources]
    )


def _cleaned(source: Planes, work: Work, progress: Progress | None = None) -> Planes:
    from patchcodec.denoising.settings import checked_settings
    from patchcodec.denoising.stacks.groups import cleaned

    names = ("sigma", "effort", "components", "strength", "repair") if work.order.command == "denoise" else ()
    options = {name: value for name, value in work.order.options.items() if name in names}
    return cleaned(source, checked_settings(**options, threads=work.threads, progress=progress))


def _check_suffix(work: Work) -> None:
    if (suffix := work.order.target_suffix) not in ("", ORIGINAL) and kinds.kind_of_suffix(suffix) != "TIFF":
        raise PatchcodecError(
            f"a stack is written as TIFF, not as {suffix}; decode can choose one plane with --index"
        )


def encode(stream: BinaryIO, work: Work, chunks: dict[int, bytes]) -> Product:
    from patchcodec.codec.encoder.options import Options
    from patchcodec.codec.encoder.stacks.targets import write_stack

    stated, (sources, metadata, notes) = work.order.options, _dataset(stream, work)
    targets = {name: stated[name] for name in _TARGETS if stated.get(name) is not None}
    targets |= {"max_error": 0} if stated.get("lossless") else {}
    options = Options(
        **targets,
        model=work.model,
        embed_model=work.order.embed_model,
        threads=work.threads,
        progress=work.progress,
        chunks=chunks,
    )
    if stated.get("denoise"):
        sources = [_cleaned(source, work) for source in sources]
    if stated.get("strip"):
        metadata, notes = write.stripped(metadata), []
    psnr, worst = write_stack(sources, options, metadata, work.output())
    reached = {"psnr": psnr if worst else None, "worst_error": worst, "max_error": options.max_error}
    return Product(
        bool(worst or stated.get("denoise")), notes, _details([one.series for one in sources]) | reached
    )


def denoise(stream: BinaryIO, work: Work) -> Product:
    _check_suffix(work)
    sources, metadata, notes = _dataset(stream, work)
    series = [source.series for source in sources]
    groups = (
        _cleaned(one, work, _counted(work, series, place)).groups() for place, one in enumerate(sources)
    )
    notes += write.write_stack(work.output(), series, series, groups, metadata)
    return Product(None, notes, _details(series))


def _decoded(part: Part, metadata: Metadata, work: Work, progress: Progress | None) -> Iterator[np.ndarray]:
    groups, shown = part.groups(work.model, work.threads, progress), part.shown
    if not work.order.options.get("denoise"):
        return groups
    series = series_for(shown.shape, shown.axes, np.dtype(shown.dtype), work.order.max_pixels)
    source = Planes(series, reader_in_order(groups)).with_nodata(shown.nodata)
    channels = write.channels_with_alpha(metadata, part.place)
    if channels and shown.planes % channels == 0:
        source = source.with_alpha(channels)
    return _cleaned(source, work).groups()


def decode(stream: BinaryIO, work: Work) -> Product:
    options, suffix = work.order.options, work.order.target_suffix
    file = pca.open_stack(stream, bool(options.get("salvage")), work.order.max_pixels)
    stored, metadata = file.header.series, unpack_metadata(file.header.metadata)
    index, region, fit = (options.get(name) for name in ("index", "region", "fit"))
    is_one = index is not None or options.get("series") is not None
    places = [chosen_series(file, options.get("series"))] if is_one else list(range(len(stored)))
    parts = [Part(file, place, index, region, fit, work.order.max_pixels) for place in places]
    if region is None and not is_one:
        file.check_length()
    series = [part.shown for part in parts]
    _admit(work, series)
    groups = (
        _decoded(part, metadata, work, _counted(work, series, place)) for place, part in enumerate(parts)
    )
    is_tiff = suffix in ("", ORIGINAL) or kinds.kind_of_suffix(suffix) == "TIFF"
    is_from_stack = not metadata.keys().isdisjoint(write.OWN_ENTRIES)
    if len(parts) == 1 and series[0].is_picture and not (is_tiff and is_from_stack):
        picture = Picture(assembled(series[0], next(groups)), {} if is_from_stack else metadata)
        if series[0].nodata is not None and picture.nodata is None:
            picture.metadata["exif"] = exif.with_nodata(picture.metadata.get("exif", b""), series[0].nodata)
        if region is not None or fit:
            edits.fit_to_crop(picture, "a region" if region else "a smaller picture")
        elif options.get("denoise"):
            drop_noisy_copies(picture)
        product = written(picture, work, ".tif" if is_tiff else suffix)
    else:
        _check_suffix(work)
        reductions = {part.place: part.box.width / part.shown.width for part in parts}
        notes = write.write_stack(work.output(), stored, series, groups, metadata, reductions)
        product = Product(None, notes, _details(series))
    gaps = [gap for gap in file.gaps() if gap.series in places] if options.get("salvage") else []
    if gaps:
        product.details["gaps"] = list(map(list, gaps))
        planes = sorted({(gap.first_plane, gap.first_plane + gap.planes - 1) for gap in gaps})
        product.notes.append(
            f"these damaged parts (x,y,width,height) were filled in: {gaps_in_words(gaps)}, "
            f"in planes between {planes[0][0]} and {planes[-1][1]}"
        )
    # The JSON speaks of the stack's whole way. The line speaks of this step, and hints at no second loss.
    is_exact = file.header.max_error == 0 and not (gaps or fit or options.get("denoise"))
    product.details["lossy"] = product.lossy or not is_exact
    product.lossy = product.lossy or (False if is_exact else None)
    return product


def _differences(source: Planes, groups: Iterator[np.ndarray]) -> tuple[float, float, bool]:
    """The PSNR, the worst error, and whether the planes are the original's, missing samples and all."""
    squares, count, worst, ends, matches, first = 0.0, 0, 0.0, list[float](), True, 0
    for planes in groups:
        errors, spreads = [], []
        for ours, theirs in zip(planes, source.read(range(first, first := first + len(planes))), strict=True):
            if (missing := nodata_mask(theirs, source.nodata)) is not None:
                matches &= ours[missing].tobytes() == theirs[missing].tobytes()
                ours, theirs = ours[~missing], theirs[~missing]
            if theirs.size:
                error = np.abs(np.subtract(ours, theirs, dtype=np.float64))
                errors.append(float(np.square(error).mean()))
                spreads.append(float(theirs.var(dtype=np.float64)))
                squares, count, worst = (
                    squares + errors[-1] * error.size,
                    count + error.size,
                    max(worst, error.max()),
                )
                ends += float(theirs.min()), float(theirs.max())
        matches &= sum(errors) <= _UNLIKE * sum(spreads)
    peak = max(ends, default=0) - min(ends, default=0) or 1
    return 10 * math.log10(peak**2 * count / squares) if squares else math.inf, float(worst), matches


def compare(stream: BinaryIO, original: BinaryIO | None, work: Work) -> Comparison:
    file = pca.open_stack(stream, False, work.order.max_pixels)
    file.check_length()
    series, metadata = file.header.series, unpack_metadata(file.header.metadata)
    _admit(work, series)
    decoded = [
        Part(file, place, max_pixels=work.order.max_pixels).groups(
            work.model, work.threads, _counted(work, series, place)
        )
        for place in range(len(series))
    ]
    sources, entries, _ = Dataset([], {}, [])
    with contextlib.suppress(PatchcodecError):  # what is wrong with an original is no damage to this file
        if original:
            sources, entries, _ = dataset_in(original, work.order.max_pixels)
    if [(one.series.shape, one.series.dtype) for one in sources] != [
        (one.shape, one.dtype) for one in series
    ]:
        for groups in decoded:
            for _ in groups:
                pass
        return Comparison(None, None, original is None, [])
    psnrs, worsts, matches = zip(*map(_differences, sources, decoded), strict=True)
    worst, bound = max(worsts), file.header.max_error
    lost = ["the TIFF's fields and description"] if edits.tidy(entries).keys() - metadata.keys() else []
    return Comparison(min(psnrs) if worst else None, worst, all(matches) and worst <= bound, lost)
