"""The fit on other devices: for real where there is one, else on tensors that hold no data."""

import numpy as np
import pytest
import torch

import napari_noise2vst as n2v
from napari_noise2vst.denoisers.compact import CompactFFDNet
from napari_noise2vst.denoisers.contract import BuiltinDenoiser
from napari_noise2vst.vst import fast, paper
from napari_noise2vst.vst.application import Pipeline
from napari_noise2vst.vst.sample import prepare
from scenes import noisy_cells, noisy_stack, rms

META = torch.device("meta")
GPUS = [
    pytest.param(name, marks=pytest.mark.skipif(not present, reason=f"no {name} device"))
    for name, present in (
        ("cuda", torch.cuda.is_available()),
        ("mps", torch.backends.mps.is_available()),
    )
]


@pytest.fixture
def dataless():
    """Reading a value back from it fails, and so does mixing it with the CPU's tensors."""
    return BuiltinDenoiser(CompactFFDNet().requires_grad_(False).to(META), META, 48)


def test_a_fast_step_stays_on_the_device_and_never_waits_for_it(dataless):
    sample = prepare(noisy_stack(4))
    assert fast._Refinement(sample, fast.closed_form(sample), dataless, 0).step(0).device == META


def test_paper_steps_stay_on_the_device_until_they_report(dataless):
    steps = paper.fit_paper(noisy_stack(1), (0, 600), dataless, 0)
    with pytest.raises(NotImplementedError, match="Cannot copy out of meta") as raised:
        next(steps)
    assert "history" in str(raised.traceback[-1].statement) + str(raised.traceback[1].statement)


def test_denoising_stays_on_the_device(dataless, vst, monkeypatch):
    pipeline = Pipeline(vst.transforms[0], dataless)
    monkeypatch.setattr(torch.Tensor, "any", lambda _: True)  # Takes every branch that waits.
    result = pipeline._denoise(
        *pipeline._upload(noisy_stack(2, size=37)), (slice(None), slice(8, 30))
    )
    assert (result.device, result.shape) == (META, (2, 37, 22))


@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_agrees_with_the_cpu_and_with_itself(device, vst):
    noisy, truth = noisy_cells()
    image = np.where(truth > 400, np.nan, noisy)
    on_cpu, on_gpu = (n2v.denoise(image, vst, device=name) for name in ("cpu", device))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-3 * rms(noisy - truth))
    first, second = (n2v.denoise(noisy, device=device) for _ in range(2))
    assert (first == second).all()
    assert rms(first - truth) == pytest.approx(
        rms(n2v.denoise(noisy, vst, device="cpu") - truth), rel=0.002
    )


@pytest.mark.parametrize("device", GPUS)
def test_the_paper_recipe_repeats_on_a_gpu(device, monkeypatch):
    monkeypatch.setattr(paper, "STEPS", 30)
    first, second = (n2v.fit(noisy_cells()[0], recipe="paper", device=device) for _ in range(2))
    assert first.to_dict() == second.to_dict()
