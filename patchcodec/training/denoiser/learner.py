"""One network's training step: Muon for the U-net's matrices and Adam for the rest."""

import numpy as np
import torch

from patchcodec.training.denoiser.network import Twin, Weights
from patchcodec.training.denoiser.supply import CROP, Pool

MUON_RATE, MUON_MOMENTUM, MUON_DECAY = 0.004, 0.95, 0.025
ADAM_RATE, ADAM_DECAY = 8e-4, 0.03
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Muon's quintic, which pushes singular values towards 1
LOSS_SCALE = 4096.0  # keeps float16 gradients from underflowing; neither optimiser minds the scale
# The loss is (squared error + floor) ** power for each crop, on a scale of 0 to 255: between squared
# error, where strong noise would drown the rest, and PSNR, where clean pictures would.
LOSS_FLOOR, LOSS_POWER = 2.0, 0.3
SUMMARY_JITTER = 0.03  # so that the network cannot know a training photo by its measurements


class Learner:
    def __init__(self, weights: Weights, basis: np.ndarray, pool: Pool, batch: int) -> None:
        device = pool.filled.device
        self.pool, self.batch, self.steps = pool, batch, 0
        self.twin = Twin(basis, CROP, device)
        self.weights = {name: w.to(device).requires_grad_() for name, w in weights.items()}
        self.momenta = {
            name: torch.zeros_like(weight)
            for name, weight in self.weights.items()
            if name.startswith(("blocks", "down", "up"))
        }
        self.pace = torch.zeros((), device=device)  # the schedule, from 0 to 1
        self.adam_rate = torch.zeros((), device=device)
        self.loss = torch.zeros((), device=device)  # a running mean
        others = [weight for name, weight in self.weights.items() if name not in self.momenta]
        on_gpu = device.type == "cuda"
        self.adam = torch.optim.AdamW(
            others, self.adam_rate, (0.9, 0.99), weight_decay=ADAM_DECAY, fused=on_gpu, capturable=on_gpu
        )
        self.graph: torch.cuda.CUDAGraph | None = None
        if on_gpu:
            self._record()

    def advance(self, steps: int, pace: float) -> None:
        """Take some steps. On a GPU they are only queued, on this learner's own stream."""
        self.steps += steps
        if self.graph is None:
            self.pace.fill_(pace)
            for _ in range(steps):
                self._step()
            return
        with torch.cuda.stream(self.stream):
            self.pace.fill_(pace)
            for _ in range(steps):
                self.graph.replay()

    def export(self) -> dict[str, np.ndarray]:
        return {name: weight.detach().half().cpu().numpy() for name, weight in self.weights.items()}

    def _record(self) -> None:
        """The kernels are so small that launching them one by one would take longer than running them."""
        self.stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            for _ in range(3):
                self._step()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=self.stream):
            self._step()

    def _step(self) -> None:
        batch = self.pool.draw(self.batch)
        summary = batch.summary + SUMMARY_JITTER * torch.randn_like(batch.summary) * (batch.summary != 0)
        found = self.twin.find_noise(self.weights, batch.noisy, batch.context, summary)
        squared = (found - batch.error).square().mean(dim=(1, 2, 3)) * batch.sigma.square()
        loss = ((squared + LOSS_FLOOR) ** LOSS_POWER).mean()
        weights = list(self.weights.values())
        gradients = torch.autograd.grad(loss * LOSS_SCALE, weights)
        with torch.no_grad():
            self.loss.lerp_(loss.nan_to_num(0, 0), 0.005)
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.grad = gradient.nan_to_num(0, 0, 0).contiguous()
            torch.nn.utils.clip_grad_norm_(weights, LOSS_SCALE)
            self.adam_rate.copy_(self.pace * ADAM_RATE)
            self.adam.step()
            rate = self.pace * MUON_RATE
            for name, momentum in self.momenta.items():
                _muon_step(self.weights[name], momentum, rate)


def _muon_step(weight: torch.Tensor, momentum: torch.Tensor, rate: torch.Tensor) -> None:
    assert weight.grad is not None
    momentum.lerp_(weight.grad, 1 - MUON_MOMENTUM)
    update = weight.grad.lerp(momentum, MUON_MOMENTUM)
    matrices = update.flatten(3).flatten(0, 1) if weight.ndim > 2 else update[None]
    tall = matrices.shape[1] > matrices.shape[2]
    step = _orthogonalise(matrices.mT).mT if tall else _orthogonalise(matrices)
    weight.sub_(rate * torch.add(step.reshape(weight.shape), weight, alpha=MUON_DECAY))


def _orthogonalise(wide: torch.Tensor) -> torch.Tensor:
    linear, cubic, quintic = NEWTON_SCHULZ
    wide = (wide / (wide.norm(dim=(1, 2), keepdim=True) + 1e-12)).bfloat16()
    for _ in range(5):
        gram = wide @ wide.mT
        wide = torch.baddbmm(
            wide, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), wide, beta=linear
        )
    return wide
