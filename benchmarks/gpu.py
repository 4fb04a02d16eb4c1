"""A GPU against the same computer's CPU: how far their results differ, and their speed."""

import os
import sys
from functools import partial

import numpy as np
import torch

import napari_noise2vst as n2v
from napari_noise2vst.specimen import cells, expose
from scoring import seconds
from verdicts import heading, row

WORKS = {  # The frames, how many of 512 x 512 lie along a side, and whether neighbours help.
    "One image of 512 x 512": (1, 1, False),
    "200 such planes, each alone": (200, 1, False),
    "40 such frames, with neighbours": (40, 1, True),
    "16 planes of 2048 x 2048, each alone": (16, 4, False),
    "200 still frames of 512 x 512": (200, 1, True),
}

if __name__ == "__main__":
    os.environ["NOISE2VST_FLOAT32"] = "1"
    frames, truth = expose(np.broadcast_to(cells(512)[0].sum(0), (200, 512, 512)))
    devices = (sys.argv[1] if sys.argv[1:] else "cuda", "cpu")
    print(f"torch {torch.__version__} on {torch.get_num_threads()} threads")
    heading("Seconds, with the fit", *devices, "RMS difference over the noise")
    fits = [partial(n2v.fit, frames[0], device=device) for device in devices]
    for device in devices:
        n2v.denoise(frames[:3], axes="TYX", device=device)
    row("The fit alone", *(f"{min(seconds(fit) for _ in range(5)):.2g}" for fit in fits), "")
    for name, (count, side, neighbours) in WORKS.items():
        image, results = np.tile(frames[:count], (1, side, side)), []
        work = partial(n2v.denoise, image, axes="TYX", neighbours=neighbours)
        times = [seconds(lambda: results.append(work(device=one))) for one in devices]  # noqa: B023
        apart = np.std(results[0] - results[1]) / np.std(frames[0] - truth[0])
        row(name, *(f"{time:.2g}" for time in times), f"{apart:.1g}")
