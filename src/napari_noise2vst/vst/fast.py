"""The default recipe: a closed-form start, then blind-spot steps for as long as they help."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.noise.mosaics import PHASES, is_a_mosaic, phases_apart
from napari_noise2vst.noise.patches import prepare
from napari_noise2vst.vst.refinement import Refinement, Score
from napari_noise2vst.vst.start import closed_form
from napari_noise2vst.vst.suitability import level_of
from napari_noise2vst.vst.transform import FitStep, Transform

MOST_ROUNDS = 12
_FIRST_STEPS = 3  # The first round only finds out whether there is anything to gain.
_LATER_STEPS = 6
_STANDARD_ERRORS = 2.0
_MOST_UNLIKE = 2.0  # The noise of a mosaic's phases, under a white balance of up to 4.


def is_better(score: Score, best: Score, standard_errors: float = _STANDARD_ERRORS) -> bool:
    """On the same pixels, and by more than chance."""
    gain = (best.errors - score.errors).double()
    return bool(gain.mean() > standard_errors * gain.std() / len(gain) ** 0.5)


def _right_way_up(refinement: Refinement) -> Score:
    """The built-in network expects bright things on a dark ground."""
    score = refinement.score()
    denoised = score.denoised[refinement.usable][::5]
    if ((denoised - denoised.mean()) ** 3).mean() < 0 and score.tells_of_the_noise:
        refinement.turn_over()
        if is_better(negative := refinement.score(), score):
            return negative
        refinement.turn_over()
    return score


def _learn(
    patches: NDArray[Any], denoiser: Denoiser, seed: int, rounds: int, is_raw: bool = False
) -> Generator[FitStep, None, Transform]:
    sample = prepare(patches, is_raw)
    if sample is None:
        finite = patches[np.isfinite(patches)]
        return Transform.unchanged(float(finite.min()), float(finite.max()))
    start, is_bent = closed_form(sample)
    if start.noiseless:
        return start
    yield FitStep(start, (), MOST_ROUNDS + 1)
    refinement = Refinement(sample, start, denoiser, seed, is_bent)
    best = _right_way_up(refinement)
    losses, is_learning = [best.loss], False
    # Correlated noise has tails that pass any blind spot, and the loss rewards keeping them.
    can_learn = start.correlation.extent == (0, 0) and best.tells_of_the_noise
    patience = 1
    for _ in range(rounds * can_learn):
        yield FitStep(best.transform, tuple(losses), MOST_ROUNDS + 1)
        for _ in range(_LATER_STEPS if is_learning or is_bent else _FIRST_STEPS):
            refinement.step()
        score = refinement.score()
        if is_better(score, best, 0 if is_learning or is_bent else _STANDARD_ERRORS):
            best, is_learning, patience = score, True, 2
        else:
            refinement.slow_down()
            patience -= 1
        losses.append(best.loss)
        if not patience:
            break
    fitted = replace(best.transform, bias=refinement.bias(best))
    yield FitStep(fitted, tuple(losses), len(losses))
    return fitted


def fit_fast(
    patches: NDArray[Any], denoiser: Denoiser, seed: int, *, takes_steps: bool = True
) -> Generator[FitStep, None, Transform]:
    """Learn the transform of the channel that (N, H, W) `patches` were cut from."""
    rounds = MOST_ROUNDS * takes_steps
    if not is_a_mosaic(patches):
        return (yield from _learn(patches, denoiser, seed, rounds))
    together = yield from _learn(phases_apart(patches), denoiser, seed, rounds, is_raw=True)
    phases = []
    for phase in () if together.noiseless else PHASES:
        # A phase alone has few pixels and a narrow range, so it scales what all four show.
        level = level_of(together, patches[phase])
        noisier = np.clip(level.typical if level else 1, 1 / _MOST_UNLIKE, _MOST_UNLIKE)
        phases.append(
            replace(together, values=together.values / noisier, bias=together.bias * noisier**2)
        )
    return replace(together, phases=tuple(phases), patterned=True)
