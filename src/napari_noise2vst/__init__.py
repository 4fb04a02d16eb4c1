"""Denoise microscopy images with Noise2VST: no training data, no settings.

The public names load on first use, so that napari starts without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_noise2vst.api import denoise, fit, measure, report, uncertainty
    from napari_noise2vst.check.report import ChannelReport
    from napari_noise2vst.errors import FitMismatchError, InputError, WeightsError
    from napari_noise2vst.io.reading import read_record
    from napari_noise2vst.noise.model import NoiseModel
    from napari_noise2vst.vst.fit import VST

__version__ = "0.4.0"
__all__ = [
    "VST",
    "ChannelReport",
    "FitMismatchError",
    "InputError",
    "NoiseModel",
    "WeightsError",
    "denoise",
    "fit",
    "measure",
    "read_record",
    "report",
    "uncertainty",
]
_HOMES = {
    "NoiseModel": "noise.model",
    "VST": "vst.fit",
    "ChannelReport": "check.report",
    "read_record": "io.reading",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES.get(name, "errors" if name.endswith("Error") else "api")
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
