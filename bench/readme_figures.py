"""Draw the README's pictures of the codec from images/coffee.png: python bench/readme_figures.py"""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import patchcodec
from patchcodec.patches import assemble, extract

ROOT = Path(__file__).parents[1]
BYTES, DETAIL, PANEL, CAPTION, GAP = 7000, np.s_[204:348, 276:420], 288, 30, 8
SIDE, SHOWN = 12, 6  # of a patch, and of the square of components that is shown


def save_sheet(name, panels):
    sheet = Image.new("RGB", (len(panels) * (PANEL + GAP) - GAP, PANEL + CAPTION), "white")
    for index, (label, pixels) in enumerate(panels.items()):
        left = index * (PANEL + GAP)
        panel = Image.fromarray(np.rint(pixels).clip(0, 255).astype(np.uint8))
        sheet.paste(panel.resize((PANEL, PANEL), Image.Resampling.NEAREST), (left, 0))
        ImageDraw.Draw(sheet).text((left + 2, PANEL + 5), label, "black", font_size=17)
    sheet.save(ROOT / f"docs/img/{name}.png", optimize=True)


def least_file(image, kind, **options):
    """The peer's smallest file that is at least as large as ours may be."""
    for quality in range(101):
        image.save(file := io.BytesIO(), kind, quality=quality, **options)
        if file.tell() >= BYTES:
            return file.tell(), np.asarray(Image.open(file))
    raise RuntimeError(f"{kind} does not reach {BYTES} bytes")


def equal_bytes(image):
    ours = patchcodec.encode(np.asarray(image), size=BYTES)
    files = {"JPEG": least_file(image, "JPEG", optimize=True), "AVIF": least_file(image, "AVIF")}
    files["patchcodec"] = len(ours), patchcodec.decode(ours)
    panels = {f"{name}: {size:,} bytes": pixels[DETAIL] for name, (size, pixels) in files.items()}
    save_sheet("equal-bytes", {"The original, enlarged": np.asarray(image)[DETAIL]} | panels)


def with_grid(plane, zoom):
    plane = plane.repeat(zoom, 0).repeat(zoom, 1)
    plane[:: SIDE * zoom] = plane[:, :: SIDE * zoom] = 255
    return plane


def how_it_works(image):
    grey = np.asarray(image.convert("L"), float)[: image.height // SIDE * SIDE]
    patches = extract(grey).astype(float)
    basis = patchcodec.PCA(SHOWN**2).fit(patches).components_
    basis = 128 + 127 * basis / np.abs(basis).max(axis=1, keepdims=True)
    panels = {"Patches of 12x12": with_grid(grey[DETAIL], 2)}
    panels[f"The first {SHOWN**2} of 144 components"] = with_grid(
        assemble(basis, (SHOWN * SIDE, SHOWN * SIDE)), 4
    )
    for count in (3, 24):
        pca = patchcodec.PCA(count).fit(patches)
        rebuilt = assemble(pca.inverse_transform(pca.transform(patches)), grey.shape)
        panels[f"The top {count} coefficients"] = rebuilt[DETAIL]
    save_sheet("how-it-works", panels)


if __name__ == "__main__":
    coffee = Image.fromarray(np.asarray(Image.open(ROOT / "images/coffee.png").convert("RGB")))
    equal_bytes(coffee)
    how_it_works(coffee)
