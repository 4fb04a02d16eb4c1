"""What became of a batch's inputs."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from napari_noise2vst.support.progress import Progress

if TYPE_CHECKING:
    from napari_noise2vst.batch.finding import Task


@dataclass(frozen=True)
class Outcome:
    name: str
    status: str  # "done", "skipped" (done earlier), "failed" or "passed over".
    message: str
    concerns: tuple[str, ...] = ()
    task: "Task | None" = None
    results: tuple[Path, ...] = ()
    thumbnails: tuple[bytes, ...] = ()  # PNGs of the raw and the denoised image, if asked for.

    @property
    def verdict(self) -> str:
        if self.status in ("failed", "passed over"):
            return f"{self.status.capitalize()}: {self.message}"
        return f"Take care. {' '.join(self.concerns)}" if self.concerns else "No concerns."


@dataclass(frozen=True)
class Ended(Progress):
    """One input is through."""

    outcome: Outcome


@dataclass(frozen=True)
class Summary:
    outcomes: list[Outcome]
    remarks: list[str]

    def count(self, status: str) -> int:
        return sum(outcome.status == status for outcome in self.outcomes)

    def __str__(self) -> str:
        counts = [f"{self.count(status)} {status}" for status in ("done", "skipped", "failed")]
        unusual = {
            "passed over": self.count("passed over"),
            "with concerns": sum(bool(one.concerns) for one in self.outcomes),
        }
        counts += [f"{count} {what}" for what, count in unusual.items() if count]
        return " ".join([", ".join(counts) + ".", *self.remarks])
