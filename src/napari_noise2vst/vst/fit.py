"""The fitted result, one transform per channel, and its files."""

import csv
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_noise2vst.errors import InputError
from napari_noise2vst.noise.model import NoiseModel
from napari_noise2vst.support.atomic import replacing
from napari_noise2vst.support.text import as_text
from napari_noise2vst.vst import fit_format
from napari_noise2vst.vst.transform import Transform

LARGEST_FILE = 64 * 2**20  # A channel takes 11 kB.


@dataclass(frozen=True, eq=False)
class VST:
    """What a fit learned about an image's noise.

    Attributes
    ----------
    transforms
        One per channel; None for alpha and for a channel that was not chosen.
    channel_names
        The channels' names, or nothing if the image had none.
    recipe, denoiser, seed
        How it was fitted; `denoiser` is the network that it was fitted through.
    """

    transforms: tuple[Transform | None, ...]
    channel_names: tuple[str, ...] = ()
    recipe: str = "fast"
    denoiser: str = "builtin"
    seed: int = 0

    @property
    def fitted(self) -> Mapping[int, Transform]:
        """The transforms that there are, by channel number."""
        return {number: one for number, one in enumerate(self.transforms) if one is not None}

    @property
    def noise(self) -> tuple[NoiseModel | None, ...]:
        """One model for each channel, or None where it was not fitted."""
        return tuple(None if one is None else one.noise for one in self.transforms)

    def subset(self, channels: Sequence[int]) -> "VST":
        """The fit of an image that holds only these channels."""
        names = tuple(self.channel_names[n] for n in channels) if self.channel_names else ()
        return replace(
            self, transforms=tuple(self.transforms[n] for n in channels), channel_names=names
        )

    def to_dict(self) -> dict[str, Any]:
        """The content of the saved file, in JSON's types."""
        return {
            "format": fit_format.FORMAT,
            "version": fit_format.VERSION,
            "recipe": self.recipe,
            "denoiser": self.denoiser,
            "seed": int(self.seed),
            "channel_names": list(self.channel_names),
            "transforms": [one and fit_format.encode(one) for one in self.transforms],
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "VST":
        """The inverse of `to_dict`."""
        content = fit_format.migrated(content)
        recipe, denoiser = str(content["recipe"]), str(content["denoiser"])
        transforms = tuple(
            None if one is None else fit_format.decode(one, recipe) for one in content["transforms"]
        )
        names = tuple(map(str, content["channel_names"]))
        if len(names) not in (0, len(transforms)):
            raise ValueError(f"it has {len(names)} names for {len(transforms)} channels")
        return cls(transforms, names, recipe, denoiser, int(content["seed"]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON. An earlier file is replaced only by a whole new one."""
        with replacing(Path(path)) as (draft,):
            draft.write_text(json.dumps(self.to_dict(), ensure_ascii=False), encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "VST":
        """Read a fit that `save` wrote."""
        path = Path(path)
        try:
            if (size := path.stat().st_size) > LARGEST_FILE:
                raise ValueError(f"it has {size:,} bytes and the limit is {LARGEST_FILE:,}")
            return cls.from_dict(json.loads(path.read_bytes()))
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(
                f"{path} is not a usable fit: {reason}. Choose a file written by Save fit or "
                "`noise2vst fit`, or fit again."
            ) from error


def save_curves(vst: VST, path: Path) -> None:
    """A fit's curves as a table, with one row per channel and knot."""
    with replacing(path) as (draft,), draft.open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.writer(file)
        table.writerow(["channel", "name", "intensity", "transformed", "start", "inverse"])
        for channel, transform in vst.fitted.items():
            name = as_text(vst.channel_names[channel]) if vst.channel_names else ""
            curves = (
                transform.knots,
                transform.values,
                transform.start,
                transform.knots + transform.bias,
            )
            table.writerows([channel, name, *map(float, row)] for row in zip(*curves, strict=True))
