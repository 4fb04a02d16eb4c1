"""The account of its making that every result carries."""

from collections.abc import Mapping, Sequence
from typing import Any

from napari_noise2vst import __version__
from napari_noise2vst.networks.table import NETWORKS
from napari_noise2vst.settings import Settings
from napari_noise2vst.vst.fit import VST

SIGNATURE: dict[str, Any] = {"software": "napari-noise2vst", "version": __version__}
MARK = "Denoised with napari-noise2vst"
DENOISED_BEFORE = "It was denoised already; a second pass adds no information, and may blur."


def record_of(
    source: str,
    axes: str,
    settings: Settings,
    neighbours: str,
    vst: VST,
    frames_apart: Mapping[int, Sequence[Mapping[str, int]]],
) -> dict[str, Any]:
    """`source` is a name, never a path: results get shared, and paths tell about people.

    `neighbours` are the axes along which planes helped each other. `frames_apart` are, by
    channel, the positions of the frames whose noise is not the fitted one.
    """
    return SIGNATURE | {
        "record_version": 3,
        "source": source,
        "axes": axes,
        "denoiser": settings.denoiser,
        "recipe": vst.recipe,
        "seed": int(vst.seed),
        "neighbours": bool(neighbours),
        "neighbour_axes": neighbours,
        "strength": float(settings.strength),
        "channels": list(vst.fitted),
        "frames_apart": [
            {"channel": channel, **position}
            for channel, positions in frames_apart.items()
            for position in positions
        ],
        "fit": vst.to_dict(),
    }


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
    blend = f" The result was blended with the raw image at a strength of {record['strength']:g}."
    return (
        f"Images were denoised with napari-noise2vst {record['version']}, an implementation of "
        "Noise2VST (Herbreteau and Unser, Self-Calibrated Variance-Stabilizing Transformations for "
        "Real-World Image Denoising, ICCV 2025, arXiv:2407.17399). A variance-stabilising "
        f"transform was learned from each channel by the {record['recipe']} recipe with seed "
        f"{record['seed']}, and the noise was removed with {network}. "
        f"{planes}{blend * (record['strength'] < 1)}"
    )


def is_a_result(notes: str) -> bool:
    """Whether a file with these `notes` was denoised by this release or by the first."""
    return MARK in notes or (
        notes.startswith('{"software": "napari-noise2vst"') and '"fit"' in notes
    )
