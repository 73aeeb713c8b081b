"""An image codec and denoiser built on principal component analysis."""

from importlib import import_module
from typing import Any

from patchcodec.errors import PatchcodecError

# Public names load on first use, so that importing the package costs neither NumPy nor numba.
_HOMES = {
    "encode": "patchcodec.api",
    "decode": "patchcodec.api",
    "info": "patchcodec.api",
    "imread": "patchcodec.arrays",
    "imwrite": "patchcodec.arrays",
    "open": "patchcodec.arrays",
    "Model": "patchcodec.files.model_file",
    "train": "patchcodec.training.collection",
    "adapt": "patchcodec.training.collection",
    "denoise": "patchcodec.denoising",
    "PCA": "patchcodec.pca",
}

# After `from patchcodec import *`, `open` must still be Python's.
__all__ = ["PatchcodecError", *(name for name in _HOMES if name != "open")]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'patchcodec' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "open"]
