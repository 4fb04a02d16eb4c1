import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from napari_noise2vst.networks.builtin import BuiltinNetwork

TRAIN = Path(__file__).parents[1] / "training" / "train.py"


def train(output, stages):
    sizes = ["--stages", str(stages), "--steps", "3", "--scenes", "1", "--pool", "2", "--float32"]
    subprocess.run([sys.executable, TRAIN, "--output", output, *sizes], check=True)
    return load_file(output)


def test_training_repeats_from_its_seed_and_resumes_where_it_stopped(tmp_path):
    whole, first = (
        train(tmp_path / "whole.safetensors", 2),
        train(tmp_path / "parts.safetensors", 1),
    )
    resumed = train(tmp_path / "parts.safetensors", 2)
    BuiltinNetwork().load_state_dict(whole)
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert not torch.equal(first["gate.verdict.weight"], whole["gate.verdict.weight"])
