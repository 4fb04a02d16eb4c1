"""Running a batch so that one bad file, or a kill, costs only that file."""

import hashlib
import json
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_noise2vst.batch.finding import Task, find
from napari_noise2vst.batch.request import Request
from napari_noise2vst.batch.table import Table, rows_of
from napari_noise2vst.batch.walking import real
from napari_noise2vst.check.judging import reports_of
from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.check.tally import Tally
from napari_noise2vst.errors import InputError, WeightsError
from napari_noise2vst.image.pieces import Produced, stored_pieces
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io import export
from napari_noise2vst.io.numbered import Numbered, open_numbered
from napari_noise2vst.io.reading import open_stacks, read_record
from napari_noise2vst.io.record import DENOISED_BEFORE, is_a_result, record_of
from napari_noise2vst.networks import weights
from napari_noise2vst.networks.devices import choose_device
from napari_noise2vst.networks.table import DEFAULT, ESTIMATOR, network_for
from napari_noise2vst.run.job import Job
from napari_noise2vst.support.atomic import remove_drafts, waiting_for
from napari_noise2vst.support.progress import Progress, finish, relay
from napari_noise2vst.vst.fit import VST

if TYPE_CHECKING:
    from distributed import Client

REPORT_NAME = "noise2vst-report.csv"
_BATCH = "Denoising files"


@dataclass(frozen=True)
class Outcome(Progress):
    """What became of one input: "done", "skipped" (done earlier), "failed" or "passed over"."""

    name: str
    status: str
    message: str
    concerns: tuple[str, ...] = ()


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
        fitting = (settings.recipe, settings.seed, settings.fitting_denoiser())
        how = self.vst.to_dict() if self.vst else fitting
        # The uncertainty goes in files of its own, so asking for it later changes no result.
        written = vars(replace(request.export, uncertainty=False))
        choices = (
            how,
            settings.denoiser,
            settings.neighbours,
            settings.strength,
            request.channels,
            written,
        )
        digest = hashlib.sha256(json.dumps(choices).encode())
        digest.update((yield from weights.digest(ESTIMATOR, None)))
        for stack in stacks:
            fitted_through = DEFAULT if self.vst else settings.fitting_denoiser(stack.is_rgb)
            for name in (DEFAULT, settings.denoiser, fitted_through):
                row = network_for(name, stack.is_rgb)
                digest.update((yield from weights.digest(row, settings.weights)))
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
            if real(target) in self.originals:
                raise InputError(
                    f"Writing {target} would overwrite an input. Choose another output."
                )
            if str(target).lower() in self.claimed:
                raise InputError(f"{target} is the result of another input. Rename one of them.")
            self.claimed.add(str(target).lower())

    def _pieces(
        self, task: Task, job: Job, series: int, reports: dict[int, list[ChannelReport]]
    ) -> Iterator[Produced]:
        tally = Tally(job.stack)
        for produced in job.produce():
            tally.add(produced)
            yield produced
        # Saved before the result gets its name, so that no kill leaves a result without figures.
        reports[series] = finish(reports_of(tally, job))
        self.table.set(
            task.name, "unfinished", [row for one in reports.items() for row in rows_of(*one)]
        )

    def _open(self, task: Task) -> AbstractContextManager[list[Stack]]:
        if isinstance(task.input, Numbered):
            return open_numbered(task.input)
        return open_stacks(task.input, self.request.axes, self.request.default_axes)

    def run(self, task: Task) -> Generator[Progress, None, tuple[str, str, list[str], list[str]]]:
        """The status, what was written, remarks on the input, and concerns about the result."""
        request, outputs = (
            self.request,
            ("result", "uncertainty")[: 1 + self.request.export.uncertainty],
        )
        with self._open(task) as stacks, ExitStack() as held:
            jobs = [
                Job(stack, request.settings, request.channels, self.client, outputs=outputs)
                for stack in stacks
            ]
            remarks = list(dict.fromkeys(remark for stack in stacks for remark in stack.remarks))
            remarks += [DENOISED_BEFORE] * is_a_result(stacks[0].metadata.notes)
            reports: dict[int, list[ChannelReport]] = {}
            sources = [
                export.Source(
                    job.stack,
                    np.dtype(job.stack.data.dtype),
                    partial(self._pieces, task, job, series, reports),
                )
                for series, job in enumerate(jobs, 1)
            ]
            _, planned = export.plan(sources, task.output, request.export)
            self._claim(planned)
            yield from waiting_for(task.output, held)
            keep = [] if request.overwrite else list(filter(Path.exists, planned))
            if missing := {path: planned[path] for path in planned if path not in keep}:
                export.check_targets(sources, missing)
            fingerprint = yield from self._fingerprint(stacks)
            _check_finished(keep, fingerprint)
            if not missing:
                return "skipped", f"{task.output} was finished earlier", remarks, []
            for index, job in enumerate(jobs):
                yield from job.prepare(self.vst)
                yield from job.fit()
                apart = {}
                for channel in job.channels:
                    planes = yield from job.frames_apart(channel)
                    apart[channel] = list(map(job.stack.frame_position, planes))
                record: dict[str, Any] = record_of(
                    Path(task.name).name,
                    job.stack.axes,
                    request.settings,
                    "".join(job.plan.series),
                    job.vst,
                    apart,
                )
                sources[index] = replace(
                    sources[index], record=record | {"fingerprint": fingerprint}
                )
            exported = yield from export.export(sources, task.output, request.export, keep)
        found = [
            f"{one.name}: {concern}"
            for series in reports.values()
            for one in series
            for concern in one.concerns
        ]
        return "done", str(exported), remarks, found


def _in_batch(number: int, count: int, step: Progress) -> Progress:
    """One file's step as progress of the whole batch, so that the time left is the batch's."""
    if count == 1:
        return step
    share = step.done / step.total if isinstance(step, Produced) else 0
    return Progress(_BATCH, round(1000 * (number + share)), 1000 * count)


def run_batch(
    request: Request, client: "Client | None" = None
) -> Generator[Progress, None, Summary]:
    """Denoise every input. Raises only for what would fail them all."""
    choose_device(request.settings.device)
    found = yield from find(request)
    table = Table(request.report or (request.output / REPORT_NAME if found.is_folder else None))
    batch = _Batch(request, found.originals, table, client)
    outcomes, count = [], len(found.tasks)
    for name, reason in found.passed_over.items():
        table.set(name, "passed over", [{}], reason)
        outcomes.append(Outcome(_BATCH, 0, 1, name, "passed over", reason))
        yield outcomes[-1]
    for number, task in enumerate(found.tasks):
        try:
            status, written, remarks, concerns = yield from relay(
                batch.run(task), partial(_in_batch, number, count)
            )
            message = ". ".join([written, " ".join(remarks)] if remarks else [written])
            table.set(task.name, "done", message=" ".join(remarks))
        except WeightsError:
            raise
        except Exception as error:
            status, message, concerns = "failed", str(error) or type(error).__name__, []
            table.set(task.name, status, message=message)
        outcomes.append(
            Outcome(
                _BATCH,
                1000 * (number + 1),
                1000 * count,
                task.name,
                status,
                message,
                tuple(concerns),
            )
        )
        yield outcomes[-1]
    offers = [
        f"Files such as {min(group.files.values()).name} look like the planes of one stack. To let "
        "them share a fit and help each other, add --join, or tick Join numbered files in the dock."
        for group in found.joinable[:1]
    ]
    return Summary(outcomes, [*filter(None, [table.close()]), *offers])
