"""From a tally to each channel's report."""

import logging
import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_noise2vst.check import concerns
from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.check.shapes import Singles, plainest, still_missing
from napari_noise2vst.check.tally import Excerpt, Tally
from napari_noise2vst.image.patches import draw_patches
from napari_noise2vst.networks.table import DEFAULT
from napari_noise2vst.networks.threads import free_cores
from napari_noise2vst.noise.estimate import Estimate, estimate_noise
from napari_noise2vst.noise.model import Floats, NoiseProfile
from napari_noise2vst.noise.patches import prepare
from napari_noise2vst.run.job import Job
from napari_noise2vst.run.sweep import Sweep
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.vst.transform import Transform

_CENTILES = (0.02, 0.5, 0.99)  # Of the denoised pixels: the background, typical and bright.
_NEARBY = 6.0  # Pixels.
_MOST_UNEVEN = 1.6  # FMD stays under 1.3.


def _removed(job: Job, excerpt: Excerpt, transform: Transform) -> tuple[Singles, Singles]:
    """At full strength, in noise deviations at the denoised brightness; and the noise's skew."""
    found, skew = np.zeros_like(excerpt.denoised), np.zeros_like(excerpt.denoised[0])
    for own, plane, denoised in zip(found, excerpt.planes, excerpt.denoised, strict=True):
        raw, repaired = job.survey.repaired(
            plane, excerpt.place, transform if job.plan.repairs else None
        )
        noise = (job.survey.frames.own.get(plane) or transform).noise
        with np.errstate(all="ignore"):
            removed = (raw.astype(float) - denoised) / job.settings.strength + repaired - raw
            deviation = np.sqrt(noise.stabilised_variance(repaired - removed))
            np.nan_to_num(np.divide(removed, deviation, out=own), False, 0, 0, 0)
            if noise.varies_across_field:  # The model then tells only what is typical.
                own /= np.sqrt(gaussian_filter(own**2, _NEARBY).clip(1))
            np.fmax(skew, noise.slope / deviation, out=skew)
    return found, skew


def _in_what_was_removed(job: Job, excerpts: list[Excerpt], transform: Transform) -> list[str]:
    correlation, shapes = transform.correlation, []
    taken = [_removed(job, excerpt, transform) for excerpt in excerpts]
    middles = [removed[one.middle] for one, (removed, _) in zip(excerpts, taken, strict=True)]
    patterns = concerns.in_the_spectrum(middles)
    for excerpt, (removed, skew), middle in zip(excerpts, taken, middles, strict=True):
        found = [plainest(removed, skew, correlation.coarse_deviation)]
        # A pattern is named once, and that of a mosaic is its colours.
        if not patterns and not transform.noise.bayer:
            denoised = transform.forward(excerpt.denoised[excerpt.middle])
            if missing := still_missing(denoised, middle, correlation):
                found.append((missing[0], (excerpt.middle, *missing[1])))
        for z, (frame, *place) in filter(None, found):
            within = {
                a: part.start + at for a, part, at in zip("YX", excerpt.place, place, strict=True)
            }
            shapes.append((z, job.stack.frame_position(excerpt.planes[frame]) | within))
    highest = sorted(shapes, key=lambda one: one[0])[-1:]
    return [*(concerns.in_a_shape(position) for _, position in highest), *patterns]


def _again(job: Job, excerpt: Excerpt, neighbours: bool) -> Floats:
    """The excerpt as the default network gives it, and its predicted error."""
    stack, plane = job.stack, excerpt.planes[excerpt.middle]
    settings = replace(job.settings, denoiser=DEFAULT, neighbours=neighbours, strength=1)
    plan = replace(
        job.plan, settings=settings, outputs=("result", "predicted error"), is_preview=True
    )
    sweep = Sweep(job.survey, job.transforms, plan)
    cores = {axis: range(at, at + 1) for axis, at in stack.position(plane).items()}
    cores |= {axis: range(at.start, at.stop) for axis, at in zip("YX", excerpt.place, strict=True)}
    (produced,) = sweep.run(sweep.windows(stack.channel_of(plane), cores))
    pixels = np.array([piece.pixels for piece in produced.outputs.values()], float)
    is_known = np.isfinite(pixels).all(0)
    filling = pixels[0][is_known].mean() if is_known.any() else 0
    return np.where(is_known, pixels, [[[filling]], [[0]]])


def _contrast(excerpt: Excerpt) -> float:
    return float(shown.std(dtype=float)) if (shown := excerpt.shown).size else 0.0


def _detail(job: Job, excerpt: Excerpt) -> tuple[float | None, list[str]]:
    """What the neighbours gained, and the concerns about detail."""
    alone = _again(job, excerpt, False)
    if job.stack.size("T") == job.stack.size("Z") == 1:
        return None, concerns.in_the_detail(alone[0], alone[1], False)
    helped = _again(job, excerpt, True)
    before, after = (np.mean(one[1] ** 2) + 1e-300 for one in (alone, helped))
    if job.plan.series:
        return 10 * math.log10(before / after), concerns.in_the_detail(helped[0], helped[1], False)
    return None, concerns.in_the_detail(alone[0], alone[1], bool(after < before / 2))


