"""Whether the uncertainty holds the true errors, on real series and on single planes of them."""

from pathlib import Path

import numpy as np

import napari_noise2vst as n2v
import scoring
import series
from photometry import calibration
from scoring import Image
from verdicts import Verdicts, heading, row


def judged(noisy: Image, truth: Image, axes: str) -> tuple[float, float]:
    vst, truth = n2v.fit(noisy, axes=axes), truth.astype(float)
    result, sigma = (one(noisy, vst, axes=axes) for one in (n2v.denoise, n2v.uncertainty))
    variance = np.polyval(series.noise_line(noisy, truth), truth)
    return calibration(result - truth, sigma, np.sqrt(variance.clip(0.05 * variance.mean())))


def main(data: Path, verdicts: Verdicts) -> None:
    heading("Series", "Within twice, %", "Likelihood gained", "One plane, %", "Likelihood gained")
    found = []
    for name in series.WITH_TRUTH:
        one = series.load(data, name)
        middle = len(one.noisy) // 2
        found += [
            judged(one.noisy, one.truth, one.axes),
            judged(one.noisy[middle], one.truth[middle], "YX"),
        ]
        row(name, *(f"{within:.1f} | {gained:.2f}" for within, gained in found[-2:]))
    within, gained = np.transpose(found)
    verdicts.check("fewest errors within twice the uncertainty, %", within.min(), least=88)
    verdicts.check("most", within.max(), most=99.5)
    verdicts.check("least log likelihood gained per pixel", gained.min(), least=0)


if __name__ == "__main__":
    checked = Verdicts()
    main(scoring.arguments(__doc__).data, checked)
    checked.exit()
