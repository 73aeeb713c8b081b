"""Shrinking patches' principal components by gains that a small U-net over the grid of patches chooses."""

import functools

import numpy as np

from patchcodec.denoising.network import conditions
from patchcodec.denoising.network.conditions import SATURATION, STRIDE, TAPER, WHITENING_RANGE
from patchcodec.denoising.network.convolution import LANES, Linear, Map, filters_in_panels, residual_blocks
from patchcodec.denoising.noise import Noise
from patchcodec.denoising.planes import COMPONENTS, PATCH, block_sums, load_arrays, shipped_basis
from patchcodec.kernels.jit import inline, kernel
from patchcodec.kernels.simd import Lanes, astype, full, load, store, where
from patchcodec.patches import cover

LEVELS = 3
PATCHES_AT_ONCE = 1536  # keeps the wide per-component arrays in cache
KEPT_STEPS = 32000 / SATURATION  # to a sigma: coefficients wait for the U-net as 16-bit integers
_MATRICES = ("entry", "context", "share", "guess", "down0", "up0", "down1", "up1")


class Network:
    """Trained weights, ready to run. `patchcodec.training.denoiser.network` is its twin in torch."""

    def __init__(self, weights: dict[str, np.ndarray], basis: np.ndarray) -> None:
        self.weights = weights
        self.filters = [filters_in_panels(weights[f"blocks{level}"]) for level in range(LEVELS)]
        self.linear = {name: Linear(weights[name]) for name in _MATRICES}
        self.analysis = Linear(basis)
        self.synthesis = Linear((basis * np.outer(TAPER, TAPER).ravel()).T)

    def find_noise(self, planes: np.ndarray, noise: Noise, origin: float) -> np.ndarray:
        """What to take away from padded planes that are counted in sigmas from `origin`. It replaces them."""
        planes, count, linear = np.ascontiguousarray(planes), len(planes), self.linear
        whitening, biases = self._settings(noise)
        context = conditions.surroundings(_levels(planes), noise, origin)
        down, across, _ = context.shape
        state, seen = Map(down, across, biases[0].shape[1]), []
        for band in _bands(state):
            patches = np.empty((*context[band].shape[:2], count, COMPONENTS), np.float32)
            _cut(planes, band.start * STRIDE, patches)
            coefficients = self.analysis(patches)
            coefficients[..., 0] = context[band, :, :count]
            seen.append(np.empty(coefficients.shape, np.int16))
            _squash(coefficients, whitening, seen[-1])
            entering = linear["entry"](coefficients.reshape(len(patches), across, -1))
            np.add(entering, linear["context"](context[band, :, count:]), out=state.features[band])
        self._u_net(state, biases, 0)
        found = planes
        found.fill(0)
        for band, kept in zip(_bands(state), seen, strict=True):
            features = state.features[band].copy()
            shares, guesses = linear["share"](features), linear["guess"](features)
            _shrink(kept, shares, guesses, 0.5 / whitening)
            _add(self.synthesis(shares.reshape(kept.shape)), band.start * STRIDE, found)
        found /= cover(down, STRIDE, TAPER)[:, None]
        found /= cover(across, STRIDE, TAPER)
        return found

    def _settings(self, noise: Noise) -> tuple[np.ndarray, list[np.ndarray]]:
        """A scale for each component and a bias for each block, to suit this picture's noise."""
        weights, hidden = self.weights, conditions.summary(noise)
        for layer in ("summary0", "summary1"):
            hidden = np.maximum(weights[layer] @ np.append(hidden, np.float32(1)), 0)
        whitening = np.exp(WHITENING_RANGE * np.tanh(weights["whitening"] @ hidden))
        return whitening, [weights[f"biases{level}"] @ hidden for level in range(LEVELS)]

    def _u_net(self, state: Map, biases: list[np.ndarray], level: int) -> None:
        filters, bias = self.filters[level], biases[level]
        if level == LEVELS - 1:
            residual_blocks(state, filters, bias)
            return
        half = len(filters) // 2
        residual_blocks(state, filters[:half], bias[:half])
        down, across = state.features.shape[0] // 2, state.features.shape[1] // 2
        quads = state.features.reshape(down, 2, across, -1).swapaxes(1, 2)
        coarse = Map(down, across, biases[level + 1].shape[1])
        for band in _bands(coarse):
            rows = quads[band].reshape(*quads[band].shape[:2], -1)
            coarse.features[band] = self.linear[f"down{level}"](rows)
        self._u_net(coarse, biases, level + 1)
        for band in _bands(coarse):
            quads[band] += self.linear[f"up{level}"](coarse.features[band]).reshape(quads[band].shape)
        del coarse
        residual_blocks(state, filters[half:], bias[half:])


