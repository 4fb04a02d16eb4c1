"""How far each step of a run looks, and so what makes a window's result that of the whole."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.networks.gate import COARSE_REACH
from napari_noise2vst.networks.table import NETWORKS, RGB
from napari_noise2vst.noise import awkward
from napari_noise2vst.run import light, matching, mosaics, steep
from napari_noise2vst.run.windows import Planner
from napari_noise2vst.settings import Settings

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

    def sample_of(self, plane: Plane) -> int:
        return dict(zip((a for a in self.sizes if a not in "YX"), plane, strict=True)).get("S", 0)

    def _within_the_plane(self, reach: int) -> Planner:
        return Planner(self.sizes, dict.fromkeys("YX", reach))

    @cached_property
    def light(self) -> Planner:
        return self._within_the_plane(light.REACH + steep.REACH)

    @cached_property
    def network(self) -> Planner:
        return self._within_the_plane(
            max(NETWORKS[name].reach for name in (self.settings.denoiser, "builtin"))
        )

    @cached_property
    def gate(self) -> Planner:
        return self._within_the_plane(NETWORKS["builtin"].planes_reach + COARSE_REACH * self.is_rgb)

    @cached_property
    def reading(self) -> Planner:
        """All the steps together."""
        reach = self.light.context["X"] + self.network.context["X"] + awkward.REACH + mosaics.REACH
        if self.series or self.is_rgb:
            reach += self.gate.context["X"] + matching.FARTHEST * bool(self.series)
        samples = {"S": RGB - 1} if self.is_rgb else {}
        return Planner(self.sizes, dict.fromkeys("YX", reach) | self.series | samples)
