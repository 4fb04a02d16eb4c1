"""Real and generated files that were once read wrongly, and what is right of each series."""

import numpy as np
import pytest

from examples import steps_of

TENS = 20 + 10 * np.arange(12)
VOLUMES = np.add.outer([0, 100, 200], [0, 10, 20])
# Each series' sizes besides the plane's; `means` are its planes', in the order of those sizes.
RIGHT = {
    "frame_by_frame.tif": [{"planes": 12, "means": TENS}],
    "appended_chunks.tif": [{"planes": 12, "means": TENS}],
    "si_slow_2_volumes.tif": [{"T": 2, "Z": 3, "means": VOLUMES[:2]}],
    "si_slow_stopped_after_2_slices.tif": [{"Z": 2, "T": 3, "means": [[0, 1, 2], [10, 11, 12]]}],
    "si_fast_2_frames_per_slice.tif": [
        {"T": 4, "Z": 3, "means": np.add.outer([0, 1, 100, 101], [0, 10, 20])}
    ],
    "si_fast_stopped_mid_volume.tif": [
        {"T": 3, "Z": 3, "means": VOLUMES % 220, "says": "never taken, and stay blank: T 2 Z 2"}
    ],
    "si_second_file.tif": [{"T": 11, "Z": 3, "says": "T 0 Z 0, T 10 Z 1, T 10 Z 2"}],
    "si_three_fields.tif": [{"T": 10, "steps": {"X": 0, "Y": 0}}],
    "dv_2_positions_in_T.dv": [
        {
            "P": 2,
            "T": 3,
            "Z": 2,
            "means": np.tensordot([1000, 10, 1], np.indices((2, 3, 2)), 1),
            "steps": {"T": 60},
        }
    ],
    "dv_2_panels_ZWPT.dv": [
        dict.fromkeys("PCTZ", 2)
        | {"means": np.tensordot([1000, 100, 10, 1], np.indices((2, 2, 2, 2)), 1)}
    ],
    "lif_same_names.lif": [{"means": 100}, {"means": 200}, {"means": 300}],
    "lif_one_mixed_series.lif": [{"means": 100, "says": "tau"}],
    "lif_flim_maps.lif": [{"means": 270.4, "says": "Fast Flim, Phasor Mask"}],
    "lif_rgb_padded_rows.lif": [{"S": 3, "means": [125.8, 65.2, 20.1]}],
    "czi_T_starts_at_2.czi": [{"T": 3, "means": [300, 400, 500]}],
    "czi_C_is_1_only.czi": [{"means": 100}],
    "czi_scenes_0_and_2.czi": [{"means": 100}, {"means": 200}],
    "czi_aborted.czi": [{"T": 2, "Z": 3, "says": "T 1 Z 1, T 1 Z 2"}],
    "czi_scenes_differ_in_Z.czi": [{"Z": 4}, {"Z": 4, "says": "stay blank: Z 2, Z 3"}],
    "nd2_frame_1_not_in_map.nd2": [{"T": 53, "says": "stay blank: T 1"}],
    "imagej_rgb48.tif": [{"C": 3, "means": [114.9, 129.1, 141.3]}],
    "inverted_lut.tif": [{"means": 270.4}],
    "inverted_palette.tif": [{"means": 134.9}],
    "name_with_a_path.ome.tif": [{"means": 270.4}],
    "ND2_dims_rgb.nd2": [{"S": 3, "means": [135.2, 142.6, 145.4]}],
    "cluster.nd2": [{"T": 3, "Z": 10, "C": 2, "steps": {"T": 10.65, "Z": 0.5}}],
    "CellDivision_T3_Z6_CH1_X300_Y200_DCV_ZSTD.czi": [{"T": 3, "Z": 6, "steps": {"T": 60.075}}],
    "10T-4C-0Z.czi": [{"T": 10, "C": 4, "steps": {"T": 1}}],
    "WellD6-7_S2.czi": [{"name": "D6"}, {"name": "D7"}],
    # Three tiles have four channels, and four have two.
    "ndtiff_sparse_tiles/explore_channels_NDTiffStack.tif": [
        {"P": 7, "C": 4, "channels": ("Cy5", "DAPI", "FITC", "Rhodamine"), "says": "8 of its"}
    ],
    "ndtiffv3.0_test/ndtiffv3.0_test_NDTiffStack.tif": [
        {"T": 5, "C": 2, "channels": ("DAPI", "FITC")}
    ],
    "blobs_image_v04.ome.zarr": [{"C": 3}],
    "nis_export.tif": [{"steps": {"X": 8.0625, "Y": 8.0625}}],
    "two_photon.h5": [{"planes": 100}],
    "HAADFscan.mrc": [{"steps": {"X": 0.005679}}],
}


def assert_right(stack, right):
    axes = [axis for axis in right if len(axis) == 1]
    outer = [axis for axis in stack.plane_axes if stack.size(axis) > 1]
    if "planes" in right:
        assert list(map(stack.size, outer)) == [right["planes"]], stack.files
    else:
        assert {a: stack.size(a) for a in outer} == {a: right[a] for a in axes}, stack.files
    if "means" in right:
        letters = f"{stack.axes}->{''.join(axes or outer)}"
        sums = np.einsum(letters, np.asarray(stack.data[...], float))
        np.testing.assert_allclose(sums / np.prod(stack.plane_shape), right["means"], atol=0.5)
    steps = right.get("steps", {})
    assert {a: steps_of(stack).get(a, 0) for a in steps} == pytest.approx(steps, rel=2e-3), (
        stack.files
    )
    assert stack.metadata.channel_names == right.get("channels", stack.metadata.channel_names)
    assert stack.metadata.name.startswith(right.get("name", ""))
