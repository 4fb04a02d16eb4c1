"""Telling a batch's own earlier result from a file that merely has its name."""

import hashlib
import json
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from napari_noise2vst import __version__
from napari_noise2vst.batch.request import Request
from napari_noise2vst.errors import InputError
from napari_noise2vst.image.pieces import stored_pieces
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.reading import read_record
from napari_noise2vst.networks import weights
from napari_noise2vst.networks.table import DEFAULT, ESTIMATORS, network_for
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.vst.fit import VST


def fingerprint_of(
    stacks: Sequence[Stack], request: Request, vst: VST | None
) -> Generator[Progress, None, str]:
    settings = request.settings
    choices = (
        __version__,
        vst.to_dict() if vst else (settings.recipe, settings.seed, settings.fitting_denoiser()),
        (settings.denoiser, settings.neighbours, settings.strength, settings.repair),
        (request.channels, request.best_image),
        # The uncertainty goes in files of its own, so asking for it later changes no result.
        vars(replace(request.export, uncertainty=False)),
    )
    digest = hashlib.sha256(json.dumps(choices).encode())
    for row in ESTIMATORS:
        digest.update((yield from weights.digest(row, None)))
    for stack in stacks:
        fitted_through = DEFAULT if vst else settings.fitting_denoiser(stack.is_rgb)
        for name in (DEFAULT, settings.denoiser, fitted_through):
            row = network_for(name, stack.is_rgb)
            digest.update((yield from weights.digest(row, settings.weights)))
        steps = sorted(f"{axis} {step!r}" for axis, step in stack.metadata.calibration.items())
        described = [stack.axes, stack.data.shape, steps, stack.metadata.channel_names]
        digest.update(json.dumps(described).encode())
        for stored in stored_pieces(stack):
            digest.update(stored.raw.tobytes())
            yield Progress("Reading", stored.done, stored.total)
    return digest.hexdigest()[:16]


def check_finished(existing: Iterable[Path], fingerprint: str) -> None:
    for target in existing:
        if (record := read_record(target) or {}).get("fingerprint") != fingerprint:
            version = record.get("version", __version__)
            how = (
                "was not made from this input with these settings"
                if version == __version__
                else f"was made by version {version}"
            )
            raise InputError(
                f"{target} exists, and {how}. "
                "Choose another output, or replace it with --overwrite."
            )
