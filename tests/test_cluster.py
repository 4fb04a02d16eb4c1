import threading
import time

import dask.array as da
import numpy as np
import psutil
import pytest
import tifffile

import napari_noise2vst as n2v
from napari_noise2vst.cli import main
from napari_noise2vst.run import cluster as waiting
from scenes import noisy_cells

distributed = pytest.importorskip("distributed")
SERIES = np.stack([noisy_cells(seed=seed)[0] for seed in range(64)])


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as connected:
        yield connected


def test_a_lazy_result_runs_on_workers_that_each_load_the_network_once(client, vst):
    def loads():
        from napari_noise2vst.networks.loading import _load

        return _load.cache_info().misses

    lazy = n2v.denoise(da.from_array(SERIES[:8], (1, 128, 256)), vst, axes="TYX")
    np.testing.assert_allclose(
        client.compute(lazy).result(), n2v.denoise(SERIES[:8], vst, axes="TYX"), atol=0.01
    )
    assert max(client.run(loads).values()) == 1


def test_the_command_gives_the_same_result_when_a_worker_is_killed(client, tmp_path):
    def progress(dask_worker):
        return dask_worker.state.executed_count

    np.save(tmp_path / "in.npy", SERIES)
    start, killed_at = sum(client.run(progress).values()), []
    victim = psutil.Process(client.cluster.workers[0].pid)

    def kill_midway():
        deadline = time.monotonic() + 60
        while (
            done := sum(client.run(progress).values()) - start
        ) < 3 and time.monotonic() < deadline:
            time.sleep(0.01)
        victim.kill()
        killed_at.append(done)

    killer = threading.Thread(target=kill_midway)
    killer.start()
    code = main(
        [
            "denoise",
            str(tmp_path / "in.npy"),
            "-o",
            str(tmp_path / "out.tif"),
            "--scheduler",
            client.scheduler.address,
        ]
    )
    killer.join()
    assert code == 0
    assert 3 <= killed_at[0] < 16
    np.testing.assert_allclose(
        tifffile.imread(tmp_path / "out.tif"), n2v.denoise(SERIES), atol=0.01
    )


def test_a_cluster_without_workers_is_reported_and_given_up(tmp_path, monkeypatch, caplog, capsys):
    monkeypatch.setattr(waiting, "_LOOK_EVERY", 0.25)
    monkeypatch.setattr(waiting, "_PATIENCE", 0.5)
    np.save(tmp_path / "in.npy", SERIES[0])
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as empty:
        files = [str(tmp_path / "in.npy"), "-o", str(tmp_path / "out.tif")]
        assert main(["denoise", *files, "--scheduler", empty.scheduler_address]) == 2
    assert "Waiting up to" in caplog.text and "has had no worker" in capsys.readouterr().err
    assert not (tmp_path / "out.tif").exists()
