"""Working on only some windows of a plane, since most of a plane is usually background."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.filters import CELL, of_two_by_two


@cache
def _tents(device: torch.device) -> Tensor:
    """(pixels of a cell, its four corners): the weights that interpolate between the corners."""
    with torch.inference_mode(False):
        far = (torch.arange(CELL, device=device) + 0.5) / CELL
        along = torch.stack([1 - far, far], 1)
        return torch.kron(along, along)


def _around(numbered: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """(4, many): the entries at these places, and those after them along either axis and both."""
    width = numbered.shape[1]
    first = rows * width + columns
    return numbered.flatten()[torch.stack([first + step for step in (0, 1, width, width + 1)])]


def _numbered(mask: Tensor) -> Tensor:
    """From 1 where it is true, and 0 elsewhere."""
    return mask.flatten().cumsum(0).view_as(mask).mul_(mask)


class Windows:
    """Some of the windows of 2 x 2 cells, which are centred on the cells' corners.

    Pixels are held as (..., pixels of a cell, cells), for the cells that these windows have.
    """

    def __init__(self, is_chosen: Tensor, shape: Sequence[int]) -> None:
        is_needed = of_two_by_two(is_chosen, torch.bitwise_or)
        windows, cells = is_chosen.nonzero(as_tuple=True), is_needed.nonzero(as_tuple=True)
        self._windows, self._shape = windows[0] * is_chosen.shape[1] + windows[1], tuple(shape)
        self._cells_of = _around(F.pad(_numbered(is_needed), (1, 1, 1, 1)), *windows)
        self._corners_of = _around(_numbered(is_chosen), *cells).flatten()
        within = torch.arange(CELL, device=is_chosen.device)[:, None]
        self._rows, self._columns = (CELL * at + within for at in cells)
        self._indices: dict[tuple[int, ...], tuple[Tensor, Tensor | None]] = {}

    def _index(self, height: int, width: int, top: int, left: int) -> tuple[Tensor, Tensor | None]:
        """Of the pixels in a flat image, and which of them it has; None if all."""
        if (key := (height, width, top, left)) not in self._indices:
            rows, columns = self._rows + top, self._columns + left
            down, across = rows.clamp(0, height - 1), columns.clamp(0, width - 1)
            has_rows = (down == rows) & (self._rows < self._shape[0])
            has_columns = (across == columns) & (self._columns < self._shape[1])
            # To look would be to wait for a GPU.
            is_whole = rows.is_cpu and bool(has_rows.all() and has_columns.all())
            inside = None if is_whole else (has_rows[:, None] * has_columns.float()).flatten(0, 1)
            self._indices[key] = (down[:, None] * width + across).flatten().int(), inside
        return self._indices[key]

    def inside(self, images: Tensor, top: int, left: int) -> Tensor | None:
        """1 or 0, for whether `take` finds each pixel; None if it finds all."""
        return self._index(images.shape[-2], images.shape[-1], top, left)[1]

    def take(self, images: Tensor, top: int = 0, left: int = 0) -> Tensor:
        """The pixels of `images`, in which the plane starts at `top` and `left`. Beyond them, 0."""
        index, inside = self._index(images.shape[-2], images.shape[-1], top, left)
        flat = images.reshape(-1, images.shape[-2] * images.shape[-1])
        pixels = images.new_empty(len(flat), len(index))
        for own, image in zip(pixels, flat, strict=True):
            torch.index_select(image, 0, index, out=own)
        pixels = pixels.view(*images.shape[:-2], CELL**2, -1)
        return pixels if inside is None else pixels.mul_(inside)

    def image(self, pixels: Tensor) -> Tensor:
        """The plane that has these, and 0 elsewhere."""
        height, width = (-(-size // CELL) * CELL for size in self._shape)
        whole = pixels.new_zeros(height * width)
        whole.index_copy_(0, self._index(height, width, 0, 0)[0].long(), pixels.flatten())
        return whole.view(height, width)[: self._shape[0], : self._shape[1]]

    def chosen(self, windows: Tensor) -> Tensor:
        """From the values of all of a plane's."""
        return windows.flatten(-2).index_select(-1, self._windows)

    def sums(self, cells: Tensor) -> Tensor:
        """Over each window, of values for each cell."""
        padded, sums = F.pad(cells, (1, 0)), cells.new_zeros(*cells.shape[:-1], len(self._windows))
        for numbers in self._cells_of:
            sums += padded.gather(-1, numbers.expand_as(sums))
        return sums

    def over_pixels(self, windows: Tensor) -> Tensor:
        """Values for each window, interpolated."""
        corners = F.pad(windows, (1, 0)).gather(
            -1, self._corners_of.expand(*windows.shape[:-1], -1)
        )
        return _tents(windows.device) @ corners.view(*windows.shape[:-1], 4, -1)
