"""The CSV of each file's and channel's trust figures, which outlives an interrupted batch."""

import csv
import io
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.errors import InputError
from napari_noise2vst.support.atomic import remove_drafts, replacing
from napari_noise2vst.support.locks import alone_with
from napari_noise2vst.support.text import as_text

COLUMNS = (
    *("file", "status", "series", "channel", "name", "noise_removed", "mean_raw", "mean_denoised"),
    *("mean_change_percent", "saturated_percent", "correlation_y", "correlation_x"),
    *("unevenness_before", "unevenness_after", "message", "neighbours_gain_db", "concerns"),
)
Row = dict[str, object]


def rows_of(series: int, reports: Iterable[ChannelReport]) -> list[Row]:
    rows = []
    for report in reports:
        figures = {
            "noise_removed": report.noise_removed,
            "mean_raw": report.mean_raw,
            "mean_denoised": report.mean_denoised,
            "mean_change_percent": 100 * report.mean_change,
            "saturated_percent": 100 * report.saturated,
            "correlation_y": report.correlation.y[0],
            "correlation_x": report.correlation.x[0],
            "unevenness_before": report.unevenness_before,
            "unevenness_after": report.unevenness_after,
        }
        row: Row = {"series": series, "channel": report.channel, "name": as_text(report.name)}
        row["concerns"] = " ".join(report.concerns)
        if report.neighbours_gain is not None:
            figures["neighbours_gain_db"] = report.neighbours_gain
        rows.append(row | {column: f"{figure:.6g}" for column, figure in figures.items()})
    return rows


def _read(path: Path) -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = {}
    if path.exists():
        reader = csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig", errors="replace")))
        if not {"file", "status"} <= set(reader.fieldnames or ()) <= set(COLUMNS):
            raise InputError(
                f"{path} is not a report as this program wrote it, and would be overwritten. "
                "Move it, or name another with --report."
            )
        for row in reader:
            rows.setdefault(row["file"], []).append(dict(row))
    return rows


def _write(path: Path, rows: Mapping[str, Sequence[Row]]) -> None:
    remove_drafts(path)
    # The byte-order mark is how Excel recognises UTF-8.
    with (
        replacing(path, is_cheap=True) as (draft,),
        draft.open("w", newline="", encoding="utf-8-sig", errors="replace") as output,
    ):
        writer = csv.DictWriter(output, COLUMNS, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(row for of_file in rows.values() for row in of_file)


class Table:
    """Rows by input file, merged with those of any other run. Without a path it saves nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._rows: dict[str, list[Row]] = {} if path is None else _read(path)
        self._unsaved: dict[str, tuple[Row, Sequence[Row] | None]] = {}

    def set(
        self, file: str, status: str, rows: Sequence[Row] | None = None, message: str = ""
    ) -> None:
        """Give `file` a status and these rows, or the rows that it has."""
        key = as_text(file)
        labels: Row = {"file": key, "status": status, "message": as_text(message)}
        if (
            rows is None
            and key not in self._unsaved
            and any(row == row | labels for row in self._rows.get(key, ()))
        ):
            return
        self._unsaved[key] = labels, rows or self._unsaved.get(key, (None, None))[1]
        # Excel locks a file while it shows it; that must not end the batch.
        with suppress(PermissionError):
            self._save(self.path)

    def _save(self, target: Path | None) -> None:
        with alone_with(self.path) if self.path else nullcontext():
            with suppress(PermissionError):
                self._rows = _read(self.path) if self.path else self._rows
            for key, (labels, rows) in self._unsaved.items():
                self._rows[key] = [row | labels for row in rows or self._rows.get(key) or [{}]]
            if target is not None:
                _write(target, self._rows)
        self._unsaved.clear()

    def concerns(self, file: str) -> list[tuple[int, int, str]]:
        """Each with its series and channel; also those of an earlier run."""
        return [
            (int(str(row["series"])), int(str(row["channel"])), f"{row['name']}: {row['concerns']}")
            for row in self._rows.get(as_text(file), ())
            if row.get("concerns")
        ]

    def close(self) -> str | None:
        """What to tell the user, if the figures had to go to another file."""
        if self.path is None or not self._unsaved:
            return None
        with suppress(PermissionError):
            self._save(self.path)
            return None
        other = self.path.with_stem(f"{self.path.stem} {time.strftime('%Y-%m-%d %H%M%S')}")
        self._save(other)
        return f"{self.path.name} is open in another program, so the figures are in {other.name}."
