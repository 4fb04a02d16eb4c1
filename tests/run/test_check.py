"""Check can fail: each concern is raised by its fault, and by no good result."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import napari_noise2vst as n2v
import scoring
from napari_noise2vst.specimen import expose
from scenes import light

SERIES = expose(np.broadcast_to(light()[:128, :128], (8, 128, 128)))[0]


def report(noisy, spoil=lambda result: result, **options):
    axes = "TYX"[-noisy.ndim :]
    vst = n2v.fit(noisy, axes=axes)
    return n2v.report(noisy, spoil(n2v.denoise(noisy, vst, axes=axes, **options)), vst, axes=axes)[
        0
    ]


def test_a_good_result_opens_with_its_verdict_and_says_what_the_neighbours_did():
    helped, alone = report(SERIES), report(SERIES, neighbours=False)
    assert helped.concerns == alone.concerns == ()
    assert helped.sentences()[0].startswith("No concerns")
    assert 2 < helped.neighbours_gain < 8 and "cut the expected error" in str(helped)
    assert alone.neighbours_gain == 0 and "did not help" in str(alone)
    assert report(SERIES[0]).neighbours_gain is None


def test_a_blur_is_found_out():
    found = report(SERIES[0], lambda result: ndimage.gaussian_filter(result, 3))
    assert found.sentences()[:2] == ["Take care with this result.", found.concerns[0]]
    assert "Shapes were removed" in found.concerns[0]


def test_erased_stripes_are_found_out():
    striped = expose(light() * (1 + 0.3 * np.cos(2 * np.pi * np.arange(256) / 3)))[0]
    assert report(striped).concerns == ()
    (concern,) = report(striped, lambda result: ndimage.uniform_filter1d(result, 3)).concerns
    assert "regular pattern" in concern


def test_one_frames_lost_light_is_found_under_any_offset():
    def dim_the_first(result):
        result[0] = 5100 + 0.94 * (result[0] - 5100)
        return result

    (concern,) = report(SERIES + 5000, dim_the_first).concerns
    assert (
        "in 1 of 8 planes, by up to -6%" in concern or "in 1 of 8 planes, by up to -7%" in concern
    )


def test_detail_below_its_uncertainty_is_called_guesswork():
    grain = np.exp(
        4 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(160, 160)), 2.5)
    )
    frames = np.random.default_rng(1).poisson(np.broadcast_to(0.5 * grain, (20, 160, 160)))
    assert (
        "Denoising the whole series together would help"
        in report(frames, neighbours=False).concerns[0]
    )
    assert report(frames).concerns == ()


def test_one_frame_of_the_two_photon_series_is_told_so(data):
    (concern,) = report(tifffile.imread(data / "stacks" / "sima_twophoton_t20.tif")[10]).concerns
    assert "guesswork" in concern and "several frames" in concern


@pytest.mark.parametrize("kind", ["Confocal_BPAE_G", "TwoPhoton_MICE", "WideField_BPAE_G"])
def test_an_ordinary_real_image_raises_no_concern(kind, data):
    assert report(scoring.load(data, f"{kind}_1").noisy).concerns == ()


def test_planes_that_differ_only_in_brightness_share_their_noise_at_any_offset():
    fading = light()[:128, :128] * np.linspace(1, 0.2, 8)[:, None, None]
    for offset in (0, 2000):
        (transform,) = n2v.fit(expose(fading)[0] + offset, axes="TYX").transforms
        assert not transform.planes_differ
