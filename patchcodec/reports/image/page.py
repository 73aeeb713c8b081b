"""The page of `patchcodec report`: how PCA compresses one picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import patchcodec
from patchcodec.format.decoder.tiles import patch_map
from patchcodec.reports.common.metrics import psnr
from patchcodec.reports.common.page import Page, Tile, decibels
from patchcodec.reports.common.samples import add_noise
from patchcodec.reports.common.textbook import (
    FILTER_COMPONENTS,
    SIDE,
    basis_bytes,
    dct_basis,
    encode_textbook,
)
from patchcodec.reports.common.trial import Row
from patchcodec.reports.image import plots as image_plots
from patchcodec.reports.image.analysis import Analysis, analyse
from patchcodec.reports.image.sample import DETAIL_SIDE, Crop, around_detail, sample_of, whole

SHOWN_KS = (60, 16, 6, 3, 1)
TEXTBOOK_QUALITY = 75
SIGMA = 20


def write_image_page(
    folder: Path, name: str, pixels: np.ndarray, notes: list[str], ks: Sequence[int] = SHOWN_KS
) -> Path:
    (height, width), picture = pixels.shape[:2], whole(pixels)
    sample, coded, window = sample_of(picture), around_detail(picture), picture.detail
    page, analysis = Page(f"How PCA compresses {name}"), analyse(sample.pixels)
    page.text(f"The picture is {width}x{height}{''.join(', ' + note for note in notes)}.")
    if sample is not picture:
        page.text(
            f"As it is large, PCA and the textbook codec work on a sample of {_size(sample)}, "
            "which includes the detail that is shown. Their errors and sizes are the sample's."
        )
    page.text(
        f"Cut into {SIDE}x{SIDE} patches, its planes give {analysis.patches:,} points "
        f"in {SIDE**2} dimensions. PCA finds the directions in which they vary most, "
        "and compression keeps only the first k of them."
    )
    figures = {
        "image": {
            "name": name,
            "width": width,
            "height": height,
            "notes": notes,
            "patches": analysis.patches,
            "sample": None if sample is picture else sample.pixels.shape[:2],
        },
        "detail": {"y": window[0].start, "x": window[1].start, "shape": pixels[window].shape[:2]},
        "error_against_k": _errors(page, analysis, ks),
        "reconstructions": _reconstructions(page, sample, _small(pixels), ks),
        **_basis(page, analysis),
        "denoising": _denoising(page, pixels[window], name),
        "default_codec": _default_codec(page, coded, is_whole=coded is picture),
    }
    return page.write(folder, figures)


def _size(part: Crop) -> str:
    return f"{part.pixels.shape[1]}x{part.pixels.shape[0]}"


def _errors(page: Page, analysis: Analysis, ks: Sequence[int]) -> Row:
    page.heading("Error against k")
    page.text(
        "The error of projecting every patch on the first k vectors of a basis, before any rounding. "
        "No basis beats the image's own, whose squared error is the sum of the dropped eigenvalues. "
        f"At k = {SIDE**2} every basis is exact."
    )
    page.figure("error-against-k", image_plots.error_against_k(analysis), "L2 error and PSNR against k")
    curves = {
        basis: {"l2": np.sqrt(errors), "psnr": analysis.psnr(basis)}
        for basis, errors in analysis.squared_errors.items()
    }
    page.table(
        ["PSNR", *(f"k = {k}" for k in ks)],
        [
            [label, *(decibels(curves[basis]["psnr"][k - 1]) for k in ks)]
            for basis, (label, _, _) in image_plots.LINES.items()
        ],
    )
    return {"k": image_plots.KS, **curves}


def _reconstructions(page: Page, sample: Crop, overview: np.ndarray, ks: Sequence[int]) -> list[Row]:
    page.heading("Reconstructions")
    page.text(
        f"Real files of the textbook codec at quality {TEXTBOOK_QUALITY}, decoded again. "
        "Sizes and PSNRs are of all that was coded, of which a detail is shown. Each file carries its basis. "
        "A codec made for the DCT would not need to, so the size without it is given too."
    )
    page.text(
        "Rounding the coefficients can only add to the error of the projection above. A file may still score "
        "better: decoding clips every overshoot to the range of 0 to 255, a patch may be a copy of an "
        "earlier square, and the projection's error includes the repeated edge that fills the last patches."
    )
    pixels, window = sample
    rows = []
    tiles = [Tile("original", pixels[window], "Original"), Tile("whole", overview, "The whole picture")]
    for k in ks:
        for basis in ("pca", "dct"):
            data = encode_textbook(pixels, basis, k, TEXTBOOK_QUALITY)
            decoded, bare = patchcodec.decode(data), len(data) - basis_bytes(data)
            facts = _facts(pixels, data, decoded) | {"bytes_without_basis": bare}
            rows.append({"basis": basis, "k": k, "quality": TEXTBOOK_QUALITY, **facts})
            caption = f"{_caption(facts)}; {bare:,} bytes without the basis"
            tiles.append(Tile(f"{basis}-{k}", decoded[window].copy(), f"{basis.upper()}, k = {k}", caption))
    page.gallery(tiles, columns=4)
    return rows


def _basis(page: Page, analysis: Analysis) -> Row:
    page.heading("The basis")
    page.text("In reading order. The eigenvectors of most photos resemble the DCT, which is why JPEG works.")
    own = Tile("eigenvectors", image_plots.basis_sheet(analysis.eigenvectors), "Eigenvectors, by eigenvalue")
    page.gallery(
        [own, Tile("dct-basis", image_plots.basis_sheet(dct_basis()), "The DCT, in zigzag order")], 2
    )
    page.heading("Variance")
    page.figure("scree", image_plots.scree(analysis), "The eigenvalues, and the share of the variance kept")
    shares = analysis.components_for_shares()
    page.table(["Variance kept", *shares], [["Components needed", *shares.values()]])
    page.heading("Correlation")
    page.text("Neighbouring pixels say much the same. Their coefficients do not, so each can be coded alone.")
    page.figure(
        "correlation", image_plots.correlations(analysis), "Correlation matrices before and after PCA"
    )
    return {
        "eigenvalues": analysis.eigenvalues,
        "components_for_variance": shares,
        "eigenvectors": analysis.eigenvectors.round(5),
        "correlation": {"before": analysis.before.round(4), "after": analysis.after.round(4)},
    }


def _denoising(page: Page, clean: np.ndarray, name: str) -> Row:
    page.heading("Noise filtering")
    page.text(
        f"White noise of sigma {SIGMA}, added to the detail, spreads over all {SIDE**2} components, "
        f"so keeping {FILTER_COMPONENTS} drops most of it, along with fine detail. "
        "The full denoiser measures the noise and weighs each component of each patch."
    )
    noisy = np.rint(add_noise(clean, SIGMA, name)).clip(0, 255).astype(np.uint8)
    pictures = {
        "noisy": ("With noise", noisy),
        "textbook": (
            f"{FILTER_COMPONENTS} components",
            patchcodec.denoise(noisy, components=FILTER_COMPONENTS),
        ),
        "full": ("The full denoiser", patchcodec.denoise(noisy)),
    }
    scores = {key: psnr(clean, picture) for key, (_, picture) in pictures.items()}
    tiles = [
        Tile(f"noise-{key}", picture, title, decibels(scores[key]))
        for key, (title, picture) in pictures.items()
    ]
    page.gallery([Tile("noise-clean", clean, "Original"), *tiles], columns=4)
    return {"sigma": SIGMA, "components": FILTER_COMPONENTS, "psnr": scores}


def _default_codec(page: Page, coded: Crop, is_whole: bool) -> Row:
    pixels, window = coded
    data = patchcodec.encode(pixels)
    decoded, patches, header = patchcodec.decode(data), patch_map(data), patchcodec.info(data)
    facts = _facts(pixels, data, decoded) | {"tiles": header.tiles, "exact_tiles": header.exact_tiles}
    facts["part"] = None if is_whole else pixels.shape[:2]
    page.heading("What the default codec did")
    if not is_whole:
        page.text(f"This is of the {_size(coded)} pixels around the detail.")
    page.text(
        "It predicts each patch from its neighbours, and picks a size, a basis and a k for it: "
        f"{_caption(facts)}. "
        "Size and k are shown for the first plane, which is near brightness, and bits for all planes."
    )
    if header.exact_tiles:
        page.text(f"{header.exact_tiles} of {header.tiles} tiles are stored exactly, and shown pale.")
    facts["patches"] = [
        {
            "plane": plane,
            "size": size,
            "count": len(own),
            "mean_k": own["k"].mean(),
            "bits": own["bits"].sum(),
        }
        for plane in np.unique(patches["plane"])
        for size in np.unique(patches["size"])
        if len(own := patches[(patches["plane"] == plane) & (patches["size"] == size)])
    ]
    if len(patches):
        page.figure(
            "patch-maps", image_plots.patch_maps(pixels, patches), "Patch size, k and bits over the picture"
        )
        outlines = image_plots.patch_outlines(decoded, patches[patches["plane"] == 0], window)
        legend = f"Red is smaller than {SIDE}x{SIDE}, yellow is that size, blue is larger"
        page.gallery(
            [Tile("decoded", decoded[window], "Decoded"), Tile("patches", outlines, "Patches", legend)], 2
        )
        page.table(
            ["Plane", "Size", "Patches", "Mean k", "Bytes"],
            [
                [p["plane"] + 1, p["size"], f"{p['count']:,}", f"{p['mean_k']:.1f}", f"{p['bits'] / 8:,.0f}"]
                for p in facts["patches"]
            ],
        )
    return facts


def _facts(pixels: np.ndarray, data: bytes, decoded: np.ndarray) -> Row:
    return {
        "bytes": len(data),
        "bpp": 8 * len(data) / (pixels.shape[0] * pixels.shape[1]),
        "psnr": psnr(pixels, decoded),
    }


def _caption(facts: Row) -> str:
    return f"{facts['bytes']:,} bytes, {facts['bpp']:.2f} bits per pixel, {decibels(facts['psnr'])}"


def _small(pixels: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(pixels)
    picture.thumbnail((DETAIL_SIDE, DETAIL_SIDE))
    return np.asarray(picture)
