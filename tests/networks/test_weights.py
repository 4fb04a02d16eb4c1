import http.server
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

import napari_noise2vst as n2v
from napari_noise2vst.networks import weights
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.networks.table import NETWORKS
from napari_noise2vst.support.progress import finish
from scenes import noisy_cells


@pytest.fixture
def server(random_weights, monkeypatch):
    content = (random_weights / "ffdnet_gray.pth").read_bytes()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: self.server.cut])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as serving:
        serving.requests, serving.cut = 0, None
        threading.Thread(target=serving.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        url = f"http://127.0.0.1:{serving.server_port}/"
        monkeypatch.setitem(NETWORKS, "ffdnet", replace(NETWORKS["ffdnet"], url=url))
        yield serving
        serving.shutdown()


def test_downloads_once_with_progress(server):
    steps = list(load_denoiser("ffdnet", "cpu"))
    assert len(steps) > 1
    assert (
        steps[-1].done
        == steps[-1].total
        == (weights.cache_folder() / "ffdnet_gray.pth").stat().st_size
    )
    assert list(load_denoiser("ffdnet", "cpu")) == []
    assert server.requests == 1


def test_a_cut_off_download_leaves_nothing(server):
    server.cut = 100_000
    with pytest.raises(n2v.WeightsError, match=r"could not be downloaded.*IncompleteRead"):
        finish(load_denoiser("ffdnet", "cpu"))
    assert list(weights.cache_folder().iterdir()) == []


def test_a_cancelled_download_leaves_nothing(server):
    download = load_denoiser("ffdnet", "cpu")
    next(download)
    download.close()
    assert list(weights.cache_folder().iterdir()) == []


def test_the_named_folder_comes_before_any_download(server, random_weights, monkeypatch):
    monkeypatch.setenv("NOISE2VST_WEIGHTS", str(random_weights))
    finish(load_denoiser("ffdnet", "cpu"))
    assert server.requests == 0


@pytest.mark.parametrize("name", ["ffdnet", "drunet"])
def test_offline_the_message_says_which_file_goes_where(name, tmp_path, monkeypatch):
    monkeypatch.setenv("NOISE2VST_WEIGHTS", str(tmp_path))
    with pytest.raises(n2v.WeightsError, match=f"{name}_gray.pth") as raised:
        n2v.denoise(noisy_cells()[0], denoiser=name)
    assert str(tmp_path) in str(raised.value)


def test_pickled_code_is_never_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model.0.weight": MakesAFolder()}, tmp_path / "ffdnet_gray.pth")
    with pytest.raises(n2v.WeightsError, match="does not hold the tensors"):
        finish(load_denoiser("ffdnet", "cpu", tmp_path))
    assert not (tmp_path / "ran").exists()


def test_drunet_denoises_with_an_ffdnet_fit_and_can_be_fitted_through(random_weights, monkeypatch):
    monkeypatch.setenv("NOISE2VST_WEIGHTS", str(random_weights))
    image = noisy_cells()[0][40:56, 40:56]
    chosen = n2v.denoise(image, denoiser="drunet")
    assert (chosen == n2v.denoise(image, n2v.fit(image), denoiser="drunet")).all()
    assert (chosen != n2v.denoise(image)).any()
    monkeypatch.setattr("napari_noise2vst.vst.fast.MOST_ROUNDS", 1)
    assert n2v.fit(image, denoiser="drunet").denoiser == "drunet"


def test_several_threads_download_once(server):
    with ThreadPoolExecutor(4) as pool:
        assert (
            len(set(pool.map(lambda _: id(finish(load_denoiser("ffdnet", "cpu"))), range(4)))) == 1
        )
    assert server.requests == 1
