import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from napari_noise2vst.networks.builtin import BuiltinNetwork
from napari_noise2vst.networks.estimator import NoiseEstimator

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="training is run on Linux")
TRAINING = Path(__file__).parents[1] / "training"


def train(output, *options):
    sizes = ["--steps", "10", "--save-every", "5", "--scenes", "1", "--pool", "2", "--batch", "2"]
    sizes += ["--float32", "--device", "cpu"]
    subprocess.run(
        [sys.executable, TRAINING / "train.py", "--output", output, *sizes, *options], check=True
    )
    return load_file(output)


def test_training_repeats_from_its_seed_and_resumes_where_it_stopped(
    tmp_path, random_weights, monkeypatch
):
    monkeypatch.setenv("NOISE2VST_WEIGHTS", str(random_weights))
    whole = train(tmp_path / "whole.safetensors")
    first = train(tmp_path / "parts.safetensors", "--until", "5")
    resumed = train(tmp_path / "parts.safetensors")
    BuiltinNetwork().load_state_dict(whole)
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    for part in ("gate.verdict", "colour_gate.verdict", "hints", "tail"):
        assert not torch.equal(first[f"{part}.weight"], whole[f"{part}.weight"])


PLANTING = """
import torch, effects

torch.manual_seed(0)
source, lags = effects.Effects(16), torch.zeros(300, 4)
distance = (torch.arange(28) - 14).expand(300, 1, -1)
planted, measured = source.in_planes(128, lags)
lengths = measured.weights.flatten(2).norm(dim=2)
alone = ((lengths > 0).sum(1) == 1) & (lengths[:, 0] > 0.999)
sizes = (planted * measured.weights)[alone].sum((1, 2, 3)).abs()
assert len(sizes) > 5 and 4.4 < min(sizes) < 7 < max(sizes) < 16.1, sizes

# In a series, only what changes is measured as the raw frame has it.
planted, measured = source.in_series(88, lags, distance, torch.ones_like(distance).bool())
changes = planted.diff(dim=1).abs().amax((1, 2, 3)) > 1e-3
follows = (measured.follows_raw * measured.weights.flatten(2).any(2)).any(1)
assert follows.any() and (planted.flatten(1).any(1) & ~changes).any()
assert not (follows & ~changes).any()
"""


def test_a_planted_effect_is_just_plain_by_its_own_measurement():
    # In a process of its own, since training/ and tests/ each have a module named scenes.
    subprocess.run([sys.executable, "-B", "-c", PLANTING], cwd=TRAINING, check=True)


def test_the_estimators_training_repeats_from_its_seed_and_resumes(tmp_path):
    def trained(name):
        sizes = ["--steps", "2", "--scenes", "1", "--save-every", "1"]
        command = [sys.executable, TRAINING / "train_estimator.py", "--output", tmp_path / name]
        printed = subprocess.run([*command, *sizes], check=True, capture_output=True, text=True)
        return load_file(tmp_path / name), printed.stdout.count("step")

    (first, stages), (second, _), (resumed, left) = map(trained, ("a.st", "b.st", "b.st"))
    NoiseEstimator().load_state_dict(first)
    torch.testing.assert_close([second, resumed], [first, first], rtol=0, atol=0)
    assert (stages, left) == (2, 0)
