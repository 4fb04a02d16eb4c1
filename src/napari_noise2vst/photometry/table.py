"""The table of measurements: its columns, its traces and its files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_noise2vst.image.calibration import Spacing
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.support.atomic import replacing
from napari_noise2vst.support.text import as_text

# What is summed of each region and its background. All add up over the slices of an object.
SUMS = ("pixels", "raw", "denoised", "variance", "saturated", "masked", "at_edge", "y", "x", "z")
COVERAGE = (
    "Errors are standard deviations, and cover the detector's noise only: not the variation "
    "between cells, nor the choice of the region."
)
QUANTITIES = {  # The column, and whether it is shown as a change over its usual level.
    "Mean intensity": ("mean", False),
    "Net signal, above the background": ("net", False),
    "ΔF/F of the net signal": ("net", True),
    "ΔF/F of the mean, with any offset": ("mean", True),
}
_PLAIN = 3  # Errors, by which a signal must stand out to be told from nothing.


def _in(steps: Mapping[str, Spacing], axes: str, unit: str) -> float | None:
    known = [steps[a] for a in axes if a in steps and steps[a].unit]
    if len(known) < len(axes) or any(step.is_time != (unit == "s") for step in known):
        return None
    return float(np.prod([step.size_in(unit) for step in known]))


def columns_of(
    sums: Floats, steps: Mapping[str, Spacing], is_volume: bool, gain: float, has_denoised: bool
) -> dict[str, Any]:
    """From (sums, 2, rows): those of each row's region, and of its background."""
    named = dict(zip(SUMS, sums, strict=True))
    counts = named["pixels"]
    with np.errstate(divide="ignore", invalid="ignore"):
        (mean, around), smooth = named["raw"] / counts, named["denoised"] / counts
        errors = np.sqrt(named["variance"]) / counts
    net, net_error = mean - around, np.hypot(*errors)
    covered = counts[0] + named["masked"][0]
    size = _in(steps, "ZYX" if is_volume else "YX", "µm")
    columns = {
        "pixels": counts[0].astype(int),
        "volume_um3" if is_volume else "area_um2": size and size * counts[0],
        "mean": mean,
        "mean_error": errors[0],
        "background": around,
        "background_error": errors[1],
        "net": net,
        "net_error": net_error,
        "photons": net * counts[0] / gain,
        "photons_error": net_error * counts[0] / gain,
    }
    if has_denoised:
        columns |= {"denoised_mean": smooth[0], "denoised_net": smooth[0] - smooth[1]}
    columns |= {
        "too_faint": np.abs(net) < _PLAIN * net_error,
        "saturated": named["saturated"].any(0),
        "at_edge": named["at_edge"][0] > 0,
        "masked": named["masked"][0] > 0,
        "z_centre": named["z"][0] / covered if is_volume else None,
        "y": named["y"][0] / covered,
        "x": named["x"][0] / covered,
    }
    return {name: values for name, values in columns.items() if values is not None}


def seconds(times: Any, steps: Mapping[str, Spacing]) -> dict[str, Any]:
    interval = _in(steps, "T", "s")
    return {"time_s": times * interval} if interval else {}


def traces_of(
    table: pd.DataFrame, chosen: pd.DataFrame, along: str, most: int
) -> list[tuple[str, pd.DataFrame]]:
    """The name and the rows of each course that one of the `chosen` rows lies on."""
    if along not in table:
        return []
    others = (name for name in table.columns if len(name) == 1 and name not in (along, "y", "x"))
    keys, traces = ["label", "channel", *others], []
    for _, row in chosen.drop_duplicates(keys).head(most).iterrows():
        name = str(row["name"] if isinstance(row.get("name"), str) else row["label"])
        channel = f" {row.get('channel_name', f'c{row.channel}')}" * bool(table["channel"].any())
        rows = table[np.logical_and.reduce([table[key].to_numpy() == row[key] for key in keys])]
        traces += [(name + channel, rows)] * bool(len(rows))
    return traces


def trace(rows: pd.DataFrame, quantity: str) -> tuple[Floats, Floats, Floats]:
    """The raw values, their errors and the denoised values of one region's `rows`.

    F is the median. Where that cannot be told from zero, ΔF/F has no meaning and is NaN.
    """
    column, is_relative = QUANTITIES[quantity]
    raw, error, smooth = (
        rows.reindex(columns=[column, f"{column}_error", f"denoised_{column}"]).to_numpy(float).T
    )
    if not is_relative:
        return raw, error, smooth
    usual, chance = rows[column].median(), rows[f"{column}_error"].median() / len(rows) ** 0.5
    usual = np.nan if usual <= 0 or usual < _PLAIN * chance else usual
    return raw / usual - 1, error / usual, smooth / usual - 1


def as_csv(table: pd.DataFrame, target: Any = None, separator: str = ",") -> str | None:
    """Flags as 0 and 1, which every program takes for numbers."""
    plain = table.astype(dict.fromkeys(table.select_dtypes(bool), int))
    for name in table.select_dtypes("category"):
        plain[name] = table[name].cat.rename_categories(as_text)
    # The byte-order mark is how Excel recognises UTF-8.
    text: str | None = plain.to_csv(
        target, sep=separator, index=False, float_format="%.9g", encoding="utf-8-sig"
    )
    return text


def save_table(table: pd.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as (draft,):
        as_csv(table, draft)
