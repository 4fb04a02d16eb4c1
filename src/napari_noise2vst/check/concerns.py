"""What can be wrong with a result, each judged on evidence that the fit did not choose."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from napari_noise2vst.noise.model import Floats

_PEAK = 25  # Times the median around it, which pure noise does not reach.
_PATTERNED_SHARE = 0.05  # Good results stay under 0.002.
_AROUND_A_PEAK = 16  # Frequencies along each axis.
_DRIFT, _DRIFT_IN_NOISE = 0.03, 0.02  # Of a plane's light; of the noise, where it has hardly any.
_NEXT_TO_NOTHING = 0.01  # Of the contrast; a camera's best exposures have twice that in noise.
_MOST_NAMED = 5
_FINE_DETAIL = 3.0  # Pixels.
_GUESSED = 1.2  # FMD's scanned images stay under 0.7; a frame of one photon a pixel has 4.
_VISIBLE = 0.055  # With less, as in FMD's widefield images, the result shows no detail to doubt.


def _named(position: Mapping[str, int]) -> str:
    return " ".join(f"{axis} {at}" for axis, at in position.items())


def pattern_share(removed: Floats) -> float:
    """Of the energy that was removed, the part in narrow peaks of its spectrum."""
    side = _AROUND_A_PEAK
    height, width = (size // side * side for size in removed.shape)
    if not height or not width:
        return 0.0
    window = np.outer(np.hanning(height), np.hanning(width))
    power = np.abs(np.fft.fft2((removed - removed.mean())[:height, :width] * window)) ** 2
    cells = power.reshape(-1, side, width // side, side).swapaxes(1, 2).reshape(-1, side**2)
    return float(
        cells[cells > _PEAK * np.median(cells, 1, keepdims=True)].sum() / (cells.sum() or 1)
    )


def in_a_shape(position: Mapping[str, int]) -> str:
    """That of the plainest one that was removed."""
    return (
        "Shapes were removed that are plain in the raw image, most of all near "
        f"{_named(position)}. Look at the removed noise, and measure whatever shows there on the "
        "raw image."
    )


def in_the_spectrum(patches: Sequence[Floats]) -> list[str]:
    """`patches` are raw minus denoised, in noise deviations."""
    return [
        "A regular pattern, such as stripes or a grid, was removed. If it belongs to the "
        "experiment, use the raw image."
    ] * bool(np.mean([pattern_share(patch) for patch in patches]) > _PATTERNED_SHARE)


def drifts(raw: Floats, taken: Floats, background: float, noise: float) -> Floats:
    """Each plane's change of light, where that matters; else 0.

    `raw` and `taken` are its mean and that of what was removed; `noise` is a pixel's deviation.
    """
    drift = -taken / np.maximum(np.abs(raw - background), _DRIFT_IN_NOISE / _DRIFT * noise)
    return np.where(np.abs(drift) > _DRIFT, drift, 0)


def in_the_means(drift: Floats) -> list[str]:
    if not drift.any():
        return []
    where = f" in {np.count_nonzero(drift)} of {len(drift)} planes" if len(drift) > 1 else ""
    worst = drift[np.nanargmax(np.abs(drift))]
    return [
        f"The light above the background changed{where}, by up to {worst:+.0%}. Measure "
        "intensities on the raw image."
    ]


def in_the_frames(apart: Sequence[Mapping[str, int]], count: int, is_followed: bool) -> list[str]:
    """`apart` are the positions of those whose noise is not the channel's."""
    names = list(map(_named, apart))
    listed = ", ".join(names[:_MOST_NAMED] + ["…"] * (len(names) > _MOST_NAMED))
    remedy = "Each was denoised at its own level" if is_followed else "Denoise them separately"
    return [
        f"The noise is not the same in every plane ({len(names)} of {count} stand apart: "
        f"{listed}), as after a change of gain or a registration. {remedy}; make sure that their "
        "intensities can be compared."
    ] * bool(apart)


def in_the_fit(removed: float, contrast: float, is_doubtful: bool, is_even: bool) -> list[str]:
    """`removed` is the RMS at full strength, and `contrast` the deviation of what is left."""
    if removed < _NEXT_TO_NOTHING * contrast:
        return [
            "Almost nothing was removed. This looks already processed, or so well exposed that it "
            "needs no denoising. If you have the detector's raw image, denoise that."
        ]
    doubt = (
        "The specimen's detail is as fine as the noise, so the two could hardly be told apart. "
        "Less was removed than may be there. Several frames as one stack would tell them apart."
    )
    uneven = (
        "The noise came out uneven: some parts stay grainy, and others may be too smooth. Fit this "
        "image afresh by the fast recipe, or denoise it before any other processing."
    )
    return [doubt] * is_doubtful + [uneven] * (not is_even)


def guesswork(best: Floats, error: Floats) -> tuple[float, float]:
    """The expected error over the fine detail, and that over all contrast, as variances."""
    detail = np.var(best - ndimage.gaussian_filter(best, _FINE_DETAIL))
    return float(np.mean(error**2) / (detail or np.inf)), float(detail / (np.var(best) or np.inf))


def in_the_detail(best: Floats, error: Floats, could_use_neighbours: bool) -> list[str]:
    guessed, visible = guesswork(best, error)
    if guessed < _GUESSED or visible < _VISIBLE:
        return []
    remedy = (
        "Denoising the whole series together"
        if could_use_neighbours
        else "More light, or several frames denoised as one stack,"
    )
    return [
        "The fine detail is guesswork: it is no larger than its own uncertainty, so trust only "
        f"the large shapes. {remedy} would help."
    ]
