import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import napari_noise2vst as n2v
import scoring
from napari_noise2vst import InputError
from napari_noise2vst.networks import devices, threads, weights
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.devices import choose_device
from napari_noise2vst.networks.drunet import DRUNet
from napari_noise2vst.networks.gate import as_candidates
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.networks.table import NETWORKS
from napari_noise2vst.settings import DENOISERS
from napari_noise2vst.support.progress import finish
from scenes import gain_db, noisy_cells, noisy_stack

SPAN = torch.tensor([-10.0, 10.0])


@pytest.fixture(params=DENOISERS)
def denoiser(request, random_weights):
    return finish(load_denoiser(request.param, "cpu", random_weights))


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 17), (1, 33, 24)])
def test_any_size_keeps_its_shape(denoiser, shape):
    result = denoiser(torch.randn(shape), Correlation(), SPAN)
    assert result.shape == shape
    assert result.isfinite().all()


def test_gradients_reach_the_image_but_not_the_weights(denoiser):
    image = torch.randn(1, 16, 16, requires_grad=True)
    denoiser(image, Correlation(), SPAN).square().sum().backward()
    assert image.grad.abs().sum() > 0
    assert all(
        weight.grad is None for weight in getattr(denoiser, "network", denoiser.gated).parameters()
    )


def test_nothing_beyond_the_stated_halo_matters(denoiser):
    halo = denoiser.row.halo
    image = torch.randn(1, 8, 2 * halo + 40, requires_grad=True)
    denoiser(image, Correlation(), SPAN)[..., halo + 16 : halo + 24].sum().backward()
    assert not image.grad[..., :16].any()
    assert not image.grad[..., -16:].any()


def test_builtin_is_small_and_ignores_offsets():
    assert finish(weights.locate(NETWORKS["builtin"], None)).stat().st_size < 3e6
    denoiser, image = finish(load_denoiser("builtin", "cpu")), torch.randn(1, 64, 64)
    plain, raised = (denoiser(image + offset, Correlation(), SPAN) - offset for offset in (0, 100))
    assert (plain - raised).std() < 0.006
    assert plain.std() < 0.15


def test_ffdnet_scores_its_published_figure_on_set12(data, published_ffdnet):
    denoiser, random, scores = finish(load_denoiser("ffdnet", "cpu")), np.random.default_rng(0), []
    for path in sorted((data / "set12").glob("*.png")):
        truth = scoring.read_png(path)
        noisy = torch.tensor(truth / 25 + random.normal(size=truth.shape), dtype=torch.float32)
        result = 25 * denoiser(noisy[None], Correlation(), torch.tensor([0, 255 / 25]))[0].numpy()
        scores.append(scoring.psnr(result.clip(0, 255), truth, 255))
    assert np.mean(scores) == pytest.approx(30.43, abs=0.04)


def test_drunet_is_wired_as_the_authors_network_is():
    network = DRUNet().requires_grad_(False)
    for i, tensor in enumerate(network.state_dict().values()):
        j = np.arange(tensor.numel(), dtype=np.int64)
        values = ((31 * j * j + 17 * j + 101 * i) % 1009) / 1008 - 0.5
        tensor.copy_(torch.from_numpy(values * 2 / math.sqrt(len(j) / len(tensor))).view_as(tensor))
    j = torch.arange(256)
    result = network((((7 * j * j + 3 * j) % 101) / 100).view(1, 1, 16, 16), torch.tensor(0.1))[
        0, 0
    ]
    found = result[[0, 7, 15], [0, 8, 15]].tolist()
    assert found == pytest.approx([-0.029336, -0.102811, -0.125965], abs=2e-5)


