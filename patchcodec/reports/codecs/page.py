"""The page of `patchcodec bench codecs`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from patchcodec.reports.codecs.curves import Curve, compare, curves_of, to_compressai, without_side_bytes
from patchcodec.reports.codecs.plots import rate_distortion, size_against_speed
from patchcodec.reports.common.bench_page import begin_page, finish_page
from patchcodec.reports.common.metrics import METRICS
from patchcodec.reports.common.page import Cell, Page, Tile, decibels, number, to_json
from patchcodec.reports.common.trial import Results, Row

PREFERRED_ANCHORS = ("avif-psnr-s6", "avif-s6", "webp", "jpeg")
PCA, DCT = "textbook-pca", "textbook-dct"
LITTLE_OVERLAP = 0.75
Crops = Mapping[str, Sequence[tuple[Row, np.ndarray]]]


def write_codec_page(folder: Path, results: Results, read_in: Sequence[Curve], crops: Crops) -> Results:
    page, measured = begin_page("Codecs", results), curves_of(results)
    curves = measured | {f"read in {n}: {curve.label}": curve for n, curve in enumerate(read_in, 1)}
    for name, curve in measured.items():
        page.files[f"curves/{name}.json"] = to_json(to_compressai(curve))
    if read_in:
        page.text("A curve that was read in compares fairly only if it was measured on these same images.")
    peers = [name for name in curves if not name.startswith(("patchcodec", "textbook"))] or list(curves)
    comparisons = {
        metric: _metric_section(page, metric, curves, peers)
        for metric in results["metrics"]
        if any(metric in curve.points for curve in measured.values())
    }
    if measured:
        candidates = [name for name in (*PREFERRED_ANCHORS, *reversed(measured)) if name in measured]
        anchor = next((name for name in candidates if _has_curve(measured[name])), candidates[0])
        _speed_section(page, measured, measured[anchor])
    lesson = _basis_section(page, results, measured)
    _crop_section(page, results, crops)
    summary = {
        "curves": {name: curve.points for name, curve in curves.items()},
        "comparisons": comparisons,
        "pca_against_dct": lesson,
        "crops": {image: [facts for facts, _ in found[1:]] for image, found in crops.items()},
    }
    return finish_page(page, folder, results | summary)


def _has_curve(curve: Curve) -> bool:
    """A lossless codec, or one with a single setting, has nothing to be compared along."""
    return compare(curve, curve, "psnr") is not None


def _metric_section(page: Page, metric: str, curves: dict[str, Curve], peers: list[str]) -> Row:
    label = METRICS[metric].axis
    page.heading(label)
    page.figure(metric, rate_distortion(curves, metric), f"{label} against bits per pixel")
    curves = {name: curve for name, curve in curves.items() if metric in curve.points}
    anchors = {name: curves[name] for name in peers if name in curves}
    table = {
        name: {other: compare(curve, anchor, metric) for other, anchor in anchors.items() if other != name}
        for name, curve in curves.items()
    }
    page.text(
        "BD-rate: how many more bytes the row needs than the column at equal quality; negative is smaller. "
        "It holds only where both curves exist, which is the range in small print. "
        f"A star marks a range under {LITTLE_OVERLAP:.0%} of the column's own."
    )
    page.table(
        ["", *(anchor.label for anchor in anchors.values())],
        [
            [curves[name].label, *(_bd_cell(found[other]) if other in found else "" for other in anchors)]
            for name, found in table.items()
        ],
    )
    return table


def _bd_cell(found: Row | None) -> Cell | str:
    if not found:
        return "no overlap"
    star = "*" if found["overlap"] < LITTLE_OVERLAP else ""
    return Cell(f"{found['bd_rate']:+.1f}%{star}", f"{found['low']:.3g} to {found['high']:.3g}")


def _speed_section(page: Page, curves: dict[str, Curve], anchor: Curve) -> None:
    if not anchor.timed:
        return
    page.heading("Size against speed")
    against = {name: compare(curve, anchor, "psnr") for name, curve in curves.items()}
    if _has_curve(anchor):
        page.figure("speed", size_against_speed(curves, against, anchor), "BD-rate against the time to code")
    page.text(f"Against {anchor.label}, at equal PSNR. The times are means over all settings, for one image.")
    rows = []
    for name, curve in curves.items():
        found = against[name] or {}
        rates = [number(found.get(key), "+.1f", "%") for key in ("bd_rate", "mean_per_image")]
        speeds = [number(found.get(f"{step}_speed"), ".2f", " times") for step in ("encode", "decode")]
        times = [
            f"{1000 * np.array(curve.timed[key], float).mean():.1f} ms" for key in ("encode_s", "decode_s")
        ]
        rows.append([curve.label, *rates, *speeds, *times])
    head = [
        "BD-rate",
        "Mean of each image's BD-rate",
        "Encodes as fast",
        "Decodes as fast",
        "Encode",
        "Decode",
    ]
    page.table(["", *head], rows)


def pca_against_dct(results: Results) -> dict[str, Row | None]:
    """The textbook codec in the image's own basis against the same in the DCT, at equal PSNR."""
    ways = {"whole_files": curves_of(results), "without_basis": curves_of(without_side_bytes(results))}
    return {way: compare(curves[PCA], curves[DCT], "psnr") for way, curves in ways.items()}


def _basis_section(page: Page, results: Results, curves: dict[str, Curve]) -> Row | None:
    if not {PCA, DCT} <= curves.keys():
        return None
    found = pca_against_dct(results)
    page.heading("PCA against the DCT")
    page.text(
        "The image's own basis packs its energy into fewer coefficients, but the file has to carry it. "
        "The larger the image, the nearer the first figure comes to the second."
    )
    page.table(["", "Whole files", "Basis not counted"], [["BD-rate of PCA", *map(_bd_cell, found.values())]])
    return found


def _crop_section(page: Page, results: Results, crops: Crops) -> None:
    for index, (image, ((aim, original), *coded)) in enumerate(crops.items(), 1):
        page.heading(f"{image} at about {aim['bytes']:,} bytes")
        page.text(
            "One detail, enlarged. Each size is of the whole file, as near as that codec's settings come. "
            "The first PSNR is of the whole picture."
        )
        tiles = [Tile(f"crops/{index}-original", original, "Original")]
        for facts, pixels in coded:
            scores = f"{decibels(facts['psnr'])}; this detail {decibels(facts['detail_psnr'])}"
            name, label = f"crops/{index}-{facts['method']}", results["methods"][facts["method"]]["label"]
            tiles.append(Tile(name, pixels, label, f"{facts['bytes']:,} bytes, {scores}"))
        page.gallery(tiles, columns=4)
