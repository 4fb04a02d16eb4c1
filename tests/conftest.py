import os
from dataclasses import replace
from pathlib import Path

import platformdirs
import pytest
from hypothesis import HealthCheck, settings

import napari_noise2vst as n2v
from napari_noise2vst.networks.table import IN_COLOUR, NETWORKS
from scenes import SHARED, noisy_cells

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _apart_from_the_user(tmp_path_factory, monkeypatch):
    """No test finds the user's weights, writes to the user's folders or reaches the network."""
    from napari_noise2vst.networks import weights

    home = tmp_path_factory.mktemp("home")
    monkeypatch.delenv("NOISE2VST_WEIGHTS", raising=False)
    monkeypatch.setenv("NOISE2VST_RESULTS", str(home / "results"))
    monkeypatch.setattr(platformdirs, "user_config_path", lambda *_, **__: home / "settings")
    monkeypatch.setattr(weights, "cache_folder", lambda: home / "cache")
    for table in (NETWORKS, IN_COLOUR):
        for name, row in table.items():
            monkeypatch.setitem(table, name, replace(row, url=row.url and (home / name).as_uri()))


@pytest.fixture(scope="session")
def data() -> Path:
    if not (SHARED / "data" / "reference.csv").exists():
        pytest.skip("the real images are absent; NOISE2VST_SHARED names their folder")
    return SHARED / "data"


@pytest.fixture
def published_ffdnet(monkeypatch):
    if not (SHARED / "models" / "ffdnet_gray.pth").exists():
        pytest.skip("the published FFDNet weights are absent; NOISE2VST_SHARED names their folder")
    monkeypatch.setenv("NOISE2VST_WEIGHTS", os.fspath(SHARED / "models"))


@pytest.fixture(scope="session")
def random_weights(tmp_path_factory) -> Path:
    """Files in the published layout, of untrained networks."""
    import torch

    from napari_noise2vst.networks.drunet import ColourDRUNet, DRUNet
    from napari_noise2vst.networks.ffdnet import ColourFFDNet, FFDNet

    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    torch.save(FFDNet().state_dict(), folder / "ffdnet_gray.pth")
    torch.save(DRUNet().state_dict(), folder / "drunet_gray.pth")
    torch.save(ColourFFDNet().state_dict(), folder / "ffdnet_color.pth")
    torch.save(ColourDRUNet().state_dict(), folder / "drunet_color.pth")
    return folder


@pytest.fixture(scope="session")
def vst():
    """The fit of `noisy_cells()`."""
    return n2v.fit(noisy_cells()[0], device="cpu")
