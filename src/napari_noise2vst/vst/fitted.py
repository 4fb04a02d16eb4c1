"""The fitted result, one transform per channel, and its file."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_noise2vst.atomic import replacing
from napari_noise2vst.denoisers.correlation import Correlation
from napari_noise2vst.errors import InputError
from napari_noise2vst.vst.transform import KNOTS, Floats, Guards, NoiseProfile, Transform

FORMAT, FORMAT_VERSION = "napari-noise2vst fit", 1
LARGEST_FILE = 64 * 2**20  # A channel takes 11 kB.


def _encode(transform: Transform) -> dict[str, Any]:
    plain: dict[str, Any] = json.loads(json.dumps(asdict(transform), default=np.ndarray.tolist))
    return plain


def _numbers(name: str, entry: Any, count: int | None = None, *, rising: bool = False) -> Floats:
    numbers = np.array(entry, np.float64)
    if numbers.ndim != 1 or not len(numbers) or len(numbers) != (count or len(numbers)):
        raise ValueError(f"'{name}' holds {numbers.size} numbers, not {count or 'some'}")
    if not np.isfinite(numbers).all() or (rising and (np.diff(numbers) <= 0).any()):
        raise ValueError(f"'{name}' is not {'rising and ' * rising}finite")
    return numbers


def _pair(name: str, entry: Any, *, rising: bool = False) -> tuple[float, float]:
    first, second = _numbers(name, entry, 2, rising=rising).tolist()
    return first, second


def _decode(entry: dict[str, Any]) -> Transform:
    guards, profile = entry["guards"], entry["profile"]
    if guards is not None:
        padding = guards["padding"]
        guards = Guards(None if padding is None else float(padding), float(guards["plateau"]))
    if profile is not None:
        levels = _numbers("levels", profile["levels"])
        profile = NoiseProfile(levels, _numbers("deviations", profile["deviations"], len(levels)))
    lags = [_pair("correlation", entry["correlation"][axis]) for axis in "yx"]
    if np.abs(lags).max() > 1:
        raise ValueError("'correlation' is not between -1 and 1")
    return Transform(
        knots=_numbers("knots", entry["knots"], KNOTS, rising=True),
        values=_numbers("values", entry["values"], KNOTS, rising=True),
        bias=_numbers("bias", entry["bias"], KNOTS),
        start=_numbers("start", entry["start"], KNOTS),
        span=_pair("span", entry["span"], rising=True),
        correlation=Correlation(*lags),
        guards=guards,
        profile=profile,
        noiseless=bool(entry["noiseless"]),
    )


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

    def subset(self, channels: Sequence[int]) -> "VST":
        """The fit of an image that holds only these channels."""
        names = tuple(self.channel_names[n] for n in channels) if self.channel_names else ()
        return replace(
            self, transforms=tuple(self.transforms[n] for n in channels), channel_names=names
        )

    def to_dict(self) -> dict[str, Any]:
        """The content of the saved file, in JSON's types."""
        return {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "recipe": self.recipe,
            "denoiser": self.denoiser,
            "seed": int(self.seed),
            "channel_names": list(self.channel_names),
            "transforms": [one and _encode(one) for one in self.transforms],
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "VST":
        """The inverse of `to_dict`."""
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise ValueError(f"its 'format' is not '{FORMAT}'")
        if content["version"] != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {content['version']!r} and this release reads "
                f"{FORMAT_VERSION}, so it is damaged or napari-noise2vst needs an upgrade"
            )
        transforms = tuple(None if one is None else _decode(one) for one in content["transforms"])
        names = tuple(map(str, content["channel_names"]))
        if len(names) not in (0, len(transforms)):
            raise ValueError(f"it has {len(names)} names for {len(transforms)} channels")
        recipe, denoiser = str(content["recipe"]), str(content["denoiser"])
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
