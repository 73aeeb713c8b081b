"""Shrinking patches' principal components by gains that a small U-net over the grid of patches chooses."""

import functools

import numpy as np

from patchcodec import patches
from patchcodec.denoising import conditions
from patchcodec.denoising.conditions import SATURATION, STRIDE, TAPER, WHITENING_RANGE
from patchcodec.denoising.convolution import residual_blocks, transform_filters
from patchcodec.denoising.noise import Noise
from patchcodec.denoising.planes import COMPONENTS, PATCH, load_arrays, project, shipped_basis

LEVELS = 3
PATCHES_AT_ONCE = 512  # keeps the wide per-component arrays in cache


class Network:
    """Trained weights, ready to run. `patchcodec.training.denoiser.network` is its twin in torch."""

    def __init__(self, weights: dict[str, np.ndarray], basis: np.ndarray) -> None:
        self.weights = weights
        self.basis = basis
        self.filters = [transform_filters(weights[f"blocks{level}"]) for level in range(LEVELS)]

    def find_noise(self, planes: np.ndarray, noise: Noise, origin: float) -> np.ndarray:
        """What to take away from padded planes that are counted in sigmas from `origin`."""
        weights, count = self.weights, len(planes)
        whitening, biases = self._settings(noise)
        coefficients = project(planes, self.basis, STRIDE)
        down, across = coefficients.shape[:2]
        context = conditions.surroundings(coefficients[..., 0], noise, origin).reshape(down * across, -1)
        coefficients[..., 0] = context[:, :count].reshape(down, across, count)
        rows = coefficients.reshape(down * across, -1)
        batches = [np.s_[start : start + PATCHES_AT_ONCE] for start in range(0, len(rows), PATCHES_AT_ONCE)]

        features = context[:, count:] @ weights["context"].T
        for batch in batches:
            seen = rows[batch]
            seen *= whitening / SATURATION
            np.tanh(seen, out=seen)
            seen *= SATURATION
            features[batch] += seen @ weights["entry"].T
        features = self._u_net(features.reshape(down, across, -1), biases, 0).reshape(len(rows), -1)
        for batch in batches:
            # Each coefficient moves towards the network's guess, by a share from 0 to 1.
            share = features[batch] @ weights["share"].T
            np.tanh(share, out=share)
            share += 1
            share *= 0.5 / whitening
            share *= rows[batch] - features[batch] @ weights["guess"].T
            np.matmul(share.reshape(-1, COMPONENTS), self.basis, out=rows[batch].reshape(-1, COMPONENTS))
        found = np.moveaxis(rows.reshape(-1, count, COMPONENTS), 1, 0)
        return np.stack([patches.assemble(part, planes.shape[1:], PATCH, STRIDE, TAPER) for part in found])

    def _settings(self, noise: Noise) -> tuple[np.ndarray, list[np.ndarray]]:
        """A scale for each component and a bias for each block, to suit this picture's noise."""
        weights, hidden = self.weights, conditions.summary(noise)
        for layer in ("summary0", "summary1"):
            hidden = np.maximum(weights[layer] @ np.append(hidden, np.float32(1)), 0)
        whitening = np.exp(WHITENING_RANGE * np.tanh(weights["whitening"] @ hidden))
        return whitening, [weights[f"biases{level}"] @ hidden for level in range(LEVELS)]

    def _u_net(self, features: np.ndarray, biases: list[np.ndarray], level: int) -> np.ndarray:
        filters, bias = self.filters[level], biases[level]
        if level == LEVELS - 1:
            return residual_blocks(features, filters, bias)
        half = len(filters) // 2
        features = residual_blocks(features, filters[:half], bias[:half])
        down, across = features.shape[0] // 2, features.shape[1] // 2
        quads = features.reshape(down, 2, across, -1).swapaxes(1, 2)
        coarse = quads.reshape(down * across, -1) @ self.weights[f"down{level}"].T
        coarse = self._u_net(coarse.reshape(down, across, -1), biases, level + 1)
        quads += (coarse.reshape(down * across, -1) @ self.weights[f"up{level}"].T).reshape(quads.shape)
        return residual_blocks(features, filters[half:], bias[half:])


@functools.cache
def shipped_network(planes: int, size: str) -> Network:
    """The "small" or "full" network for 1 or 3 planes."""
    return Network(load_arrays(network_name(planes, size)), shipped_basis())


def network_name(planes: int, size: str) -> str:
    return f"{'grey' if planes == 1 else 'colour'}-{size}"
