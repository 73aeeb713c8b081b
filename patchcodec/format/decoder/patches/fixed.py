"""Fixed-point arithmetic that gives the same bits on every CPU."""

from typing import NamedTuple

import numpy as np

from patchcodec.kernels.jit import inline, wide
from patchcodec.kernels.simd import (
    Lanes,
    astype,
    bit_length,
    full,
    load,
    load_pair,
    pair_products,
    store,
    view,
)

INT16_MAX = 32767
BAND = 16  # a matrix gives this many outputs at a time
LANES = np.arange(BAND, dtype=np.int32)
INPUT_MULTIPLE = 8  # and takes this many inputs at a time
_BAND_PAIRS = 2 * BAND
_FLOAT_FRACTION_BITS, _FLOAT_BIAS = 23, 127


class Matrix(NamedTuple):
    """Where a matrix lies among the packed weights. Both sizes include their padding."""

    start: int
    inputs: int
    outputs: int


@inline
def quotient(value: int, divisor: int) -> int:
    """`value // divisor` where neither is negative, which takes fewer instructions."""
    return wide(np.uint64(value) // np.uint64(divisor))


@inline
def log2(value: int) -> int:
    """256 log2(value) for 1 <= value < 2**31, in straight lines between the powers of two."""
    top = bit_length(value) - 1
    return (top << 8) + (((value << (30 - top)) >> 22) & 255)


@inline
def log2_of_lanes(values: Lanes) -> Lanes:
    """The same for a vector. Few CPUs count a vector's leading zeros, but a float's bits hold the answer.

    The tenth bit from the top is cleared first, so that no rounding can carry into the nine that count.
    """
    floats = astype(values & (-1 - (values >> 9)), np.float32)
    return (view(floats, np.int32) >> (_FLOAT_FRACTION_BITS - 8)) - (_FLOAT_BIAS << 8)


@inline
def exp2(logarithm: Lanes) -> Lanes:
    """The inverse of `log2`, for results below 2**22."""
    return ((256 + (logarithm & 255)) << (logarithm >> 8)) >> 8


@inline
def descale(sums: Lanes, bits: int, low: int, high: int) -> Lanes:
    """Drop fraction bits, rounding to nearest, and saturate."""
    return min(max((sums + (1 << (bits - 1))) >> bits, low), high)


@inline
def _times(weights: np.ndarray, at: int, pair: Lanes) -> Lanes:
    """What a pair of inputs adds to a band of outputs."""
    return pair_products(load(weights, at, _BAND_PAIRS), pair)


@inline
def leading_product(
    weights: np.ndarray, matrix: Matrix, first: int, vector: np.ndarray, inputs: int
) -> Lanes:
    """A band of outputs of `matrix @ vector`, from output `first` on, using only the leading `inputs`."""
    at, i = matrix.start + first * matrix.inputs, 0
    # Four sums, so that none waits for the multiplier.
    a = b = c = d = full(BAND, 0, np.int32)
    while i < inputs:
        a += _times(weights, at, load_pair(vector, i, BAND))
        b += _times(weights, at + 2 * BAND, load_pair(vector, i + 2, BAND))
        c += _times(weights, at + 4 * BAND, load_pair(vector, i + 4, BAND))
        d += _times(weights, at + 6 * BAND, load_pair(vector, i + 6, BAND))
        at, i = at + INPUT_MULTIPLE * BAND, i + INPUT_MULTIPLE
    return (a + b) + (c + d)


@inline
def product(weights: np.ndarray, matrix: Matrix, first: int, vector: np.ndarray) -> Lanes:
    return leading_product(weights, matrix, first, vector, matrix.inputs)


@inline
def add_product(
    weights: np.ndarray, matrix: Matrix, vector: np.ndarray, inputs: int, sums: np.ndarray
) -> None:
    """Add `matrix @ vector` to `sums`, using only the leading `inputs`. The matrix is packed by inputs."""
    at = matrix.start
    for i in range(0, inputs, INPUT_MULTIPLE):
        a, b = load_pair(vector, i, BAND), load_pair(vector, i + 2, BAND)
        c, d = load_pair(vector, i + 4, BAND), load_pair(vector, i + 6, BAND)
        band = 0
        while band < matrix.outputs:
            first = _times(weights, at, a) + _times(weights, at + 2 * BAND, b)
            second = _times(weights, at + 4 * BAND, c) + _times(weights, at + 6 * BAND, d)
            store(sums, band, load(sums, band, BAND) + first + second)
            at, band = at + INPUT_MULTIPLE * BAND, band + BAND
