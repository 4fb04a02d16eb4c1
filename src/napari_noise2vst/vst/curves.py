"""A fit's curves as a table."""

import csv
from pathlib import Path

from napari_noise2vst.support.atomic import replacing
from napari_noise2vst.support.spreadsheet import as_text
from napari_noise2vst.vst.fit import VST


def save_curves(vst: VST, path: Path) -> None:
    """One row per channel and knot."""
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
