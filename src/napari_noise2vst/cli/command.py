"""The command's options, and what it does with them."""

import argparse
import ctypes
import logging
import platform
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from napari_noise2vst import __version__, settings
from napari_noise2vst.batch.request import Request
from napari_noise2vst.errors import InputError
from napari_noise2vst.settings import ExportOptions, Settings

SOME_FAILED, UNUSABLE, INTERRUPTED = 1, 2, 130
_M_ARENA_MAX = -8


def _channel_list(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in text.split(","))


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    add = shared.add_argument
    add("--axes", help="one letter per dimension, such as TCYX (default: from the header)")
    add("--channels", type=_channel_list, metavar="0,2", help="only these, counted from 0")
    add("--denoiser", choices=settings.DENOISERS, default="builtin", help="(default: builtin)")
    add("--recipe", choices=settings.RECIPES, default="fast", help="(default: fast)")
    add("--device", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")
    add("--seed", type=int, default=0, help="repeats a result, except on mps (default: 0)")
    add("--weights", type=Path, metavar="FOLDER", help="holds the published networks")
    add("--overwrite", action="store_true", help="replace existing results, but never inputs")

    parser = argparse.ArgumentParser(
        prog="noise2vst",
        description="Denoise microscopy images with Noise2VST.",
        epilog="Exit codes: 0 all done, 1 some files failed, 2 could not start, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    add = commands.add_parser("denoise", parents=[shared], help="denoise images").add_argument
    add("inputs", nargs="+", metavar="INPUT", help="images, folders or patterns")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="a folder, or a .tif, .ome.tif or .ome.zarr",
    )
    add("--vst", type=Path, metavar="FILE", help="apply this fit instead of fitting each file")
    add("--no-neighbours", dest="neighbours", action="store_false", help="denoise each plane alone")
    add("--strength", type=float, default=1.0, help="from 0, the raw image, to 1 (default)")
    add("--uncertainty", action="store_true", help="also write each pixel's expected error")
    add("--join", action="store_true", help="take files such as a_t001_z01.tif as one stack")
    add("--default-axes", metavar="AXES", help="as --axes, but only for files that name none")
    add("--format", choices=settings.FORMATS, default="auto", help="(default: auto, by the name)")
    add("--dtype", choices=settings.DTYPES, default="float32", help="(default: float32)")
    add("--per-channel", action="store_true", help="write one file for each channel")
    add("--report", type=Path, metavar="FILE", help="the CSV (default: in the output folder)")
    add("--scheduler", metavar="ADDRESS", help="denoise on the workers of this dask scheduler")

    add = commands.add_parser("fit", parents=[shared], help="save an image's fit").add_argument
    add("input", type=Path, metavar="INPUT", help="the image; of several series, the first")
    add("-o", "--output", type=Path, required=True, help="the JSON file to write")
    return parser


def _denoise(arguments: argparse.Namespace, chosen: Settings) -> int:
    from napari_noise2vst.batch.running import run_batch
    from napari_noise2vst.cli.terminal import follow

    request = Request(
        inputs=tuple(arguments.inputs),
        output=arguments.output,
        settings=replace(chosen, neighbours=arguments.neighbours, strength=arguments.strength),
        export=ExportOptions(
            arguments.format, arguments.dtype, arguments.per_channel, arguments.uncertainty
        ),
        axes=arguments.axes,
        channels=arguments.channels,
        vst=arguments.vst,
        overwrite=arguments.overwrite,
        report=arguments.report,
        default_axes=arguments.default_axes,
        join=arguments.join,
    )
    with ExitStack() as resources:
        client = None
        if arguments.scheduler:
            try:
                from distributed import Client
            except ImportError as error:
                raise InputError("--scheduler needs a package: pip install distributed") from error
            client = resources.enter_context(Client(arguments.scheduler, set_as_default=False))
        summary = follow(run_batch(request, client))
    print(summary, file=sys.stderr)
    return SOME_FAILED if summary.count("failed") else 0


def _fit(arguments: argparse.Namespace, chosen: Settings) -> int:
    from napari_noise2vst.cli.terminal import follow
    from napari_noise2vst.io.export import protect
    from napari_noise2vst.io.reading import open_stacks
    from napari_noise2vst.run.learning import fit_stack

    output = arguments.output
    with open_stacks(arguments.input, arguments.axes) as (stack, *others):
        protect(stack.files, [output])
        if output.exists() and not arguments.overwrite:
            raise InputError(f"{output} exists. Choose another name, or add --overwrite.")
        output.parent.mkdir(parents=True, exist_ok=True)
        follow(fit_stack(stack, chosen, arguments.channels)).save(output)
    which = f", from the first of {1 + len(others)} series" if others else ""
    print(f"Wrote {output}{which}", file=sys.stderr)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    # tifffile logs every oddity of a maker's header; real damage is reported as an error.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    if platform.libc_ver()[0] == "glibc":
        # Its heap for each thread would keep a quarter more memory, which clusters count.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    # Job schedulers stop a command with SIGTERM; treating it as Ctrl-C removes the draft.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        is_fit = arguments.command == "fit"
        chosen = Settings(
            arguments.denoiser,
            arguments.recipe,
            arguments.device,
            arguments.seed,
            arguments.weights,
            fit_through=arguments.denoiser if is_fit else None,
        )
        return (_fit if is_fit else _denoise)(arguments, chosen)
    except (InputError, OSError) as error:
        print(f"noise2vst: {error}", file=sys.stderr)
        return UNUSABLE
    except KeyboardInterrupt:
        print("noise2vst: interrupted. Run the same command to finish.", file=sys.stderr)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)
