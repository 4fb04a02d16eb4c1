"""The fit on other devices: for real where there is one, else on tensors that hold no data."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.fx.experimental._config

import napari_noise2vst as n2v
from napari_noise2vst.networks.builtin import BuiltinNetwork
from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.table import NETWORKS
from napari_noise2vst.noise.estimate import estimate_noise
from napari_noise2vst.steps.colours import OtherColour
from napari_noise2vst.steps.estimating import Neighbourhood, Tile
from napari_noise2vst.steps.neighbours import Helping, Neighbour
from napari_noise2vst.steps.pipeline import Pipeline
from napari_noise2vst.survey.registration import Registration
from napari_noise2vst.vst import paper
from napari_noise2vst.vst.refinement import Refinement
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
    return Denoiser(BuiltinNetwork().requires_grad_(False).to(META), META, NETWORKS["builtin"])


def test_a_fast_step_stays_on_the_device_and_never_waits_for_it(dataless):
    refinement = Refinement(estimate_noise(noisy_stack(4)), dataless, 0)
    refinement.step()
    assert (refinement.coefficients.device, refinement.steps) == (META, 1)


def test_paper_steps_stay_on_the_device_until_they_report(dataless, monkeypatch):
    taken, step = [], torch.optim.Adam.step
    monkeypatch.setattr(torch.optim.Adam, "step", lambda adam: taken.append(step(adam)))
    with pytest.raises(NotImplementedError, match="Cannot copy out of meta"):
        next(paper.fit_paper(noisy_stack(1, 3), (0, 600), dataless, 0))
    assert len(taken) == 5


@pytest.mark.parametrize("bayer", [(), (1, 2, 2, 1)])
@torch.fx.experimental._config.patch(meta_nonzero_assume_all_nonzero=True)
def test_denoising_stays_on_the_device(dataless, vst, bayer, monkeypatch):
    pipeline = Pipeline(replace(vst.transforms[0], noise=replace(vst.noise[0], bayer=bayer)), META)
    monkeypatch.setattr(torch.Tensor, "any", lambda _: True)  # Takes every branch that waits.
    planes = pipeline.stabilise(noisy_stack(2, size=37))
    beside = [
        Neighbour(1, Registration(2, -3), Helping(planes.noisy[0], present))
        for present in (None, planes.noisy[1])
    ]
    colours = [OtherColour(planes.noisy[0], None, pipeline.stabiliser.span)]
    near, whole = Neighbourhood([[beside, beside]], [colours, []], 0), (slice(0, 37), slice(0, 37))
    finished = pipeline.denoise(planes, dataless, near, whole, [Tile(whole, whole, whole)], True)
    outputs = pipeline.outputs(planes, finished, True, 0.5, ("result", "uncertainty"))
    assert [(one.device, one.shape) for one in outputs.values()] == [(META, (2, 37, 37))] * 2


@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_agrees_with_the_cpu_and_with_itself(device, vst, monkeypatch):
    monkeypatch.setenv("NOISE2VST_FLOAT32", "1")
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
