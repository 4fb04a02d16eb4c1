"""Long recordings, used whole: in fixed blocks and tiles, so that no cutting changes a result."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from napari_noise2vst.image.stack import Plane
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.networks.table import DEFAULT
from napari_noise2vst.networks.threads import free_cores
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.run.plan import Plan
from napari_noise2vst.run.windows import Window
from napari_noise2vst.steps import leftovers
from napari_noise2vst.steps.parts import within
from napari_noise2vst.steps.recording import Shared, shared_part
from napari_noise2vst.steps.stabilising import Stabiliser
from napari_noise2vst.support.memory import return_what_is_free
from napari_noise2vst.support.progress import Progress, finish, stop_if_signalled
from napari_noise2vst.survey.drift import shifts_of
from napari_noise2vst.survey.registration import landmarks_of
from napari_noise2vst.survey.surveying import Survey
from napari_noise2vst.vst.transform import Transform

_ACTIVITY = "Studying the whole recording"


@dataclass(frozen=True)
class Study:
    """One of a plan's tiles through a block of frames."""

    first: Plane
    block: int
    tile: int

    def planes(self, plan: Plan) -> list[Plane]:
        return [plan.at_frame(self.first, frame) for frame in plan.blocks[self.block]]


def suits(transform: Transform) -> bool:
    """Whether one noise model serves every pixel."""
    noise = transform.noise
    is_plain = not (noise.bayer or noise.varies_across_field or noise.is_doubtful)
    return is_plain and transform.is_guarded and not transform.noiseless


def studies_for(plan: Plan, window: Window, planes: list[Plane]) -> list[Study]:
    """Those that these `planes` of a window depend on."""
    wide = plan.blending.around(window.core).padded
    tiles = [
        number
        for number, tile in enumerate(plan.tiles)
        if all(
            wide[a].start < tile.core[a].stop and tile.core[a].start < wide[a].stop for a in "YX"
        )
    ]
    blocks = {
        (plan.at_frame(plane, 0), number): None
        for plane in planes
        for number, block in enumerate(plan.blocks)
        if plan.frame_of(plane) in block
    }
    return [Study(*block, tile) for block in blocks for tile in tiles]


@torch.inference_mode()
def find_shifts(survey: Survey, planes: list[Plane], transform: Transform) -> Floats:
    stabiliser, found = Stabiliser(transform, torch.device("cpu")), []
    deviation = transform.correlation.coarse_deviation
    for plane in planes:
        stop_if_signalled()
        _, working, absent = stabiliser.upload(survey.probe(plane))
        if (landmarks := landmarks_of(stabiliser.forward(working), absent, deviation)) is None:
            return np.zeros((len(planes), 2))
        found.append(landmarks.spectrum)
        shape = landmarks.shape
    return shifts_of(found, shape, deviation)


@torch.inference_mode()
def carry_out(
    study: Study, survey: Survey, plan: Plan, transform: Transform, shifts: Floats
) -> Shared:
    settings, place = plan.settings, plan.tiles[study.tile].read
    denoiser = finish(load_denoiser(DEFAULT, "cpu", settings.weights))
    frames = (
        survey.repaired(plane, place, transform if plan.repairs else None)[1]
        for plane in study.planes(plan)
    )
    with free_cores():
        return shared_part(frames, shifts, transform, denoiser)


class Recordings:
    """Keeps the studies that the present window needs."""

    def __init__(
        self, survey: Survey, plan: Plan, given: Mapping[Study, Shared] | None = None
    ) -> None:
        self._survey, self._plan, self._given = survey, plan, given or {}
        self._done: dict[Study, Shared] = dict(self._given)
        self._shifts: dict[tuple[Plane, int], Floats] = {}

    def are_ready(self, window: Window) -> bool:
        return set(studies_for(self._plan, window, window.planes)) <= self._done.keys()

    def study(self, window: Window, transform: Transform) -> Iterator[Progress]:
        needed = studies_for(self._plan, window, window.planes)
        for study in self._done.keys() - needed - self._given.keys():
            del self._done[study]
        for done, study in enumerate(needed):
            if study not in self._done:
                yield Progress(_ACTIVITY, done, len(needed))
                if (block := (study.first, study.block)) not in self._shifts:
                    planes = study.planes(self._plan)
                    self._shifts[block] = find_shifts(self._survey, planes, transform)
                shifts = self._shifts[block]
                return_what_is_free()
                self._done[study] = carry_out(study, self._survey, self._plan, transform, shifts)

    @torch.inference_mode()
    def expectation(self, window: Window, plane: Plane) -> NDArray[np.float32]:
        """As `Shared.frame`, of what the window reads. Blocks fade into each other."""
        plan, frame = self._plan, self._plan.frame_of(plane)
        shape = [len(window.padded[axis]) for axis in "YX"]
        found, studies = torch.zeros(3, *shape), studies_for(plan, window, [plane])
        found[2] = leftovers.REFUTED
        earlier: dict[int, int] = {}
        for study in studies:
            tile, block = plan.tiles[study.tile], plan.blocks[study.block]
            rows, columns = (
                slice(max(one.start, other.start), min(one.stop, other.stop))
                for one, other in zip(tile.wanted, window.read, strict=True)
            )
            own = self._done[study].frame(frame - block.start)[
                :, *within((rows, columns), tile.read)
            ]
            weight = min(frame - block.start + 1, block.stop - frame)
            earlier[study.tile] = total = earlier.get(study.tile, 0) + weight
            found[:, *within((rows, columns), window.read)].lerp_(own, weight / total)
        return found.numpy()