def _profiles(estimate: Estimate, transform: Transform) -> tuple[NoiseProfile, NoiseProfile]:
    """The noise as it is measured afresh, and what the transform makes of that."""
    measured, patches = estimate.measured, estimate.patches
    sure = measured.errors < 2 * measured.errors.min()
    levels, raw = patches.to_image_units(measured.levels[sure]), measured.variances[sure]
    deviations = np.sqrt(estimate.model.stabilised_variance(levels))
    rises = transform.forward(levels + deviations / 2) - transform.forward(levels - deviations / 2)
    return NoiseProfile(levels, np.sqrt(raw) * patches.unit), NoiseProfile(levels, rises)


def _drifts(job: Job, tally: Tally, report: ChannelReport, background: float) -> Floats:
    """Of each plane's light. What went with the camera's marks was none of it."""
    channel, (counts, *sums) = report.channel, tally.sums[report.channel].planes.T
    (raw, taken), noise = sums / np.maximum(counts, 1), report.noise_removed or 1.0
    place = job.plan.reading.around(job.part).wanted
    moved = np.flatnonzero(concerns.drifts(raw, taken, background, noise))
    for number in moved.tolist() if job.repairs(channel) else ():
        plane = job.stack.plane(channel, number)
        before, after = job.survey.repaired(plane, place, job.transforms[channel])
        taken[number] -= job.settings.strength * np.nanmean(before - after)
    return concerns.drifts(raw, taken, background, noise)


def _judged(
    report: ChannelReport, tally: Tally, job: Job
) -> Generator[Progress, None, ChannelReport]:
    stack, transform, strength = job.stack, job.transforms[report.channel], job.settings.strength
    apart = yield from job.frames_apart(report.channel)
    drawn = yield from draw_patches(stack, report.channel, lambda plane: plane not in apart)
    if transform.noiseless:  # A blank or a mask is no cause for concern, but a smooth picture is.
        found = concerns.in_the_fit(0, 1, False, True) if prepare(drawn[0]) else []
        return replace(report, concerns=tuple(found))
    with free_cores():
        estimate = estimate_noise(*drawn)
    if estimate is not None:
        before, after = _profiles(estimate, transform)
        report = replace(report, before=before, after=after)
    noise, is_followed = transform.noise, transform.is_guarded
    is_even = (is_followed and noise.varies_across_field) or not (
        report.unevenness_after > _MOST_UNEVEN or (estimate and estimate.model.varies_across_field)
    )
    excerpts = sorted(tally.excerpts[report.channel].values(), key=_contrast, reverse=True)
    shown = np.concatenate([one.shown for one in excerpts])
    background, *levels = np.quantile(shown if shown.size else 0, _CENTILES).tolist()
    counts = tally.sums[report.channel].planes[:, 0]
    found = []
    if strength:
        found += _in_what_was_removed(job, excerpts, transform)
        found += concerns.in_the_fit(
            report.noise_removed / strength, _contrast(excerpts[0]), noise.is_doubtful, is_even
        )
    found += concerns.in_the_means(_drifts(job, tally, report, background))
    positions = tuple(map(stack.frame_position, apart))
    found += concerns.in_the_frames(positions, int(np.sum(counts > 0)), is_followed)
    gain, about_detail = _detail(job, excerpts[0])
    typical, bright = map(noise.photons, levels)
    return replace(
        report,
        concerns=(*found, *about_detail),
        neighbours_gain=gain,
        photons=None if typical is None or bright is None else (typical, bright),
        frames_apart=positions,
        repaired=job.repairs(report.channel),
        used_whole=job.uses_whole(report.channel),
    )


def reports_of(tally: Tally, job: Job) -> Generator[Progress, None, list[ChannelReport]]:
    """On the result that `job` made, which no failure here may cost."""
    reports: list[ChannelReport] = []
    for channel, transform in sorted(job.transforms.items()):
        yield Progress("Checking the result", len(reports), len(job.transforms))
        sums = tally.sums[channel]
        count, raw, removed = sums.planes.sum(0).tolist()
        count = max(count, 1)
        report = ChannelReport(
            channel=channel,
            name=job.stack.channel_name(channel),
            noise_removed=math.sqrt(sums.removed_squared / count),
            mean_raw=raw / count,
            mean_denoised=(raw - removed) / count,
            saturated=sums.saturated,
            correlation=transform.noise.correlation,
        )
        try:
            report = yield from _judged(report, tally, job)
        except Exception as error:
            logging.getLogger(__name__).exception("Check failed on %s", report.name)
            failure = (
                f"Check could not be completed ({type(error).__name__}: {error}). The result is "
                "whole, but nothing vouches for it: compare it with the raw image."
            )
            report = replace(report, concerns=(failure,))
        reports.append(report)
    return reports
