"""However the work is cut up, each pixel's result is the same."""

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_noise2vst as n2v
from napari_noise2vst.image.pieces import Produced
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.networks import table
from napari_noise2vst.run import sweep
from napari_noise2vst.run.job import Job
from napari_noise2vst.settings import Settings
from napari_noise2vst.specimen import expose
from napari_noise2vst.steps import parts
from napari_noise2vst.steps.pipeline import Pipeline
from napari_noise2vst.support.progress import finish
from scenes import Counting, light, noisy_cells, noisy_stack, rms

NOISY, TRUTH = noisy_cells(384)
TOLERANCE = 1e-3 * rms(NOISY - TRUTH)
AWKWARD = NOISY.astype(np.float32)
AWKWARD[100:160, 70:130], AWKWARD[:, 190:193], AWKWARD[64, 128] = np.nan, 0, 60000
sides = st.integers(1, 384)


def cut_small(patch, tile):
    patch.setattr(table, "CPU_TILE", tile)
    patch.setattr(sweep, "CPU_TILE", tile)
    patch.setattr(sweep, "_WIDEST_FIELD", 2 * tile)


def assert_same(one, other):
    np.testing.assert_allclose(one, other, atol=TOLERANCE, rtol=0)


@settings(max_examples=6)
@given(sides, sides, st.integers(60, 200))
def test_tiled_equals_whole(vst, height, width, tile):
    image = AWKWARD[:height, :width]
    whole = n2v.denoise(image, vst, axes="YX", device="cpu")
    with pytest.MonkeyPatch.context() as patch:
        cut_small(patch, tile)
        assert_same(n2v.denoise(image, vst, axes="YX", device="cpu"), whole)


def test_tiled_equals_whole_with_the_published_network(vst, published_ffdnet, monkeypatch):
    whole = n2v.denoise(AWKWARD[:201, :251], vst, denoiser="ffdnet")
    cut_small(monkeypatch, 100)
    assert_same(n2v.denoise(AWKWARD[:201, :251], vst, denoiser="ffdnet"), whole)


@settings(max_examples=6)
@given(
    sides, sides, st.permutations("TYX"), st.tuples(*[st.integers(20, 200)] * 2), st.integers(1, 2)
)
def test_chunked_equals_unchunked(vst, height, width, order, chunk, frames):
    image = np.stack([AWKWARD, AWKWARD.T])[:, :height, :width]
    axes, turn = "".join(order), ["TYX".index(axis) for axis in order]
    lazy = da.from_array(image, (frames, *chunk)).transpose(turn)
    result = n2v.denoise(lazy, vst, axes=axes)
    assert (result.chunks, result.dtype) == (lazy.chunks, np.float32)
    assert_same(result.compute(), n2v.denoise(image, vst, axes="TYX").transpose(turn))


@settings(max_examples=4)
@given(st.permutations(range(6)))
def test_the_order_of_six_axes_changes_nothing(order):
    image, axes = noisy_stack(2, 1, 2, 2, size=24), "TPZCYX"
    turned = n2v.denoise(image.transpose(order), axes="".join(axes[i] for i in order))
    assert_same(turned, n2v.denoise(image, axes=axes).transpose(order))


def test_a_dask_array_is_fitted_alike_and_read_only_when_asked():
    image = noisy_stack(2, 40)
    assert_same(n2v.denoise(da.from_array(image, (2, 7, 30, 50))).compute(), n2v.denoise(image))
    source = Counting(image)
    lazy = da.from_array(source, (1, 1, 64, 64), name=False, meta=image[:0, :0, :0, :0])
    result = n2v.denoise(lazy, n2v.fit(image))
    assert source.reads == []
    result[0, 3].compute()
    # Its channel, for the camera's marks; and of the other only what the fit is checked on.
    assert sum(source.reads) <= (40 + 8) * 64 * 64


def test_one_plane_of_a_lazy_result_reads_only_what_helps_it(vst):
    image, read = noisy_stack(26, 10, size=32), []
    source = da.from_array(image, (1, 1, 32, 32)).map_blocks(
        lambda block: read.append(block) or block, meta=image[:0]
    )
    lazy = n2v.denoise(source, vst, axes="TZYX", repair=False)
    plane = lazy[13, 5].compute()
    assert 1 + 24 + 8 <= len(read) <= 1 + 24 + 8 + 10  # The rest are where the fit is checked.
    np.testing.assert_allclose(plane, lazy[12:15, 4:7].compute()[1, 1], atol=0.1)


