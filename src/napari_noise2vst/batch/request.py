"""A batch as the command and the dock both describe it."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from napari_noise2vst.image.calibration import Spacing, as_typed
from napari_noise2vst.settings import ExportOptions, Settings


def quoted_for_windows(word: str) -> str:
    """As both the Command Prompt and PowerShell take it; only the latter, if it holds $ or %."""
    if re.fullmatch(r"[\w.:/\\-]+", word):
        return word
    if re.search("[$`%]", word):
        return "'" + word.replace("'", "''") + "'"
    return '"' + re.sub(r"(\\+)$", r"\1\1", word) + '"'


@dataclass(frozen=True)
class Request:
    inputs: tuple[str, ...]  # Files, folders and patterns.
    output: Path
    settings: Settings = field(default_factory=Settings)
    export: ExportOptions = field(default_factory=ExportOptions)
    axes: str | None = None
    channels: tuple[int, ...] | None = None
    vst: Path | None = None
    overwrite: bool = False
    report: Path | None = None
    default_axes: str | None = None
    join: bool = False
    dataset: str | None = None
    steps: Mapping[str, Spacing] = field(default_factory=dict)  # They replace those of any header.
    html: Path | None = None
    best_image: bool = False

    def command(self) -> str:
        """The command that does the same, quoted for this system's shell."""
        words = ["noise2vst", "denoise", *self.inputs, "-o", str(self.output)]
        chosen: dict[str, object] = {
            "axes": self.axes,
            "channels": self.channels and ",".join(map(str, self.channels)),
            "vst": self.vst,
            "report": self.report,
            "default_axes": self.default_axes,
            "dataset": self.dataset,
            **as_typed(self.steps),
            "html": self.html,
            "best_image": self.best_image or None,
            "join": self.join or None,
            "overwrite": self.overwrite or None,
        }
        for options in (self.settings, self.export):
            defaults = vars(type(options)())
            chosen |= {key: value for key, value in vars(options).items() if value != defaults[key]}
        for key, value in chosen.items():
            if value is False:
                words.append(f"--no-{key}")
            elif value is not None:
                words += [f"--{key.replace('_', '-')}", *([] if value is True else [str(value)])]
        return " ".join(map(quoted_for_windows, words)) if os.name == "nt" else shlex.join(words)
