"""Generated specimens, seen through a microscope, without noise."""

import math

import torch
from torch import Tensor

from draws import Draws, standardised


def _splat(d: Draws, y: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """Share each point's light among its four nearest pixels, wrapping at the edges."""
    y, x, weight = (part.flatten(1) for part in torch.broadcast_tensors(y, x, weight))
    canvas = torch.zeros(d.count, d.size * d.size)
    for row in (y.floor(), y.floor() + 1):
        for column in (x.floor(), x.floor() + 1):
            share = (1 - (y - row).abs()) * (1 - (x - column).abs())
            index = (row.long() % d.size) * d.size + column.long() % d.size
            canvas.scatter_add_(1, index, share * weight)
    return canvas.view(d.count, d.size, d.size)


def _first(most: int, count: Tensor) -> Tensor:
    return torch.arange(most)[None, :, None] < count


def _curves(d: Draws, most: int, count: Tensor, length: Tensor, bend: Tensor) -> Tensor:
    points = 256
    turn = torch.randn(d.count, most, points).cumsum(2) / 8 * d.uniform(0, 0.6)
    turn = turn + torch.randn(d.count, most, points) + 0.2 * d.normal(most)
    heading = d.uniform(0, 6.3) + d.log_uniform(0.08, 8) * d.normal(most)
    heading = heading + (bend * turn).cumsum(2)
    y = d.uniform(0, d.size, most) + (0.8 * heading.sin()).cumsum(2)
    x = d.uniform(0, d.size, most) + (0.8 * heading.cos()).cumsum(2)
    along = torch.arange(points) / (length * d.uniform(0.3, 1.7, most))
    taper = (along.clamp(max=1) * math.pi).sin().clamp(min=0) ** d.uniform(0.05, 1) * (along < 1)
    brightness = (d.uniform(0.1, 1) * d.normal(most)).exp() * _first(most, count)
    return _splat(d, y, x, brightness * taper)


def filaments(d: Draws) -> Tensor:
    """Actin and microtubules: long thin curves, often in bundles."""
    count, length = d.log_uniform(10, 700), d.log_uniform(30, 200)
    thin = _curves(d, 700, count, length, d.log_uniform(0.002, 0.06))
    thick = _curves(d, 40, d.log_uniform(1, 40), length, d.log_uniform(0.002, 0.04))
    return thin + d.log_uniform(0.3, 8) * d.blurred(thick, d.uniform(0.3, 2.5)).clamp(min=0)


def tubules(d: Draws) -> Tensor:
    """Mitochondria and vesicles: short thick worms, some of them hollow."""
    lines = _curves(d, 900, d.log_uniform(40, 900), d.log_uniform(3, 50), d.log_uniform(0.04, 0.3))
    radius = d.log_uniform(0.6, 2.5)
    density = d.blurred(lines, radius).clamp(min=0) * radius * 2
    solid = torch.sigmoid((density - 0.5) * 10) * density.clamp(max=1)
    hollow = solid * (1 - d.uniform(0.3, 1) * torch.sigmoid((density - 0.9) * 8))
    return torch.where(d.chance(0.4), density, torch.where(d.chance(0.5), solid, hollow))


def spots(d: Draws) -> Tensor:
    """Puncta, from a few beads to a dense grain."""
    most = 6000
    brightness = (d.uniform(0.1, 1) * d.normal(most)).exp() * _first(most, d.log_uniform(15, most))
    points = _splat(d, d.uniform(0, d.size, most), d.uniform(0, d.size, most), brightness)
    return d.blurred(points, d.chance(0.4) * d.uniform(0, 2.5)).clamp(min=0)


def membranes(d: Draws) -> Tensor:
    """A tissue: the walls between cells, with unevenly filled insides."""
    most = 100
    y, x = d.warped_grid(4)
    absent = 1e4 * ~_first(most, d.log_uniform(5, most))
    seed_y, seed_x = d.uniform(0, d.size, most) + absent, d.uniform(0, d.size, most)
    stretch = d.log_uniform(0.6, 1.7)[..., None]
    distance = torch.hypot(
        (y[:, None] - seed_y[..., None]) * stretch, (x[:, None] - seed_x[..., None]) / stretch
    )
    nearest, cell = distance.topk(2, dim=1, largest=False)
    rounding = d.uniform(0, 0.06) * nearest[:, 0]
    width = (d.log_uniform(0.7, 3) + rounding) * (0.3 * d.smooth(5, 20)).exp()
    wall = torch.exp(-(((nearest[:, 1] - nearest[:, 0]) / width) ** d.uniform(1, 2)))
    level = (0.5 * torch.randn(d.count, most)).exp().gather(1, cell.flatten(1)).view_as(cell)
    return wall * level.mean(1) + d.log_uniform(0.02, 0.8) * level[:, 0] * (1 - wall)


def _ellipses(
    d: Draws, most: int, radius: Tensor, warp: float, centres: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each pixel's coordinates in `most` random shapes, where 1 is the outline."""
    y, x = d.warped_grid(warp)
    centres = d.size * torch.rand(d.count, most, 2) if centres is None else centres
    y, x = y[:, None] - centres[..., :1, None], x[:, None] - centres[..., 1:, None]
    angle, stretch = d.uniform(0, 6.3, most)[..., None], d.log_uniform(1, 1.4, most)[..., None]
    radius = radius[..., None]
    along = (y * angle.cos() + x * angle.sin()) / (radius * stretch)
    return along, (x * angle.cos() - y * angle.sin()) * stretch / radius


def nuclei(d: Draws) -> Tensor:
    """Ovals with chromatin, nucleoli and sometimes a bright rim."""
    most, size = 40, d.log_uniform(7, 45)
    radius = size * d.uniform(0.75, 1.25, most)
    depth = (1 - torch.hypot(*_ellipses(d, most, radius, 2.5))) * radius[..., None]
    present = _first(most, 1 + d.uniform(0.1, 1) * (d.size / size) ** 2 / 7)[..., None]
    depth, which = torch.where(present, depth, -1e3).max(1)
    level = (0.35 * torch.randn(d.count, most)).exp().gather(1, which.flatten(1)).view_as(depth)
    dome = (depth.clamp(min=0.1) / size) ** d.uniform(0, 0.4)
    rim = d.chance(0.3) * d.uniform(0, 1.5) * torch.exp(-depth.abs() / d.uniform(1, 3))
    chromatin = (d.uniform(0.03, 0.4) * d.smooth(0.6, 2.5) + d.uniform(0, 0.3) * d.fractal()).exp()
    nucleoli = d.uniform(-0.8, 2) * torch.sigmoid((d.smooth(1.5, 5) - d.uniform(1.3, 2.6)) * 5)
    inside = torch.sigmoid(depth / d.log_uniform(0.3, 1.5))
    return inside * level * (dome + rim) * chromatin * (1 + nucleoli)


def tissue(d: Draws) -> Tensor:
    """Many small nuclei side by side, from bright to very dim, some with dense chromatin."""
    most, size = 110, d.log_uniform(5, 20)
    radius, centres = size * d.uniform(0.65, 1.25, most), d.size * torch.rand(d.count, most, 2)
    crowds = torch.cdist(centres, centres) < d.uniform(0.6, 1.1) * (radius + radius.mT)
    present = ~crowds.tril(-1).any(2, keepdim=True) & _first(most, d.log_uniform(12, 2 * most))
    along, across = _ellipses(d, most, radius, 2.5, centres)
    depth = (1 - torch.hypot(along, across)) * radius[..., None]
    depth, which = torch.where(present[..., None], depth, -1e3).max(1)

    def of_each(values: Tensor) -> Tensor:
        return values[..., 0].gather(1, which.flatten(1)).view_as(depth)

    level = (d.uniform(0.15, 0.8) * d.normal(most)).exp()
    # Those that the section only grazes are dimmer and softer.
    softness = d.log_uniform(0.25, 1) * level.clamp(0.2, 1) ** -d.uniform(0, 1)
    depth = depth + d.uniform(0, 0.8) * d.smooth(1.5, 4)
    inside = torch.sigmoid(depth / of_each(softness)) * (depth.clamp(min=0.3) / size) ** d.uniform(
        0, 0.3
    )
    rim = d.chance(0.4) * d.uniform(0, 1) * torch.exp(-depth.abs() / d.uniform(1, 2.5))
    dense = d.blurred(
        (d.smooth(1.2, 3.5) > d.uniform(1, 2)) * (depth > 0.5).float(), d.uniform(0, 1)
    )
    core = torch.sigmoid((depth - of_each(radius * d.uniform(0.55, 1.1, most))) / d.uniform(0.3, 1))
    clumps = d.chance(0.6) * d.uniform(0.3, 2) * dense.clamp(min=0)
    clumps += d.chance(0.5) * d.uniform(-0.7, 3) * core
    chromatin = (d.uniform(0.03, 0.3) * d.smooth(0.6, 2)).exp()
    return inside * of_each(level) * (1 + rim + clumps) * chromatin


def dead_leaves(d: Draws) -> Tensor:
    """Opaque discs and boxes that hide each other: sharp edges, corners and stripes."""
    most = 90
    along, across = _ellipses(d, most, d.log_uniform(0.5, 2) * d.log_uniform(3, 60, most), 1.5)
    boxes = torch.maximum(along.abs(), across.abs() * d.log_uniform(1, 6, most)[..., None])
    is_box = (d.uniform(0, 1, most) < d.uniform(0, 1))[..., None]
    covers = torch.where(is_box, boxes, torch.hypot(along, across)) < 1
    top = (covers * torch.arange(most, dtype=torch.uint8)[:, None, None]).amax(1, keepdim=True)

    def of_top(values: Tensor) -> Tensor:
        return values[..., None].expand_as(along).gather(1, top.long())[:, 0]

    position = along.gather(1, top.long())[:, 0].clamp(-3, 3)
    stripes = (position * of_top(d.log_uniform(5, 40, most))).sin()
    stripes = stripes * of_top((d.uniform(0, 1, most) < 0.1) * d.uniform(0, 0.5, most))
    texture = of_top(d.log_uniform(0.01, 0.4, most)) * d.fractal()
    shade = of_top(0.2 * d.normal(most)) * position
    return of_top(d.uniform(0.05, 1, most)) * (shade + texture + stripes).exp()


def clouds(d: Draws) -> Tensor:
    """Cytoplasm: mottled, streaked or netted."""
    fy, fx = d.frequencies()
    angle = d.uniform(0, 6.3)
    along, across = fy * angle.cos() + fx * angle.sin(), fx * angle.cos() - fy * angle.sin()
    transfer = torch.exp(-((d.log_uniform(2, 25) * along) ** 2)) / (0.3 + across.abs())
    streaks = standardised(d.filtered(d.white(), transfer)) * d.chance(0.5) * d.uniform(0, 0.6)
    net = torch.exp(-((d.smooth(2, 7) / 0.3) ** 2)) * d.chance(0.25) * d.uniform(0, 3)
    return (d.uniform(0.1, 0.8) * d.fractal() + streaks).exp() * (1 + net)


_SHARES = {
    filaments: 5,
    tubules: 3,
    spots: 2,
    membranes: 2,
    nuclei: 3,
    tissue: 4,
    dead_leaves: 2,
    clouds: 2,
}


def _specimens(count: int, size: int) -> Tensor:
    """One structure per image, unevenly labelled, scaled so that its bright parts are 1."""
    total = sum(_SHARES.values())
    kinds = [make(Draws(-(-count * share // total), size)) for make, share in _SHARES.items()]
    images = torch.cat(kinds)
    images = images[torch.randperm(len(images))[:count]]
    d = Draws(count, size)
    outline = d.smooth(12, 40) + d.uniform(0, 0.3) * d.fractal() + d.uniform(-0.5, 1)
    cell = torch.where(d.chance(0.4), torch.sigmoid(outline * d.log_uniform(3, 60)), 1)
    labelling = d.uniform(0, 0.6) * d.smooth(6, 40) + d.uniform(0, 0.4) * d.fractal()
    grain = d.chance(0.7) * d.uniform(0.05, 0.55) * d.smooth(0.35, 1.3)
    return normalised(images * cell * (labelling + grain).exp())


def normalised(images: Tensor) -> Tensor:
    # The mean brightness of the light itself ignores how much of the field is empty.
    images = images.clamp(min=0)
    power = images.square().mean((1, 2), keepdim=True)
    return images * images.mean((1, 2), keepdim=True) / (power + 1e-20)


def scenes(count: int, size: int) -> Tensor:
    """(count, size, size) non-negative images whose typical structure has brightness 1."""
    d = Draws(count, size)
    first = _specimens(count, size)
    second, third = first.roll(1, 0).mT, first.roll(2, 0).flip(1)
    specimen = first + d.chance(0.55) * d.log_uniform(0.05, 1) * second
    defocused = normalised(d.blurred(third, d.log_uniform(2, 10)))
    width = torch.where(d.chance(0.6), d.log_uniform(0.5, 1.1), d.log_uniform(1.1, 4))
    width = torch.where(d.chance(0.07), d.uniform(0.1, 0.5), width)
    focused = d.blurred(specimen, width)
    haze = d.blurred(specimen, width * d.uniform(1.6, 4)) * d.log_uniform(0.05, 1.5)
    haze += d.blurred(specimen, d.log_uniform(5, 25)) * d.log_uniform(0.02, 1.5)
    image = normalised(focused + d.chance(0.85) * haze)
    image += d.chance(0.5) * d.log_uniform(0.03, 0.8) * defocused
    # Real specimens are seldom smooth, even where their detail is too faint to be seen.
    faint = d.blurred(standardised(third.sqrt()) + d.uniform(0, 3) * d.white(), width)
    return image * (d.chance(0.55) * d.uniform(0.02, 0.22) * standardised(faint).clamp(-3, 3)).exp()


def drawings(count: int, size: int) -> Tensor:
    """Shapes with pixel-sharp edges, as undersampled, masked or simulated images have."""
    d = Draws(count, size)
    leaves = dead_leaves(d)
    blobs = (d.smooth(2, 14) > d.uniform(-0.3, 1.5)).float()
    along, across = _ellipses(d, 12, d.log_uniform(3, 35, 12), 0)
    shapes = ((torch.hypot(along, across) < 1) * d.uniform(0.2, 1, 12)[..., None]).amax(1)
    y, x = d.grid()
    rows, columns = (
        ((line - d.uniform(0, size, 8)[..., None]).abs() < d.log_uniform(1, 35, 8)[..., None])
        for line in (y, x)
    )
    boxes = ((rows & columns) * d.uniform(0.2, 1, 8)[..., None]).amax(1)
    flat = torch.where(d.chance(0.3), blobs, torch.where(d.chance(0.6), shapes, boxes))
    shading = (d.chance(0.5) * d.uniform(0, 0.4) * d.smooth(2, 30)).exp()
    image = torch.where(d.chance(0.4), leaves, flat * shading + d.log_uniform(0.005, 0.4))
    return image * d.log_uniform(0.7, 12)
