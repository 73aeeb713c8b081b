"""Each vector operation against NumPy."""

import operator

import numpy as np
import pytest

from patchcodec.kernels import simd
from patchcodec.kernels.jit import Operation, inline, kernel
from patchcodec.kernels.simd import full, load, store, view

LANES = 24  # more than a register holds, and no power of two
I16, I32, F32 = np.int16, np.int32, np.float32


def numbers(dtype, seed):
    """They span the type, hold its extremes, and in some lanes are the same for every seed."""
    random = np.random.default_rng(seed)
    if dtype is F32:
        return np.r_[1.5, -2.75, random.normal(0, 1000, LANES - 2)].astype(F32)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.r_[low, low, high, high, 0, 1, random.integers(low, high, LANES - 6)].astype(dtype)


def compiled(function, left, right, like):
    function = inline(function)

    @kernel
    def apply(left, right, out):
        store(out, 0, function(load(left, 0, LANES), load(right, 0, LANES)))

    out = np.full(len(like) + 1, 77, like.dtype)
    apply(left, right, out)
    assert out[-1] == 77
    return out[:-1]


def check(function, twin, dtype):
    left, right = numbers(dtype, 1), numbers(dtype, 2)
    expected = np.atleast_1d(twin(left, right))
    found = compiled(function, left, right, expected)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    else:
        np.testing.assert_array_equal(found, expected)


def both(function, *dtypes):
    """NumPy's arrays and our vectors read this expression alike."""
    return function, function, dtypes


def packed(mask):
    return np.int64(sum(int(bit) << lane for lane, bit in enumerate(mask)))


def bit_lengths(array):
    return np.array([int(number).bit_length() for number in array], array.dtype)


# Each case is an expression of two vectors, its twin in NumPy, and the types of lane to try.
CASES = {
    "+": both(lambda a, b: a + b, I16, I32, F32),
    "+=": (lambda a, b: operator.iadd(a, b), np.add, [I32]),
    "-": both(lambda a, b: (a - b) - (7 - a), I16, F32),
    "*": both(lambda a, b: a * b * 3, I16, I32, F32),
    "/": both(lambda a, b: a / b, F32),
    "& |": both(lambda a, b: (a & 0x0FF0) | (b & a), I16, I32),
    "<< >>": both(lambda a, b: (a << (b & 15)) + (a >> (b & 15)) + (b >> 3), I16, I32),
    "min": (lambda a, b: min(a, b), np.minimum, [I16, I32, F32]),
    "max": (lambda a, b: max(max(a, b), -9), lambda a, b: np.maximum(a, b).clip(-9), [I16, I32, F32]),
    "where": (lambda a, b: simd.where(a < b, a, 5), lambda a, b: np.where(a < b, a, 5), [I16, F32]),
    "where ==": (lambda a, b: simd.where(a == b, 5, b), lambda a, b: np.where(a == b, 5, b), [I32, F32]),
    "full": (lambda a, b: full(LANES, 70000, I16), lambda a, b: np.full(LANES, 70000 - 65536), [I16]),
    "astype wider": (lambda a, b: simd.astype(a, I32) * 2, lambda a, b: a.astype(I32) * 2, [np.uint8, I16]),
    "astype narrower": (lambda a, b: simd.astype(a, I16), lambda a, b: a.astype(I16).astype(I32), [I32, F32]),
    "astype float": (lambda a, b: simd.astype(a, F32), lambda a, b: a.astype(F32), [I16, I32]),
    "store converts": (lambda a, b: a, lambda a, b: a.astype(np.uint8), [I32]),
    "view": (lambda a, b: view(a, I32), lambda a, b: a.view(I32), [I16, F32]),
    "permute": (lambda a, b: simd.permute(a, b & 15), lambda a, b: a[b & 15], [I16, I32]),
    "pair_products": (
        lambda a, b: simd.pair_products(a, b),
        lambda a, b: (a.astype(I32) * b).reshape(-1, 2).sum(1, dtype=I32),
        [I16],
    ),
    "add_saturating": (
        lambda a, b: simd.add_saturating(a, b),
        lambda a, b: (a.astype(I32) + b).clip(-32768, 32767),
        [I16],
    ),
    "total": (lambda a, b: full(1, simd.total(a), np.int64), lambda a, b: a.sum(dtype=a.dtype), [I16, I32]),
    "total float": (lambda a, b: full(1, simd.total(a * a), F32), lambda a, b: (a * a).sum(), [F32]),
    "largest": (lambda a, b: full(1, simd.largest(a + b), I32), lambda a, b: (a + b).max(), [I16, I32]),
    "bits_of": (lambda a, b: full(1, simd.bits_of(a > b), np.int64), lambda a, b: packed(a > b), [I16, F32]),
    "bit_length": (lambda a, b: simd.bit_length(max(a, 0)), lambda a, b: bit_lengths(a.clip(0)), [I16, I32]),
}
MEMORY_OPERATIONS = {"load", "element", "load_pair", "gather", "prefetch", "store_interleaved"}