def test_drunet_has_the_published_tensors(data):
    published = json.loads((data.parent / "models" / "drunet_gray.shapes.json").read_text())
    ours = [(name, list(tensor.shape)) for name, tensor in DRUNet().state_dict().items()]
    assert ours == list(published.items())


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(1, 1, "cuda"), (0, 1, "mps"), (0, 0, "cpu")]
)
def test_auto_prefers_a_gpu(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(devices, "_fault", lambda device: None)
    assert choose_device("auto").type == expected


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that has no code for CUDA")
def test_a_card_that_does_not_work_is_passed_over_with_the_reason(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert choose_device("auto").type == "cpu"
    assert "CUDA device does not work with this build" in caplog.text
    with pytest.raises(InputError, match="does not work with this build"):
        choose_device("cuda")


@pytest.mark.parametrize(("wrong", "chosen"), [(None, "mps"), (0, "cpu"), (1, "cpu")])
def test_a_card_must_agree_with_the_cpu_forwards_and_backwards(wrong, chosen, monkeypatch):
    def on_a_card(device, trial=devices._trial):
        right = trial(torch.device("cpu"))
        return [
            one * (1.1 if (device.type, n) == ("mps", wrong) else 1) for n, one in enumerate(right)
        ]

    monkeypatch.setattr(devices, "_is_present", lambda device: device.type != "cuda")
    monkeypatch.setattr(devices, "_trial", on_a_card)
    monkeypatch.setattr(devices, "_fault", devices._fault.__wrapped__)
    with torch.inference_mode():
        assert choose_device("auto").type == chosen


def test_a_process_that_chose_its_own_precision_still_works_and_keeps_it(request):
    for layer, chosen in ((torch.backends.cudnn.conv, "tf32"), (torch.backends.cudnn.rnn, "ieee")):
        request.addfinalizer(partial(setattr, layer, "fp32_precision", layer.fp32_precision))
        layer.fp32_precision = chosen
    with devices.repeatable(torch.device("cuda")):
        assert (torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.deterministic) == (
            "ieee",
            True,
        )
    assert (torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.deterministic) == (
        "tf32",
        False,
    )


def test_one_thread_at_a_time_has_mps():
    inside, seen = [], []

    def use(_):
        with devices.repeatable(torch.device("mps")):
            inside.append(1)
            time.sleep(0.01)
            seen.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(use, range(8)))
    assert seen == [1] * 8


@pytest.mark.parametrize(("others", "expected"), [(0.1, 8), (0.7, 7), (3.1, 5), (20, 1)])
def test_cores_that_other_programs_use_are_left_to_them(monkeypatch, others, expected):
    count, clock = [8], [0.0]
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(threads, "_busy_seconds", lambda: others * clock[0])
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: count[0])
    monkeypatch.setattr(torch, "set_num_threads", lambda n: count.__setitem__(0, n))
    cores, clock[0] = threads._Cores(), 1.0
    first, second = cores.shared(), cores.shared()
    first.__enter__()
    assert count == [expected]
    # A second run starts before the first has ended, and ends after it.
    with ThreadPoolExecutor(1) as other:
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        other.submit(second.__exit__, None, None, None).result()
    assert count == [8]


@pytest.mark.skipif(not devices.has_bfloat16(), reason="this processor has no bfloat16")
@pytest.mark.parametrize("photons", [3, 300, 30_000])
def test_reduced_precision_costs_no_quality(photons, monkeypatch):
    noisy, truth = noisy_cells(photons=photons, gain=1, read_noise=1)
    reduced = gain_db(n2v.denoise(noisy), noisy, truth)
    monkeypatch.setenv("NOISE2VST_FLOAT32", "1")
    assert reduced == pytest.approx(gain_db(n2v.denoise(noisy), noisy, truth), abs=0.02)


def test_an_absent_device_is_named():
    with pytest.raises(InputError, match=r"'cuda:99'.*'cpu'"):
        choose_device("cuda:99")


def test_the_gate_looks_no_farther_than_stated():
    denoiser, halo = finish(load_denoiser("builtin", "cpu")), NETWORKS["builtin"].gate_halo
    image = torch.randn(1, 8, 2 * halo + 40, requires_grad=True)
    means = torch.randn(1, 6, *image.shape[1:], requires_grad=True)
    evidence = denoiser.weigh(
        image, *as_candidates(means - image, torch.ones_like(means)), Correlation()
    )
    evidence.part(slice(0, 8), slice(halo + 16, halo + 24)).weights.sum().backward()
    seen = (image.grad.abs().sum((0, 1)) + means.grad.abs().sum((0, 1, 2))).nonzero()
    assert 16 <= seen.min() < 24 and seen.max() < 2 * halo + 24


def test_the_same_weights_under_another_name_give_the_same_series(monkeypatch):
    monkeypatch.setitem(NETWORKS, "copy", replace(NETWORKS["builtin"], cited_as="a copy"))
    series = noisy_stack(4)
    np.testing.assert_array_equal(
        n2v.denoise(series, axes="TYX", denoiser="copy"), n2v.denoise(series, axes="TYX")
    )
