"""Recognising pictures by their eigenimages, in the two classic ways."""

import io
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from patchcodec.errors import DamagedError, PatchcodecError
from patchcodec.pca.estimator import PCA

DEFAULT_COMPONENTS = {"subspace": 10, "weights": 50}
FORMAT = "patchcodec eigenimages 1"
MAX_MODEL_BYTES = 2**31
NO_VARIANCE = 1e-10  # as a share of the first eigenvalue
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
MID_GREY = 128  # behind transparent pixels, so that both black and white ink show


class Match(NamedTuple):
    label: Any  # None for a stranger
    distance: float  # root mean square, in grey levels of 0 to 255


class Space(NamedTuple):
    """A mean picture and the eigenimages about it, flattened."""

    mean: np.ndarray
    components: np.ndarray

    def project(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weights, and the squared length of what they leave out."""
        centred = rows - self.mean
        weights = centred @ self.components.T
        centred -= weights @ self.components
        return weights, np.einsum("ij,ij->i", centred, centred)


class Classifier:
    """Labels pictures of one size, such as faces.

    Method "subspace" fits a PCA to each label and picks the one that rebuilds a picture best. Method
    "weights" fits one PCA to all pictures and picks the training picture with the nearest weights.
    `n_components` is the most that each PCA keeps, or a share of its variance.
    """

    def __init__(self, method: str = "subspace", n_components: int | float | None = None) -> None:
        if method not in DEFAULT_COMPONENTS:
            raise PatchcodecError(f"method must be subspace or weights, not {method!r}")
        self.method = method
        self.n_components = DEFAULT_COMPONENTS[method] if n_components is None else n_components
        self.shape: tuple[int, ...] = ()
        self.labels = np.array([])
        self.spaces: list[Space] = []  # one for each label, or one for all
        self._gallery = np.zeros((0, 0), np.float32)  # the weights of the training pictures
        self._owners = np.zeros(0, int)  # and the index of each one's label

    def fit(self, images: Sequence[np.ndarray], labels: Sequence[Any]) -> Self:
        if len(images) != len(labels) or len(images) == 0:
            raise PatchcodecError(f"got {len(images)} pictures and {len(labels)} labels; give each one label")
        shape = grey_levels(images[0]).shape
        rows = _rows(images, shape)
        names, owners = np.unique(np.array(list(labels)), return_inverse=True)
        if self.method == "subspace":
            self.spaces = [self._fit_space(rows[owners == index]) for index in range(len(names))]
        else:
            self.spaces = [self._fit_space(rows)]
            self._gallery, self._owners = self.spaces[0].project(rows)[0], owners
        self.shape, self.labels = shape, names
        return self

    def _fit_space(self, rows: np.ndarray) -> Space:
        asked = self.n_components
        pca = PCA(min(asked, *rows.shape) if isinstance(asked, int | np.integer) else asked).fit(rows)
        # A direction without variance is arbitrary, and would rebuild strangers for free.
        real = pca.explained_variance_ > NO_VARIANCE * pca.explained_variance_[0]
        return Space(pca.mean_, pca.components_[real])

    def distances(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """How far each picture (row) is from each of `labels` (column)."""
        self._check_fitted()
        rows = _rows(images, self.shape)
        if self.method == "subspace":
            squares = np.stack([space.project(rows)[1] for space in self.spaces], axis=1)
        else:
            # What the weights leave out counts too: a picture of anything may project onto a known face.
            squares = np.full((len(rows), len(self.labels)), np.inf)
            for nearest, weights, left_out in zip(squares, *self.spaces[0].project(rows), strict=True):
                np.minimum.at(nearest, self._owners, ((self._gallery - weights) ** 2).sum(axis=1) + left_out)
        return np.sqrt(squares / rows.shape[1])

    def classify(self, images: Sequence[np.ndarray], reject: float = np.inf) -> list[Match]:
        """Each picture's nearest label, or None where that is further than `reject`."""
        return [
            Match(self.labels[row.argmin()].item() if row.min() <= reject else None, float(row.min()))
            for row in self.distances(images)
        ]

    def predict(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return self.labels[self.distances(images).argmin(axis=1)]

    def space_of(self, label: Any) -> Space:
        return self.spaces[self.labels.tolist().index(label) if self.method == "subspace" else 0]

    def to_bytes(self) -> bytes:
        """Plain NumPy arrays in the .npz format."""
        self._check_fitted()
        buffer = io.BytesIO()
        np.savez(
            buffer,
            allow_pickle=False,
            format=FORMAT,
            method=self.method,
            n_components=self.n_components,
            labels=self.labels,
            means=np.stack([space.mean.reshape(self.shape) for space in self.spaces]),
            components=np.concatenate([space.components for space in self.spaces]),
            counts=[len(space.components) for space in self.spaces],
            gallery=self._gallery,
            owners=self._owners,
        )
        if buffer.tell() > MAX_MODEL_BYTES:
            raise PatchcodecError("the model is over 2 GiB; use smaller pictures or fewer components")
        return buffer.getvalue()

    @classmethod
    def from_stream(cls, stream: BinaryIO) -> Self:
        """From the bytes that `to_bytes` gave."""
        try:
            if sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist()) <= MAX_MODEL_BYTES:
                with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
                    return cls._from_arrays(dict(arrays))
        except (
            *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),  # the archive
            *(LookupError, ValueError, TypeError, AttributeError, MemoryError),  # the arrays in it
        ) as error:
            raise DamagedError("not an eigenimage model, or damaged") from error
        raise PatchcodecError("the model is over the limit of 2 GiB")

    @classmethod
    def _from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        if arrays["format"].item() != FORMAT:
            raise ValueError("another format")
        self = cls(arrays["method"].item(), arrays["n_components"].item())
        _, height, width = arrays["means"].shape
        self.shape, self.labels = (height, width), arrays["labels"]
        self._gallery, self._owners = arrays["gallery"], arrays["owners"]
        parts = np.split(arrays["components"], np.cumsum(arrays["counts"])[:-1])
        self.spaces = [Space(mean.ravel(), part) for mean, part in zip(arrays["means"], parts, strict=True)]
        trial = self.distances([arrays["means"][0]])  # fails unless all the shapes agree
        if trial.shape[1:] != self.labels.shape or not np.isfinite(trial).all():
            raise ValueError("inconsistent arrays")
        return self

    def _check_fitted(self) -> None:
        if not self.spaces:
            raise PatchcodecError("this classifier is not fitted yet; call fit first")


