"""The network's layers: matrix products, and residual blocks of 3x3 convolutions.

Convolutions use Winograd's F(6x6, 3x3), which needs a fifth of the multiplications. Each cell of eight by
eight is transformed, multiplied across channels, and transformed back to six by six. The products are our
own because BLAS would repack the same weights for every few cells. Channels come in multiples of 16,
from 32 up.
"""

import math

import numpy as np

from patchcodec.kernels import cpu
from patchcodec.kernels.jit import inline, inner, kernel
from patchcodec.kernels.simd import Lanes, element, full, load, prefetch, store
from patchcodec.threads import check_stopped

OUT, IN = 6, 8
PLACES = IN * IN
LANES = max(cpu.VECTOR_BYTES // 4, 8)
# A product is summed in blocks of this many columns and rows. Twelve sums keep the multipliers busy.
PANEL, ROWS = 2 * LANES, 6
CACHE_LINE = 16  # floats
ROWS_AT_ONCE = 6 * ROWS  # enough to repay fetching the weights, few enough to stay in cache
CELLS_IN_BAND = 8 * ROWS_AT_ONCE

# A filter is a polynomial, taken at 0, at these points and at infinity. The weights suit the transforms.
_POINTS = {1: -2 / 9, -1: -2 / 9, 2: 1 / 90, -2: 1 / 90, 0.5: 32 / 45, -0.5: 32 / 45}
_ONE_WAY = np.vstack([[1, 0, 0], *(weight * x ** np.arange(3) for x, weight in _POINTS.items()), [0, 0, 1]])
_FILTER_TRANSFORM = np.kron(_ONE_WAY, _ONE_WAY).astype(np.float32)


def _in_panels(weights: np.ndarray) -> np.ndarray:
    """(..., out, in) weights as float32 (..., panel, in, PANEL), the order in which a product reads them.

    Where the outputs do not fill the last panel, it overlaps the one before.
    """
    *stack, outputs, inputs = weights.shape
    firsts = np.arange(0, outputs, PANEL).clip(0, outputs - PANEL)
    panels = _aligned(*stack, len(firsts), inputs, PANEL)
    panels[...] = weights[..., firsts[:, None] + np.arange(PANEL), :].mT
    return panels


def filters_in_panels(filters: np.ndarray) -> np.ndarray:
    """(..., out, 3, 3, in) filters as `residual_blocks` takes them."""
    return _in_panels(np.moveaxis(filters, -4, -2))


class Linear:
    """Gives `rows @ weights.T` along the last axis."""

    def __init__(self, weights: np.ndarray) -> None:
        self.panels, self.outputs = _in_panels(weights), len(weights)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        flat = np.ascontiguousarray(rows).reshape(-1, rows.shape[-1])
        result = _aligned(len(flat), self.outputs)
        _product(flat, self.panels, result)
        return result.reshape(*rows.shape[:-1], -1)


class Map:
    """(H, W, channel) `features`, inside the zeros that pad a convolution and fill its last cells."""

    def __init__(self, height: int, width: int, channels: int) -> None:
        self.padded = _aligned(*(side + -side % OUT + IN - OUT for side in (height, width)), channels)
        self.features = self.padded[1 : height + 1, 1 : width + 1]
        self.clear_border()

    def clear_border(self) -> None:
        height, width, _ = self.features.shape
        self.padded[0] = self.padded[:, 0] = self.padded[height + 1 :] = self.padded[:, width + 1 :] = 0


def residual_blocks(state: Map, filters: np.ndarray, biases: np.ndarray) -> None:
    """For each pair of filters, add second(relu(first(state) + bias)) to the state.

    The second convolution follows one row of cells behind the first, so only a band of what lies between
    them is ever held, and the first never reads what the second has changed.
    """
    (height, width, channels), padded = state.features.shape, state.padded
    rows = len(padded) - (IN - OUT)
    band = min(OUT * -(-CELLS_IN_BAND * OUT // width), rows)
    hidden = _aligned(band + IN, *padded.shape[1:])  # begins a row of cells above the band
    matrices = _aligned(2, PLACES, *filters.shape[-3:])
    scratch = _aligned(ROWS_AT_ONCE, PLACES + 1, channels), _aligned(IN, IN, channels)
    for taps, bias in zip(filters, biases, strict=True):
        # Kept, the transformed filters would take seven times the memory and be no quicker to fetch.
        np.matmul(_FILTER_TRANSFORM, taps.reshape(2, 9, -1), out=matrices.reshape(2, PLACES, -1))
        hidden[OUT] = hidden[:, 0] = 0
        for top in range(0, rows, band):
            check_stopped()
            _convolve(padded[top : top + band + 2], matrices[0], bias, hidden[OUT:], *scratch)
            hidden[height + 1 - top + OUT :] = hidden[:, width + 1 :] = 0
            start, stop = max(top - OUT, 0), rows if top + band >= rows else top + band - OUT
            ready = hidden[start - top + OUT : stop - top + IN]
            _convolve(ready, matrices[1], bias[:0], padded[start:], *scratch)
            hidden[: OUT + 1] = hidden[band : band + OUT + 1]
        state.clear_border()


def _aligned(*shape: int) -> np.ndarray:
    """An empty float32 array whose vectors do not straddle the cache's lines.

    The whole huge pages of `aligned_empty` would cost memory here, and save no time.
    """
    size = math.prod(shape)
    room = np.empty(size + CACHE_LINE, np.float32)
    return room[-room.ctypes.data // room.itemsize % CACHE_LINE :][:size].reshape(shape)


@kernel
def _product(rows: np.ndarray, panels: np.ndarray, result: np.ndarray) -> None:
    depth, width = rows.shape[1], result.shape[1]
    for first in range(0, len(rows), ROWS_AT_ONCE):
        count = min(ROWS_AT_ONCE, len(rows) - first)
        given, made = (rows, first * depth, depth), (result, first * width, width)
        _multiply(given, made, (count, width), panels, ROWS_AT_ONCE * depth)


Rows = tuple[np.ndarray, int, int]  # an array, the offset of the first row, and the step to the next


@inner
def _multiply(given: Rows, made: Rows, shape: tuple[int, int], panels: np.ndarray, ahead: int) -> None:
    """Make a product of `shape`, and prefetch the next one's weights and its rows, `ahead` of these."""
    (rows, start, step), depth = given, panels.shape[1]
    (result, result_start, result_step), (count, width) = made, shape
    for panel in range(len(panels)):
        column = min(panel * PANEL, width - PANEL)
        for first in range(0, count, ROWS):
            # A block that would pass the last row does that row several times.
            last = start + (count - 1) * step
            a = start + first * step
            b, c, d = min(a + step, last), min(a + 2 * step, last), min(a + 3 * step, last)
            e, f = min(a + 4 * step, last), min(a + 5 * step, last)
            sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = full(PANEL, 0, np.float32)
            for k in range(depth):
                at = (panel * depth + k) * PANEL
                weights = load(panels, at, PANEL)
                for line in range(0, PANEL, CACHE_LINE):
                    prefetch(panels, at + depth * PANEL + line)
                sum_a += weights * element(rows, a + k)
                sum_b += weights * element(rows, b + k)
                sum_c += weights * element(rows, c + k)
                sum_d += weights * element(rows, d + k)
                sum_e += weights * element(rows, e + k)
                sum_f += weights * element(rows, f + k)
            sums = sum_a, sum_b, sum_c, sum_d, sum_e, sum_f
            for i in range(ROWS):
                row = min(first + i, count - 1)
                store(result, result_start + row * result_step + column, sums[i])
                for line in range(0, PANEL, CACHE_LINE):
                    prefetch(rows, start + row * step + ahead + column + line)


@kernel
def _convolve(
    source: np.ndarray,
    matrices: np.ndarray,
    bias: np.ndarray,
    target: np.ndarray,
    cells: np.ndarray,
    halfway: np.ndarray,
) -> None:
    """With a bias, store relu(convolution + bias) in `target`; with an empty one, add the convolution."""
    down, across, channels = source.shape[0] // OUT, source.shape[1] // OUT, source.shape[2]
    step = (PLACES + 1) * channels
    # In equal batches: a small last one would fetch all the weights for little.
    batches = max(math.ceil(down * across / len(cells)), 1)
    batch = ROWS * max(math.ceil(down * across / (batches * ROWS)), 1)
    for first in range(0, down * across, batch):
        count = min(batch, down * across - first)
        for cell in range(count):
            row, column = divmod(first + cell, across)
            _spread(source, row * OUT, column * OUT, halfway, cells[cell][1:])
        for place in range(PLACES):  # each product overwrites what the last one read
            at = place * channels
            given, made = (cells, at + channels, step), (cells, at, step)
            _multiply(given, made, (count, channels), matrices[place], channels)
        for cell in range(count):
            row, column = divmod(first + cell, across)
            _collect(cells[cell], halfway, bias, target, row * OUT + 1, column * OUT + 1)


@inner
def _spread(source: np.ndarray, top: int, left: int, halfway: np.ndarray, cell: np.ndarray) -> None:
    """Transform one cell of the map: first down its columns, then along its rows."""
    _, width, channels = source.shape
    line = IN * channels
    for at in range(0, line, LANES):
        _forward(_eight(source, (top * width + left) * channels + at, width * channels), halfway, at, line)
    for y in range(IN):
        for at in range(y * line, y * line + channels, LANES):
            _forward(_eight(halfway, at, channels), cell, at, channels)
        for at in range(0, OUT * channels, CACHE_LINE):  # what the next cell adds to this one
            prefetch(source, ((top + y) * width + left + IN) * channels + at)


@inner
def _collect(
    cell: np.ndarray, halfway: np.ndarray, bias: np.ndarray, target: np.ndarray, top: int, left: int
) -> None:
    """Transform one cell's products back: first down its columns, then along its rows."""
    _, width, channels = target.shape
    line = IN * channels
    for at in range(0, line, LANES):
        column = _backward(_eight(cell, at, line))
        for y in range(OUT):
            store(halfway, y * line + at, column[y])
    for y in range(OUT):
        for at in range(0, channels, LANES):
            row = _backward(_eight(halfway, y * line + at, channels))
            for x in range(OUT):
                to = ((top + y) * width + left + x) * channels + at
                prefetch(target, to + OUT * channels)
                if len(bias):
                    store(target, to, max(row[x] + load(bias, at, LANES), 0))
                else:
                    store(target, to, row[x] + load(target, to, LANES))


@inline
def _eight(array: np.ndarray, at: int, step: int) -> tuple[Lanes, ...]:
    return (
        load(array, at, LANES),
        load(array, at + step, LANES),
        load(array, at + 2 * step, LANES),
        load(array, at + 3 * step, LANES),
        load(array, at + 4 * step, LANES),
        load(array, at + 5 * step, LANES),
        load(array, at + 6 * step, LANES),
        load(array, at + 7 * step, LANES),
    )


@inline
def _forward(line: tuple[Lanes, ...], target: np.ndarray, at: int, step: int) -> None:
    """Each point and its negative share the sums over the even and the odd samples."""
    a, b, c, d, e, f, g, h = line
    store(target, at, a - g + 5.25 * (e - c))
    _store_both(target, at + step, step, c + g - 4.25 * e, b + f - 4.25 * d)
    _store_both(target, at + 3 * step, step, g + 0.25 * c - 1.25 * e, 0.5 * b - 2.5 * d + 2 * f)
    _store_both(target, at + 5 * step, step, g + 4 * c - 5 * e, 2 * b - 2.5 * d + 0.5 * f)
    store(target, at + 7 * step, h - b + 5.25 * (d - f))


@inline
def _store_both(target: np.ndarray, at: int, step: int, even: Lanes, odd: Lanes) -> None:
    store(target, at, even + odd)
    store(target, at + step, even - odd)


@inline
def _backward(line: tuple[Lanes, ...]) -> tuple[Lanes, ...]:
    a, b, c, d, e, f, g, h = line
    return (
        (b + c) + (d + e) + (f + g) + a,
        (b - c) + 2 * (d - e) + (f - g) * 0.5,
        (b + c) + 4 * (d + e) + (f + g) * 0.25,
        (b - c) + 8 * (d - e) + (f - g) * 0.125,
        (b + c) + 16 * (d + e) + (f + g) * 0.0625,
        (b - c) + 32 * (d - e) + (f - g) * 0.03125 + h,
    )
