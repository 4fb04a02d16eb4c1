"""What the command does. Each subcommand imports what it needs, so that --help is quick."""

import logging
import signal
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_noise2vst.batch.request import Request
from napari_noise2vst.cli.options import parse
from napari_noise2vst.cli.terminal import follow
from napari_noise2vst.errors import InputError, explained, is_out_of_memory
from napari_noise2vst.image.calibration import Spacing, typed_steps
from napari_noise2vst.settings import ExportOptions, Settings
from napari_noise2vst.support.memory import keep_the_heap_small, without_collecting

if TYPE_CHECKING:
    from napari_noise2vst.image.stack import Stack

SOME_FAILED, UNUSABLE, INTERRUPTED = 1, 2, 130


def _chosen(kind: Any, given: Namespace) -> dict[str, Any]:
    """The options that are named as the fields of a dataclass."""
    return {one.name: getattr(given, one.name) for one in fields(kind) if one.name in given}


def _steps(given: Namespace) -> dict[str, Spacing]:
    return typed_steps(given.pixel_size, given.z_step, given.interval)


def _denoise(given: Namespace) -> int:
    with without_collecting():
        from napari_noise2vst.batch.running import run_batch

    given.inputs = tuple(given.inputs)
    request = Request(
        **_chosen(Request, given),
        settings=Settings(**_chosen(Settings, given)),
        export=ExportOptions(**_chosen(ExportOptions, given)),
        steps=_steps(given),
    )
    with ExitStack() as resources:
        client = None
        if given.scheduler:
            try:
                from distributed import Client
            except ImportError as error:
                raise InputError("--scheduler needs a package: pip install distributed") from error
            client = resources.enter_context(Client(given.scheduler, set_as_default=False))
        summary = follow(run_batch(request, client))
    print(summary, file=sys.stderr)
    return SOME_FAILED if summary.count("failed") else 0


@contextmanager
def _first_series(given: Namespace, other_inputs: Iterable[Path | None] = ()) -> Iterator["Stack"]:
    """Of the input, for a subcommand that writes one file."""
    from napari_noise2vst.io.export import protect
    from napari_noise2vst.io.reading import chosen_among, open_stacks

    with open_stacks(given.input, given.axes) as stacks:
        stack, *others = chosen_among(stacks, given.dataset)
        protect([*stack.files, *filter(None, other_inputs)], [given.output])
        if given.output.exists() and not given.overwrite:
            raise InputError(f"{given.output} exists. Choose another name, or add --overwrite.")
        given.output.parent.mkdir(parents=True, exist_ok=True)
        yield stack
    which = f", from the first of {1 + len(others)} series" if others else ""
    print(f"Wrote {given.output}{which}", *stack.remarks, sep="\n", file=sys.stderr)


def _fit(given: Namespace) -> int:
    from napari_noise2vst.image.repeats import may_be_time, with_time_recognised
    from napari_noise2vst.run.learning import fit_stack

    settings = Settings(**_chosen(Settings, given), fit_through=given.denoiser)
    with _first_series(given) as stack:
        stack = with_time_recognised(stack, may_be_time(given.channels))
        follow(fit_stack(stack, settings, given.channels)).save(given.output)
    return 0


def _measure(given: Namespace) -> int:
    from napari_noise2vst.image.repeats import may_be_time, with_time_recognised
    from napari_noise2vst.io.like import load_fit
    from napari_noise2vst.io.reading import open_stacks
    from napari_noise2vst.io.watching import watch
    from napari_noise2vst.io.writers.intensity import as_imagej_measures
    from napari_noise2vst.photometry import measuring, table
    from napari_noise2vst.photometry.region_files import open_regions
    from napari_noise2vst.run.job import Job

    others = given.regions, given.denoised, given.vst
    with _first_series(given, others) as stack, ExitStack() as held:
        check_inputs, denoised = watch(stack.files), None
        vst = given.vst and load_fit(given.vst)
        stack = as_imagej_measures(stack).with_steps(_steps(given))
        stack = with_time_recognised(stack, may_be_time(given.channels, vst))
        if given.denoised:
            denoised = as_imagej_measures(held.enter_context(open_stacks(given.denoised))[0])
            if denoised.are_axes_guessed and denoised.data.shape == stack.data.shape:
                denoised = replace(denoised, axes=stack.axes)
        regions = held.enter_context(open_regions(given.regions, stack))
        job = Job(stack, Settings(), given.channels, outputs=())
        found = follow(measuring.fit_and_measure(job, vst, regions, denoised))
        check_inputs()
        table.save_table(found, given.output)
    print(*found.attrs["remarks"], table.COVERAGE, sep="\n", file=sys.stderr)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    # tifffile logs every oddity of a maker's header; real damage is reported as an error.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    keep_the_heap_small()
    # Job schedulers stop a command with SIGTERM; treating it as Ctrl-C removes the draft.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        given = parse(argv)
        return {"denoise": _denoise, "fit": _fit, "measure": _measure}[given.command](given)
    except KeyboardInterrupt:
        print("noise2vst: interrupted. Run the same command to finish.", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if not (isinstance(error, InputError | OSError) or is_out_of_memory(error)):
            raise
        print(f"noise2vst: {explained(error)}", file=sys.stderr)
        return UNUSABLE
    finally:
        signal.signal(signal.SIGTERM, previous)
