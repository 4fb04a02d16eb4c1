"""Everything that is known of each network without loading it, or torch."""

from dataclasses import dataclass, replace

GRID = 8  # Sides are padded to a multiple of this, and tiles start on one.
# The CPU slows down once a layer's output passes 32 MB, which the allocator maps afresh each time.
CPU_TILE = 832
RGB = 3
DEFAULT = "builtin"
_KAIR = "https://github.com/cszn/KAIR/releases/download/v1.0/"
_FFDNET = "(Zhang, Zuo and Zhang, IEEE Trans. Image Process., 2018)"


@dataclass(frozen=True)
class Network:
    architecture: str  # A module beside this one, and the class in it.
    file: str
    cited_as: str  # In a methods paragraph.
    halo: int  # No block of the grid depends on input farther outside it than this.
    planes: int = 0  # How many it looks at before and after the plane.
    gate_halo: int = 0  # What looking at them adds to `halo`.
    samples: int = 1  # The planes that it takes in and gives back together: 3 for RGB.
    gpu_tile: int = 2048
    url: str | None = None  # Only published networks are downloaded.
    largest_sigma: float | None = None  # Theirs in training, on images from 0 to 1.
    is_slow: bool = False  # Too slow to fit through, unless that is asked for.


NETWORKS = {
    DEFAULT: Network(
        "builtin.BuiltinNetwork",
        "builtin.safetensors",
        f"its built-in network, a variant of FFDNet {_FFDNET} trained on generated scenes",
        halo=48,
        planes=12,
        gate_halo=48,
    ),
    "ffdnet": Network(
        "ffdnet.FFDNet",
        "ffdnet_gray.pth",
        f"the published FFDNet {_FFDNET}",
        halo=32,
        url=f"{_KAIR}ffdnet_gray.pth",
        largest_sigma=75 / 255,
    ),
    "drunet": Network(
        "drunet.DRUNet",
        "drunet_gray.pth",
        "the published DRUNet (Zhang et al., IEEE Trans. Pattern Anal. Mach. Intell., 2021)",
        halo=192,
        gpu_tile=CPU_TILE,
        url="https://huggingface.co/deepinv/drunet/resolve/main/drunet_gray.pth",
        largest_sigma=50 / 255,
        is_slow=True,
    ),
}
ESTIMATOR = Network("estimator.NoiseEstimator", "estimator.safetensors", "", halo=32)
# Trained apart, so that the two seldom mistake the same structure for noise.
ESTIMATORS = (ESTIMATOR, replace(ESTIMATOR, file="second_estimator.safetensors"))
IN_COLOUR = {
    name: replace(
        NETWORKS[name], architecture=architecture, file=file, url=_KAIR + file, samples=RGB
    )
    for name, architecture, file in (
        ("ffdnet", "ffdnet.ColourFFDNet", "ffdnet_color.pth"),
        ("drunet", "drunet.ColourDRUNet", "drunet_color.pth"),
    )
}


def network_for(name: str, is_rgb: bool) -> Network:
    """The built-in network serves both kinds."""
    return IN_COLOUR[name] if is_rgb and name in IN_COLOUR else NETWORKS[name]
