"""Each step alone: with its halo a tile gets what the whole gets, and the plan reads them all."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from napari_noise2vst.networks import gate, table
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.model import NoiseModel
from napari_noise2vst.run import plan
from napari_noise2vst.settings import Settings
from napari_noise2vst.steps import blending, fallback, flux, levelling
from napari_noise2vst.steps.neighbours import Helping, Neighbour, of_neighbours, series_of
from napari_noise2vst.steps.pipeline import Pipeline
from napari_noise2vst.steps.shapes import giving_back
from napari_noise2vst.steps.shapes.kind import Seen
from napari_noise2vst.survey import registration
from napari_noise2vst.survey.registration import Registration
from scenes import noisy_cells

CUT = 128
NOISE, OTHER = torch.randn(2, 1, 64, 256, generator=torch.Generator().manual_seed(0))
HOLES = torch.zeros_like(NOISE, dtype=torch.bool)
HOLES[:, 10:40, CUT - 14 : CUT + 6] = True


def assert_needs_its_halo(step, halo, *images, cut=CUT):
    def from_column(first):
        return step(*(image[..., first:].clone() for image in images))[..., cut - first :]

    torch.testing.assert_close(from_column(cut - halo), from_column(0), atol=1e-4, rtol=0)
    assert not torch.allclose(from_column(cut), from_column(0), atol=1e-4, rtol=0)


def test_flux():
    def step(raw, variance):
        near, limit = flux.near_share(variance, torch.ones(()), 1), torch.full_like(raw, 9)
        return flux.with_its_flux(raw, 0 * raw, torch.ones_like(raw), (-limit, limit), near)

    assert_needs_its_halo(step, flux.HALO, NOISE, 0.01 * OTHER.abs())


def test_the_fallback():
    def step(noisy):
        return fallback.filtered(noisy, 0 * noisy, torch.full_like(noisy, 0.5), Correlation())[0]

    assert_needs_its_halo(step, fallback.HALO, NOISE + 4 * torch.arange(256).sin())


@pytest.mark.parametrize("level", [levelling.across_the_field, levelling.without_colour])
def test_levelling(level):
    def step(noisy, missing):
        return level(noisy, missing, NoiseModel(bayer=(1, 1.2, 1.2, 0.8)))[0]

    assert_needs_its_halo(step, levelling.HALO, NOISE * torch.linspace(1, 4, 256), HOLES)


@pytest.mark.parametrize("beyond", [1, 5, 11])
def test_bad_pixels(vst, beyond):
    image = torch.from_numpy(noisy_cells()[0][None].astype(np.float32))
    # Zeros are a border only in a run of 16, and that decides what fills the hole beside them.
    image[:, 60:120, CUT - beyond : CUT + 20] = np.nan
    image[:, 90, CUT - beyond - 16 : CUT - beyond] = 0
    pipeline = Pipeline(vst.transforms[0], torch.device("cpu"))
    assert_needs_its_halo(lambda raw: pipeline.stabilise(raw.numpy()).noisy, bad_pixels.HALO, image)


def given_back(denoised, frames):
    """To the first of the `frames`."""
    noisy, whole = frames[:1], tuple(slice(0, size) for size in frames.shape[1:])
    others = [Neighbour(n, Registration(), Helping(one, None)) for n, one in enumerate(frames)][1:]
    weight, ones = torch.full_like(noisy[:, ::4, ::4], len(others)), torch.ones_like(noisy)
    seen = Seen(noisy, denoised, 0.1 * ones, ones, Correlation(), weight, 1.0 * (weight == 0))
    series = [series_of(noisy[0], denoised[0], others, whole)]
    plain = giving_back.in_time(seen, series) if others else giving_back.in_space(seen)
    return giving_back.plain_part(noisy - denoised, plain)


def test_events():
    frames = torch.randn(13, 64, 384, generator=torch.Generator().manual_seed(1))
    for left, size, height in ((120, 10, 0.5), (160, 24, 0.2), (248, 20, 0.3)):
        frames[:3, 20 : 20 + size, left : left + size] += height
    assert_needs_its_halo(given_back, giving_back.HALO_IN_TIME, 0 * frames[:1], frames, cut=256)


def test_changes():
    frames = torch.randn(9, 64, 256, generator=torch.Generator().manual_seed(1))
    assert_needs_its_halo(given_back, giving_back.HALO_IN_TIME, 2 * OTHER, 2 * OTHER + 1.7 * frames)


@pytest.mark.parametrize("shown", [0, 0.7])
def test_shapes_in_a_plane(shown):
    image, detail = torch.cat([NOISE, OTHER], 2), torch.cat([OTHER, NOISE], 2)
    image[:, 20:60:8, 40:250] += torch.linspace(0.2, 0.8, 5)[:, None]
    noisy = image + bool(shown) * detail
    assert_needs_its_halo(given_back, giving_back.HALO, shown * detail, noisy, cut=256)


def test_blending():
    def step(near, expected):
        whole = torch.stack([expected, torch.full_like(near, 0.5), 0 * near], 1)
        return blending.blended(near, torch.ones_like(near), whole)[0]

    assert_needs_its_halo(step, blending.HALO, NOISE, OTHER * torch.linspace(0, 2, 256))


def test_colour():
    assert_needs_its_halo(gate.finer_than_colour, gate.COARSE_HALO, NOISE[None])


def test_the_farthest_shift():
    moved = NOISE.roll(-24, 2)
    marks = [registration.landmarks_of(5 * one, one.isnan(), 1) for one in (NOISE, moved)]
    (found,) = registration.register([tuple(marks)])
    assert (found.down, found.right) == (0, -24)

    def step(image, other):
        whole = (slice(0, 64), slice(0, image.shape[2]))
        differences, _ = of_neighbours(
            image, [[Neighbour(1, found, Helping(other[0], None))]], whole
        )
        return torch.pixel_shuffle(differences.sum(1), 4)

    assert_needs_its_halo(step, registration.FARTHEST, NOISE, moved + OTHER)


def halo_read():
    return plan.Plan({"T": 9, "Y": 999, "X": 999, "S": 3}, Settings()).reading.halo["X"]


@pytest.mark.parametrize(
    ("home", "name"),
    [
        *((step, "HALO") for step in (giving_back, flux, fallback, levelling, bad_pixels)),
        (plan, "COARSE_HALO"),
        (registration, "FARTHEST"),
    ],
)
def test_the_plan_reads_each_steps_halo(home, name, monkeypatch):
    before = halo_read()
    monkeypatch.setattr(home, name, getattr(home, name) + 8)
    assert halo_read() == before + 8


def test_the_plan_reads_the_blendings_halo_in_a_long_recording():
    short, long = (plan.Plan({"T": n, "Y": 999, "X": 999}, Settings()).reading for n in (9, 99))
    assert long.halo["X"] - short.halo["X"] == blending.HALO + giving_back.HALO_IN_TIME


@pytest.mark.parametrize("name", ["halo", "gate_halo"])
def test_the_plan_reads_the_networks_halos(name, monkeypatch):
    before, row = halo_read(), table.NETWORKS[table.DEFAULT]
    monkeypatch.setitem(
        table.NETWORKS, table.DEFAULT, replace(row, **{name: getattr(row, name) + 8})
    )
    assert halo_read() == before + 8
