"""What neighbouring planes add, on real series with a truth."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

import napari_noise2vst as n2v
import scoring
from scoring import Image
from verdicts import Verdicts, heading, row

Z_STACKS = ("dna_confocal_z", "dna_widefield_z", "mitochondria_z", "nuclei_z")
FAST_MOVING = ("golgi_t", "histone_t", "spindle_t")
WITH_TRUTH = (*Z_STACKS, *FAST_MOVING, "transients_t")
LARGEST_SHIFT = 6


@dataclass(frozen=True)
class Series:
    noisy: Image
    truth: Image
    axes: str
    truth_variance: float = 0  # Where the truth is a second, independent exposure.

    def gain(self, result: Image) -> float:
        """By how many decibels the squared error is smaller than the noisy input's."""
        before, after = (
            np.mean(np.square(one - self.truth.astype(float))) - self.truth_variance
            for one in (self.noisy, result)
        )
        return float(10 * np.log10(before / after))


def noise_line(noisy: Image, truth: Image) -> Image:
    """The gain and the offset of the noise's variance against the truth."""
    levels = truth.astype(float).ravel()
    return np.polyfit(levels, (noisy.ravel() - levels) ** 2, 1)


def load(data: Path, name: str) -> Series:
    noisy, axes = tifffile.imread(data / "series" / f"{name}.tif"), f"{name[-1].upper()}YX"
    if name == "counts_t":
        other = tifffile.imread(data / "series" / f"{name}_other_half.tif")
        return Series(noisy, other, axes, float(other.mean()))
    return Series(noisy, tifffile.imread(data / "series" / f"{name}_truth.tif"), axes)


def captures(data: Path, kind: str, shift: int = 0) -> Series:
    """FMD's four captures of one field, each cut out up to `shift` pixels off centre."""
    random, frames, truths = np.random.default_rng(0), [], []
    for pair in (scoring.load(data, f"{kind}_{number}") for number in "1234"):
        truth = np.polyval(np.polyfit(pair.truth.ravel(), pair.noisy.ravel(), 1), pair.truth)
        place = tuple(
            slice(at, at + 512 - 2 * shift) for at in random.integers(2 * shift + 1, size=2)
        )
        frames.append(pair.noisy[place])
        truths.append(truth[place])
    return Series(np.stack(frames), np.stack(truths), "TYX")


def kinds(data: Path) -> list[str]:
    """All but the one that repeats a frame."""
    return [
        p.stem for p in sorted((data / "fmd" / "gt").glob("*.png")) if p.stem != "WideField_BPAE_B"
    ]


def transients(data: Path, series: Series, result: Image) -> dict[float, tuple[float, float]]:
    """By amplitude, the share of a transient's height that is kept, and that comes early."""
    found: dict[float, list[tuple[float, float]]] = {}
    y, x = np.indices(result.shape[1:])
    with (data / "series" / "transients_t.csv").open(newline="") as file:
        for cell in (
            {key: float(value) for key, value in line.items()} for line in csv.DictReader(file)
        ):
            inside, onset = (
                np.hypot(y - cell["y"], x - cell["x"]) <= cell["radius"],
                int(cell["onset"]),
            )
            rest = series.truth[0, inside].mean()
            ours, true = (one[:, inside].mean(1) / rest for one in (result, series.truth))
            ours, true = (trace - trace[: onset - 3].mean() for trace in (ours, true))
            kept = ours[onset : onset + 3].mean() / true[onset : onset + 3].mean()
            found.setdefault(cell["amplitude"], []).append(
                (kept, ours[onset - 1] / cell["amplitude"])
            )
    return {amplitude: tuple(100 * np.mean(cells, 0)) for amplitude, cells in sorted(found.items())}


def one_frame_spots(seed: int = 0) -> tuple[float, float]:
    """The percent of their light that spots of 6 deviations keep, and leave in the next frames."""
    random, (y, x) = np.random.default_rng(seed), np.indices((192, 192)) % 24 - 12
    spots = 6 * 20**0.5 * np.exp(-(y**2 + x**2) / (2 * 1.3**2))
    truth = np.full((15, 192, 192), 20.0)
    truth[7] += spots
    near = (abs(y) <= 6) & (abs(x) <= 6)
    noisy = random.poisson(truth)
    light = 100 * (n2v.denoise(noisy, axes="TYX") - 20)[:, near].sum(1) / spots[near].sum()
    return light[7], max(light[6], light[8])


def main(data: Path, verdicts: Verdicts) -> None:
    with (data / "series" / "reference.csv").open(newline="") as file:
        reference = {line["series"]: float(line["plane_alone"]) for line in csv.DictReader(file)}
    groups = {name: [load(data, name)] for name in (*WITH_TRUTH, "counts_t")}
    groups["fmd_captures"] = [captures(data, kind) for kind in kinds(data)]
    groups["fmd_captures, shifted"] = [captures(data, kind, LARGEST_SHIFT) for kind in kinds(data)]
    groups["WideField_BPAE_B, with a repeated frame"] = [captures(data, "WideField_BPAE_B")]
    reference["fmd_captures, shifted"] = reference["fmd_captures"]
    heading("Series", "Reference", "Plane by plane", "With neighbours")
    over = {}
    for name, group in groups.items():
        alone, helped = np.mean(
            [
                [
                    one.gain(n2v.denoise(one.noisy, axes=one.axes, neighbours=used))
                    for used in (False, True)
                ]
                for one in group
            ],
            0,
        )
        row(
            name,
            f"{reference[name]:.2f}" if name in reference else "",
            f"{alone:.2f}",
            f"{helped:.2f}",
        )
        over[name] = helped - reference.get(name, alone)
    verdicts.check(
        "the four Z-stacks, dB over the reference", np.mean([over[n] for n in Z_STACKS]), least=1.2
    )
    needed = {
        "counts_t": 4.5,
        "transients_t": 3.8,
        "fmd_captures": 2.3,
        "fmd_captures, shifted": 1.8,
    }
    for name, least in (needed | dict.fromkeys(FAST_MOVING, 0)).items():
        verdicts.check(f"{name}, dB over the reference", over[name], least=least)
    verdicts.check("a repeated frame, dB over plane by plane", over[list(groups)[-1]], least=-0.1)
    (calcium,) = groups["transients_t"]
    figures = transients(data, calcium, n2v.denoise(calcium.noisy, axes="TYX"))
    for amplitude, least in ((0.5, 60), (1, 75), (2, 83)):
        verdicts.check(f"transients of {amplitude}, % kept", figures[amplitude][0], least=least)
        verdicts.check(
            f"transients of {amplitude}, % a frame early", figures[amplitude][1], most=10
        )
    kept, beside = one_frame_spots()
    verdicts.check("a spot in one frame, % of its light kept", kept, least=85)
    verdicts.check("the same, % in a frame beside it", beside, most=8)


if __name__ == "__main__":
    found = Verdicts()
    main(scoring.arguments(__doc__).data, found)
    found.exit()
