"""Train the built-in network on generated scenes: `python training/train.py`."""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from detectors import MARGIN, training_pairs
from muon import Muon
from napari_noise2vst import networks
from napari_noise2vst.networks.builtin import BuiltinNetwork
from scenes import drawings, scenes

SCENE_SIZE, CROP, BATCH = 160, 128, 6
SCENES_AT_ONCE, EXPOSURES, PASSES_PER_EXPOSURE = 40, 960, 2
STEPS, WARM_UP, CHECKPOINT_EVERY = 18_000, 300, 1800


@dataclass(frozen=True)
class Stage:
    """A run of steps with its own scenes. Each starts from the weights that the last one saved."""

    steps: range
    scenes: int
    drawings: int
    blotchy_share: float
    loss_floor: float


# Pixel-sharp drawings come late, so that they refine a network that has learned optics.
STAGES = (
    Stage(range(1, 10_801), scenes=4000, drawings=0, blotchy_share=0.55, loss_floor=0.01),
    Stage(range(10_801, STEPS + 1), scenes=2400, drawings=360, blotchy_share=0.4, loss_floor=0.006),
)


def library_for(stage: Stage) -> Tensor:
    makers = [scenes] * (stage.scenes // SCENES_AT_ONCE) + [drawings] * (
        stage.drawings // SCENES_AT_ONCE
    )
    return torch.cat([make(SCENES_AT_ONCE, SCENE_SIZE).half() for make in makers])


def expose(library: Tensor, stage: Stage) -> list[Tensor]:
    """Fresh noise on random crops: noisy images, targets and correlations."""
    side = CROP + 2 * MARGIN
    parts = []
    for chosen in torch.randint(len(library), (EXPOSURES,)).split(32):
        top, left = torch.randint(SCENE_SIZE - side + 1, (2,)).tolist()
        crops = library[chosen, top : top + side, left : left + side].float()
        turned = crops.rot90(top % 4, (1, 2)).flip(1 + left % 2)
        parts.append(training_pairs(turned, stage.blotchy_share))
    return [torch.cat(part) for part in zip(*parts, strict=True)]


def train(stage: Stage, weights: Path) -> None:
    started, library = time.monotonic(), library_for(stage)
    pool = expose(library, stage)
    network = BuiltinNetwork().to(memory_format=torch.channels_last)
    if stage.steps.start == 1:
        network.tail.weight.data.mul_(0.1)
    else:
        network.load_state_dict(load_file(weights))
    optimiser, losses = Muon(network), []
    for done, step in enumerate(stage.steps, 1):
        chosen = torch.randint(EXPOSURES, (BATCH,))
        noisy, clean, correlation = (part[chosen] for part in pool)
        error = (network(noisy, correlation) - clean).square().mean((1, 2, 3))
        # The logarithm makes a decibel count the same on smooth and on detailed scenes.
        loss = (error + stage.loss_floor).log().mean()
        optimiser.step(loss, pace=min(done / WARM_UP, 1, (1 - step / STEPS) / 0.8))
        losses.append(loss.item())
        if done % (PASSES_PER_EXPOSURE * EXPOSURES // BATCH + 1) == 0:
            pool = expose(library, stage)
        if step % CHECKPOINT_EVERY == 0:
            save_file({k: t.half().contiguous() for k, t in network.state_dict().items()}, weights)
            recent, elapsed = losses[-CHECKPOINT_EVERY:], time.monotonic() - started
            print(f"step {step}: loss {sum(recent) / len(recent):.4f}, {elapsed:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output", type=Path, default=Path(networks.__file__).with_name("builtin.safetensors")
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--from-stage", type=int, default=0, help="1 resumes from a first stage's checkpoint"
    )
    options = parser.parse_args()
    torch.set_default_device(options.device)
    torch.set_flush_denormal(True)  # The far tails of blurs would slow a CPU severalfold.
    checkpoint = options.output.with_suffix(".checkpoint")
    for number in range(options.from_stage, len(STAGES)):
        torch.manual_seed(options.seed + number)
        train(STAGES[number], checkpoint)
    checkpoint.replace(options.output)
