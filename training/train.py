"""Train the built-in network on generated scenes: `python training/train.py`.

It saves a checkpoint after each stage, and the same command goes on from the last one.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

import batches
from muon import Muon
from napari_noise2vst import networks
from napari_noise2vst.networks.builtin import BuiltinNetwork
from napari_noise2vst.networks.gate import MEANS, OTHER_SAMPLES, RINGS
from teacher import taught

WARM_UP = 300
DECAYING_SHARE = 0.5
# Errors below these shares of the noise's variance are hardly worth another decibel.
PLANE_FLOOR, SERIES_FLOOR = 0.006, 0.003
# Very bright and patterned planes come late, to a network that has learned the ordinary ones.
BRIGHT_SHARE, FIRST_BRIGHT_STAGE = 0.12, 5
FIRST_TAUGHT_STAGE, TEACHER_SHARE = 11, 0.5  # Colour starts then too. Both slow a step down.
UNCERTAINTY_WEIGHT = 0.1
POLISH_PACE, POLISH_TEACHER_SHARE = 0.2, 0.7  # One last stage starts again, gently.


@dataclass(frozen=True)
class Course:
    seed: int
    stages: int
    steps: int  # In each stage.
    scenes: int
    pool: int
    bfloat16: bool

    def pace(self, step: int) -> float:
        if (polished := step - self.stages * self.steps) > 0:
            return POLISH_PACE * min(polished / WARM_UP, 1 - polished / (self.steps + 1))
        return min(step / WARM_UP, 1, (1 - step / (self.stages * self.steps + 1)) / DECAYING_SHARE)


def new_network() -> BuiltinNetwork:
    network = BuiltinNetwork().to(memory_format=torch.channels_last)
    with torch.no_grad():
        for layer in (
            network.tail,
            network.hints,
            network.gate.verdict,
            network.colour_gate.verdict,
        ):
            layer.weight.mul_(0.1)
        network.tail.bias.zero_()
        # The three means start apart: trusting the near planes, all planes, and the nearest.
        distance = torch.tensor([min(abs(first), abs(last)) for first, last in RINGS])
        starts = torch.stack(
            [0.5 - 0.5 * distance, 2 + 0.0 * distance, 4.0 - 3 * distance.clamp(max=3)]
        )
        network.gate.verdict.bias.copy_(torch.cat([starts[:MEANS].flatten(), torch.tensor([-3.0])]))
        starts = torch.tensor([0.0, 2.0, -1.5]).repeat_interleave(OTHER_SAMPLES)
        network.colour_gate.verdict.bias.copy_(torch.cat([starts, torch.tensor([-3.0])]))
    return network


def losses(network: BuiltinNetwork, batch: batches.Batch, bfloat16: bool) -> tuple[Tensor, Tensor]:
    """Of the result, and of its predicted error."""
    with torch.autocast("cpu", enabled=bfloat16):
        code, evidence = network.encode(batch.correlation), None
        if batch.counts is not None:
            gate = network.gate_for(batch.counts.shape[1])
            evidence = gate(batch.noisy, batch.differences, batch.counts, code)
        result, log_error = network(batch.noisy, code, evidence)
    error, off_target = ((result - aim).square() for aim in (batch.clean, batch.target))
    # The logarithm makes a decibel count the same on smooth and on detailed scenes.
    floor = PLANE_FLOOR if evidence is None else SERIES_FLOOR
    surprise = (error.detach() + 1e-5).log() - log_error
    # Gaussian likelihood, made gentler beyond five deviations.
    misfit = surprise.clamp(max=3.2).exp() * (1 + (surprise - 3.2).clamp(min=0))
    return (off_target.mean((1, 2, 3)) + floor).log().mean(), (misfit + log_error).mean()


def train_stage(network: BuiltinNetwork, library: Tensor, course: Course, stage: int) -> Tensor:
    """Returns the mean loss on planes, on series and, once they are shown, on colours."""
    bright_share = BRIGHT_SHARE * (stage >= FIRST_BRIGHT_STAGE)
    optimiser = Muon(network, course.bfloat16)
    share = TEACHER_SHARE if stage < course.stages else POLISH_TEACHER_SHARE
    teacher = (
        partial(taught, share=share, bfloat16=course.bfloat16)
        if stage >= FIRST_TAUGHT_STAGE
        else None
    )
    kinds = [
        batches.planes(library, course.pool, bright_share, teacher),
        batches.stacks(library, course.pool),
    ]
    if teacher:
        kinds.append(batches.colours(library, course.pool))
    source = zip(*kinds, strict=True)

    def descend(batch: batches.Batch) -> tuple[list[Tensor], Tensor]:
        loss, misfit = losses(network, batch, course.bfloat16)
        return optimiser.gradient(loss + UNCERTAINTY_WEIGHT * misfit), loss.detach()

    def start_thread() -> None:
        torch.set_default_device(library.device)
        torch.set_flush_denormal(True)

    total = torch.zeros(len(kinds))
    # Threads that each do a whole job share a busy processor better than torch's own. Only the
    # one that draws batches uses random numbers, so the seed still decides the result.
    with (
        ThreadPoolExecutor(1, initializer=start_thread) as drawing,
        ThreadPoolExecutor(2, initializer=start_thread) as learning,
    ):
        coming = [drawing.submit(next, source) for _ in range(12)]
        for step in range(stage * course.steps + 1, (stage + 1) * course.steps + 1):
            coming.append(drawing.submit(next, source))
            gradients, loss = zip(*learning.map(descend, coming.pop(0).result()), strict=True)
            optimiser.step(list(gradients), course.pace(step))
            total += torch.stack(loss)
    return total / course.steps


def train(course: Course, output: Path, until: int | None) -> None:
    checkpoint = output.with_suffix(".checkpoint")
    torch.manual_seed(course.seed)
    network = new_network()
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=torch.get_default_device())
        network.load_state_dict(state["weights"])
    else:
        state = {"library": batches.library_of(course.scenes), "stages": 0}
    torch.set_num_threads(1)
    for stage in range(state["stages"], until or course.stages + 1):
        started = time.monotonic()
        torch.manual_seed(course.seed + 1 + stage)
        found = train_stage(network, state["library"], course, stage).tolist()
        state |= {"weights": network.state_dict(), "stages": stage + 1}
        torch.save(state, draft := checkpoint.with_suffix(".partial"))
        draft.replace(checkpoint)
        seconds = time.monotonic() - started
        print(
            f"stage {stage + 1}:",
            *(f"{loss:.4f}" for loss in found),
            f"in {seconds:.0f} s",
            flush=True,
        )
    save_file({name: t.half().contiguous() for name, t in network.state_dict().items()}, output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, default=Path(networks.__file__).with_name("builtin.safetensors"))
    add("--seed", type=int, default=0)
    add("--stages", type=int, default=14, help="before the polishing one")
    add("--steps", type=int, default=2500, help="in each stage")
    add("--until", type=int, help="stop after this stage, to go on later")
    add("--scenes", type=int, default=4600)
    add("--pool", type=int, default=120, help="how many series are kept at hand")
    add("--float32", action="store_true", help="faster on a processor without bfloat16")
    add("--device", default="cpu")
    options = parser.parse_args()
    torch.set_default_device(options.device)
    torch.set_flush_denormal(True)  # The far tails of blurs would slow a CPU severalfold.
    sizes = (options.stages, options.steps, options.scenes, options.pool)
    train(Course(options.seed, *sizes, not options.float32), options.output, options.until)
