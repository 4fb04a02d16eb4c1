"""Running a batch so that one bad file, or a kill, costs only that file."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_noise2vst.batch import page
from napari_noise2vst.batch.finding import Task, find
from napari_noise2vst.batch.fingerprint import check_finished, fingerprint_of
from napari_noise2vst.batch.opening import open_task
from napari_noise2vst.batch.outcomes import Ended, Outcome, Summary
from napari_noise2vst.batch.request import Request
from napari_noise2vst.batch.table import Table, rows_of
from napari_noise2vst.batch.walking import real
from napari_noise2vst.check.judging import reports_of
from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.check.tally import Tally
from napari_noise2vst.errors import InputError, NoWorkersError, WeightsError, explained
from napari_noise2vst.image.pieces import Produced
from napari_noise2vst.io import export
from napari_noise2vst.io.like import load_fit
from napari_noise2vst.io.record import DENOISED_BEFORE, is_a_result, record_of, typed
from napari_noise2vst.io.watching import watch
from napari_noise2vst.io.writers.layout import Layout
from napari_noise2vst.networks.devices import choose_device
from napari_noise2vst.run.best_image import mean_over_time
from napari_noise2vst.run.job import Job
from napari_noise2vst.support.atomic import remove_drafts
from napari_noise2vst.support.locks import waiting_for
from napari_noise2vst.support.progress import Progress, finish, relay

if TYPE_CHECKING:
    from distributed import Client

REPORT_NAME = "noise2vst-report.csv"
_BATCH = "Denoising files"
Planned = Mapping[Path, list[Layout]]


class _Batch:
    def __init__(
        self, request: Request, originals: frozenset[Path], table: Table, client: "Client | None"
    ) -> None:
        self.request, self.originals, self.table, self.client = request, originals, table, client
        self.vst = None if request.vst is None else load_fit(request.vst)
        self.claimed: set[str] = set()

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
        self,
        task: Task,
        job: Job,
        series: int,
        reports: dict[int, list[ChannelReport]],
        check_inputs: Callable[[], None],
    ) -> Iterator[Produced]:
        tally = Tally(job.stack)
        for produced in job.produce():
            tally.add(produced)
            yield produced
        check_inputs()
        # Saved before the result gets its name, so that no kill leaves a result without figures.
        reports[series] = finish(reports_of(tally, job))
        self.table.set(
            task.name, "unfinished", [row for one in reports.items() for row in rows_of(*one)]
        )

    def _record(self, task: Task, job: Job) -> Generator[Progress, None, dict[str, Any]]:
        """It is written before the pixels, so all that it tells must be known by then."""
        yield from job.prepare(self.vst)
        yield from job.fit()
        account = yield from job.account()
        record = record_of(Path(task.name).name, job.stack.axes, job.settings, job.vst, account)
        return record | typed(self.request.steps, self.request.axes is not None)

    def _thumbnails(self, task: Task, planned: Planned) -> tuple[bytes, ...]:
        """Of the first channel with a concern, else the first that was denoised."""
        concerned = [
            channel for series, channel, _ in self.table.concerns(task.name) if series == 1
        ]
        channel = (*concerned, *(self.request.channels or ()), 0)[0]
        path = next(path for path, (first, *_) in planned.items() if channel in first.channels)
        return page.thumbnails(path, planned[path][0], channel)

    def run(self, task: Task, with_thumbnails: bool) -> Generator[Progress, None, Outcome]:
        request = self.request
        outputs = ("result", "uncertainty")[: 1 + request.export.uncertainty]
        with open_task(task, request) as stacks, ExitStack() as held:
            check_inputs = watch({file for stack in stacks for file in stack.files})
            remarks = list(dict.fromkeys(remark for stack in stacks for remark in stack.remarks))
            remarks += [DENOISED_BEFORE] * is_a_result(stacks[0].metadata.notes)
            jobs, sources, reports = list[Job](), [], dict[int, list[ChannelReport]]()
            for series, stack in enumerate(stacks, 1):
                dtype = np.dtype(stack.data.dtype)
                if request.best_image:
                    stack = yield from mean_over_time(stack)
                jobs.append(
                    Job(stack, request.settings, request.channels, self.client, outputs=outputs)
                )
                pieces = partial(self._pieces, task, jobs[-1], series, reports, check_inputs)
                sources.append(export.Source(stack, dtype, pieces))
            _, planned = export.plan(sources, task.output, request.export)
            self._claim(planned)
            yield from waiting_for(task.output, held)
            for target in planned:
                remove_drafts(target)
            keep = [] if request.overwrite else list(filter(Path.exists, planned))
            if missing := {path: planned[path] for path in planned if path not in keep}:
                export.check_targets(sources, missing)
            fingerprint = yield from fingerprint_of(stacks, request, self.vst)
            check_finished(keep, fingerprint)
            status, written = "skipped", f"{task.output} was finished earlier"
            if missing:
                for index, job in enumerate(jobs):
                    record = (yield from self._record(task, job)) | {"fingerprint": fingerprint}
                    record |= {"mean_of": stacks[index].size("T")} if request.best_image else {}
                    sources[index] = replace(sources[index], record=record)
                exported = yield from export.export(sources, task.output, request.export, keep)
                status, written = "done", str(exported)
            self.table.set(task.name, "done", message=" ".join(remarks))
            return Outcome(
                task.name,
                status,
                ". ".join(filter(None, [written, " ".join(remarks)])),
                tuple(concern for *_, concern in self.table.concerns(task.name)),
                task,
                tuple(path for path, (first, *_) in planned.items() if first.output == "result"),
                self._thumbnails(task, planned) if with_thumbnails else (),
            )


def _in_batch(number: int, count: int, step: Progress) -> Progress:
    """One file's step as progress of the whole batch, so that the time left is the batch's."""
    if count == 1:
        return step
    share = step.done / step.total if isinstance(step, Produced) else 0
    return Progress(_BATCH, round(1000 * (number + share)), 1000 * count)


def run_batch(
    request: Request, client: "Client | None" = None, *, with_thumbnails: bool = False
) -> Generator[Progress, None, Summary]:
    """Denoise every input. Raises only for what would fail them all."""
    choose_device(request.settings.device)
    if request.html and request.html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{request.html} is no name for a page. End it in .html.")
    found = yield from find(request)
    table = Table(request.report or (request.output / REPORT_NAME if found.is_folder else None))
    batch = _Batch(request, found.originals, table, client)
    outcomes, count = [], len(found.tasks)
    for name, reason in found.passed_over.items():
        table.set(name, "passed over", [{}], reason)
        outcomes.append(Outcome(name, "passed over", reason))
        yield Ended(_BATCH, 0, 1, outcomes[-1])
    for number, task in enumerate(found.tasks):
        try:
            work = batch.run(task, with_thumbnails or request.html is not None)
            outcomes.append((yield from relay(work, partial(_in_batch, number, count))))
        except (WeightsError, NoWorkersError):
            raise
        except Exception as error:
            outcomes.append(Outcome(task.name, "failed", explained(error)))
            table.set(task.name, "failed", message=outcomes[-1].message)
        yield Ended(_BATCH, 1000 * (number + 1), 1000 * count, outcomes[-1])
    summary = Summary(outcomes, list(filter(None, [table.close(), found.remark])))
    if request.html:
        page.save_page(summary, request.html)
    return summary
