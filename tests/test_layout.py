"""Imports point one way, and docs/design.md maps the tree."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "patchcodec"
MODULES = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}

# Within each package, a part may import those on later lines, and none beside or before it.
LAYERS = {
    "": "__main__ / cli / viewer napari / arrays pillow zarr reports / training / batch / api / reader"
    " / files / encoder denoising / analysis resizing / planes indexing pca patches / format / kernels"
    " / defaults limits threads __init__ / errors",
    "reports.": "benchmarks / image codecs denoisers drawings / common",
}
SEES_NO_FILES = ("format", "encoder", "reader", "denoising", "analysis", "planes", "pca", "patches")
READ_SHIPPED_MODELS = ("format.model", "denoising.planes")
# These decide how fast a stored file is read and what is refused, and never what it holds.
TOOLS_OF_THE_FORMAT = {"format", "kernels", "threads", "limits", "errors"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, path
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(module, package):
    return module.removeprefix(package).split(".")[0] if module.startswith(package) else None


@pytest.mark.parametrize("package", LAYERS)
def test_imports_point_down(package):
    depths = {part: depth for depth, line in enumerate(LAYERS[package].split("/")) for part in line.split()}
    upward = [
        (module, name)
        for module, path in MODULES.items()
        for name in imports(path)
        if (own := part_of(module, package))
        and (other := part_of(name, f"patchcodec.{package}")) not in (None, own)
        and depths[other] <= depths[own]
    ]
    assert not upward


def test_the_frozen_package_imports_nothing_that_may_change():
    used = {
        part_of(name, "patchcodec.")
        for module, path in MODULES.items()
        if module.startswith("format.")
        for name in imports(path)
    }
    assert used - {None} <= TOOLS_OF_THE_FORMAT


def test_the_core_knows_nothing_of_paths():
    for module, path in MODULES.items():
        if module.split(".")[0] in SEES_NO_FILES and module not in READ_SHIPPED_MODELS:
            assert not [name for name in imports(path) if name.split(".")[0] in ("pathlib", "shutil")], module


def test_only_the_kernels_package_knows_the_compiler():
    for module, path in MODULES.items():
        if not module.startswith("kernels."):
            assert not {"numba", "llvmlite"} & {name.split(".")[0] for name in imports(path)}, module


def test_the_map_names_every_folder_and_no_other():
    page = (ROOT / "docs" / "design.md").read_text("utf-8").partition("## A map of the code")[2]
    folders = {f"{path.parent.relative_to(PACKAGE).as_posix()}/" for path in MODULES.values()} - {"./"}
    assert set(re.findall(r"(?m)^\| `([\w/]+/)`", page)) == folders | {"models/"}