def __getattr__(name: str) -> Any:
    """The public `EigenClassifier` is a `Classifier` to which `files` adds `save` and `load`."""
    if name != "EigenClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("patchcodec.files.classifier_file").EigenClassifier


def grey_levels(image: np.ndarray) -> np.ndarray:
    """Grey float32 on a scale of 0 to 255. Floats are taken to be on that scale already."""
    image = np.asarray(image)
    if image.ndim not in (2, 3) or not image.size or np.atleast_3d(image).shape[2] > 4:
        raise PatchcodecError(f"a picture must have shape (H, W) or (H, W, 1 to 4), not {image.shape}")
    planes = np.atleast_3d(image).astype(np.float32) / (257 if image.dtype == np.uint16 else 1)
    grey = planes[..., :3] @ LUMA if planes.shape[2] >= 3 else planes[..., 0]
    if planes.shape[2] in (2, 4):
        grey = MID_GREY + (grey - MID_GREY) * (planes[..., -1] / 255)
    if not np.isfinite(grey).all():
        raise PatchcodecError("a picture contains NaN or infinity")
    return grey


def check_size(name: object, found: Sequence[int], wanted: Sequence[int]) -> None:
    if tuple(found[:2]) != tuple(wanted[:2]):
        raise PatchcodecError(
            f"{name} is {found[1]}x{found[0]}, but the training pictures are {wanted[1]}x{wanted[0]}"
        )


def _rows(images: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    greys = [grey_levels(image) for image in images]
    for index, grey in enumerate(greys):
        check_size(f"picture {index}", grey.shape, shape)
    return np.array(greys, np.float32).reshape(len(greys), shape[0] * shape[1])
