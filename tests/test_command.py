import csv
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

import imagecodecs
import numpy as np
import pytest
import tifffile

import napari_noise2vst as n2v
import scale
from examples import contents
from napari_noise2vst.batch.finding import below
from napari_noise2vst.batch.request import Request, quoted_for_windows
from napari_noise2vst.batch.running import run_batch
from napari_noise2vst.cli import main
from napari_noise2vst.io.reading import read_record
from napari_noise2vst.networks import weights
from napari_noise2vst.settings import ExportOptions, Settings
from napari_noise2vst.support.progress import finish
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
        "in -o out --strength 2",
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
    assert run("denoise 'out/day 2/=µ.ome.zarr' -o again") == 0
    assert tifffile.imread("again/=µ.ome.tif").shape == (2, 40, 40)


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
    Path("in/z.ims").write_text("a maker's own format")
    assert run("denoise in -o out") == 1
    assert [(row["status"], bool(row["message"])) for row in table()] == [
        ("done", False),
        *[("failed", True)] * 3,
    ]


def test_neighbours_strength_and_uncertainty_are_chosen_and_recorded():
    series = noisy_stack(9, size=40)
    np.save("series.npy", series)
    for options, chosen in (
        ("", {}),
        ("--no-neighbours --strength 0.5", {"neighbours": False, "strength": 0.5}),
    ):
        assert run(f"denoise series.npy -o out.tif --uncertainty --overwrite {options}") == 0
        for name, function in (("out.tif", n2v.denoise), ("out_uncertainty.tif", n2v.uncertainty)):
            np.testing.assert_array_equal(tifffile.imread(name), function(series, **chosen))
        record = read_record("out.tif")
        assert {key: record[key] for key in ("neighbours", "strength")} == {
            "neighbours": True,
            "strength": 1,
        } | chosen
    assert run("denoise series.npy -o out.tif") == 1


def test_concerns_are_printed_and_tabulated(capsys):
    np.save(
        "in/gain.npy",
        np.stack([noisy_cells(gain=8 if n < 6 else 40, seed=n)[0][:128, :128] for n in range(9)]),
    )
    assert run("denoise in -o out") == 0
    assert "concern, channel 0: The noise is not the same in every plane" in capsys.readouterr().err
    assert [bool(row["concerns"]) for row in table() if row["file"] in ("a.tif", "gain.npy")] == [
        False,
        True,
    ]


def test_whatever_is_passed_over_is_named_with_the_reason(capsys):
    run("denoise in/a.tif -o in/earlier.tif")
    tifffile.imwrite("in/.hidden.tif", IMAGE)
    Path("in/film.avi").write_text("a film")
    links = {"loop.tif": "loop.tif", "day 2/up": ".."} if sys.platform != "win32" else {}
    for name, target in links.items():
        Path("in", name).symlink_to(target)
    assert run("denoise in -o out") == 0
    reasons = {row["file"]: row["message"] for row in table() if row["status"] == "passed over"}
    assert set(reasons) == {".hidden.tif", "earlier.tif", "film.avi", *links}
    assert "denoised already" in reasons["earlier.tif"]
    assert f"{len(reasons)} passed over" in capsys.readouterr().err
    assert run("denoise in/earlier.tif -o twice.tif") == 0
    assert "denoised already" in capsys.readouterr().err


def test_inputs_on_two_drives_get_a_folder_each():
    roots = [PureWindowsPath("C:/data/day 1"), PureWindowsPath("D:/scope")]
    assert [below(root / "a.tif", roots).as_posix() for root in roots] == [
        "C/data/day 1/a.tif",
        "D/scope/a.tif",
    ]


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"D:\R&D\GFP(488)", r'"D:\R&D\GFP(488)"'),
        (r"D:\plain", r"D:\plain"),
        ("0,2", '"0,2"'),
        ("$a's", "'$a''s'"),
        ("D:\\a b\\", '"D:\\a b\\\\"'),
    ],
)
def test_words_are_quoted_for_windows(word, quoted):
    assert quoted_for_windows(word) == quoted


def test_numbered_files_are_joined_only_when_asked(capsys):
    planes = noisy_stack(10, 2, size=32)
    Path("run").mkdir()
    for t, c in np.ndindex(10, 2):
        tifffile.imwrite(f"run/cell_t{t + 1}_c{c + 1}.tif", planes[t, c])
    assert run("denoise run/*_t[12]_c1.tif -o apart") == 0
    assert "add --join" in capsys.readouterr().err and len(files("apart")) == 3
    assert run("denoise run -o out --join") == 0
    np.testing.assert_array_equal(tifffile.imread("out/cell.tif"), n2v.denoise(planes, axes="TCYX"))
    Path("run/cell_t4_c2.tif").unlink()
    assert run("denoise run -o gap --join") == 1
    assert "lack t4 c2" in capsys.readouterr().err


