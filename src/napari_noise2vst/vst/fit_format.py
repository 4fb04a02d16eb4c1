"""The content of a saved fit. Every key is written out here, since the format must last."""

from collections.abc import Callable
from typing import Any

import numpy as np

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.records import Floats, Masks, NoiseProfile
from napari_noise2vst.vst.transform import KNOTS, Transform

FORMAT, VERSION = "napari-noise2vst fit", 2
Entry = dict[str, Any]
_LARGEST = 1e15  # Squared, it still fits float32.


def _from_version_1(content: Entry) -> Entry:
    added = {
        "plane_levels": [1.0, 1.0],
        "planes_differ": False,
        "inverted": False,
        "patterned": False,
        "sites": [],
    }
    transforms = [one and one | added for one in content["transforms"]]
    return content | {"version": 2, "transforms": transforms}


# By the version that it reads, what turns a fit into one of the next version.
_MIGRATIONS: dict[int, Callable[[Entry], Entry]] = {1: _from_version_1}


def migrated(content: Any) -> Entry:
    """`content` in today's version."""
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"its 'format' is not '{FORMAT}'")
    while content["version"] in _MIGRATIONS:
        content = _MIGRATIONS[content["version"]](content)
    if content["version"] != VERSION:
        raise ValueError(
            f"it has format version {content['version']!r} and this release reads up to "
            f"{VERSION}, so it is damaged or napari-noise2vst needs an upgrade"
        )
    return dict(content)


def encode(transform: Transform) -> Entry:
    masks, profile = transform.masks, transform.profile
    return {
        "knots": transform.knots.tolist(),
        "values": transform.values.tolist(),
        "bias": transform.bias.tolist(),
        "start": transform.start.tolist(),
        "span": list(map(float, transform.span)),
        "correlation": {"y": list(transform.correlation.y), "x": list(transform.correlation.x)},
        "guards": None
        if masks == Masks()
        else {"padding": masks.padding, "plateau": masks.plateau},
        "profile": profile
        and {"levels": profile.levels.tolist(), "deviations": profile.deviations.tolist()},
        "noiseless": transform.noiseless,
        "plane_levels": list(transform.plane_levels),
        "planes_differ": transform.planes_differ,
        "inverted": transform.inverted,
        "patterned": transform.patterned,
        "sites": list(map(encode, transform.phases)),
    }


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


def _check_arithmetic(transform: Transform) -> None:
    """Refuse numbers that single precision would turn into infinity or NaN."""
    low, high = transform.span
    with np.errstate(all="ignore"):
        knots, targets = (
            (part - low) / (high - low)
            for part in (transform.knots, transform.knots + transform.bias)
        )
        knots, targets, values = np.array([knots, targets, transform.values], np.float32)
        slopes = np.diff(values) / np.diff(knots), np.diff(targets) / np.diff(values)
        is_small = np.abs(np.r_[knots, targets, values, *slopes]) < _LARGEST
        is_usable = (
            is_small.all()
            and np.isfinite(np.array([low, high, 1 / (high - low)], np.float32)).all()
        )
    if not is_usable:
        raise ValueError("its 'knots', 'values', 'bias' and 'span' are out of all proportion")


def decode(entry: Entry, recipe: str) -> Transform:
    masks, profile = entry["guards"], entry["profile"]
    if masks is not None:
        padding = masks["padding"]
        masks = Masks(None if padding is None else float(padding), float(masks["plateau"]))
    if profile is not None:
        levels = _numbers("levels", profile["levels"])
        profile = NoiseProfile(levels, _numbers("deviations", profile["deviations"], len(levels)))
    lags = [_pair("correlation", entry["correlation"][axis]) for axis in "yx"]
    if np.abs(lags).max() > 1:
        raise ValueError("'correlation' is not between -1 and 1")
    if len(entry["sites"]) not in (0, 4):
        raise ValueError(f"'sites' holds {len(entry['sites'])} transforms, and a mosaic has 4")
    transform = Transform(
        knots=_numbers("knots", entry["knots"], KNOTS, rising=True),
        values=_numbers("values", entry["values"], KNOTS, rising=True),
        bias=_numbers("bias", entry["bias"], KNOTS),
        start=_numbers("start", entry["start"], KNOTS),
        span=_pair("span", entry["span"], rising=True),
        correlation=Correlation(*lags),
        masks=masks or Masks(),
        profile=profile,
        noiseless=bool(entry["noiseless"]),
        recipe=recipe,
        planes_differ=bool(entry["planes_differ"]),
        inverted=bool(entry["inverted"]),
        patterned=bool(entry["patterned"]),
        phases=tuple(decode(site, recipe) for site in entry["sites"]),
        plane_levels=_pair("plane_levels", entry["plane_levels"]),
    )
    if not transform.noiseless:
        _check_arithmetic(transform)
    return transform
