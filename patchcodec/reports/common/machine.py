"""What a measurement was taken with, and how its time is taken."""

import hashlib
import os
import platform
import time
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TypeVar

import patchcodec

Result = TypeVar("Result")
LIBRARIES = ("numpy", "numba", "pillow", "imagecodecs", "scikit-image")
VECTOR_FEATURES = {
    "SSE4.2": "SSE42",
    "AVX2": "AVX2",
    "AVX-512": "AVX512BW",
    "AVX-512 VNNI": "AVX512VNNI",
    "NEON": "ASIMD",
    "SVE": "SVE",
}
CODEC_PARTS = ("api.py", "encoder", "format", "models", "reader")
NOT_CORE = {"batch", "cli", "files", "reports", "training", "viewer", "zarr", "__pycache__"}


def timed(work: Callable[[], Result], repeats: int = 1) -> tuple[Result, float]:
    """The result, and the shortest wall-clock time of `repeats` calls."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return result, best


@cache
def package_version(name: str) -> str | None:
    """The name and version of an installed package, or None."""
    try:
        return f"{name} {metadata.version(name)}"
    except metadata.PackageNotFoundError:
        return None


@cache
def own_version(part: str) -> str:
    """With a hash of the code and models of the "codec" or "denoiser", so that no result outlives them."""
    root, digest = Path(patchcodec.__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*")):
        inside = path.relative_to(root)
        owner = "denoiser" if "denois" in str(inside) else "codec" if inside.parts[0] in CODEC_PARTS else part
        if path.is_file() and owner == part and not NOT_CORE.intersection(inside.parts):
            digest.update(path.read_bytes())
    return f"{package_version('patchcodec')}+{digest.hexdigest()[:8]}"


def describe_machine() -> dict[str, str]:
    return {
        "processor": f"{_processor()}, {os.cpu_count()} logical cores",
        "vectors": _vector_features(),
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "libraries": ", ".join(filter(None, map(package_version, LIBRARIES))),
    }


def _vector_features() -> str:
    """The instruction sets that decide our speed, and most peers'."""
    from numpy._core._multiarray_umath import __cpu_features__  # what `np.show_runtime` prints

    present = [label for label, feature in VECTOR_FEATURES.items() if __cpu_features__.get(feature)]
    if present[-1:] == ["AVX2"]:
        present.append("no AVX-512")
    return ", ".join(present) or "no known vector instructions"


def _processor() -> str:
    listing = Path("/proc/cpuinfo")  # on Linux, platform.processor() gives no model name
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()
