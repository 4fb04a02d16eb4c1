"""A batch at a glance: thumbnails, and one HTML page that needs no network."""

import base64
import os
from html import escape
from pathlib import Path
from urllib.parse import quote

import imagecodecs
import numpy as np

from napari_noise2vst.batch.outcomes import Outcome, Summary
from napari_noise2vst.image.display import brightness, display_range, thinned
from napari_noise2vst.io.reading import open_stacks
from napari_noise2vst.io.writers.intensity import calibrated
from napari_noise2vst.io.writers.layout import Layout
from napari_noise2vst.support.atomic import replacing
from napari_noise2vst.support.text import readable

THUMBNAIL = 160  # Pixels a side.
_STYLE = (
    "body{font-family:sans-serif}td,th{padding:4px 10px;text-align:left;vertical-align:top;"
    "border-top:1px solid #ccc}.care{color:#b3261e}small{color:#666}"
)


def thumbnails(result: Path, layout: Layout, channel: int) -> tuple[bytes, ...]:
    """Of the source and of the file that was written, at one contrast."""
    with open_stacks(result) as (written, *_):
        planes = []
        for stack, number in ((layout.stack, channel), (written, layout.channels.index(channel))):
            at = {a: stack.size(a) // 2 for a in "TZ"} | stack.along_channels(number)
            centre = (slice(max(0, n // 2 - 1024), n // 2 + 1024) for n in stack.plane_shape)
            plane = stack.read(tuple(at.get(axis, 0) for axis in stack.plane_axes), *centre)
            planes.append(calibrated(thinned(plane, THUMBNAIL), stack.metadata.intensity))
    limits = display_range(planes[1])
    return tuple(
        bytes(imagecodecs.png_encode((255 * brightness(one, limits)).astype(np.uint8)))
        for one in planes
    )


def _link(result: Path, page: Path) -> str:
    """Relative where it can be, so that the folder can be moved."""
    result, folder = result.absolute(), page.absolute().parent
    if result.anchor != folder.anchor:
        return result.as_uri()
    return quote(os.fsencode(Path(os.path.relpath(result, folder)).as_posix()))


def _row(outcome: Outcome, page: Path) -> str:
    name = escape(outcome.name)
    if outcome.results:
        name = f'<a href="{_link(outcome.results[0], page)}">{name}</a>'
    pictures = [
        f'<img alt="{kind}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        for kind, png in zip(("raw", "denoised"), outcome.thumbnails, strict=False)
    ]
    style = ' class="care"' * bool(outcome.concerns or outcome.status == "failed")
    details = f"<br><small>{escape(outcome.message)}</small>" * bool(outcome.results)
    cells = (
        name,
        *(pictures or ("", "")),
        f"<span{style}>{escape(outcome.verdict)}</span>{details}",
    )
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def save_page(summary: Summary, path: Path) -> None:
    rows = "\n".join(_row(outcome, path) for outcome in summary.outcomes)
    text = (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>Noise2VST</title>'
        f"<style>{_STYLE}</style>\n<h1>Noise2VST</h1><p>{escape(str(summary))}</p>\n<table>"
        f"<tr><th>File</th><th>Raw</th><th>Denoised</th><th>Verdict</th></tr>\n{rows}</table></html>\n"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as (draft,):
        draft.write_text(readable(text), encoding="utf-8")
