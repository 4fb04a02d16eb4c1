"""ImageJ's calibration of intensities. It ignores one on floats, so they get it applied."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.image.views import Computed

_CURVES: dict[int, Callable[..., Any]] = {
    **dict.fromkeys(range(4), lambda x, *c: np.polyval(c[::-1], x)),
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: a * np.maximum(x, 0) ** b,
    6: lambda x, a, b: a * np.log(b * np.maximum(x, 0.5)),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (np.maximum(x, 0) / c) ** b),
    9: lambda x, a, b, c: a + b * np.log(np.maximum(x - c, 1e-9)),
    11: lambda x, a, b, c: a * np.exp(-b * x) + c,
    13: lambda x, a, b, c: a * (1 - np.exp(-b * x)) + c,
    21: lambda x, *_: np.log10(255 / (255 - np.minimum(x, 254.5))),
}


def calibrated(pixels: Any, intensity: Mapping[str, Any]) -> NDArray[np.float64]:
    values = np.asarray(pixels, np.float64)
    if "cf" not in intensity:
        return values
    if intensity["cf"] not in _CURVES:
        raise InputError(
            "The source has an intensity calibration of a kind that cannot be applied to floats. "
            "Export in the input's type, which keeps it."
        )
    coefficients = [intensity[f"c{n}"] for n in range(10) if f"c{n}" in intensity]
    values = _CURVES[intensity["cf"]](values, *coefficients)
    return np.asarray(np.maximum(values, 0) if intensity.get("zeroclip") else values)


def as_imagej_measures(stack: Stack) -> Stack:
    if "cf" not in (intensity := stack.metadata.intensity):
        return stack
    return replace(stack, data=Computed(lambda pixels: calibrated(pixels, intensity), stack.data))
