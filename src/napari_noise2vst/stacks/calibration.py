"""The size of a step along an axis."""

import math
from dataclasses import dataclass

# Symbol: its size in micrometres or seconds, then other spellings, the full name first.
_LENGTHS = {
    "Å": (1e-4, ["angstrom"]),
    "nm": (1e-3, ["nanometer", "nanometre"]),
    "µm": (1.0, ["micrometer", "micrometre", "um", "μm", "micron", "\\u00b5m"]),
    "mm": (1e3, ["millimeter", "millimetre"]),
    "cm": (1e4, ["centimeter", "centimetre"]),
    "in": (25400.0, ["inch", "inches"]),
    "m": (1e6, ["meter", "metre"]),
}
_TIMES = {
    "ns": (1e-9, ["nanosecond"]),
    "µs": (1e-6, ["microsecond", "us", "μs", "usec"]),
    "ms": (1e-3, ["millisecond", "msec"]),
    "s": (1.0, ["second", "sec"]),
    "min": (60.0, ["minute"]),
    "h": (3600.0, ["hour", "hr"]),
    "d": (86400.0, ["day"]),
}
_UNITS = _LENGTHS | _TIMES
_SYMBOLS = {
    spelling.lower(): symbol
    for symbol, (_, spellings) in _UNITS.items()
    for spelling in (symbol, *spellings)
}


@dataclass(frozen=True)
class Spacing:
    """`size` units from one pixel, slice or frame to the next; no unit means relative."""

    size: float
    unit: str | None = None

    @property
    def unit_name(self) -> str | None:
        return None if self.unit is None else _UNITS[self.unit][1][0]

    @property
    def is_time(self) -> bool:
        return self.unit in _TIMES

    def size_in(self, unit: str | None) -> float:
        if unit is None or self.unit is None:
            return self.size
        return self.size * (_UNITS[self.unit][0] / _UNITS[unit][0])

    def __str__(self) -> str:
        return f"{self.size:.4g} {self.unit or ''}".strip()


def spacing(size: object, unit: object) -> Spacing | None:
    """A spacing from a header's words, or None where they say nothing."""
    try:
        length = abs(float(size))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    word = str(unit).strip().lower()
    symbol = _SYMBOLS.get(word) or _SYMBOLS.get(word.removesuffix("s"))
    if not 0 < length < math.inf or (symbol is None and length == 1):
        return None
    return Spacing(length, symbol)


def calibration(**spacings: Spacing | None) -> dict[str, Spacing]:
    """The spacings that are known, by axis letter."""
    return {axis: step for axis, step in spacings.items() if step is not None}
