"""The content of a saved fit. Every key is written out here, since the format must last."""

from collections.abc import Callable
from typing import Any

import numpy as np

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.model import Floats, Masks, NoiseModel, NoiseProfile
from napari_noise2vst.vst.transform import KNOTS, Transform

FORMAT, VERSION = "napari-noise2vst fit", 3
Entry = dict[str, Any]
_LARGEST = 1e15  # Squared, it still fits float32.


def _from_version_1(entry: Entry, recipe: str) -> Entry:
    return entry | {"plane_levels": [1.0, 1.0], "inverted": False, "patterned": False, "sites": []}


def _from_version_2(entry: Entry, recipe: str) -> Entry:
    """It held no noise model. The fast recipe's start was made from one, which is recovered."""
    knots, start = (_numbers(name, entry[name], KNOTS) for name in ("knots", "start"))
    noise, profile = _encode_noise(NoiseModel()), entry["profile"]
    if recipe != "paper" and not entry["noiseless"]:
        levels, variances = (knots[1:] + knots[:-1]) / 2, (np.diff(knots) / np.diff(start)) ** 2
        inside = (levels > entry["span"][0]) & (levels < entry["span"][1])
        levels, variances = levels[inside], variances[inside]
        slope = float(np.median(np.diff(variances) / np.diff(levels)))
        variances = np.maximum(variances - slope**2 / 4, variances / 100)
        noise |= {"levels": levels.tolist(), "variances": variances.tolist(), "slope": slope}
    elif profile and not entry["noiseless"]:
        noise |= {"levels": profile["levels"], "variances": np.square(profile["deviations"])}
    bayer = [np.ptp(entry["values"]) / np.ptp(site["values"]) for site in entry["sites"]]
    noise |= {"correlation": entry["correlation"], "fine": profile, "bayer": bayer}
    masks = entry["guards"] and entry["guards"] | {
        "is_ragged": False,
        "spikes": not entry["patterned"],
    }
    return entry | {"masks": masks, "noise": noise | {"frame_range": entry["plane_levels"]}}


# By the version that it reads, what turns a channel's entry into one of the next version.
_MIGRATIONS: dict[int, Callable[[Entry, str], Entry]] = {1: _from_version_1, 2: _from_version_2}


def migrated(content: Any) -> Entry:
    """`content` in today's version."""
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"its 'format' is not '{FORMAT}'")
    while (version := content["version"]) in _MIGRATIONS:
        migrate, recipe = _MIGRATIONS[version], content["recipe"]
        with np.errstate(all="ignore"):
            transforms = [one and migrate(one, recipe) for one in content["transforms"]]
        content = content | {"version": version + 1, "transforms": transforms}
    if content["version"] != VERSION:
        raise ValueError(
            f"it has format version {content['version']!r} and this release reads up to "
            f"{VERSION}, so it is damaged or napari-noise2vst needs an upgrade"
        )
    return dict(content)


def _encode_noise(noise: NoiseModel) -> Entry:
    fine = noise.fine
    return {
        "levels": noise.levels.tolist(),
        "variances": noise.variances.tolist(),
        "slope": float(noise.slope),
        "correlation": {"y": list(noise.correlation.y), "x": list(noise.correlation.x)},
        "gain": noise.gain and float(noise.gain),
        "bayer": list(noise.bayer),
        "varies_across_field": noise.varies_across_field,
        "is_doubtful": noise.is_doubtful,
        "fine": fine and {"levels": fine.levels.tolist(), "deviations": fine.deviations.tolist()},
        "frame_range": list(noise.frame_range),
    }


def encode(transform: Transform) -> Entry:
    masks = transform.masks
    return {
        "knots": transform.knots.tolist(),
        "values": transform.values.tolist(),
        "bias": transform.bias.tolist(),
        "start": transform.start.tolist(),
        "span": list(map(float, transform.span)),
        "noise": _encode_noise(transform.noise),
        "masks": None
        if masks == Masks()
        else {
            "padding": masks.padding,
            "plateau": masks.plateau,
            "is_ragged": masks.is_ragged,
            "spikes": masks.spikes,
        },
        "noiseless": transform.noiseless,
        "inverted": transform.inverted,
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


def _decode_noise(entry: Entry) -> NoiseModel:
    levels, fine, gain = _numbers("levels", entry["levels"]), entry["fine"], entry["gain"]
    variances = _numbers("variances", entry["variances"], len(levels))
    bayer = _numbers("bayer", entry["bayer"], 4) if entry["bayer"] else np.ones(0)
    if variances.min() < 0 or (bayer <= 0).any() or (np.diff(levels) < 0).any():
        raise ValueError("its noise is negative, or its 'levels' fall")
    if fine is not None:
        known = _numbers("levels", fine["levels"])
        fine = NoiseProfile(known, _numbers("deviations", fine["deviations"], len(known)))
    lags = [_pair("correlation", entry["correlation"][axis]) for axis in "yx"]
    if np.abs(lags).max() > 1:
        raise ValueError("'correlation' is not between -1 and 1")
    return NoiseModel(
        levels=levels,
        variances=variances,
        slope=_numbers("slope", [entry["slope"]]).item(),
        correlation=Correlation(*lags),
        gain=gain and _numbers("gain", [gain]).item(),
        bayer=tuple(bayer.tolist()),
        varies_across_field=bool(entry["varies_across_field"]),
        is_doubtful=bool(entry["is_doubtful"]),
        fine=fine,
        frame_range=_pair("frame_range", entry["frame_range"]),
    )


def decode(entry: Entry, recipe: str) -> Transform:
    if (masks := entry["masks"]) is not None:
        padding = None if masks["padding"] is None else float(masks["padding"])
        masks = Masks(
            padding, float(masks["plateau"]), bool(masks["is_ragged"]), bool(masks["spikes"])
        )
    transform = Transform(
        knots=_numbers("knots", entry["knots"], KNOTS, rising=True),
        values=_numbers("values", entry["values"], KNOTS, rising=True),
        bias=_numbers("bias", entry["bias"], KNOTS),
        start=_numbers("start", entry["start"], KNOTS),
        span=_pair("span", entry["span"], rising=True),
        noise=_decode_noise(entry["noise"]),
        masks=masks or Masks(),
        noiseless=bool(entry["noiseless"]),
        recipe=recipe,
        inverted=bool(entry["inverted"]),
    )
    if not transform.noiseless:
        _check_arithmetic(transform)
    return transform
