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
    for _ in range(5):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        result = torch.baddbmm(result, polynomial, result, beta=3.4445)
    return result


class Muon:
    def __init__(self, network: nn.Module) -> None:
        self.parameters = list(network.parameters())
        by_shape = defaultdict(list)
        others = []
        for weight in self.parameters:
            is_hidden = weight.ndim == 4 and min(weight.shape[:2]) > 4
            (by_shape[weight.shape] if is_hidden else others).append(weight)
        self.groups = [(same, torch.zeros(len(same), *shape)) for shape, same in by_shape.items()]
        self.adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)

    def step(self, loss: Tensor, pace: float) -> None:
        """Descend on `loss` at `pace` times the full rate."""
        for weight in self.parameters:
            weight.grad = None
        # Enlarged and then clipped, every gradient has unit length: no bright batch dominates.
        (4096 * loss).backward()
        for weight in self.parameters:
            weight.grad.nan_to_num_(0, 0, 0)
        nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.adam.param_groups[0]["lr"] = pace * ADAM_RATE
        self.adam.step()
        with torch.no_grad():
            for weights, momentum in self.groups:
                gradient = torch.stack([weight.grad for weight in weights])
                momentum.lerp_(gradient, 0.05)
                direction = _orthogonalised(gradient.lerp(momentum, 0.95).flatten(2))
                update = direction.view(gradient.shape) + WEIGHT_DECAY * torch.stack(weights)
                for weight, change in zip(weights, update * (pace * MUON_RATE), strict=True):
                    weight.sub_(change)
