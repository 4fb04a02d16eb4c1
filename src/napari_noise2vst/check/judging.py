"""From a tally to each channel's report."""

import math
from collections.abc import Generator, Mapping
from dataclasses import replace

import numpy as np

from napari_noise2vst.check import concerns
from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.check.tally import Excerpt, Tally
from napari_noise2vst.image.patches import draw_patches, planes_throughout, probes_of
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.networks.threads import free_cores
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.run.plan import Plan
from napari_noise2vst.run.sweep import Sweep
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.vst.suitability import before_and_after, levels_of
from napari_noise2vst.vst.transform import Transform

_BACKGROUND = 0.02  # The centile of the denoised pixels.


def _removed(stack: Stack, excerpt: Excerpt, transform: Transform) -> Floats:
    """In noise deviations at the denoised brightness."""
    denoised = np.nan_to_num(excerpt.denoised.astype(float), posinf=0, neginf=0)
    slopes = np.diff(transform.values) / np.diff(transform.knots)
    removed = (stack.read(excerpt.plane, *excerpt.place) - denoised) * np.interp(
        denoised, transform.knots[1:], slopes
    )
    return np.asarray(np.nan_to_num(removed, posinf=0, neginf=0))


def _again(
    stack: Stack, excerpt: Excerpt, transforms: Mapping[int, Transform], settings: Settings
) -> Floats:
    """The excerpt as the built-in network gives it, and its predicted error."""
    sweep = Sweep(stack, transforms, Plan.of(stack, settings, ("result", "predicted error")))
    cores = {axis: range(at, at + 1) for axis, at in stack.position(excerpt.plane).items()}
    cores |= {axis: range(at.start, at.stop) for axis, at in zip("YX", excerpt.place, strict=True)}
    (produced,) = sweep.run(sweep.windows(stack.channel_of(excerpt.plane), cores))
    pixels = np.array([piece.pixels for piece in produced.outputs.values()], float)
    is_known = np.isfinite(pixels).all(0)
    pixels[0][~is_known], pixels[1][~is_known] = (
        pixels[0][is_known].mean() if is_known.any() else 0,
        0,
    )
    return pixels


def _contrast(excerpt: Excerpt) -> float:
    finite = excerpt.denoised[np.isfinite(excerpt.denoised)]
    return float(finite.std(dtype=float)) if finite.size else 0.0


def _uncertainty(
    stack: Stack, excerpt: Excerpt, transforms: Mapping[int, Transform], device: str
) -> tuple[float | None, list[str]]:
    """What the neighbours gained, and the concerns about detail."""
    settings = Settings(device=device)
    alone = _again(stack, excerpt, transforms, replace(settings, neighbours=False))
    if not Plan.of(stack, settings).series:
        return None, concerns.in_the_detail(alone[0], alone[1], False)
    helped = _again(stack, excerpt, transforms, settings)
    # The result itself tells whether its neighbours were used.
    apart = [
        np.nansum((np.where(np.isinf(excerpt.denoised), np.nan, excerpt.denoised) - one[0]) ** 2)
        for one in (alone, helped)
    ]
    used = helped if apart[1] < apart[0] else alone
    before, after = (np.mean(one[1] ** 2) + 1e-300 for one in (alone, used))
    could_help = np.mean(helped[1] ** 2) < after / 2
    return 10 * math.log10(before / after), concerns.in_the_detail(
        used[0], used[1], bool(could_help)
    )


def _unlike_planes(stack: Stack, channel: int, transform: Transform) -> list[str]:
    levels = levels_of(
        transform, (probes_of(stack, plane) for plane in planes_throughout(stack, channel))
    )
    unlike = sum(level.is_its_own for level in levels)
    return (
        concerns.in_the_planes(max(unlike, int(transform.planes_differ)), len(levels))
        if len(levels) > 1
        else []
    )


def _judged(
    report: ChannelReport, tally: Tally, transforms: Mapping[int, Transform], device: str
) -> ChannelReport:
    stack, transform = tally.stack, transforms[report.channel]
    excerpts = sorted(tally.excerpts[report.channel], key=_contrast, reverse=True)
    removed = [_removed(stack, excerpt, transform) for excerpt in excerpts]
    found = concerns.in_what_was_removed(removed, transform.correlation.coarse_deviation)
    counts, *sums = tally.sums[report.channel].planes.T
    raw, taken = sums / np.maximum(counts, 1)
    shown = np.concatenate([one.denoised[np.isfinite(one.denoised)] for one in excerpts])
    background = float(np.quantile(shown, _BACKGROUND)) if shown.size else 0.0
    found += concerns.in_the_means(raw, raw - taken, background, report.noise_removed or 1.0)
    found += _unlike_planes(stack, report.channel, transform)
    gain, about_detail = _uncertainty(stack, excerpts[0], transforms, device)
    return replace(report, concerns=(*found, *about_detail), neighbours_gain=gain)


def reports_of(
    tally: Tally, transforms: Mapping[int, Transform], device: str
) -> Generator[Progress, None, list[ChannelReport]]:
    reports: list[ChannelReport] = []
    for channel, transform in sorted(transforms.items()):
        patches = yield from draw_patches(tally.stack, channel)
        yield Progress("Checking the result", len(reports), len(transforms))
        with free_cores():
            before, after = before_and_after(transform, patches) or (None, None)
        sums = tally.sums[channel]
        count, raw, removed = sums.planes.sum(0).tolist()
        count = max(count, 1)
        report = ChannelReport(
            channel=channel,
            name=tally.stack.channel_name(channel),
            noise_removed=math.sqrt(sums.removed_squared / count),
            mean_raw=raw / count,
            mean_denoised=(raw - removed) / count,
            saturated=sums.saturated,
            correlation=transform.correlation,
            before=before,
            after=after,
        )
        reports.append(
            report if transform.noiseless else _judged(report, tally, transforms, device)
        )
    return reports
