"""Train the noise estimator on generated images: `python training/train_estimator.py`.

It saves a checkpoint every so often, and the same command goes on from the last one.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, IterableDataset

from cameras import recorded
from exposures import library_of
from muon import Muon
from napari_noise2vst import networks
from napari_noise2vst.networks.estimator import (
    LEAST_SHARE,
    Blocks,
    NoiseEstimator,
    Reading,
    block_means,
)
from napari_noise2vst.networks.table import ESTIMATORS
from specimens import Dice, Image, specimen

MARGIN = 4
SIDES = {128: 16, 64: 2, 32: 0.6, 192: 1.4}  # With their shares of the batches.
BATCH_PIXELS, USES = 12 * 128**2, 3
WARM_UP, DECAYING_SHARE = 100, 0.7
AVERAGED_FROM = (
    0.8  # Of the steps. The last weights alone are too sure of themselves on real grain.
)
# In log variance. Too much by more than this erases structure, which is far worse than to leave
# noise; and far too little is hardly worse than too little.
HARMLESS, EXTRA_COST = 0.35, 4.0
Example = dict[str, Tensor]


def _next_light(dice: Dice, light: Image, library: Image) -> Image:
    kind = dice.one_of({"still": 50, "shifted": 25, "changed": 15, "other": 10})
    if kind == "shifted":
        light = ndimage.shift(
            light, dice.log_between(0.05, 2) * dice.white(2), order=1, mode="mirror"
        )
    elif kind == "changed":
        change = dice.log_between(0.03, 0.5) * dice.grain(len(light), dice.log_between(0.7, 10))
        light = light * np.exp(change)
    elif kind == "other":
        light = light.T if dice.happens(0.7) else specimen(dice, library, len(light), False)
    return light * (np.exp(dice.between(-0.4, 0.4)) if dice.happens(0.2) else 1)


def _lags(noise: Tensor, variances: Tensor) -> Tensor:
    local = F.avg_pool2d(variances[None], 3, 1, 1, count_include_pad=False)
    local = F.interpolate(local, size=noise.shape[1:], mode="bilinear")[0]
    unit = noise * (local + 0.05 * local.mean() + 1e-30).rsqrt()
    sums = [(unit * unit.roll(lag, axis)).sum() for axis in (1, 2) for lag in (1, 2)]
    return (torch.stack(sums) / (unit.square().sum() + 1e-30))[None]


def example(dice: Dice, library: Image, side: int) -> Example:
    is_series = dice.happens(0.3)
    light = specimen(dice, library, side + 2 * MARGIN, is_series)
    lights = np.stack([light, _next_light(dice, light, library)] if is_series else [light])
    if dice.happens(0.03):  # Simulated, or denoised already.
        smooth = ndimage.gaussian_filter(lights, dice.between(0.5, 1.5), axes=(1, 2))
        shot = np.concatenate([smooth[:1], smooth]).astype("f4")
    else:
        shot = recorded(dice, lights.astype("f4"))
    if is_series and dice.happens(0.06):  # A repeated frame, or one interpolated in time.
        shot[2] = shot[1] + dice.happens(0.4) * dice.between(0, 0.6) * (shot[2] - shot[1])
    shot = torch.from_numpy(shot[:, None, MARGIN:-MARGIN, MARGIN:-MARGIN].copy())
    shot = (shot.mT if dice.happens(0.2) else shot).contiguous()
    truth, frame, *following = (shot - shot[1].mean()) / (shot[1].std() + 1e-12)
    blocks = Blocks.of(frame, next_frames=following[0] if following else None)
    # The noise that was drawn, not its expectation: where noise is plain, this is no guess.
    variances = block_means((frame - truth).square())
    target = (variances / blocks.detail).clamp(LEAST_SHARE, 100).log()
    return vars(blocks) | {"target": target, "lags": _lags(frame - truth, variances)}


class Batches(IterableDataset):
    def __init__(self, seed: int, library: Image) -> None:
        self.seed, self.library = seed, library

    def __iter__(self) -> Iterator[Example]:
        torch.manual_seed(self.seed)
        return batches(Dice(self.seed), self.library)


def batches(dice: Dice, library: Image) -> Iterator[Example]:
    """Each example is used a few times, from a pool for each size."""
    pools: dict[int, list[Example]] = {side: [] for side in SIDES}
    while True:
        pool = pools[side := dice.one_of(SIDES)]
        count = min(BATCH_PIXELS // side**2, 48)
        pool += [
            example(dice, library, side) for _ in range(-(-count // USES) if pool else 8 * count)
        ]
        del pool[: -100 * count]
        chosen = [pool[dice.index(len(pool))] for _ in range(count)]
        yield {name: torch.cat([one[name] for one in chosen]) for name in chosen[0]}


def _cost(excess: Tensor, harmless: float) -> Tensor:
    size = F.smooth_l1_loss(excess, 0 * excess, reduction="none", beta=harmless / 10)
    return size.lerp(size.log1p(), 0.7) + EXTRA_COST * (excess - harmless).relu()


def _misfit(reading: Reading, target: Tensor, varies: Tensor) -> Tensor:
    """A lopsided Laplace likelihood. The weights keep easy blocks from crowding out the rest."""
    cost, error = _cost(reading.log_share - target, HARMLESS), reading.log_error.exp()
    weights = varies / (varies.sum((1, 2), keepdim=True) + 10) / len(varies)
    likelihood = (cost / error + reading.log_error) * error.detach().sqrt()
    return torch.stack([(likelihood * weights).sum(), (cost.detach() * weights).sum()])


def losses(network: NoiseEstimator, batch: Example) -> Tensor:
    """The one to descend, then the mean costs together, by each block alone, and of the lags."""
    target, lags = batch.pop("target"), batch.pop("lags")
    blocks = Blocks(**batch)
    features = network.features(blocks)
    reading, found = network(features, blocks, len(target))
    local = network.locally(features, lags + 0.02 * torch.randn_like(lags))
    together, alone = (_misfit(one, target, blocks.varies) for one in (reading, local))
    of_lags = _cost(found - lags, HARMLESS / 3).mean()
    return torch.stack([together[0] + 0.3 * alone[0] + 8 * of_lags, together[1], alone[1], of_lags])


def train(output: Path, seed: int, steps: int, scenes: int, save_every: int) -> None:
    checkpoint = output.with_suffix(".checkpoint")
    torch.manual_seed(seed)
    network = NoiseEstimator()
    if checkpoint.exists():
        state = torch.load(checkpoint)
        network.load_state_dict(state["weights"])
    else:
        state = {"library": library_of(scenes), "steps": 0}
    library = state["library"].float().numpy()
    for first in range(state["steps"], steps, save_every):
        started, total = time.monotonic(), torch.zeros(4)
        torch.manual_seed(seed + 1 + first)
        optimiser = Muon(network, False)
        source = iter(DataLoader(Batches(seed + 1 + first, library), None, num_workers=1))
        for step in (stage := range(first + 1, min(first + save_every, steps) + 1)):
            found = losses(network, next(source))
            pace = min(step / WARM_UP, 1, (1 - step / (steps + 1)) / DECAYING_SHARE)
            optimiser.descend(found[0], 1.5 * pace)
            total += found.detach().nan_to_num() / len(stage)
        state |= {"weights": network.state_dict(), "steps": stage[-1]}
        if stage[-1] <= AVERAGED_FROM * steps or "earlier" not in state:
            state["earlier"] = {name: t.clone() for name, t in state["weights"].items()}
        torch.save(state, draft := checkpoint.with_suffix(".partial"))
        draft.replace(checkpoint)
        mean = {name: t.lerp(state["earlier"][name], 0.5) for name, t in state["weights"].items()}
        save_file({name: t.half().contiguous() for name, t in mean.items()}, output)
        costs = (f"{cost:.4f}" for cost in total)
        print(f"step {stage[-1]}:", *costs, f"in {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, default=Path(networks.__file__).with_name(ESTIMATORS[1].file))
    add("--seed", type=int, default=0)
    add("--steps", type=int, default=60_000)
    add("--scenes", type=int, default=1400)
    add("--save-every", type=int, default=2000)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # The far tails of blurs would slow a CPU severalfold.
    train(**vars(parser.parse_args()))
