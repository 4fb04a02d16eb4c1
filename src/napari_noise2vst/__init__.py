"""Denoise microscopy images with Noise2VST: no training data, no settings.

The public names load on first use, so that napari starts without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_noise2vst.api import denoise, fit, report
    from napari_noise2vst.errors import FitMismatchError, InputError, WeightsError
    from napari_noise2vst.vst.fit import VST

__version__ = "0.2.0"
__all__ = ["VST", "FitMismatchError", "InputError", "WeightsError", "denoise", "fit", "report"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "vst.fit" if name == "VST" else "errors" if name.endswith("Error") else "api"
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
