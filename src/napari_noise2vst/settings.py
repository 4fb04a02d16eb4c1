"""The choices that the functions, the command and the dock share."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

from napari_noise2vst.errors import InputError
from napari_noise2vst.networks.table import DEFAULT, NETWORKS

RECIPES = ("fast", "paper")
DENOISERS = NETWORKS.keys()
DEVICES = ("auto", "cpu", "cuda", "mps")
FORMATS = ("auto", "imagej", "ome", "zarr")
DTYPES = ("float32", "input")


def check_choice(argument: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{argument}={value!r} is unknown. Choose from {', '.join(choices)}.")


@dataclass(frozen=True)
class Settings:
    """How to fit and denoise."""

    denoiser: str = DEFAULT
    recipe: str = "fast"
    device: str = "auto"
    seed: int = 0
    weights: Path | None = None
    fit_through: str | None = None
    neighbours: bool = True
    strength: float = 1.0
    repair: bool = True

    def __post_init__(self) -> None:
        check_choice("denoiser", self.denoiser, DENOISERS)
        check_choice("recipe", self.recipe, RECIPES)
        check_choice("fit_through", self.fitting_denoiser(), DENOISERS)
        check_choice("device", re.sub(r"^cuda:\d+$", "cuda", str(self.device)), DEVICES)
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"seed={self.seed!r} cannot be used. Give a whole number from 0 up.")
        if not isinstance(self.strength, Real) or not 0 <= self.strength <= 1:
            raise InputError(
                f"strength={self.strength!r} cannot be used. Give a number from 0, the raw image, "
                "to 1."
            )

    @property
    def uses_neighbours(self) -> bool:
        return bool(self.neighbours and NETWORKS[self.denoiser].planes)

    def fitting_denoiser(self, is_rgb: bool = False) -> str:
        """The network to fit through: never a slow one, unless it was asked for."""
        if is_rgb and self.recipe != "paper":
            return DEFAULT  # Each sample is fitted alone, which a colour network cannot do.
        if self.fit_through is not None:
            return self.fit_through
        if NETWORKS[self.denoiser].is_slow:
            return "ffdnet" if self.recipe == "paper" else DEFAULT
        return self.denoiser


@dataclass(frozen=True)
class ExportOptions:
    """How to write a result. The format "auto" follows the file's name and what must fit in it."""

    format: str = "auto"
    dtype: str = "float32"
    per_channel: bool = False
    uncertainty: bool = False  # Also write it, beside the result.

    def __post_init__(self) -> None:
        check_choice("format", self.format, FORMATS)
        check_choice("dtype", self.dtype, DTYPES)
