"""A picture and noise for the denoiser's tests."""

import numpy as np
from skimage import data

FACE = data.astronaut()[30:222, 130:322]


def gauss(shape, sigma=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


def rmse(first, second):
    return np.sqrt(np.mean((first.astype(float) - second) ** 2))


def as_bytes(pixels):
    return np.clip(np.rint(pixels), 0, 255).astype(np.uint8)
