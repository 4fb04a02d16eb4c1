"""The size of a step along an axis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any

from napari_noise2vst.errors import InputError

# Spellings that pint does not know, or knows as units of their own.
_ALIASES = {
    "\\u00b5m": "micrometer",
    "\\u00b5s": "microsecond",
    "\\u00c5": "angstrom",
    "micron": "micrometer",
    "inches": "inch",
}


def _registry() -> Any:
    import pint  # Slow to start, and many files name no unit.

    return pint.get_application_registry()


@cache
def _symbol(word: str) -> str | None:
    """The symbol of the unit of length or time that `word` names, spelled as OME spells it."""
    for spelling in (word, word.lower()) if word and len(word) < 30 else ():
        try:
            name = _registry().get_name(_ALIASES.get(spelling, spelling))
        except AttributeError:  # pint's error for an unknown name.
            continue
        if name and _registry().get_dimensionality(name) in ({"[length]": 1}, {"[time]": 1}):
            return str(_registry().get_symbol(_ALIASES.get(name, name))).replace("μ", "µ")
    return None


@dataclass(frozen=True)
class Spacing:
    """`size` units from one pixel, slice or frame to the next; no unit means relative."""

    size: float
    unit: str | None = None

    @property
    def unit_name(self) -> str | None:
        return None if self.unit is None else str(_registry().get_name(self.unit))

    @property
    def is_time(self) -> bool:
        return self.unit is not None and "[time]" in _registry().get_dimensionality(self.unit)

    def size_in(self, unit: str | None) -> float:
        if unit is None or self.unit is None:
            return self.size
        # Rounded, so that 200 nm are 0.2 µm and not 0.20000000000000004.
        return float(f"{_registry().convert(self.size, self.unit, unit):.14g}")

    def __str__(self) -> str:
        return f"{self.size:.4g} {self.unit or ''}".strip()


def spacing(size: object, unit: object) -> Spacing | None:
    """A spacing from a header's words, or None where they say nothing."""
    try:
        length = abs(float(size))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    symbol = None if unit is None else _symbol(str(unit).strip())
    if not 0 < length < math.inf or (symbol is None and length == 1):
        return None
    return Spacing(length, symbol)


def calibration(**spacings: Spacing | None) -> dict[str, Spacing]:
    """The spacings that are known, by axis letter."""
    return {axis: step for axis, step in spacings.items() if step is not None}


def typed_steps(
    pixel_size: float | None, z_step: float | None, interval: float | None
) -> dict[str, Spacing]:
    """From µm and seconds."""
    steps: dict[str, Spacing] = {}
    for axes, size, unit in (("YX", pixel_size, "µm"), ("Z", z_step, "µm"), ("T", interval, "s")):
        if size is not None:
            if not isinstance(size, Real) or not 0 < float(size) < math.inf:
                raise InputError(
                    f"{size!r} is no step along {axes}. Give a number of {unit} above 0."
                )
            steps |= dict.fromkeys(axes, Spacing(float(size), unit))
    return steps


def as_typed(steps: Mapping[str, Spacing]) -> dict[str, float]:
    """The inverse of `typed_steps`."""
    names = (("pixel_size", "X", "µm"), ("z_step", "Z", "µm"), ("interval", "T", "s"))
    return {name: steps[axis].size_in(unit) for name, axis, unit in names if axis in steps}


def described(steps: Mapping[str, Spacing]) -> str:
    sizes = " by ".join(dict.fromkeys(str(steps[axis]) for axis in "XY" if axis in steps))
    others = [
        f"{name} {steps[a]}" for a, name in (("Z", "Z step"), ("T", "interval")) if a in steps
    ]
    return ", ".join([f"Pixel size {sizes or 'unknown'}", *others])
