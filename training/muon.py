"""The Muon optimiser (Jordan et al., 2024) for convolutions, with Adam for the rest."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

MUON_RATE = 0.004
ADAM_RATE = 0.002
WEIGHT_DECAY = 0.02


def _orthogonalised(matrices: Tensor, bfloat16: bool) -> Tensor:
    """Newton-Schulz iterations that bring every singular value near 1."""
    result = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    result = result.bfloat16() if bfloat16 else result
    for _ in range(5):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        result = torch.baddbmm(result, polynomial, result, beta=3.4445)
    return result.float()


class Muon:
    def __init__(self, network: nn.Module, bfloat16: bool) -> None:
        self.bfloat16 = bfloat16
        self.parameters = list(network.parameters())
        by_shape = defaultdict(list)
        others = []
        for weight in self.parameters:
            is_hidden = weight.ndim > 1 and min(weight.shape[:2]) > 8
            (by_shape[weight.shape] if is_hidden else others).append(weight)
        self.groups = [(same, torch.zeros(len(same), *shape)) for shape, same in by_shape.items()]
        self.adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)

    def state(self) -> dict[str, Any]:
        return {"adam": self.adam.state_dict(), "momenta": [one for _, one in self.groups]}

    def restore(self, state: dict[str, Any]) -> None:
        self.adam.load_state_dict(state["adam"])
        for (_, momentum), saved in zip(self.groups, state["momenta"], strict=True):
            momentum.copy_(saved)

    def gradient(self, loss: Tensor) -> list[Tensor]:
        """Of unit length, so that no bright batch dominates."""
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        length = nn.utils.get_total_norm([part.nan_to_num_(0, 0, 0) for part in parts])
        return [part / (length + 1e-12) for part in parts]

    def step(self, gradients: list[list[Tensor]], pace: float) -> None:
        """Descend along the sum of `gradients` at `pace` times the full rate."""
        for weight, *parts in zip(self.parameters, *gradients, strict=True):
            weight.grad = torch.zeros_like(weight).add_(sum(parts))
        self.adam.param_groups[0]["lr"] = pace * ADAM_RATE
        self.adam.step()
        with torch.no_grad():
            for weights, momentum in self.groups:
                gradient = torch.stack([weight.grad for weight in weights])
                momentum.lerp_(gradient, 0.05)
                direction = _orthogonalised(gradient.lerp(momentum, 0.95).flatten(2), self.bfloat16)
                update = direction.view(gradient.shape) + WEIGHT_DECAY * torch.stack(weights)
                for weight, change in zip(weights, update * (pace * MUON_RATE), strict=True):
                    weight.sub_(change)
