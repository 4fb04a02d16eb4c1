"""A layer of a dask graph whose chunks are computed in groups, but only those that are wanted."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from dask.highlevelgraph import MaterializedLayer
from dask.task_spec import Task, TaskRef

from napari_noise2vst.image.chunks import Index
from napari_noise2vst.run.windows import as_slice

Box = tuple[range, ...]


class GroupedLayer(MaterializedLayer):
    """Planes share their neighbours, so all are quickest in groups, and a few by themselves.

    Along each axis, the `groups` hold the `chunks`. `task` makes that of any box under a key, and
    adds what it depends on to `shared`.
    """

    def __init__(
        self,
        name: str,
        chunks: Sequence[Sequence[range]],
        groups: Sequence[Sequence[range]],
        task: Callable[[Any, Box], Task],
        shared: dict[Any, Task],
    ) -> None:
        self._name, self._chunks, self._task, self._shared = name, chunks, task, shared
        self._group_of = [
            {at: number for number, group in enumerate(along) for at in group} for along in groups
        ]
        super().__init__(self._tasks(itertools.product(*(range(len(one)) for one in chunks))))

    def _tasks(self, wanted: Iterable[Index]) -> dict[Any, Task]:
        members, tasks = defaultdict[Index, dict[Index, Box]](dict), dict[Any, Task]()
        for index in wanted:
            box = tuple(map(operator.getitem, self._chunks, index))
            group = tuple(of[part.start] for of, part in zip(self._group_of, box, strict=True))
            members[group][index] = box
        for boxes in members.values():
            whole = tuple(
                range(min(part.start for part in parts), max(part.stop for part in parts))
                for parts in zip(*boxes.values(), strict=True)
            )
            key: Any = (f"group-{self._name}", *(f"{part.start}:{part.stop}" for part in whole))
            tasks[key] = self._task(key, whole)
            for index, box in boxes.items():
                own = (self._name, *index)
                place = tuple(map(as_slice, box, (part.start for part in whole)))
                tasks[own] = Task(own, operator.getitem, TaskRef(key), place)
        return self._shared | tasks

    def cull(self, keys: set[Any], all_hlg_keys: Collection[Any]) -> Any:
        wanted = sorted(key[1:] for key in keys if isinstance(key, tuple) and key[0] == self._name)
        return MaterializedLayer(self._tasks(wanted), self.annotations).cull(keys, all_hlg_keys)

    def __reduce__(self) -> tuple[Any, ...]:
        """`task` knows the whole run, which cannot travel."""
        return MaterializedLayer, (self.mapping, self.annotations)
