"""Nothing wrong or half-made gets a result's name, and nothing finished is thrown away."""

import errno
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

import napari_noise2vst as n2v
from examples import contents
from napari_noise2vst.batch import fingerprint
from napari_noise2vst.cli import main
from napari_noise2vst.io.readers import npy
from napari_noise2vst.run.job import Job
from napari_noise2vst.support import atomic
from scenes import noisy_stack

PLANES = noisy_stack(9, size=32)


@pytest.fixture(autouse=True)
def _beside_an_image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(atomic, "_PAUSES", (0, 0, 0))
    np.save("a.npy", PLANES)


def run(*words):
    return main(["denoise", *words])


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize("name", ["b.zarr", "b.tif"])
def test_an_input_that_changes_midway_gives_no_result(name, monkeypatch, capsys):
    zarr.create_array("b.zarr", data=PLANES, chunks=(1, 32, 32))
    tifffile.imwrite("b.tif", PLANES)
    produce = Job.produce

    def after_a_change(job):
        shutil.rmtree("b.zarr")
        tifffile.imwrite("b.tif", PLANES[::-1])
        return produce(job)

    monkeypatch.setattr(Job, "produce", after_a_change)
    assert run(name, "-o", "out/b.tif") == 1
    assert "changed or deleted while it was being read" in capsys.readouterr().err
    assert names("out") == []


def refuse(monkeypatch, is_held, times=99):
    rename, left = Path.replace, [times]

    def refusing(source, target):
        if is_held(source.name, target.name) and left[0]:
            left[0] -= 1
            raise PermissionError(errno.EACCES, "Access is denied")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", refusing)


HELD = {
    "the earlier result": lambda source, target: any(
        name.startswith("b.") for name in (source, target)
    ),
    "the draft": lambda source, target: source.startswith(".noise2vst") and "partial" in source,
}


@pytest.mark.parametrize("held", HELD)
@pytest.mark.parametrize("suffix", [".tif", ".ome.zarr"])
def test_a_refused_rename_keeps_both_results(suffix, held, monkeypatch, capsys):
    assert run("a.npy", "-o", f"out/b{suffix}", "--strength", "0") == 0
    refuse(monkeypatch, HELD[held])
    assert run("a.npy", "-o", f"out/b{suffix}", "--overwrite") == 1
    assert f"The new result is {Path('out', f'b (new 1){suffix}')}" in capsys.readouterr().err
    assert [n2v.read_record(Path("out", name))["strength"] for name in names("out")] == [1, 0]


def test_a_rename_that_is_refused_for_a_moment_is_tried_again(monkeypatch):
    refuse(monkeypatch, HELD["the draft"], times=2)
    assert (run("a.npy", "-o", "out/b.tif"), names("out")) == (0, ["b.tif"])


def test_a_store_that_had_stepped_aside_when_the_run_was_killed_comes_back(capsys):
    run("a.npy", "-o", "out/b.ome.zarr")
    (store := Path("out/b.ome.zarr")).rename(atomic._stepped_aside(store))
    assert (run("a.npy", "-o", "out/b.ome.zarr"), names("out")) == (0, ["b.ome.zarr"])
    assert "1 skipped" in capsys.readouterr().err


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_share_without_locks_serves(code, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    assert (run("a.npy", "-o", "out"), names("out")) == (0, ["a.tif", "noise2vst-report.csv"])


def test_a_read_only_folder_is_named(monkeypatch, capsys):
    def touch(path, *_):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr(Path, "touch", touch)
    assert run("a.npy", "-o", "out") == 2
    said = capsys.readouterr().err
    assert "Nothing can be written in out: Read-only" in said and ".noise2vst-" not in said


def test_an_older_versions_result_is_not_skipped(monkeypatch, capsys):
    run("a.npy", "-o", "out")
    monkeypatch.setattr(fingerprint, "__version__", "99.0")
    assert run("a.npy", "-o", "out") == 1
    assert f"was made by version {n2v.__version__}" in capsys.readouterr().err


@pytest.mark.parametrize(("count", "says"), [(10**6, "the limit is"), (10**4, "free")])
def test_a_huge_store_is_refused_without_a_look_at_its_chunks(count, says, capsys):
    zarr.create_array("b.zarr", shape=(count, 20000, 20000), dtype="u2", chunks=(1, 64, 64))
    assert run("b.zarr", "-o", "out.ome.tif") == 1
    assert says in capsys.readouterr().err


def test_a_lack_of_memory_is_not_blamed_on_the_file(monkeypatch, capsys):
    def read(*_):
        raise MemoryError

    monkeypatch.setattr(npy._Npy, "__getitem__", read)
    assert run("a.npy", "-o", "b.tif") == 1
    assert "ran out of memory; nothing is wrong with the image" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a name is always Unicode")
@pytest.mark.parametrize("format", ["imagej", "ome", "zarr"])
def test_a_name_in_latin_1_works(format):
    Path("in").mkdir()
    tifffile.imwrite(os.fsdecode(b"in/5\xb5m.tif"), PLANES)
    assert run("in", "-o", "out", "--format", format) == run("in", "-o", "out", "--format", format)
    (result,) = Path("out").glob("5*")
    assert n2v.read_record(result)["source"] == "5µm.tif" and len(contents(result)[0][2]) == 9
    assert Path("out/noise2vst-report.csv").read_text("utf-8").count("5µm.tif,done") == 1


def test_every_file_that_might_be_an_image_is_accounted_for(capsys):
    Path("in").mkdir()
    for name in ("a.dm3", "b.xyz", "c", "notes.txt", ".DS_Store"):
        Path("in", name).write_text("unknown")
    shutil.copy("a.npy", "in/d.npy")
    assert run("in", "-o", "out") == 1
    said = capsys.readouterr().err
    assert "failed a.dm3" in said and "passed over b.xyz" in said and "passed over c:" in said
    assert "1 done, 0 skipped, 1 failed, 2 passed over" in said
