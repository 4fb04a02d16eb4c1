"""The command's options."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_noise2vst import __version__, settings
from napari_noise2vst.image.calibration import as_typed


def _channel_list(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in text.split(","))


def _shared() -> tuple[argparse.ArgumentParser, ...]:
    reading, fitting, calibrating = (argparse.ArgumentParser(add_help=False) for _ in range(3))
    add = reading.add_argument
    add("--axes", help="one letter per dimension, such as TCYX (default: from the header)")
    add("--dataset", metavar="NAME", help="which movie of an HDF5 or NWB file that has several")
    add("--channels", type=_channel_list, metavar="0,2", help="only these, counted from 0")
    add("--overwrite", action="store_true", help="replace existing results, but never inputs")
    add = fitting.add_argument
    add("--denoiser", choices=settings.DENOISERS, default="builtin", help="(default: builtin)")
    add("--recipe", choices=settings.RECIPES, default="fast", help="(default: fast)")
    add("--device", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")
    add("--seed", type=int, default=0, help="repeats a result, except on mps (default: 0)")
    add("--weights", type=Path, metavar="FOLDER", help="holds the published networks")
    add = calibrating.add_argument
    add("--vst", type=Path, metavar="FILE", help="use this saved fit, or that inside a result")
    add("--pixel-size", type=float, metavar="µM", help="in place of the header's")
    add("--z-step", type=float, metavar="µM", help="in place of the header's")
    add("--interval", type=float, metavar="SECONDS", help="in place of the header's")
    return reading, fitting, calibrating


def _parser(defaults: dict[str, Any]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="noise2vst",
        description="Denoise and measure microscopy images with Noise2VST.",
        epilog="Exit codes: 0 all done, 1 some files failed, 2 could not start, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    command = parser.add_subparsers(dest="command", required=True).add_parser
    reading, fitting, calibrating = shared = _shared()

    denoise = command("denoise", parents=shared, help="denoise images")
    add, switch = denoise.add_argument, argparse.BooleanOptionalAction
    add("inputs", nargs="+", metavar="INPUT", help="images, folders or patterns")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="a folder, or a .tif, .ome.tif or .ome.zarr",
    )
    add("--like", type=Path, metavar="RESULT", help="take this export's fit and settings")
    add("--neighbours", action=switch, default=True, help="let frames and slices help each other")
    add("--repair", action=switch, default=True, help="remove the camera's stripes and hot pixels")
    add("--strength", type=float, default=1.0, help="from 0, the raw image, to 1 (default)")
    add("--best-image", action="store_true", help="write one image of each still series")
    add(
        "--uncertainty", action=switch, default=False, help="also write each pixel's expected error"
    )
    add("--join", action="store_true", help="take files such as a_t001_z01.tif as one stack")
    add("--default-axes", metavar="AXES", help="as --axes, but only for files that name none")
    add("--format", choices=settings.FORMATS, default="auto", help="(default: auto, by the name)")
    add("--dtype", choices=settings.DTYPES, default="float32", help="(default: float32)")
    add("--per-channel", action=switch, default=False, help="write one file for each channel")
    add("--report", type=Path, metavar="FILE", help="the CSV (default: in the output folder)")
    add("--html", type=Path, metavar="FILE", help="also write a page of thumbnails and verdicts")
    add("--scheduler", metavar="ADDRESS", help="denoise on the workers of this dask scheduler")
    denoise.set_defaults(**defaults)

    add = command("fit", parents=[reading, fitting], help="save an image's fit").add_argument
    add("input", type=Path, metavar="INPUT", help="the image; of several series, the first")
    add("-o", "--output", type=Path, required=True, help="the JSON file to write")

    add = command("measure", parents=[reading, calibrating], help="measure regions").add_argument
    add("input", type=Path, metavar="IMAGE", help="the raw image; of several series, the first")
    add("regions", type=Path, metavar="LABELS", help="a label image, or ImageJ's .roi or .zip")
    add("-o", "--output", type=Path, required=True, help="the CSV file to write")
    add("--denoised", type=Path, metavar="RESULT", help="give its values beside the raw ones")
    return parser


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """What `--like` brings stands in for the defaults, so any option that is given counts more."""
    given = _parser({}).parse_args(argv)
    if getattr(given, "like", None) is None:
        return given
    from napari_noise2vst.io.like import read_like

    like = read_like(given.like)
    chosen = {key: value for key, value in vars(like.settings).items() if key in vars(given)}
    chosen |= vars(like.export) | as_typed(like.steps) | {"vst": given.like}
    chosen["best_image"] = like.is_a_best_image
    chosen["axes" if like.overrides_header else "default_axes"] = like.axes
    if len(like.vst.fitted) < len(like.vst.transforms):
        chosen["channels"] = tuple(like.vst.fitted)
    return _parser(chosen).parse_args(argv)
