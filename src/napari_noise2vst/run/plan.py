"""How far each step of a run looks, and so what makes a window's result that of the whole."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.networks.gate import COARSE_HALO
from napari_noise2vst.networks.table import DEFAULT, GRID, NETWORKS, RGB
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.run.windows import Tiler, Window, cuts
from napari_noise2vst.settings import Settings
from napari_noise2vst.steps import finishing, levelling, parts
from napari_noise2vst.survey import marks, registration

# Along the shorter of T and Z. The farthest ring would triple the planes that must be at hand.
_PLANES_ALONG_SECOND_AXIS = 4
# A recording is used whole from so many frames on, in blocks that overlap, and in tiles.
# A later block is studied while frames wait in memory, so those of a longer one are shorter.
FEWEST_FRAMES, _ONE_BLOCK, _BLOCK, _OVERLAP = 48, 512, 384, 16
_TILE, _TILE_HALO, _LARGEST_WHOLE = 288, 32, 2304 * 2304


@dataclass(frozen=True)
class Plan:
    sizes: Mapping[str, int]
    settings: Settings
    outputs: tuple[str, ...] = ("result",)
    is_preview: bool = False  # It does without the whole recording.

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
    def _area(self) -> int:
        return self.sizes["Y"] * self.sizes["X"]

    @property
    def repairs(self) -> bool:
        return self.settings.repair and not self.is_rgb and self._area <= marks.LARGEST_PLANE

    @cached_property
    def whole_axis(self) -> str:
        """That along which the recording is used whole, if any."""
        axis = next(iter(self.series), "")
        is_long = self.sizes.get(axis, 0) >= FEWEST_FRAMES and self._area <= _LARGEST_WHOLE
        return axis * (is_long and not self.is_preview and not self.is_rgb)

    @cached_property
    def blocks(self) -> list[range]:
        count = self.sizes[self.whole_axis]
        return [
            range(max(0, core.start - _OVERLAP), min(count, core.stop + _OVERLAP))
            for core in cuts(range(count), _BLOCK if count > _ONE_BLOCK else count)
        ]

    @cached_property
    def tiles(self) -> list[Window]:
        return list(self._within_the_plane(_TILE_HALO).cut({}, dict.fromkeys("YX", _TILE)))

    @cached_property
    def _frame_index(self) -> int:
        return [axis for axis in self.sizes if axis not in "YX"].index(self.whole_axis)

    def frame_of(self, plane: Plane) -> int:
        return plane[self._frame_index]

    def at_frame(self, plane: Plane, frame: int) -> Plane:
        return (*plane[: self._frame_index], frame, *plane[self._frame_index + 1 :])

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
    def blending(self) -> Tiler:
        return self._within_the_plane(finishing.halo_of_blending() * bool(self.whole_axis))

    @cached_property
    def restoring(self) -> Tiler:
        halo = finishing.halo_of(bool(self.whole_axis))
        return replace(self._within_the_plane(halo), blocks=parts.BLOCKS)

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
        halo += self.restoring.blocks - GRID
        if self.series or self.is_rgb:
            halo += self.gate.halo["X"] + registration.FARTHEST * bool(self.series)
        samples = {"S": RGB - 1} if self.is_rgb else {}
        return Tiler(self.sizes, dict.fromkeys("YX", halo) | self.series | samples)
