"""What is known of an image besides its pixels: the one record that files and layers share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.image.calibration import Spacing

Colour = tuple[int, int, int]
WHITE = (255, 255, 255)
_PER_CHANNEL = ("channel_names", "colours", "tables", "ranges")


def colour_of(table: NDArray[Any]) -> Colour:
    """The colour that stands for a lookup table of RGB rows: its brightest, even if inverted."""
    red, green, blue = (round(float(share)) for share in table[table.sum(1).argmax()])
    return red, green, blue


def ramp_to(colour: Colour) -> bytes:
    return np.outer(colour, np.linspace(0, 1, 256)).round().astype(np.uint8).tobytes()


INVERTED_GREY = ramp_to(WHITE)[::-1]


def in_tables(tables: Sequence[bytes]) -> "Metadata":
    rows = (np.frombuffer(table, np.uint8).reshape(3, 256).T for table in tables)
    return Metadata(colours=tuple(map(colour_of, rows)), tables=tuple(tables))


@dataclass(frozen=True)
class Metadata:
    """Whatever is unknown is empty. The tuples run along C."""

    name: str = ""
    calibration: Mapping[str, Spacing] = field(default_factory=dict)
    channel_names: tuple[str, ...] = ()
    colours: tuple[Colour, ...] = ()
    notes: str = ""
    tables: tuple[bytes, ...] = ()  # Whole lookup tables: 256 reds, greens and blues.
    ranges: tuple[tuple[float, float], ...] = ()  # The intensities at a table's two ends.
    mode: str = ""  # How ImageJ shows the channels.
    intensity: Mapping[str, Any] = field(default_factory=dict)  # ImageJ's calibration of values.

    def __or__(self, other: "Metadata") -> "Metadata":
        """Everything that either knows; `other` counts more."""
        known = {key: value for key, value in vars(other).items() if value}
        if other.colours:
            known["tables"] = (
                other.tables if other.colours != self.colours else other.tables or self.tables
            )
        known["calibration"] = {**self.calibration, **other.calibration}
        return replace(self, **known)

    def for_channels(self, count: int) -> "Metadata":
        """Without what does not describe `count` channels."""
        wrong: dict[str, Any] = {
            key: () for key in _PER_CHANNEL if len(getattr(self, key)) != count
        }
        return replace(self, **wrong)

    def of_channels(self, channels: Sequence[int]) -> "Metadata":
        known = {key: values for key in _PER_CHANNEL if (values := getattr(self, key))}
        chosen: dict[str, Any] = {
            key: tuple(values[n] for n in channels) for key, values in known.items()
        }
        return replace(self, **chosen)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Metadata":
        steps = {axis: Spacing(**step) for axis, step in stored["calibration"].items()}
        return cls(**{**stored, "calibration": steps})