@functools.cache
def shipped_network(planes: int, size: str) -> Network:
    """The "small" or "full" network for 1 or 3 planes."""
    return Network(load_arrays(network_name(planes, size)), shipped_basis())


def network_name(planes: int, size: str) -> str:
    return f"{'grey' if planes == 1 else 'colour'}-{size}"


def _levels(planes: np.ndarray) -> np.ndarray:
    """Component 0 of every patch, as (down, across, plane). A patch is four blocks."""
    blocks = block_sums(planes, STRIDE)
    pairs = blocks[:, :-1] + blocks[:, 1:]
    return np.moveaxis((pairs[..., :-1] + pairs[..., 1:]) / PATCH, 0, -1)


def _bands(state: Map) -> list[slice]:
    down, across, _ = state.features.shape
    step = max(PATCHES_AT_ONCE // across, 1)
    return [slice(top, top + step) for top in range(0, down, step)]


@kernel
def _cut(planes: np.ndarray, top: int, patches: np.ndarray) -> None:
    """Fill (row, column, plane, pixel) `patches` from the line `top` on."""
    count, height, width = planes.shape
    to = 0
    for row in range(patches.shape[0]):
        for column in range(patches.shape[1]):
            for plane in range(count):
                corner = (plane * height + top + row * STRIDE) * width + column * STRIDE
                for y in range(PATCH):
                    store(patches, to, load(planes, corner + y * width, PATCH))
                    to += PATCH


@kernel
def _add(patches: np.ndarray, top: int, planes: np.ndarray) -> None:
    """Add each of `patches` to the place that `_cut` took it from."""
    count, height, width = planes.shape
    at = 0
    for row in range(patches.shape[0]):
        for column in range(patches.shape[1]):
            for plane in range(count):
                corner = (plane * height + top + row * STRIDE) * width + column * STRIDE
                for y in range(PATCH):
                    # In halves: a load that straddles the last patch's store would have to wait for it.
                    for to in (corner + y * width, corner + y * width + STRIDE):
                        store(planes, to, load(planes, to, STRIDE) + load(patches, at, STRIDE))
                        at += STRIDE


@kernel
def _squash(coefficients: np.ndarray, whitening: np.ndarray, kept: np.ndarray) -> None:
    for start in range(0, coefficients.size, len(whitening)):
        for i in range(0, len(whitening), LANES):
            whitened = load(coefficients, start + i, LANES) * load(whitening, i, LANES)
            seen = SATURATION * _tanh(whitened * (1 / SATURATION))
            store(coefficients, start + i, seen)
            store(kept, start + i, seen * KEPT_STEPS + where(seen < 0, full(LANES, -0.5, np.float32), 0.5))


@kernel
def _shrink(kept: np.ndarray, shares: np.ndarray, guesses: np.ndarray, scales: np.ndarray) -> None:
    """Turn `shares` into each coefficient's noise: a part, from 0 to 1, of its way to the network's guess."""
    for start in range(0, kept.size, len(scales)):
        for i in range(0, len(scales), LANES):
            seen = astype(load(kept, start + i, LANES), np.float32) * (1 / KEPT_STEPS)
            share = (1 + _tanh(load(shares, start + i, LANES))) * load(scales, i, LANES)
            store(shares, start + i, share * (seen - load(guesses, start + i, LANES)))


@inline
def _tanh(x: Lanes) -> Lanes:
    """Lambert's continued fraction, cut after nine terms and where it reaches 1: right to 1e-5."""
    x = min(max(x, -6.297), 6.297)
    square = x * x
    above = (((square + 990) * square + 135135) * square + 4729725) * square + 34459425
    below = (((45 * square + 13860) * square + 945945) * square + 16216200) * square + 34459425
    return x * above / below
