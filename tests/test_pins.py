import numpy as np
import pytest

from pins import CASES, FILE, pinned_part


@pytest.mark.parametrize("name", CASES)
def test_the_result_is_the_pinned_one(name, monkeypatch):
    monkeypatch.setenv("NOISE2VST_FLOAT32", "1")
    with np.load(FILE) as pins:
        # Processors round differently.
        tolerance = 2e-3 * np.nanstd(pins[name])
        np.testing.assert_allclose(pinned_part(CASES[name]()), pins[name], atol=tolerance)