@pytest.mark.parametrize("name, dtype", [(name, dtype) for name in CASES for dtype in CASES[name][2]])
def test_lanes(name, dtype):
    check(*CASES[name][:2], dtype)


@kernel
def _fetch(grid, offsets, out):
    simd.prefetch(grid, 1 << 40)
    store(out, 0, load(grid, 7, 8))
    store(out, 8, simd.load_pair(grid, 11, 4))
    store(out, 16, simd.gather(grid, load(offsets, 0, 8)))
    return simd.element(grid, 29)


def test_offsets_count_elements_from_the_start_of_an_array():
    flat, offsets = np.arange(-90, 90, 6, I16), np.array([29, 0, 3, 3, 17, 8, 1, 22], I32)
    out = np.zeros((3, 8), I16)
    assert _fetch(flat.reshape(2, 3, 5), offsets, out) == flat[29]
    np.testing.assert_array_equal(out, [flat[7:15], np.tile(flat[11:13], 4), flat[offsets]])


@kernel
def _with_instructions_of_their_own(left, right, out):
    store(out, 0, simd.pair_products(load(left, 0, 16), load(right, 0, 16)))
    store(out, 8, simd.pair_products(load(left, 0, 32), load(right, 0, 32)))
    store(out, 24, simd.permute(load(out, 0, 8), load(out, 8, 8) & 7))


def test_the_widths_that_have_instructions_of_their_own():
    left, right, out = np.resize(numbers(I16, 1), 32), np.resize(numbers(I16, 2), 32), np.zeros(32, I32)
    _with_instructions_of_their_own(left, right, out)
    pairs = (left.astype(I32) * right).reshape(-1, 2).sum(1, dtype=I32)
    np.testing.assert_array_equal(out, np.r_[pairs[:8], pairs, pairs[pairs[:8] & 7]])


@kernel
def _interleave(rows, out):
    simd.store_interleaved(out, 1, load(rows, 0, 16), load(rows, 16, 16), load(rows, 32, 16))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_store_interleaved(dtype):
    rows, out = np.arange(48, dtype=I32).reshape(3, 16) * 1001, np.zeros(50, dtype)
    _interleave(rows, out)
    np.testing.assert_array_equal(out, np.r_[0, rows.T.ravel(), 0].astype(dtype))


def test_bit_length_of_a_number():
    length, values = kernel(lambda number: simd.bit_length(number)), [0, 1, 2, 255, 256, 2**63 - 1]
    assert list(map(length, values)) == list(map(int.bit_length, values))


def test_every_operation_has_a_case():
    operations = {name for name, value in vars(simd).items() if isinstance(value, Operation)}
    assert operations <= {name.split()[0] for name in CASES} | MEMORY_OPERATIONS
