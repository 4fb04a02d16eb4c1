"""Imports run down the list, and only the dock knows napari and Qt."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "napari_noise2vst"
ORDER = (
    "__main__ api gui cli batch photometry check run steps survey io settings specimen "
    "image vst noise networks support errors"
)
RANK = {name: rank for rank, name in enumerate(ORDER.split())}
WINDOWED = {"napari", "qtpy", "magicgui", "superqt", "pyqtgraph"}


def imported(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would hide its direction"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def forbidden(place, text):
    return [
        ".".join(parts)
        for parts in imported(text)
        if (parts[0] in WINDOWED and place != "gui")
        or (parts[0] == SOURCE.name and parts[1] != "__version__" and RANK[parts[1]] < RANK[place])
    ]


@pytest.mark.parametrize("place", sorted({path.stem for path in SOURCE.glob("[a-z]*")} - {"py"}))
def test_imports_run_one_way(place):
    files = [*SOURCE.glob(f"{place}.py"), *SOURCE.glob(f"{place}/**/*.py")]
    assert files
    assert [name for file in files for name in forbidden(place, file.read_text("utf-8"))] == []


def test_a_wrong_import_would_be_found():
    text = "def f():\n from napari_noise2vst import run, support\n import qtpy.QtCore"
    assert forbidden("vst", text) == ["napari_noise2vst.run", "qtpy.QtCore"]
