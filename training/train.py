"""Train the built-in network on generated scenes: `python training/train.py`.

Every step shows the same mix. The rate warms up, holds, and falls to nothing. A checkpoint is
saved now and then, and the same command goes on from the last one.
"""

import argparse
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

import batches
from effects import Effects
from muon import Muon
from napari_noise2vst import networks
from napari_noise2vst.networks.builtin import BuiltinNetwork
from napari_noise2vst.networks.gate import MEANS, OTHER_SAMPLES, RINGS
from teacher import taught

WARM_UP = 300
DECAYING_SHARE = 0.7
# Errors below these shares of the noise's variance are hardly worth another decibel.
PLANE_FLOOR, SERIES_FLOOR = 0.006, 0.003
MEASUREMENT_WEIGHT = 6.0  # An error in what is measured of an effect counts this much more.
UNCERTAINTY_WEIGHT = 0.1
STEPS_PER_COLOUR = 4


@dataclass(frozen=True)
class Course:
    seed: int
    steps: int
    save_every: int
    scenes: int
    pool: int
    bfloat16: bool

    def pace(self, step: int) -> float:
        return min((step + 1) / WARM_UP, 1, (1 - step / self.steps) / DECAYING_SHARE)


def new_network() -> BuiltinNetwork:
    network = BuiltinNetwork().to(memory_format=torch.channels_last)
    with torch.no_grad():
        for layer in (
            network.tail,
            network.hints,
            network.holes,
            network.changes,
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
            evidence = evidence if batch.has_one_axis else replace(evidence, features=None)
        result, log_error = network(batch.noisy, code, evidence, batch.missing)
    present = 1 - batch.missing
    error, off_target = (result - batch.clean) * present, (result - batch.target) * present
    measured = (batch.measurements * error).sum((2, 3)).square().sum(1)
    squared = off_target.square().sum((1, 2, 3)) + MEASUREMENT_WEIGHT * measured
    # The logarithm makes a decibel count the same on smooth and on detailed scenes.
    floor = PLANE_FLOOR if evidence is None else SERIES_FLOOR
    surprise = (error.detach().square() + 1e-5).log() - log_error
    # Gaussian likelihood, made gentler beyond five deviations.
    misfit = surprise.clamp(max=3.2).exp() * (1 + (surprise - 3.2).clamp(min=0))
    loss = (squared / present.sum((1, 2, 3)).clamp(min=1) + floor).log().mean()
    return loss, ((misfit + log_error) * present).mean()


def train_steps(
    network: BuiltinNetwork, optimiser: Muon, library: Tensor, course: Course, steps: range
) -> Tensor:
    """Returns the mean loss on planes and on series."""
    effects, teacher = Effects(8 * course.pool), partial(taught, bfloat16=course.bfloat16)
    planes = batches.planes(library, effects, course.pool, teacher)
    stacks = batches.stacks(library, effects, course.pool)
    colours = batches.colours(library, course.pool)
    source = (
        [next(kind) for kind in (planes, stacks, colours)[: 2 + (n % STEPS_PER_COLOUR == 0)]]
        for n in itertools.count()
    )

    def descend(batch: batches.Batch) -> tuple[list[Tensor], Tensor]:
        loss, misfit = losses(network, batch, course.bfloat16)
        return optimiser.gradient(loss + UNCERTAINTY_WEIGHT * misfit), loss.detach()

    def start_thread() -> None:
        torch.set_default_device(library.device)
        torch.set_flush_denormal(True)

    total = torch.zeros(2)
    # Threads that each do a whole job share a busy processor better than torch's own. Only the
    # one that draws batches uses random numbers, so the seed still decides the result.
    with (
        ThreadPoolExecutor(1, initializer=start_thread) as drawing,
        ThreadPoolExecutor(2, initializer=start_thread) as learning,
    ):
        coming = [drawing.submit(next, source) for _ in range(12)]
        for step in steps:
            coming.append(drawing.submit(next, source))
            gradients, loss = zip(*learning.map(descend, coming.pop(0).result()), strict=True)
            optimiser.step(list(gradients), course.pace(step))
            total += torch.stack(loss[:2])
    return total / len(steps)


def train(course: Course, output: Path, until: int | None) -> None:
    checkpoint = output.with_suffix(".checkpoint")
    torch.manual_seed(course.seed)
    network = new_network()
    optimiser = Muon(network, course.bfloat16)
    torch.set_num_threads(1)
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=torch.get_default_device())
        network.load_state_dict(state["weights"])
        optimiser.restore(state["optimiser"])
    else:
        torch.manual_seed(course.seed)
        state = {"library": batches.library_of(course.scenes), "steps": 0}
    for first in range(state["steps"], until or course.steps, course.save_every):
        started, last = time.monotonic(), min(first + course.save_every, course.steps)
        torch.manual_seed(course.seed + 1 + first)
        found = train_steps(network, optimiser, state["library"], course, range(first, last))
        state |= {"weights": network.state_dict(), "optimiser": optimiser.state(), "steps": last}
        torch.save(state, draft := checkpoint.with_suffix(".partial"))
        draft.replace(checkpoint)
        planes, series = found.tolist()
        seconds = time.monotonic() - started
        print(f"step {last}: {planes:.4f} and {series:.4f} in {seconds:.0f} s", flush=True)
    save_file({name: t.half().contiguous() for name, t in network.state_dict().items()}, output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, default=Path(networks.__file__).with_name("builtin.safetensors"))
    add("--seed", type=int, default=0)
    add("--steps", type=int, default=40_000)
    add("--save-every", type=int, default=4000)
    add("--until", type=int, help="stop after this step, to go on later")
    add("--scenes", type=int, default=4600)
    add("--pool", type=int, default=120, help="how many series are kept at hand")
    add("--float32", action="store_true", help="faster on a processor without bfloat16")
    add("--device", default="cpu")
    options = parser.parse_args()
    torch.set_default_device(options.device)
    torch.set_flush_denormal(True)  # The far tails of blurs would slow a CPU severalfold.
    sizes = (options.steps, options.save_every, options.scenes, options.pool)
    train(Course(options.seed, *sizes, not options.float32), options.output, options.until)