def test_a_lazy_result_refuses_a_wrong_fit_when_computed(vst):
    lazy = n2v.denoise(da.from_array(noisy_cells(gain=40)[0], 128), vst)
    with pytest.raises(n2v.FitMismatchError):
        lazy[:10, :10].compute()


def test_tiles_shrink_when_memory_runs_out(vst, monkeypatch):
    strip = np.tile(AWKWARD[:96], 4)
    image, whole, sizes = np.stack([strip] * 2), n2v.denoise(strip, vst), []
    run = Pipeline.stabilise

    def small_card(self, blocks):
        sizes.append(blocks.size)
        if blocks.size > 110_000:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return run(self, blocks)

    monkeypatch.setattr(Pipeline, "stabilise", small_card)
    assert_same(n2v.denoise(image, vst, axes="PYX"), [whole, whole])
    assert strip.size in sizes and sizes.count(strip.size) <= 2


def test_wanted_planes_come_first_and_every_plane_comes_once():
    job = Job(Stack(noisy_stack(2, 6), "CZYX"), Settings())
    finish(job.prepare())
    wanted, order = [(1, 4)], []
    for step in job.produce_on_demand(lambda: wanted, [0, 1]):
        if isinstance(step, Produced):
            order.append(step.piece.plane)
            if len(order) == 1:
                assert list(job.transforms) == [1]
                wanted[0] = (0, 5)
    assert order[:2] == [(1, 4), (0, 5)]
    assert sorted(order) == list(np.ndindex(2, 6))


@pytest.mark.parametrize("function", [n2v.denoise, n2v.uncertainty])
def test_a_series_is_the_same_in_any_tiles_batches_and_chunks(vst, function, monkeypatch):
    # Wider than two halos and longer than the farthest ring, on a stage that jumps.
    jumps = np.random.default_rng(0).integers(0, 20, (27, 2))
    wide = np.tile(light(384), 3)
    series = expose(np.stack([wide[y : y + 40, x : x + 900] for y, x in 60 + jumps]))[0].astype(
        np.float32
    )
    series[3, :9], series[20], series[11, 5:30, 430:470] = 0, np.nan, np.nan
    whole = function(series, vst, axes="TYX")
    assert_same(
        function(da.from_array(series, (13, 40, 450)), vst, axes="TYX")[10:16].compute(),
        whole[10:16],
    )
    cut_small(monkeypatch, 250)
    monkeypatch.setattr(sweep, "_CPU_BATCH", 100_000)
    assert_same(function(series, vst, axes="TYX"), whole)


def test_time_and_depth_together_are_the_same_in_any_chunks(vst, monkeypatch):
    image = noisy_stack(14, 10, size=32)
    whole = n2v.denoise(image, vst, axes="TZYX")
    assert_same(
        n2v.denoise(da.from_array(image, (1, 5, 32, 32)), vst, axes="TZYX").compute(), whole
    )
    monkeypatch.setattr(sweep, "_CPU_BATCH", 1)
    assert_same(n2v.denoise(image, vst, axes="TZYX"), whole)


def test_the_graph_of_one_plane_does_not_carry_the_whole_input(vst):
    lazy = n2v.denoise(
        da.from_array(np.tile(noisy_stack(100), (24, 1, 1)), (4, 64, 64)), vst, axes="TYX"
    )
    (plane,) = dask.optimize(lazy[5])
    assert len(cloudpickle.dumps(dict(plane.dask))) < 2400 * 64 * 64 * 2 / 3


@pytest.mark.parametrize("function", [n2v.denoise, n2v.uncertainty])
def test_large_planes_are_the_same_in_parts_and_when_read_again(vst, function, monkeypatch):
    scene = np.tile(light(384), 3)[100:164]
    series = expose(np.stack([np.roll(scene, n % 2, 1) * (1 + n % 3 / 9) for n in range(5)]))[0]
    whole = function(series, vst, axes="TYX")
    monkeypatch.setattr(parts, "_LONGEST", 300)
    monkeypatch.setattr(sweep, "_HELD_PLANE", 1)
    monkeypatch.setattr(sweep, "_CPU_BATCH", 1)
    assert_same(function(series, vst, axes="TYX"), whole)
