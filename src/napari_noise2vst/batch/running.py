"""Running a batch so that one bad file, or a kill, costs only that file."""

import hashlib
import json
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_noise2vst.batch.finding import Task, find
from napari_noise2vst.batch.request import Request
from napari_noise2vst.batch.table import Row, Table, rows_of
from napari_noise2vst.errors import InputError, WeightsError
from napari_noise2vst.image.pieces import Produced, stored_pieces
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io import export
from napari_noise2vst.io.reading import open_stacks, read_record
from napari_noise2vst.io.record import record_of
from napari_noise2vst.networks.devices import choose_device
from napari_noise2vst.run.job import Job
from napari_noise2vst.run.report import Tally
from napari_noise2vst.support.atomic import remove_drafts
from napari_noise2vst.support.progress import Progress, finish, relay
from napari_noise2vst.vst.fit import VST

if TYPE_CHECKING:
    from distributed import Client

REPORT_NAME = "noise2vst-report.csv"
_BATCH = "Denoising files"


@dataclass(frozen=True)
class Outcome(Progress):
    """What became of one input: "done", "skipped" (done earlier) or "failed"."""

    name: str
    status: str
    message: str


def _check_finished(existing: Iterable[Path], fingerprint: str) -> None:
    for target in existing:
        if (read_record(target) or {}).get("fingerprint") != fingerprint:
            raise InputError(
                f"{target} exists, and was not made from this input with these settings. "
                "Choose another output, or replace it with --overwrite."
            )
        remove_drafts(target)


class _Batch:
    def __init__(
        self, request: Request, originals: frozenset[Path], table: Table, client: "Client | None"
    ) -> None:
        self.request, self.originals, self.table, self.client = request, originals, table, client
        self.vst = None if request.vst is None else VST.load(request.vst)
        self.claimed: set[str] = set()

    def _fingerprint(self, stacks: Sequence[Stack]) -> Generator[Progress, None, str]:
        """Tells this batch's own earlier result from a file that merely has its name."""
        request, settings = self.request, self.request.settings
        fitting = (settings.recipe, settings.seed, settings.fitting_denoiser)
        how = self.vst.to_dict() if self.vst else fitting
        choices = (how, settings.denoiser, request.channels, vars(request.export))
        digest = hashlib.sha256(json.dumps(choices).encode())
        for stack in stacks:
            steps = sorted(f"{axis} {step}" for axis, step in stack.metadata.calibration.items())
            digest.update(
                json.dumps(
                    [stack.axes, stack.data.shape, steps, stack.metadata.channel_names]
                ).encode()
            )
            for stored in stored_pieces(stack):
                digest.update(stored.raw.tobytes())
                yield Progress("Reading", stored.done, stored.total)
        return digest.hexdigest()[:16]

    def _claim(self, targets: Iterable[Path]) -> None:
        for target in targets:
            if target.resolve() in self.originals:
                raise InputError(
                    f"Writing {target} would overwrite an input. Choose another output."
                )
            if str(target).lower() in self.claimed:
                raise InputError(f"{target} is the result of another input. Rename one of them.")
            self.claimed.add(str(target).lower())

    def _pieces(self, task: Task, job: Job, series: int, rows: list[Row]) -> Iterator[Produced]:
        tally = Tally(job.stack)
        for produced in job.produce():
            tally.add(produced)
            yield produced
        # Saved before the result gets its name, so that no kill leaves a result without figures.
        rows += rows_of(series, finish(tally.reports(job.transforms)))
        self.table.set(task.name, "unfinished", rows)

    def run(self, task: Task) -> Generator[Progress, None, tuple[str, str]]:
        request = self.request
        with open_stacks(task.input, request.axes) as stacks:
            jobs = [Job(stack, request.settings, request.channels, self.client) for stack in stacks]
            rows: list[Row] = []
            sources = [
                export.Source(
                    job.stack,
                    np.dtype(job.stack.data.dtype),
                    partial(self._pieces, task, job, series, rows),
                )
                for series, job in enumerate(jobs, 1)
            ]
            _, planned = export.plan(sources, task.output, request.export)
            self._claim(planned)
            keep = [] if request.overwrite else list(filter(Path.exists, planned))
            if missing := {path: planned[path] for path in planned if path not in keep}:
                export.check_targets(sources, missing)
            fingerprint = yield from self._fingerprint(stacks)
            _check_finished(keep, fingerprint)
            if not missing:
                return "skipped", f"{task.output} was finished earlier"
            for index, job in enumerate(jobs):
                yield from job.prepare(self.vst)
                yield from job.fit()
                record: dict[str, Any] = record_of(
                    task.input.name, job.stack.axes, request.settings.denoiser, job.vst
                )
                sources[index] = replace(
                    sources[index], record=record | {"fingerprint": fingerprint}
                )
            exported = yield from export.export(sources, task.output, request.export, keep)
        return "done", str(exported)


def _in_batch(number: int, count: int, step: Progress) -> Progress:
    """One file's step as progress of the whole batch, so that the time left is the batch's."""
    if count == 1:
        return step
    share = step.done / step.total if isinstance(step, Produced) else 0
    return Progress(_BATCH, round(1000 * (number + share)), 1000 * count)


def run_batch(
    request: Request, client: "Client | None" = None
) -> Generator[Progress, None, list[Outcome]]:
    """Denoise every input. Raises only for what would fail them all."""
    choose_device(request.settings.device)
    found = yield from find(request)
    table = Table(request.report or (request.output / REPORT_NAME if found.is_folder else None))
    batch = _Batch(request, found.originals, table, client)
    outcomes, count = [], len(found.tasks)
    for number, task in enumerate(found.tasks):
        try:
            status, message = yield from relay(batch.run(task), partial(_in_batch, number, count))
            table.set(task.name, "done")
        except WeightsError:
            raise
        except Exception as error:
            status, message = "failed", str(error) or type(error).__name__
            # A refusal to overwrite leaves the earlier result, and so its figures.
            table.set(task.name, status, None if task.output.exists() else [{}], message)
        outcomes.append(
            Outcome(_BATCH, 1000 * (number + 1), 1000 * count, task.name, status, message)
        )
        yield outcomes[-1]
    table.save()
    return outcomes


def summary(outcomes: Sequence[Outcome]) -> str:
    statuses = [outcome.status for outcome in outcomes]
    return ", ".join(
        f"{statuses.count(status)} {status}" for status in ("done", "skipped", "failed")
    )
