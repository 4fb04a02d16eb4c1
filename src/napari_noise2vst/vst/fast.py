"""The default recipe: a closed-form start, then blind-spot steps for as long as they help."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.nn import functional as F

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.estimate import estimate_noise
from napari_noise2vst.vst.refinement import Refinement, Score
from napari_noise2vst.vst.transform import FitStep, Transform

MOST_ROUNDS = 12
_FIRST_STEPS = 2  # The first round only finds out whether there is anything to gain.
_LATER_STEPS = 6
_STANDARD_ERRORS = 2.0
_GROUND = 7  # Pixels across.


def is_better(score: Score, best: Score, standard_errors: float = _STANDARD_ERRORS) -> bool:
    """On the same pixels, and by more than chance."""
    gain = (best.errors - score.errors).double()
    return bool(gain.mean() > standard_errors * gain.std() / len(gain) ** 0.5)


def _right_way_up(refinement: Refinement) -> Score:
    """The built-in network expects bright things on a dark ground.

    Small things tell: cells that fill most of a field do not make its gaps the objects.
    """
    score = refinement.score()
    ground = F.avg_pool2d(score.denoised, _GROUND, 1, _GROUND // 2, count_include_pad=False)
    detail = (score.denoised - ground)[refinement.usable[refinement.scored]]
    if detail.pow(3).mean() < 0 and score.tells_of_the_noise:
        refinement.turn_over()
        if is_better(negative := refinement.score(), score):
            return negative
        refinement.turn_over()
    return score


def fit_fast(
    patches: NDArray[Any],
    denoiser: Denoiser,
    seed: int,
    next_frames: NDArray[Any] | None = None,
    *,
    takes_steps: bool = True,
) -> Generator[FitStep, None, Transform]:
    """Learn the transform of the channel that (N, H, W) `patches` were cut from."""
    if (estimate := estimate_noise(patches, next_frames)) is None:
        finite = patches[np.isfinite(patches)]
        return Transform.unchanged(float(finite.min()), float(finite.max()))
    refinement = Refinement(estimate, denoiser, seed)
    start, is_bent = refinement.start, estimate.is_bent
    yield FitStep(start, (), MOST_ROUNDS + 1)
    # Strongly correlated noise passes any blind spot, and the loss rewards keeping it.
    can_learn = (
        takes_steps and start.correlation.extent == (0, 0) and not start.noise.varies_across_field
    )
    if can_learn and start.correlation != Correlation():
        refinement.seal()
    best = _right_way_up(refinement)
    losses, is_learning = [best.loss], False
    patience = 1
    for _ in range(MOST_ROUNDS * (can_learn and best.tells_of_the_noise)):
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
