"""Trains the filters that follow decoding. Needs torch (the `weights` extra); uses a GPU if any."""

import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from patchcodec.encoder.units import MATRIX_UNIT
from patchcodec.format import layout
from patchcodec.format.decoder.patches.filter_input import SQUARE_SAMPLES
from patchcodec.format.layout import FILTER_INPUTS, PLANES
from patchcodec.format.model import Model
from patchcodec.threads import run_jobs
from patchcodec.training.filter_examples import ERROR_FLOOR, filter_example, ignore_brightness
from patchcodec.training.rounds import Exercise

# By the number that a file names: each layer's window and outputs. The last layer has an output per sample.
CHAINS = {
    1: ((3, 16), (1, 32), (1, 16), (3, SQUARE_SAMPLES)),
    2: ((3, 32), *[(3, 32)] * 4, (3, SQUARE_SAMPLES)),
    3: ((3, 64), *[(3, 64)] * 10, (3, SQUARE_SAMPLES)),
}
WINDOW = 48  # squares on a side of one training example
BORDER = 4  # squares at its edge, which see padding and are not scored
ROOM = 3000  # the largest activation, in plane samples: 16 bits hold 4096
_log = logging.getLogger("patchcodec")


class _Chain(torch.nn.Module):
    """Having no biases it scales with its input: it learns in steps, and runs in plane samples."""

    def __init__(self, layers: Sequence[tuple[int, int]]) -> None:
        super().__init__()
        inputs = [FILTER_INPUTS, *(outputs for _, outputs in layers[:-1])]
        shapes = [(outputs, count, side, side) for (side, outputs), count in zip(layers, inputs, strict=True)]
        self.changes = torch.nn.ParameterList(
            torch.randn(shape) * 0.5 * np.prod(shape[1:]) ** -0.5 for shape in shapes
        )
        # Inner layers start by passing their input on, so a deep chain learns without skip connections.
        for index, shape in enumerate(shapes):
            through = torch.nn.init.dirac_(torch.empty(shape)) * (0 < index < len(shapes) - 1)
            self.register_buffer(f"through{index}", through)

    def weights(self) -> list[torch.Tensor]:
        first, *others, last = self.changes
        samples, side = first[:, :SQUARE_SAMPLES].unflatten(1, (PLANES, 4)), first[:, SQUARE_SAMPLES:]
        # Each plane's weights sum to zero: the filter must not depend on brightness.
        first = torch.cat([(samples - samples.mean((2, 3, 4), keepdim=True)).flatten(1, 2), side], 1)
        inner = [self.get_buffer(f"through{index}") + 0.5 * change for index, change in enumerate(others, 1)]
        return [first, *inner, 0.1 * last]

    def forward(self, inputs: torch.Tensor) -> list[torch.Tensor]:
        """Every layer's output."""
        first, *others = self.weights()
        outputs = [functional.conv2d(functional.pad(inputs, [first.shape[2] // 2] * 4, "replicate"), first)]
        with torch.autocast("cuda", torch.bfloat16, enabled=inputs.is_cuda):
            for weights in others:
                outputs.append(functional.conv2d(outputs[-1].relu(), weights, padding="same"))
        return outputs

    @torch.no_grad()
    def integers(self, inputs: torch.Tensor, steps: torch.Tensor) -> list[np.ndarray]:
        """The layers, each scaled so that its activations on these inputs make good use of 16 bits."""
        peaks = [
            float((output.relu() * steps).amax((1, 2, 3)).quantile(0.99)) for output in self(inputs)[:-1]
        ]
        gains = [1.0, *(min(ROOM / peak, 2.0) for peak in peaks), 1.0]
        layers = []
        for index, weights in enumerate(self.weights()):
            layer = weights.permute(0, 2, 3, 1).cpu().numpy() * (
                gains[index + 1] / gains[index] * MATRIX_UNIT
            )
            layers.append(np.clip(np.rint(layer), -32767, 32767).astype(np.int16, order="C"))
        ignore_brightness(layers[0])
        layers[-1] = np.pad(
            layers[-1], [(0, layout.round_up(SQUARE_SAMPLES, 16) - SQUARE_SAMPLES), *[(0, 0)] * 3]
        )
        return layers


class _Examples:
    def __init__(self, model: Model, exercises: Sequence[Exercise], threads: int | None, device: str) -> None:
        parts = []
        for first in range(0, len(exercises), 512):
            examples = run_jobs(
                functools.partial(filter_example, model), exercises[first : first + 512], threads
            )
            parts.append(torch.from_numpy(np.stack(examples)).to(device))
        self.squares = torch.cat(parts)
        # Errors count as a share of each picture's own, as they do in its PSNR.
        self.errors = torch.cat(
            [part[..., FILTER_INPUTS:].float().square().mean((1, 2, 3)) for part in parts]
        )

    def draw(self, count: int) -> tuple[torch.Tensor, ...]:
        """Inputs and errors in units of the step, those steps, and each example's weight."""
        device, span = self.squares.device, torch.arange(WINDOW, device=self.squares.device)
        which = torch.randint(len(self.squares), (count, 1, 1), device=device)
        y, x = torch.randint(self.squares.shape[1] - WINDOW + 1, (2, count, 1, 1), device=device)
        windows = self.squares[which, y + span[:, None], x + span].permute(0, 3, 1, 2).float()
        steps = windows[:, SQUARE_SAMPLES, None].mean((2, 3), keepdim=True)
        levels = windows[:, :SQUARE_SAMPLES:4].mean((2, 3), keepdim=True)
        windows[:, :SQUARE_SAMPLES] -= levels.repeat_interleave(4, 1)
        weights = 1 / (self.errors[which, None] / steps**2 + ERROR_FLOOR)
        # A grey picture has no other planes to get wrong.
        scored = torch.ones_like(windows[:, :SQUARE_SAMPLES, :1, :1])
        scored[:, 4:] = windows[:, FILTER_INPUTS - 2, None, :1, :1] > 0
        windows /= steps
        return windows[:, :FILTER_INPUTS], windows[:, FILTER_INPUTS:], steps, weights * scored


def train_filters(
    model: Model, exercises: Sequence[Exercise], steps: int, batch: int, seed: int, threads: int | None = None
) -> dict[str, np.ndarray]:
    """Every filter's arrays, fitted to the errors that `model` makes on these equally large exercises."""
    torch.manual_seed(seed)
    torch.backends.cudnn.benchmark = True
    device = "cuda" if torch.cuda.is_available() else "cpu"
    examples = _Examples(model, exercises, threads, device)
    chains = torch.nn.ModuleList(map(_Chain, CHAINS.values())).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    rate, scores = torch.zeros((), device=device), torch.zeros(len(chains), device=device)
    groups = [{"params": chain.parameters()} for chain in chains]
    optimiser = torch.optim.Adam(groups, rate, (0.9, 0.99), fused=True, capturable=device == "cuda")
    scored = np.s_[..., BORDER:-BORDER, BORDER:-BORDER]

    def descend() -> None:
        inputs, errors, _, weights = examples.draw(batch)
        losses = torch.stack(
            [((chain(inputs)[-1] - errors)[scored].square() * weights).mean() for chain in chains]
        )
        optimiser.zero_grad()
        losses.sum().backward()
        for chain in chains:
            torch.nn.utils.clip_grad_norm_(chain.parameters(), 0.2)
        optimiser.step()
        scores.lerp_(losses.detach() / (errors[scored].square() * weights).mean(), 0.01)

    step_once = _recorded(descend) if device == "cuda" else descend
    for step in range(steps):
        rate.fill_(2e-3 * min((step + 1) / 300, 1.001 - step / steps))
        step_once()
        if (step + 1) % max(steps // 10, 1) == 0:
            _log.info(
                "filters, step %d of %d: %s of the error is left",
                step + 1,
                steps,
                scores.cpu().numpy().round(4),
            )
    inputs, _, sizes, _ = examples.draw(8 * batch)
    return {
        f"filter{choice}.{index}": layer
        for choice, chain in zip(CHAINS, chains, strict=True)
        for index, layer in enumerate(chain.integers(inputs, sizes))
    }


def _recorded(step: Callable[[], None]) -> Callable[[], None]:
    """The step as a CUDA graph: launching the kernels of such small networks takes most of the time."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay
