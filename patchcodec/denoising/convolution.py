"""Residual blocks of 3x3 convolutions, by Winograd's F(4x4, 3x3): a quarter of the multiplications.

Six rows by six columns are transformed, multiplied across channels by BLAS, and transformed back to four
by four. Maps are held as (row, column % 4, column // 4 and channel) inside a border of zeros, which
makes every transform a loop over long contiguous runs.
"""

import numpy as np

from patchcodec.kernels.jit import inner, kernel

OUT, IN = 4, 6
CELLS_AT_ONCE = 192  # enough rows for BLAS, few enough to stay in cache
_FILTER_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


def transform_filters(filters: np.ndarray) -> np.ndarray:
    """(..., out, 3, 3, in) filters as the (..., 36, in, out) matrices that `residual_blocks` takes."""
    *stack, outputs, _, _, inputs = filters.shape
    taps = np.moveaxis(filters, -4, -1).reshape(*stack, 9, inputs * outputs)
    both_ways = np.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM).astype(np.float32)
    return (both_ways @ taps).reshape(*stack, IN * IN, inputs, outputs)


def residual_blocks(features: np.ndarray, filters: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """For each pair of filters, add second(relu(first(features) + bias)) to (H, W, channel) features."""
    height, width, channels = features.shape
    down, across = -(-height // OUT), -(-width // OUT)
    state = np.zeros((down * OUT + 2, OUT, across + 1, channels), np.float32)
    places = [np.s_[1 : height + 1, (x + 1) % OUT, (x + 1) // OUT :] for x in range(OUT)]
    for x, place in enumerate(places):
        state[place][:, : len(range(x, width, OUT))] = features[:, x::OUT]

    hidden = np.zeros_like(state)
    scratch = np.empty((2, IN * IN * max(CELLS_AT_ONCE, across) * channels), np.float32)
    for (first, second), bias in zip(filters, biases, strict=True):
        _convolve(state, first, np.tile(bias, across), hidden, scratch)
        _clear_overhang(hidden, height, width)
        _convolve(hidden, second, bias[:0], state, scratch)
        _clear_overhang(state, height, width)

    result = np.empty_like(features)
    for x, place in enumerate(places):
        result[:, x::OUT] = state[place][:, : len(range(x, width, OUT))]
    return result


def _clear_overhang(state: np.ndarray, height: int, width: int) -> None:
    """Whole cells may reach past the map, where the next convolution must find zeros."""
    state[height + 1 :] = 0
    cell, phase = divmod(width + 1, OUT)
    state[:, phase:, cell] = 0
    state[:, :, cell + 1 :] = 0


def _convolve(
    source: np.ndarray, matrices: np.ndarray, bias: np.ndarray, target: np.ndarray, scratch: np.ndarray
) -> None:
    """With a bias, store relu(convolution + bias) in `target`; with an empty one, add the convolution."""
    down, across, channels = len(source) // OUT, source.shape[2] - 1, source.shape[3]
    source, target = source.reshape(len(source), OUT, -1), target.reshape(len(target), OUT, -1)
    lines = np.empty((IN, *source.shape[1:]), np.float32)
    for band in np.array_split(np.arange(down), -(-down // max(CELLS_AT_ONCE // across, 1))):
        shape = (IN, IN, len(band), across * channels)
        cells, products = (half[: np.prod(shape)].reshape(IN * IN, -1, channels) for half in scratch)
        _spread(source[band[0] * OUT :], lines, cells.reshape(shape))
        np.matmul(cells, matrices, out=products)
        _collect(products.reshape(shape), lines, bias, target[band[0] * OUT + 1 :])


@inner
def _forward(given: tuple, made: tuple) -> None:
    for i in range(len(made[0])):
        a, b, c, d, e, f = given[0][i], given[1][i], given[2][i], given[3][i], given[4][i], given[5][i]
        two, four, five = np.float32(2), np.float32(4), np.float32(5)
        made[0][i] = four * a - five * c + e
        made[1][i] = (e - four * c) + (d - four * b)
        made[2][i] = (e - four * c) - (d - four * b)
        made[3][i] = (e - c) + two * (d - b)
        made[4][i] = (e - c) - two * (d - b)
        made[5][i] = four * b - five * d + f


@inner
def _backward(given: tuple, made: tuple) -> None:
    for i in range(len(given[0])):
        a, b, c, d, e, f = given[0][i], given[1][i], given[2][i], given[3][i], given[4][i], given[5][i]
        made[0][i] = a + (b + c) + (d + e)
        made[1][i] = (b - c) + np.float32(2) * (d - e)
        made[2][i] = (b + c) + np.float32(4) * (d + e)
        made[3][i] = (b - c) + np.float32(8) * (d - e) + f


@kernel
def _spread(source: np.ndarray, lines: np.ndarray, cells: np.ndarray) -> None:
    """Transform a band of the map into `cells`: first down the rows, then along them."""
    channels = source.shape[2] - cells.shape[3]
    for row in range(cells.shape[2]):
        s, t = source[row * OUT :], lines
        for x in range(OUT):
            _forward(
                (s[0, x], s[1, x], s[2, x], s[3, x], s[4, x], s[5, x]),
                (t[0, x], t[1, x], t[2, x], t[3, x], t[4, x], t[5, x]),
            )
        for y in range(IN):
            line, c = lines[y], cells[y]
            _forward(
                (line[0], line[1], line[2], line[3], line[0][channels:], line[1][channels:]),
                (c[0, row], c[1, row], c[2, row], c[3, row], c[4, row], c[5, row]),
            )


@kernel
def _collect(products: np.ndarray, lines: np.ndarray, bias: np.ndarray, target: np.ndarray) -> None:
    """Transform `products` back, and hand each finished line to the map."""
    channels = target.shape[2] - products.shape[3]
    run = products.shape[3]
    for row in range(products.shape[2]):
        for y in range(IN):
            p, t = products[y], lines[y]
            _backward(
                (p[0, row], p[1, row], p[2, row], p[3, row], p[4, row], p[5, row]), (t[0], t[1], t[2], t[3])
            )
        done = products[0]  # this row's part has been read, so it can take the results
        for x in range(OUT):
            _backward(
                (lines[0, x][:run], lines[1, x], lines[2, x], lines[3, x], lines[4, x], lines[5, x]),
                (done[0, row], done[1, row], done[2, row], done[3, row]),
            )
            start = (x + 1) // OUT * channels  # the border moves every column along by one
            for y in range(OUT):
                _store(done[y, row], bias, target[row * OUT + y, (x + 1) % OUT][start:])


@inner
def _store(line: np.ndarray, bias: np.ndarray, target: np.ndarray) -> None:
    if len(bias):
        for i in range(len(line)):
            value = line[i] + bias[i]
            target[i] = value if value > 0 else np.float32(0)
    else:
        for i in range(len(line)):
            target[i] += line[i]