def test_default_axes_serve_only_unnamed_files_and_typed_ones_say_what_they_override(capsys):
    tifffile.imwrite(
        "in/day 2/named.tif", noisy_stack(2, size=40), imagej=True, metadata={"axes": "CYX"}
    )
    assert run("denoise 'in/day 2' -o out --default-axes TYX") == 0
    assert [read_record(f"out/{name}.tif")["axes"] for name in ("=µ", "named")] == ["TYX", "CYX"]
    assert run("denoise 'in/day 2' -o forced --axes TYX") == 0
    assert capsys.readouterr().err.count("Its header names the axes CYX; TYX was used") == 1


def test_other_weights_are_not_skipped_and_the_refusal_keeps_the_figures(monkeypatch):
    run("denoise in -o out --per-channel")
    figures = [row["noise_removed"] for row in table()]
    monkeypatch.setattr(weights, "_digest", lambda *_: b"another network")
    assert run("denoise in -o out --per-channel") == 1
    assert [(row["status"], row["noise_removed"]) for row in table()] == [
        ("failed", one) for one in figures
    ]


def test_a_report_that_excel_holds_costs_neither_the_batch_nor_its_figures(monkeypatch, capsys):
    rename = Path.replace

    def locked(draft, target):
        if target.name == "noise2vst-report.csv":
            raise PermissionError(13, "in use")
        return rename(draft, target)

    monkeypatch.setattr(Path, "replace", locked)
    assert run("denoise in -o out") == 0
    (other,) = Path("out").glob("*.csv")
    assert other.name in capsys.readouterr().err and other.read_text("utf-8").count(",done,") == 3


def test_two_commands_on_the_same_outputs_share_the_work():
    for number in range(6):
        np.save(f"in/{number}.npy", noisy_stack(seed=number))
    request = Request(("in",), Path("out"))
    with ThreadPoolExecutor(2) as pool:
        summaries = list(pool.map(lambda _: finish(run_batch(request)), range(2)))
    assert [sum(one.count(status) for one in summaries) for status in ("done", "skipped")] == [8, 8]
    assert len(files("out")) == 9
    assert [(row["status"], bool(row["mean_raw"])) for row in table()] == [("done", True)] * 9


def test_an_earlier_result_gives_its_settings_unless_others_are_given():
    np.save("series.npy", noisy_stack(9, size=40))
    chosen = "--strength 0.5 --dtype input --pixel-size 0.2 --interval 3 --no-repair"
    assert run(f"denoise series.npy -o first.tif {chosen}") == 0
    assert run("denoise series.npy -o again.tif --like first.tif") == 0
    assert run("denoise series.npy -o other.tif --like first.tif --strength 1 --repair") == 0
    (sizes, steps, first), again = (contents(name)[0] for name in ("first.tif", "again.tif"))
    assert (sizes["T"], steps) == (9, pytest.approx({"X": 0.2, "Y": 0.2, "T": 3}))
    assert again[:2] == (sizes, steps) and again[2].dtype == np.uint16
    np.testing.assert_array_equal(again[2], first)
    other = read_record("other.tif")
    assert (other["strength"], other["fit_was_given"], "repaired" in other) == (1, True, True)
    assert run("denoise series.npy -o bad.tif --like in/a.tif") == 2


def test_the_page_needs_no_network_and_names_stay_text():
    name = "a'&amp;.npy" if sys.platform == "win32" else "<img src=x onerror='\"'>&amp;.npy"
    np.save(f"in/{name}", IMAGE)
    for _ in range(2):  # Those that are skipped are shown too.
        assert run("denoise in -o out --html out/page.html") == 0
        tags, texts, parser = [], [], HTMLParser()
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.append(
            (tag, dict(attributes))
        )
        parser.handle_data = texts.append
        parser.feed(Path("out/page.html").read_text("utf-8"))
        assert name in texts and "script" not in dict(tags)
        assert [one["src"][:14] for tag, one in tags if tag == "img"] == ["data:image/png"] * 6
        assert all(Path("out", unquote(one["href"])).exists() for tag, one in tags if tag == "a")
