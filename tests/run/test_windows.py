import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_noise2vst.networks.table import GRID
from napari_noise2vst.run.windows import Tiler

sizes = st.fixed_dictionaries(
    {
        "T": st.integers(1, 9),
        "Y": st.integers(1, 150),
        "Z": st.integers(1, 4),
        "X": st.integers(1, 90),
    }
)
CONTEXT = {"T": 3, "Z": 1, "Y": 16, "X": 16}


def coverage(windows, sizes):
    counts = np.zeros(list(sizes.values()), int)
    for window in windows:
        counts[np.ix_(*window.core.values())] += 1
    return counts


@given(sizes, st.integers(1, 4), st.integers(20, 70))
def test_windows_and_their_halves_cover_everything_once_with_its_context(sizes, planes, tile):
    tiler = Tiler(sizes, CONTEXT)
    windows = list(tiler.cut({}, {"T": planes, "Y": tile, "X": tile}))
    halves = [half for window in windows for half in tiler.halves(window) or [window]]
    assert (coverage(windows, sizes) == 1).all() and (coverage(halves, sizes) == 1).all()
    for window, axis in itertools.product(halves, sizes):
        core, padded = window.core[axis], window.padded[axis]
        assert padded.start == max(0, core.start - CONTEXT[axis])
        assert padded.stop >= min(sizes[axis], core.stop + CONTEXT[axis])
        assert axis not in "YX" or core.start % GRID == 0


def test_a_plane_needs_its_neighbours_along_one_axis_at_a_time_and_no_other_position():
    tiler = Tiler({"P": 3, "T": 9, "Z": 3, "Y": 8, "X": 8}, {"T": 2, "Z": 1})
    window = tiler.around({"P": range(1, 2), "T": range(1), "Z": range(1, 2)})
    assert window.planes == [(1, 0, 1)]
    assert window.needed == [(1, 0, 0), (1, 0, 1), (1, 0, 2), (1, 1, 1), (1, 2, 1)]
