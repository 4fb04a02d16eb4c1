"""The CSV of each file's and channel's trust figures, which outlives an interrupted batch."""

import csv
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from napari_noise2vst.errors import InputError
from napari_noise2vst.run.report import ChannelReport
from napari_noise2vst.support.atomic import remove_drafts, replacing
from napari_noise2vst.support.spreadsheet import as_text

COLUMNS = (
    *("file", "status", "series", "channel", "name", "noise_removed", "mean_raw", "mean_denoised"),
    *("mean_change_percent", "saturated_percent", "correlation_y", "correlation_x"),
    *("unevenness_before", "unevenness_after", "message"),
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
        rows.append(row | {column: f"{figure:.6g}" for column, figure in figures.items()})
    return rows


class Table:
    """Rows by input file. Without a path it keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path, self._is_saved = path, True
        self._rows: dict[str, Sequence[Row]] = {}
        if path is not None and path.exists():
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            reader = csv.DictReader(io.StringIO(text))
            if tuple(reader.fieldnames or ()) != COLUMNS:
                raise InputError(
                    f"{path} is not a report as this program wrote it, and would be overwritten. "
                    "Move it, or name another with --report."
                )
            for row in reader:
                self._rows[row["file"]] = [*self._rows.get(row["file"], []), dict(row)]

    def set(
        self, file: str, status: str, rows: Sequence[Row] | None = None, message: str = ""
    ) -> None:
        """Give `file` a status and these rows, or the rows that it had."""
        key = as_text(file)
        before = self._rows.get(key, [])
        labels = {"file": key, "status": status, "message": as_text(message)}
        self._rows[key] = [row | labels for row in rows or before or [{}]]
        self._is_saved &= self._rows[key] == before
        # Excel locks a file while it shows it; that must not end the batch.
        with suppress(PermissionError):
            self.save()

    def save(self) -> None:
        if self.path is None or self._is_saved:
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        remove_drafts(self.path)
        # The byte-order mark is how Excel recognises UTF-8.
        with (
            replacing(self.path) as (draft,),
            draft.open("w", newline="", encoding="utf-8-sig", errors="replace") as output,
        ):
            writer = csv.DictWriter(output, COLUMNS, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(row for rows in self._rows.values() for row in rows)
        self._is_saved = True
