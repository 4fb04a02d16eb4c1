"""The survey looks where the specimen is, and decides each frame once."""

import dask.array as da
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import napari_noise2vst as n2v
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.run.job import Job
from napari_noise2vst.settings import Settings
from napari_noise2vst.specimen import expose
from napari_noise2vst.support.progress import finish
from napari_noise2vst.survey import frames
from napari_noise2vst.survey.surveying import Survey
from scenes import gain_db, light, noisy_stack

CELL = light()[:120, :120] * np.outer(*[np.hanning(120) ** 0.5] * 2)


def lone_cell(shape, corners):
    field = np.zeros((len(corners), *shape))
    for frame, (y, x) in zip(field, corners, strict=True):
        frame[y : y + 120, x : x + 120] = CELL
    return expose(field)


@pytest.mark.parametrize(
    ("shape", "corner"),
    [((1024, 1024), (450, 450)), ((700, 300), (570, 3)), ((130, 6000), (5, 2900))],
)
def test_the_probe_holds_the_specimen(shape, corner):
    rows, columns = Survey(Stack.of(lone_cell(shape, [corner] * 2)[0], "TYX")).place(0)
    assert rows.start <= corner[0] + 20 and corner[0] + 100 <= rows.stop
    assert columns.start <= corner[1] + 20 and corner[1] + 100 <= columns.stop


def test_a_shaking_cell_is_helped_as_much_in_a_large_field_also_on_dask(vst):
    corners = np.random.default_rng(0).integers(0, 11, (4, 2)) + np.array([15, 450])
    noisy, truth = lone_cell((160, 1024), corners)
    large, middle = n2v.denoise(noisy, vst, axes="TYX"), np.s_[..., 432:592]
    small = n2v.denoise(noisy[middle], vst, axes="TYX")
    assert gain_db(large[middle], small, truth[middle]) > -0.3
    lazy = n2v.denoise(da.from_array(noisy, (4, 160, 256)), vst, axes="TYX")
    np.testing.assert_allclose(lazy[..., 300:500], large[..., 300:500], atol=0.02)


def test_no_frame_is_measured_and_no_pair_registered_twice(vst, monkeypatch):
    pairs, glances, register, glance = [], [], frames.register, frames.at_a_glance
    monkeypatch.setattr(frames, "register", lambda new: (pairs.extend(new), register(new))[1])
    monkeypatch.setattr(frames, "at_a_glance", lambda *a: (glances.append(1), glance(*a))[1])
    job = Job(Stack.of(noisy_stack(6), "TYX"), Settings())
    finish(job.prepare(vst))
    assert len(list(job.produce())) == 6 and finish(job.frames_apart(0)) == []
    assert (len(pairs), len(glances)) == (15, 6)


def test_a_change_of_focus_is_no_change_of_noise():
    sharp = light(512)[::3, ::3]
    stack = expose(np.stack([gaussian_filter(sharp, w) for w in (3, 2, 1, 0, 1, 2, 3)]), 2000, 1)[0]
    job = Job(Stack.of(stack, "ZYX"), Settings())
    finish(job.fit())
    assert finish(job.frames_apart(0)) == []
