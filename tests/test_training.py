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
    sizes = ["--stages", "1", "--steps", "3", "--scenes", "1", "--pool", "2", "--float32"]
    subprocess.run(
        [sys.executable, TRAINING / "train.py", "--output", output, *sizes, *options], check=True
    )
    return load_file(output)


def test_training_repeats_from_its_seed_and_resumes_where_it_stopped(tmp_path):
    whole = train(tmp_path / "whole.safetensors")
    first = train(tmp_path / "parts.safetensors", "--until", "1")
    resumed = train(tmp_path / "parts.safetensors")
    BuiltinNetwork().load_state_dict(whole)
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert not torch.equal(first["gate.verdict.weight"], whole["gate.verdict.weight"])


A_LATE_STAGE = """
import torch, batches, train

torch.manual_seed(0)
network = train.new_network()
library = torch.rand(4, batches.SCENE_SIZE, batches.SCENE_SIZE)
before = network.colour_gate.fine.weight.clone()
course = train.Course(seed=0, stages=14, steps=2, scenes=4, pool=2, bfloat16=False)
losses = train.train_stage(network, library, course, train.FIRST_TAUGHT_STAGE)
assert losses.shape == (3,) and losses.isfinite().all()
assert not torch.equal(network.colour_gate.fine.weight, before)
"""


def test_a_late_stage_has_a_teacher_and_learns_colour(random_weights, monkeypatch):
    monkeypatch.setenv("NOISE2VST_WEIGHTS", str(random_weights))
    # In a process of its own, since training/ and tests/ each have a module named scenes.
    subprocess.run([sys.executable, "-B", "-c", A_LATE_STAGE], cwd=TRAINING, check=True)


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
