"""The account of its making that every result carries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from napari_noise2vst import __version__
from napari_noise2vst.image.calibration import Spacing, as_typed
from napari_noise2vst.networks.table import NETWORKS
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.text import readable
from napari_noise2vst.vst.fit import VST

SIGNATURE: dict[str, Any] = {"software": "napari-noise2vst", "version": __version__}
MARK = "Denoised with napari-noise2vst"
DENOISED_BEFORE = "It was denoised already; a second pass adds no information, and may blur."


@dataclass(frozen=True)
class Account:
    """What a run found out and did, beyond its settings. The mappings are by channel."""

    neighbour_axes: str = ""  # Those along which planes helped each other.
    is_fit_given: bool = False
    frames_apart: Mapping[int, Sequence[Mapping[str, int]]] = field(default_factory=dict)
    repaired: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    whole_axis: str = ""  # That along which a long recording was used whole.


def record_of(
    source: str, axes: str, settings: Settings, vst: VST, account: Account
) -> dict[str, Any]:
    """`source` is a name, never a path: results get shared, and paths tell about people."""
    repairs = [
        {"channel": channel, **marks} for channel, marks in account.repaired.items() if marks
    ]
    return SIGNATURE | {
        "record_version": 3,
        "source": readable(source),
        "axes": axes,
        "denoiser": settings.denoiser,
        "recipe": vst.recipe,
        "seed": int(vst.seed),
        "neighbours_allowed": bool(settings.neighbours),
        "neighbours": bool(account.neighbour_axes),
        "neighbour_axes": account.neighbour_axes,
        "whole_axis": account.whole_axis,
        "strength": float(settings.strength),
        "channels": list(vst.fitted),
        "frames_apart": [
            {"channel": channel, **position}
            for channel, positions in account.frames_apart.items()
            for position in positions
        ],
        **({"repaired": repairs} if settings.repair else {}),
        "fit_was_given": account.is_fit_given,
        "fit": vst.to_dict(),
    }


def typed(steps: Mapping[str, Spacing], overrides_axes: bool) -> dict[str, Any]:
    """The record's entry for what the user set against the source's header."""
    return {"typed": as_typed(steps) | {"axes": overrides_axes}}


def _along(record: Mapping[str, Any]) -> str:
    return " and ".join(record["neighbour_axes"])


def in_lines(record: Mapping[str, Any], output: str) -> list[str]:
    """For the notes that ImageJ shows. The whole record is stored beside them."""
    if "fit" not in record:
        return [line for one in record.get("layers", ()) for line in in_lines(one, output)]
    return [
        f"{MARK} {record['version']} (Noise2VST, Herbreteau and Unser, ICCV 2025)",
        *["This is the result's uncertainty, as a standard deviation"] * (output == "uncertainty"),
        f"Source: {record['source']}; axes {record['axes']}; channels {record['channels']}",
        f"Denoiser: {record['denoiser']}; recipe {record['recipe']}; seed {record['seed']}",
        *[f"Made from the mean of {record.get('mean_of')} frames"] * ("mean_of" in record),
        f"Strength: {record['strength']:g}",
        f"Neighbours: used along {_along(record)}"
        if record["neighbours"]
        else "Neighbours: not used",
        *[f"Part of the source: {record.get('part')}"] * ("part" in record),
    ]


def methods_text(record: Mapping[str, Any]) -> str:
    """A paragraph for a paper."""
    network = NETWORKS[record["denoiser"]].cited_as
    planes = (
        f"Each plane was helped by its neighbours along {_along(record)}, as far as they agreed "
        "with it."
        if record["neighbours"]
        else "Each plane was denoised alone."
    )
    if "S" in record["axes"] and len(record["channels"]) > 1:
        together = "Where an image was a true colour picture, its samples were denoised together."
        planes = f"{together} {planes}" if record["neighbours"] else together
    if "mean_of" in record:
        planes = f"The {record['mean_of']} frames of a still series were averaged first. {planes}"
    if record["whole_axis"]:
        planes += f" Along {record['whole_axis']}, what the planes share was taken from them all."
    marks = sorted(
        {name.replace("_", " ") for one in record.get("repaired", ()) for name in one} - {"channel"}
    )
    repairs = f" The camera's marks were removed: {', '.join(marks)}." * bool(marks)
    origin = (
        "for each channel was taken from a saved fit, which had been learned earlier"
        if record["fit_was_given"]
        else "was learned from each channel"
    )
    blend = f" The result was blended with the raw image at a strength of {record['strength']:g}."
    return (
        f"Images were denoised with napari-noise2vst {record['version']}, an implementation of "
        "Noise2VST (Herbreteau and Unser, Self-Calibrated Variance-Stabilizing Transformations for "
        "Real-World Image Denoising, ICCV 2025, arXiv:2407.17399). A variance-stabilising "
        f"transform {origin} by the {record['recipe']} recipe with seed {record['seed']}, and the "
        f"noise was removed with {network}. {planes}{repairs}{blend * (record['strength'] < 1)}"
        f" {record.get('trial', '')}".rstrip()
    )


def is_a_result(notes: str) -> bool:
    """Whether a file with these `notes` was denoised by this release or by the first."""
    return MARK in notes or (
        notes.startswith('{"software": "napari-noise2vst"') and '"fit"' in notes
    )
