import csv
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile

import napari_noise2vst as n2v
import scale
from examples import contents
from napari_noise2vst.batch.request import Request
from napari_noise2vst.cli import main
from napari_noise2vst.io.reading import read_record
from napari_noise2vst.settings import ExportOptions, Settings
from scenes import noisy_cells, noisy_stack

IMAGE = noisy_stack(size=40)


@pytest.fixture(autouse=True)
def _in_a_folder_of_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in/day 2").mkdir(parents=True)
    tifffile.imwrite("in/a.tif", IMAGE)
    np.save("in/day 2/=µ.npy", noisy_stack(2, size=40))


def run(line):
    return main(shlex.split(line))


def files(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }


def table():
    with open("out/noise2vst-report.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_command_gives_the_functions_pixels_and_records_how():
    assert run("denoise in/a.tif -o clean.tif --seed 3") == 0
    np.testing.assert_array_equal(tifffile.imread("clean.tif"), n2v.denoise(IMAGE, seed=3))
    record = read_record(Path("clean.tif"))
    assert (record["version"], record["denoiser"], record["source"]) == (
        n2v.__version__,
        "builtin",
        "a.tif",
    )
    assert record["fit"] == n2v.fit(IMAGE, seed=3).to_dict()


@pytest.mark.every_version
def test_a_folder_is_mirrored_and_tabulated():
    Path("in/._a.tif").write_text("left by macOS")
    assert run("denoise in -o out") == 0
    assert set(files("out")) == {"a.tif", "day 2/=µ.tif", "noise2vst-report.csv"}
    assert [(row["file"], row["channel"], row["status"]) for row in table()] == [
        ("a.tif", "0", "done"),
        ("day 2/=µ.npy", "0", "done"),
        ("day 2/=µ.npy", "1", "done"),
    ]
    assert float(table()[0]["mean_raw"]) == pytest.approx(IMAGE.mean(), rel=1e-5)


def test_patterns_are_expanded_and_formulas_stay_text():
    assert run("denoise 'in/day 2/*.npy' -o out") == 0
    assert table()[0]["file"] == "'=µ.npy"


def test_a_bad_file_is_reported_and_the_others_finish(capsys):
    Path("in/0 bad.tif").write_text("not an image")
    assert run("denoise in -o out") == 1
    assert "0 bad.tif cannot be read" in capsys.readouterr().err
    assert [row["status"] for row in table()] == ["failed", "done", "done", "done"]


@pytest.mark.parametrize(
    "line",
    [
        "in -o in",
        "in -o one.tif",
        "'in/*.png' -o out",
        "in/a.tif -o a.png",
        "in -o out --vst absent.json",
        "in -o out --denoiser ffdnet",
        "in -o out --device cuda:99",
        "in -o out --report in/a.tif",
    ],
)
def test_what_would_fail_every_file_exits_with_2(line, capsys):
    before = files(".")
    assert run(f"denoise {line}") == 2
    assert capsys.readouterr().err.startswith("noise2vst: ")
    assert files(".") == before


def test_a_rerun_does_only_what_is_missing(capsys):
    run("denoise in -o out --per-channel")
    finished, stamp = files("out"), Path("out/day 2/=µ_c0.tif").stat().st_mtime_ns
    Path("out/day 2/=µ_c1.tif").unlink()
    assert run("denoise in -o out --per-channel") == 0
    assert "1 done, 1 skipped, 0 failed" in capsys.readouterr().err
    assert files("out") == finished
    assert Path("out/day 2/=µ_c0.tif").stat().st_mtime_ns == stamp


def test_another_result_is_neither_replaced_nor_taken_for_this_one(capsys):
    run("denoise in/a.tif -o clean.tif")
    first = Path("clean.tif").read_bytes()
    tifffile.imwrite("in/a.tif", IMAGE.T)
    assert run("denoise in/a.tif -o clean.tif") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert Path("clean.tif").read_bytes() == first
    assert run("denoise in/a.tif -o clean.tif --overwrite") == 0
    assert Path("clean.tif").read_bytes() != first


def test_inputs_are_never_overwritten():
    before = files("in")
    assert run("denoise in/a.tif -o in/a.tif --overwrite") == 1
    assert run("fit in/a.tif -o in/a.tif --overwrite") == 2
    assert files("in") == before


def test_two_inputs_never_share_an_output_and_results_are_not_inputs():
    Path("in/A.png").write_bytes(imagecodecs.png_encode(IMAGE))
    for _ in range(2):
        assert run("denoise in -o in/out") == 0
    assert set(files("in/out")) == {
        "A_png.tif",
        "a_tif.tif",
        "day 2/=µ.tif",
        "noise2vst-report.csv",
    }


def test_a_saved_fit_is_applied_and_refused_where_it_does_not_suit(capsys):
    np.save("first.npy", noisy_cells()[0])
    np.save("other camera.npy", noisy_cells(gain=40)[0])
    assert run("fit first.npy -o scope.vst.json") == 0
    assert run("denoise in/a.tif 'other camera.npy' -o out --vst scope.vst.json") == 1
    assert "times what the fit expects" in capsys.readouterr().err
    np.testing.assert_array_equal(
        tifffile.imread("out/in/a.tif"), n2v.denoise(IMAGE, n2v.VST.load("scope.vst.json"))
    )


@pytest.mark.every_version
def test_ome_zarr_is_written_replaced_and_read():
    for more in ("", "--overwrite"):
        assert run(f"denoise in -o out --format zarr {more}") == 0
    np.testing.assert_array_equal(contents("out/a.ome.zarr")[0][2][0], n2v.denoise(IMAGE))
    assert run("denoise out -o again") == 0
    assert tifffile.imread("again/day 2/=µ.ome.tif").shape == (2, 40, 40)


def test_the_command_that_the_dock_shows_makes_its_choices():
    request = Request(
        ("in/day 2",),
        Path("my out"),
        Settings(seed=1, device="cpu"),
        ExportOptions("ome", "input", True),
        "CYX",
        (0,),
    )
    assert main(shlex.split(request.command())[1:]) == 0
    denoised, copied = (tifffile.imread(f"my out/=µ_c{channel}.ome.tif") for channel in (0, 1))
    raw = noisy_stack(2, size=40)
    np.testing.assert_array_equal(denoised, n2v.denoise(raw[0], seed=1, device="cpu").round())
    np.testing.assert_array_equal(copied, raw[1])


@pytest.mark.skipif(sys.platform == "win32", reason="sends Unix signals")
def test_a_stop_signal_exits_with_130_and_leaves_no_draft():
    np.save("in/long.npy", np.broadcast_to(noisy_cells()[0], (400, 256, 256)))
    with subprocess.Popen([*scale.COMMAND, "in/long.npy", "-o", "out/long.tif"]) as process:
        while process.poll() is None and not list(Path().glob("out/*.partial")):
            pass
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert files("out") == {}


def test_a_batch_killed_at_random_moments_finishes_right(tmp_path):
    assert scale.kills(tmp_path, 3, files=8) == (3, 0)


def test_one_changed_pixel_or_an_unreadable_format_is_reported():
    run("denoise in -o out")
    changed = noisy_stack(2, size=40)
    changed[1, 3, 3] += 1
    np.save("in/day 2/=µ.npy", changed)
    Path("in/z.nd2").write_text("a maker's own format")
    assert run("denoise in -o out") == 1
    assert [(row["status"], bool(row["message"])) for row in table()] == [
        ("done", False),
        *[("failed", True)] * 3,
    ]
