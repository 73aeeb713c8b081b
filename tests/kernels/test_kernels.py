"""Calling compiled code: what goes in, what comes out, and what makes it compile again."""

import math
from typing import NamedTuple

import numpy as np
import pytest

from patchcodec.kernels.arguments import flatten
from patchcodec.kernels.fingerprint import fingerprint
from patchcodec.kernels.jit import inline, inner, kernel

RECORD = np.dtype([("flag", np.uint8), ("table", np.int32, (2, 3)), ("count", np.int64)], align=True)


class State(NamedTuple):
    record: np.void
    weights: tuple
    out: np.ndarray


@kernel
def _echo(a, b, c, d, e, f, nothing):
    return a, b, c, d, e, f, nothing is None


def test_numbers_of_every_width_go_in_and_come_out():
    numbers = True, np.int8(-5), np.float32(0.25), -(2**62), np.uint16(65535), 1e300
    result = _echo(*numbers, None)
    assert result == (*numbers, True)
    assert list(map(type, result)) == [bool, int, float, int, int, float, bool]


@kernel
def _weighed(array, scale=2):
    result = 0
    for y in range(array.shape[0]):
        for x in range(array.shape[1]):
            result += array[y, x] * (10 * y + x)
    return result * scale


def test_arrays_of_every_layout():
    grid = np.arange(30, dtype=np.int16).reshape(5, 6) ** 2
    for array in (
        grid,
        grid.T,
        grid[::-2, 1::3],
        np.broadcast_to(grid[0], (3, 6)),
        grid[:0],
        grid.astype("u1"),
    ):
        y, x = np.indices(array.shape)
        assert _weighed(array) == 2 * (array * (10 * y + x)).sum()
    assert _weighed(scale=4, array=grid) == 2 * _weighed(grid)


@kernel
def _update(state):
    state.record["count"] += state.record["table"][1, 2]
    state.out.reshape(2, -1, 2)[1, 2, 1] = state.weights[0][1] * state.weights[1]


def test_records_and_arrays_in_tuples_are_changed_in_place():
    records, out = np.zeros(3, RECORD), np.zeros((3, 4))
    records["table"][1, 1, 2] = 7
    assert _update(State(records[1], (np.array([1, 3]), 0.5), out)) is None
    assert records["count"].tolist() == [0, 7, 0]
    assert out.ravel().tolist() == [0] * 11 + [1.5]


@inner
def _refuse(number):
    if number < 0:
        raise ValueError("below zero")


@kernel
def _logarithm(number):
    _refuse(number)
    return math.log(number)


def test_errors_reach_the_caller():
    assert _logarithm(8.0) == pytest.approx(math.log(8))
    with pytest.raises(ValueError, match="below zero"):
        _logarithm(-1.0)
    with pytest.raises(TypeError, match="cannot take a list"):
        _logarithm([1.0])
    with pytest.raises(TypeError, match="cannot return"):
        kernel(lambda array: array)(np.ones(3))


CALLEE = """
import collections
import numpy as np
Pair = collections.namedtuple("Pair", "left right")
GAIN, OFFSET, UNUSED = 3, 4, 5
TABLE = np.zeros(5000)
@inline
def helper(x, shift=1):
    return Pair(x * GAIN, TABLE[x]).left >> shift
"""
CALLER = """
@kernel
def top(x):
    return callee.helper(x) + callee.OFFSET
"""


def fingerprint_of(source, *arguments):
    callee = type(math)("callee")
    callee.inline, callee.inner = inline, inner
    exec(source, vars(callee))
    caller = {"kernel": kernel, "callee": callee}
    exec(CALLER, caller)
    return fingerprint(caller["top"], flatten(arguments or (1,), []))


@pytest.mark.parametrize(
    "old, new",
    [
        ("3, 4, 5", "2, 4, 5"),
        ("3, 4, 5", "3.0, 4, 5"),
        ("3, 4, 5", "3, 0, 5"),
        ("x * GAIN", "x + GAIN"),
        ("shift=1", "shift=2"),
        ("left right", "right left"),
        ("@inline", "@inner"),
        ("@inline", "TABLE[2500] = 1\n@inline"),
    ],
)
def test_an_edit_that_a_kernel_reaches_changes_its_fingerprint(old, new):
    assert fingerprint_of(CALLEE.replace(old, new)) != fingerprint_of(CALLEE)


def test_other_edits_do_not():
    assert fingerprint_of("# A comment.\n" + CALLEE.replace("3, 4, 5", "3, 4, 6")) == fingerprint_of(CALLEE)


def test_each_kind_of_argument_has_its_own_fingerprint():
    fields = [("a", "i1"), ("b", "i4")]
    records = [np.zeros(1, np.dtype(fields, align=aligned))[0] for aligned in (False, True)]
    arrays = [np.ones(4), np.ones(4, "f4"), np.ones((2, 2)), np.ones(4)[::2], np.frombuffer(bytes(32))]
    values = [1, 1.0, True, np.int32(1), (1,), (1, 1, 1), State(1, 1, 1), None, *records, *arrays]
    assert len({fingerprint_of(CALLEE, value) for value in values}) == len(values)
