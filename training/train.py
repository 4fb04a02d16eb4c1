"""Train the built-in network on generated scenes: `python training/train.py`."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from detectors import MARGIN, training_pairs
from muon import Muon
from napari_noise2vst.denoisers.compact import CompactFFDNet
from scenes import scenes

SHIPPED = Path(__file__).parents[1] / "src/napari_noise2vst/denoisers/builtin.safetensors"
SCENE_SIZE = 160
CROP = 128
LOSS_SCALE = 4096.0  # Keeps half-precision gradients from underflowing.
PASSES_PER_EXPOSURE = 2


def expose(library: Tensor, count: int) -> list[Tensor]:
    """Fresh noise on random crops of `count` scenes."""
    side = CROP + 2 * MARGIN
    parts = []
    for chosen in torch.randint(len(library), (count,)).split(1024 if library.is_cuda else 32):
        top, left = torch.randint(SCENE_SIZE - side + 1, (2,)).tolist()
        crops = library[chosen, top : top + side, left : left + side].float()
        parts.append(training_pairs(crops.rot90(top % 4, (1, 2)).flip(1 + left % 2)))
    return [torch.cat(part) for part in zip(*parts, strict=True)]


def loss_of(result: Tensor, clean: Tensor) -> Tensor:
    # The logarithm makes a decibel count the same on smooth and on detailed scenes.
    return ((result - clean).square().mean((1, 2, 3)) + 0.01).log().mean()


def as_cuda_graph(step: Callable[[], None]) -> Callable[[], None]:
    """The network is so small that launching its kernels takes longer than running them."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def train(options: argparse.Namespace) -> None:
    on_gpu = torch.cuda.is_available()
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)  # The far tails of blurs would slow a CPU severalfold.
    torch.manual_seed(options.seed)
    started = time.monotonic()
    with torch.device("cuda" if on_gpu else "cpu"):
        chunk = min(options.scenes, 200 if on_gpu else 40)
        library = torch.cat(
            [scenes(chunk, SCENE_SIZE).half() for _ in range(options.scenes // chunk)]
        )
        pool = expose(library, min(options.scenes, 160 * options.batch))
        network = CompactFFDNet(**json.loads(options.shape)).to(memory_format=torch.channels_last)
        network.tail.weight.data.mul_(0.1)
        optimiser = Muon(network)
        running_loss = torch.zeros(())
    device = library.device

    def step() -> None:
        chosen = torch.randint(len(pool[0]), (options.batch,), device=device)
        noisy, clean, correlation = (part[chosen] for part in pool)
        with torch.autocast("cuda", torch.float16, enabled=on_gpu, cache_enabled=False):
            result = network(noisy, correlation)
        loss = loss_of(result, clean)
        network.zero_grad()
        (loss * LOSS_SCALE).backward()
        optimiser.step()
        running_loss.lerp_(loss.detach().nan_to_num(), 0.002)

    run_step = as_cuda_graph(step) if on_gpu else step
    refresh = PASSES_PER_EXPOSURE * len(pool[0]) // options.batch + 1
    for done in range(1, options.steps + 1):
        optimiser.set_pace(min(done / 300, 1, (1 - done / options.steps) / 0.8))
        run_step()
        if done % refresh == 0:
            with torch.device(device):
                for old, new in zip(pool, expose(library, len(pool[0])), strict=True):
                    old.copy_(new)
        if done % -(-options.steps // 10) == 0 or done == options.steps:
            weights = {name: t.half().contiguous() for name, t in network.state_dict().items()}
            save_file(weights, options.output)
            elapsed = time.monotonic() - started
            print(f"step {done}: loss {running_loss.item():.4f}, {elapsed:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=SHIPPED)
    parser.add_argument("--steps", type=int, default=18_000)
    parser.add_argument("--scenes", type=int, default=4_000)
    parser.add_argument("--batch", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shape", default="{}", help="CompactFFDNet's arguments, as JSON")
    train(parser.parse_args())
