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
    """It never waits for the device, so a step can be recorded as a CUDA graph."""

    def __init__(self, network: nn.Module, bfloat16: bool) -> None:
        self.bfloat16, self.parameters = bfloat16, list(network.parameters())
        by_rows, others, device = defaultdict(list), [], self.parameters[0].device
        for weight in self.parameters:
            is_hidden = weight.ndim > 1 and min(weight.shape[:2]) > 12
            (by_rows[len(weight)] if is_hidden else others).append(weight)
        # Matrices with as many rows go together: columns of zeros change nothing.
        self.groups = [
            (same, torch.zeros(len(same), rows, max(w[0].numel() for w in same), device=device))
            for rows, same in by_rows.items()
        ]
        rate, is_cuda = torch.zeros((), device=device), device.type == "cuda"
        self.adam = torch.optim.Adam(others, rate, (0.9, 0.99), fused=True, capturable=is_cuda)

    def state(self) -> dict[str, Any]:
        return {"adam": self.adam.state_dict(), "momenta": [one for _, one in self.groups]}

    def restore(self, state: dict[str, Any]) -> None:
        self.adam.load_state_dict(state["adam"])
        for (_, momentum), saved in zip(self.groups, state["momenta"], strict=True):
            momentum.copy_(saved)

    def descend(self, loss: Tensor, pace: Tensor | float) -> None:
        """At `pace` times the full rate, along a gradient of unit length."""
        for weight in self.parameters:
            weight.grad = None
        loss.backward()
        parts = [w.grad.nan_to_num_(0, 0, 0) for w in self.parameters if w.grad is not None]
        torch._foreach_div_(parts, nn.utils.get_total_norm(parts) + 1e-12)
        self.adam.param_groups[0]["lr"].fill_(pace * ADAM_RATE)
        self.adam.step()
        with torch.no_grad():
            for weights, momentum in self.groups:
                gradient = torch.zeros_like(momentum)
                for own, weight in zip(gradient, weights, strict=True):
                    if weight.grad is not None:
                        _part(own, weight).copy_(weight.grad)
                momentum.lerp_(gradient, 0.05)
                direction = _orthogonalised(gradient.lerp_(momentum, 0.95), self.bfloat16)
                torch._foreach_mul_(weights, torch.as_tensor(1 - pace * MUON_RATE * WEIGHT_DECAY))
                for weight, change in zip(weights, direction * (pace * MUON_RATE), strict=True):
                    weight.sub_(_part(change, weight))


def _part(matrix: Tensor, weight: Tensor) -> Tensor:
    return matrix[:, : weight[0].numel()].view(weight.shape)
