"""The account of its making that every result carries."""

from typing import Any

from napari_noise2vst import __version__
from napari_noise2vst.vst.fit import VST

SIGNATURE: dict[str, Any] = {"software": "napari-noise2vst", "version": __version__}


def record_of(source: str, axes: str, denoiser: str, vst: VST) -> dict[str, Any]:
    """`source` is a name, never a path: results get shared, and paths tell about people."""
    return SIGNATURE | {
        "source": source,
        "axes": axes,
        "denoiser": denoiser,
        "recipe": vst.recipe,
        "seed": int(vst.seed),
        "channels": list(vst.fitted),
        "fit": vst.to_dict(),
    }
