"""The noise2vst command."""

from napari_noise2vst.cli.command import main

__all__ = ["main"]
