"""The Muon optimiser (Jordan et al., 2024) for convolutions, with Adam for the rest."""

from collections import defaultdict

import torch
from torch import Tensor, nn

MUON_RATE = 0.004
ADAM_RATE = 0.002
WEIGHT_DECAY = 0.02


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz iterations that bring every singular value near 1."""
    result = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    result = result.bfloat16() if result.is_cuda else result
    for _ in range(5):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        result = torch.baddbmm(result, polynomial, result, beta=3.4445)
    return result.float()


class Muon:
    """Never reads a value back from the device, so a step fits in a CUDA graph."""

    def __init__(self, network: nn.Module) -> None:
        self.parameters = list(network.parameters())
        by_shape = defaultdict(list)
        others = []
        for weight in self.parameters:
            is_hidden = weight.ndim == 4 and min(weight.shape[:2]) > 4
            (by_shape[weight.shape] if is_hidden else others).append(weight)
        self.groups = [(same, torch.zeros(len(same), *shape)) for shape, same in by_shape.items()]
        self.pace = torch.zeros(())
        self.adam_rate = torch.zeros(())
        self.adam = torch.optim.Adam(
            others, self.adam_rate, (0.9, 0.99), capturable=self.pace.is_cuda, fused=True
        )

    def set_pace(self, share: float) -> None:
        self.pace.fill_(share * MUON_RATE)
        self.adam_rate.fill_(share * ADAM_RATE)

    @torch.no_grad()
    def step(self) -> None:
        gradients = [weight.grad for weight in self.parameters if weight.grad is not None]
        for gradient in gradients:
            gradient.nan_to_num_(0, 0, 0)
        # Unit length undoes the loss scale and tames the rare very bright batch.
        nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.adam.step()
        for weights, momentum in self.groups:
            gradient = torch.stack([weight.grad for weight in weights])
            momentum.lerp_(gradient, 0.05)
            update = _orthogonalised(gradient.lerp(momentum, 0.95).flatten(2)).view(gradient.shape)
            update = (update + WEIGHT_DECAY * torch.stack(weights)) * self.pace
            for weight, change in zip(weights, update, strict=True):
                weight.sub_(change)
