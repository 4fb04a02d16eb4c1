"""Train the built-in network on generated scenes: `python training/train.py`.

Every step shows the same mix. The rate warms up, holds, and falls to nothing. A checkpoint is
saved now and then, and the same command goes on from the last one.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.utils.data import DataLoader

import batches
from effects import Effects
from exposures import Exposures, library_of
from losses import losses
from muon import Muon
from napari_noise2vst import networks
from napari_noise2vst.networks.builtin import BuiltinNetwork
from napari_noise2vst.networks.gate import OTHER_SAMPLES, RINGS
from teacher import Teacher

WARM_UP = 300
DECAYING_SHARE = 0.7
RENEWED_EVERY = 4  # Steps.
COLOUR_WEIGHT = 0.25


@dataclass(frozen=True)
class Course:
    seed: int
    steps: int
    batch: int
    scenes: int
    pool: int
    bfloat16: bool
    device: torch.device

    def pace(self, step: int) -> float:
        return min((step + 1) / WARM_UP, 1, (1 - step / self.steps) / DECAYING_SHARE)


def new_network() -> BuiltinNetwork:
    network = BuiltinNetwork().to(memory_format=torch.channels_last)
    gates = network.gate, network.colour_gate
    with torch.no_grad():
        for layer in (network.tail, network.hints, network.holes, *(g.verdict for g in gates)):
            layer.weight.mul_(0.1)
        network.tail.bias.zero_()
        # The three means start apart: trusting the near planes, all planes, and the nearest.
        distance = torch.tensor([min(abs(first), abs(last)) for first, last in RINGS])
        starts = (
            torch.cat([0.5 - 0.5 * distance, 2 + 0.0 * distance, 4.0 - 3 * distance.clamp(max=3)]),
            torch.tensor([0.0, 2.0, -1.5]).repeat_interleave(OTHER_SAMPLES),
        )
        for gate, start in zip(gates, starts, strict=True):
            gate.verdict.bias.copy_(torch.cat([start, torch.tensor([-3.0])]))
    return network


class Material:
    """The pools of exposures, which are renewed as the steps go by."""

    def __init__(self, course: Course) -> None:
        torch.manual_seed(course.seed)
        with course.device:
            library, self.effects = library_of(course.scenes), Effects(course.pool)
        self.course, self.teacher = course, Teacher(course.device)
        self.exposures = Exposures(library, course.seed, -(-course.batch // 20))
        self.pools = [batches.Pool(course.pool) for _ in range(3)]

    def steps(self, first: int) -> Iterator[int]:
        """From `first` on, each once the pools hold what they should then."""
        course = self.course
        numbers = range(max(0, first // RENEWED_EVERY - course.pool), course.steps)
        workers, is_cuda = max(1, (os.cpu_count() or 1) - 1), course.device.type == "cuda"
        made = DataLoader(
            self.exposures,
            None,
            sampler=numbers,
            num_workers=workers,
            pin_memory=is_cuda,
            generator=torch.Generator(),
        )
        for number, kinds in zip(numbers, made, strict=True):
            for pool, kind in zip(self.pools, kinds, strict=True):
                own = {name: one.to(course.device, non_blocking=True) for name, one in kind.items()}
                if pool is self.pools[0]:
                    own["target"] = self.teacher(**own)
                pool.add(number, own)
            for step in range(max(first, number * RENEWED_EVERY), (number + 1) * RENEWED_EVERY):
                if step == course.steps:
                    return
                yield step

    def batches(self) -> list[batches.Batch]:
        (planes, stacks, colours), count = self.pools, self.course.batch
        return [
            batches.planes(planes.drawn(count), self.effects),
            batches.stacks(stacks.drawn(count + count // 2), self.effects),
            batches.colours(colours.drawn(-(-count // 4))),
        ]


class Learner:
    """Takes steps. On CUDA they are replayed as one graph, since each operation is small."""

    def __init__(self, network: BuiltinNetwork, material: Material) -> None:
        self.course, self.network, self.material = material.course, network, material
        self.optimiser = Muon(network.to(self.course.device), self.course.bfloat16)
        self._pace = torch.zeros((), device=self.course.device)
        self.totals = torch.zeros(3, 3, device=self.course.device)
        self._replay: Callable[[], None] | None = None

    def _descend(self) -> None:
        with self.course.device:
            found = [losses(self.network, b, self.course.bfloat16) for b in self.material.batches()]
        planes, stacks, colours = (one[0] for one in found)
        self.optimiser.descend(planes + stacks + COLOUR_WEIGHT * colours, self._pace)
        self.totals += torch.stack(found).detach().nan_to_num()

    def _recorded(self) -> Callable[[], None]:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # The libraries choose their algorithms beforehand.
            self._descend()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._descend()
        return graph.replay

    def step(self, number: int) -> None:
        self._pace.fill_(self.course.pace(number))
        if self._replay is None:
            self._replay = self._recorded() if self._pace.is_cuda else self._descend
        self._replay()


def save_weights(weights: dict[str, Tensor], output: Path) -> None:
    save_file({name: one.half().cpu().contiguous() for name, one in weights.items()}, output)


def train(course: Course, output: Path, save_every: int, until: int | None) -> None:
    checkpoint, material = output.with_suffix(".checkpoint"), Material(course)
    learner, first, started = Learner(new_network(), material), 0, time.monotonic()
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=course.device)
        learner.network.load_state_dict(state["weights"])
        learner.optimiser.restore(state["optimiser"])
        first = state["steps"]
    for step in material.steps(first):
        if step % save_every == 0:
            torch.manual_seed(course.seed + 1 + step)
        learner.step(step)
        if (done := step + 1) % save_every and done < course.steps:
            continue
        weights = learner.network.state_dict()
        state = {"weights": weights, "optimiser": learner.optimiser.state(), "steps": done}
        torch.save(state, draft := checkpoint.with_suffix(".partial"))
        draft.replace(checkpoint)
        save_weights(weights, output)
        means = (f"{mean:.4f}" for mean in learner.totals[:2, 1:].flatten() / save_every)
        print(f"step {done}:", *means, f"after {time.monotonic() - started:.0f} s", flush=True)
        learner.totals.zero_()
        if until and done >= until:
            break


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, default=Path(networks.__file__).with_name("builtin.safetensors"))
    add("--seed", type=int, default=0)
    add("--steps", type=int, default=52_000)
    add(
        "--batch",
        type=int,
        default=64,
        help="single planes in a step; series are half as many again",
    )
    add("--save-every", type=int, default=2000)
    add("--until", type=int, help="stop after this step, to go on later")
    add("--scenes", type=int, default=18_400)
    add("--pool", type=int, default=2000, help="how many rounds of exposures are kept at hand")
    add("--float32", action="store_true", help="faster on a device without bfloat16")
    add("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    o = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    chosen = Course(o.seed, o.steps, o.batch, o.scenes, o.pool, not o.float32, o.device)
    train(chosen, o.output, o.save_every, o.until)
