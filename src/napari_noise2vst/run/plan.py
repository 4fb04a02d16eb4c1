"""How far each step of a run looks, and so what makes a window's result that of the whole."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.networks.gate import COARSE_HALO
from napari_noise2vst.networks.table import DEFAULT, NETWORKS, RGB
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.run.windows import Tiler
from napari_noise2vst.settings import Settings
from napari_noise2vst.steps import changes, flux, levelling, shapes, significance
from napari_noise2vst.survey import registration

# Along the shorter of T and Z. The farthest ring would triple the planes that must be at hand.
_PLANES_ALONG_SECOND_AXIS = 4


@dataclass(frozen=True)
class Plan:
    sizes: Mapping[str, int]
    settings: Settings
    outputs: tuple[str, ...] = ("result",)

    @classmethod
    def of(cls, stack: Stack, settings: Settings, outputs: tuple[str, ...] = ("result",)) -> "Plan":
        return cls({axis: stack.size(axis) for axis in stack.axes}, settings, outputs)

    @cached_property
    def series(self) -> dict[str, int]:
        """The axes along which planes help each other, the longest first, and how far."""
        if not self.settings.uses_neighbours:
            return {}
        axes = sorted((a for a in "TZ" if self.sizes.get(a, 1) > 1), key=lambda a: -self.sizes[a])
        farthest = (NETWORKS[self.settings.denoiser].planes, _PLANES_ALONG_SECOND_AXIS)
        return dict(zip(axes, farthest, strict=False))

    @property
    def is_rgb(self) -> bool:
        return self.sizes.get("S", 1) >= RGB

    @property
    def has_several_planes(self) -> bool:
        return any(size > 1 for axis, size in self.sizes.items() if axis not in "CSYX")

    @property
    def needs_probe(self) -> bool:
        return self.has_several_planes or self.is_rgb

    def sample_of(self, plane: Plane) -> int:
        return dict(zip((a for a in self.sizes if a not in "YX"), plane, strict=True)).get("S", 0)

    def _within_the_plane(self, halo: int) -> Tiler:
        return Tiler(self.sizes, dict.fromkeys("YX", halo))

    @cached_property
    def restoring(self) -> Tiler:
        return self._within_the_plane(
            flux.HALO + shapes.HALO + significance.HALO + changes.HALO * len(self.series)
        )

    @cached_property
    def network(self) -> Tiler:
        return self._within_the_plane(
            max(NETWORKS[name].halo for name in (self.settings.denoiser, DEFAULT))
        )

    @cached_property
    def gate(self) -> Tiler:
        return self._within_the_plane(NETWORKS[DEFAULT].gate_halo + COARSE_HALO * self.is_rgb)

    @cached_property
    def reading(self) -> Tiler:
        """All the steps together."""
        halo = self.restoring.halo["X"] + self.network.halo["X"] + bad_pixels.HALO + levelling.HALO
        if self.series or self.is_rgb:
            halo += self.gate.halo["X"] + registration.FARTHEST * bool(self.series)
        samples = {"S": RGB - 1} if self.is_rgb else {}
        return Tiler(self.sizes, dict.fromkeys("YX", halo) | self.series | samples)
