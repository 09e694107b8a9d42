"""Generated furniture, in metres. Each piece stands on z = 0 with its back on y = 0, and faces +y."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from pointnet_desc.synthetic.solids import BALL, BOX, POST, ROLL, ROUNDED, Solid, solid

_SHAPES = (BOX, BOX, BOX, ROUNDED, BALL, POST, POST, ROLL)


def place(parts: list[Solid], shift: ArrayLike, turn: float = 0, lean: float = 0) -> list[Solid]:
    rotation = Rotation.from_euler("xz", [lean, turn]).as_matrix()
    return [part.moved(rotation, shift) for part in parts]


def lump(random: Generator, size: ArrayLike, count: int | np.integer) -> list[Solid]:
    """A heap of rounded solids: a bag, a plant, bedding or a figure."""
    parts = []
    for _ in range(count):
        half_axes = Rotation.from_quat(random.normal(size=4)).as_matrix() * random.uniform(0.08, 0.4, 3)
        shape = BALL if random.random() < 0.7 else _SHAPES[random.integers(len(_SHAPES))]
        parts.append(Solid(random.uniform((-0.35, -0.35, 0.1), (0.35, 0.35, 0.8)), half_axes, shape))
    return [part.moved(np.diag(np.broadcast_to(size, 3)), 0) for part in parts]


def _thing(random: Generator, largest: float) -> list[Solid]:
    size, kind = largest * np.exp(random.uniform(-1.5, 0, 3)), random.random()
    if kind < 0.2:
        return lump(random, size + 0.3 * largest, random.integers(2, 6))
    if kind < 0.35:  # A screen or a lamp.
        head = (
            solid((0, 0, size[2]), (largest, 0.05, 0.7 * largest)) if kind < 0.3 else solid((0, 0, size[2]), size, POST)
        )
        return [solid((0, 0, 0), (0.05, 0.05, size[2])), solid((0, 0, 0), (0.2, 0.2, 0.02), POST), head]
    return [solid((0, 0, 0), size, _SHAPES[random.integers(len(_SHAPES))])]


def _clutter(random: Generator, width: float, depth: float, height: float) -> list[Solid]:
    parts = []
    for _ in range(random.poisson(width * depth * random.uniform(0, 9))):
        where = (random.uniform(-0.45, 0.45) * width, random.uniform(0.1, 0.9) * depth, height)
        parts += place(_thing(random, random.uniform(0.15, 0.5)), where, random.normal(0, 0.6))
    return parts


def _legs(random: Generator, width: float, depth: float, height: float) -> list[Solid]:
    side, inset = random.uniform(0.025, 0.08), random.uniform(0.8, 0.95) / 2
    return [
        solid((x * width, (0.5 + y) * depth, 0), (side, side, height)) for x in (-inset, inset) for y in (-inset, inset)
    ]


def chair(random: Generator, _: float) -> list[Solid]:
    width, seat, thick = random.uniform(0.38, 0.55), random.uniform(0.4, 0.5), random.uniform(0.03, 0.1)
    shape, gap = ROUNDED if random.random() < 0.6 else BOX, random.uniform(0, 0.2)
    back = [
        solid((0, 0, gap), (width, thick, random.uniform(0.2, 0.5)), shape),
        solid((0, 0, 0), (0.08, 0.03, gap + 0.1)),
    ]
    parts = [solid((0, width / 2, seat - thick), (width, width, thick), shape)]
    parts += place(back, (0, 0.03, seat), lean=random.uniform(0, 0.25))
    if random.random() < 0.4:
        parts += [solid((x * width, width / 2, seat + 0.18), (0.06, 0.7 * width, 0.04)) for x in (-0.55, 0.55)]
    if random.random() < 0.6:
        return parts + _legs(random, width, width, seat)
    parts.append(solid((0, width / 2, 0), (0.06, 0.06, seat), POST))
    spoke = [solid((0.15, 0, 0.04), (0.3, 0.05, 0.05))]
    return parts + [part for index in range(5) for part in place(spoke, (0, width / 2, 0), index * np.pi / 2.5)]


def table(random: Generator, width: float) -> list[Solid]:
    depth, thick = random.uniform(0.5, 1), random.uniform(0.02, 0.09)
    height = random.uniform(0.7, 0.8) if random.random() < 0.8 else random.uniform(0.35, 1)
    parts = [solid((0, depth / 2, height - thick), (width, depth, thick), POST if random.random() < 0.15 else BOX)]
    parts += _legs(random, width, depth, height - thick) + _clutter(random, width, depth, height)
    if random.random() < 0.4:
        parts.append(
            solid((random.choice([-1, 1]) * (width - 0.4) / 2, depth / 2, 0), (0.4, 0.9 * depth, height - thick))
        )
    for _ in range(random.integers(3) * (height > 0.6)):
        where = (random.uniform(-0.4, 0.4) * width, depth + random.uniform(0.1, 0.6), 0)
        parts += place(chair(random, 0), where, random.normal(np.pi, 0.4))
    return parts


def _cupboard(random: Generator, width: float, depth: float, bottom: float, top: float) -> list[Solid]:
    parts = [solid((0, depth / 2, bottom), (width, depth, top - bottom))]
    across, up, relief = (
        max(1, round(width / random.uniform(0.35, 0.7))),
        random.integers(1, 4),
        random.uniform(0.005, 0.04),
    )
    door = np.array([width / across - 0.04, relief, (top - bottom) / up - 0.04])
    for x, z in np.ndindex(across, up):
        base = np.array([((x + 0.5) / across - 0.5) * width, depth, bottom + z * (top - bottom) / up + 0.02])
        parts += [solid(base, door), solid(base + door * (0, 1, 0.7), (0.12, 0.05, 0.025))]
    return parts


def counter(random: Generator, width: float) -> list[Solid]:
    depth, height = random.uniform(0.4, 0.7), random.uniform(0.5, 1.05)
    parts = _cupboard(random, width, depth, random.uniform(0, 0.12), height) + _clutter(
        random, width, depth, height + 0.03
    )
    parts.append(solid((0, depth / 2, height), (width, depth + random.uniform(0, 0.1), 0.03)))
    if random.random() < 0.5:
        parts += _cupboard(
            random, width * random.uniform(0.5, 1), random.uniform(0.25, 0.4), random.uniform(1.3, 1.6), 2.2
        )
    return parts


def wardrobe(random: Generator, width: float) -> list[Solid]:
    return _cupboard(random, min(width, 1.2), random.uniform(0.35, 0.75), 0, random.uniform(1.2, 2.3))


def shelves(random: Generator, width: float) -> list[Solid]:
    depth, step, count = random.uniform(0.22, 0.45), random.uniform(0.28, 0.45), random.integers(2, 7)
    parts = [solid((x * width, depth / 2, 0), (0.03, depth, step * count)) for x in (-0.5, 0.5)]
    for level in range(count + 1):
        parts.append(solid((0, depth / 2, level * step), (width, depth, 0.03)))
        for _ in range(random.poisson(3 * width)):
            size = random.uniform((0.05, 0.4 * depth, 0.08), (0.35, depth, 0.85 * step))
            parts.append(solid((random.uniform(-0.5, 0.5) * (width - size[0]), depth / 2, level * step + 0.03), size))
    return parts


def sofa(random: Generator, width: float) -> list[Solid]:
    depth, seat, arm = random.uniform(0.7, 1), random.uniform(0.35, 0.48), random.uniform(0.1, 0.28)
    seats, tall, arm_height = max(1, round(width / 0.7)), random.uniform(0.35, 0.6), seat + random.uniform(0.08, 0.25)
    parts = [solid((x * (width - arm), depth / 2, 0), (arm, depth, arm_height), ROUNDED) for x in (-0.5, 0.5)]
    parts.append(solid((0, depth / 2, 0), (width, 0.95 * depth, seat - 0.1)))
    each = (width - 2 * arm) / seats
    for x in (np.arange(seats) - (seats - 1) / 2) * each:
        parts.append(solid((x, depth / 2, seat - 0.18), (each, depth, 0.18), ROUNDED))
        parts += place([solid((0, 0, 0), (each, 0.25, tall), ROUNDED)], (x, 0.22, seat - 0.05), lean=0.2)
        parts += place(lump(random, 0.45, random.poisson(1)), (x, 0.4, seat))
    return parts


def bed(random: Generator, width: float) -> list[Solid]:
    height = random.uniform(0.4, 0.7)
    parts = [
        solid((0, 1, 0), (width, 2, height), (0.37, 0.37, 0.37)),
        solid((0, 0.04, 0), (width, 0.08, random.uniform(0.6, 1.4))),
    ]
    for x in np.linspace(-0.25, 0.25, random.integers(1, 4)) * width:
        pillow = [solid((0, 0, 0), random.uniform((0.5, 0.35, 0.12), (0.8, 0.55, 0.25)), (0.6, 0.6, 0.9))]
        parts += place(pillow, (x, 0.35, height), random.normal(0, 0.15), -random.uniform(0, 1))
    return parts + place(lump(random, (width, 1.5, 0.15), random.integers(10)), (0, 1.2, height - 0.06))


def curtain(random: Generator, width: float) -> list[Solid]:
    bottom, fold = random.uniform(0, 0.9), random.uniform(0.08, 0.22)
    return [
        solid((x, random.uniform(0, 0.1), bottom), (*fold * random.uniform(0.8, 1.6, 2), 2.4 - bottom), POST)
        for x in np.arange(-width / 2, width / 2, fold)
    ]


def frame(random: Generator, width: float) -> list[Solid]:
    """A door, a window or a picture, with what may stand below it."""
    width, depth, side = min(width, 1.3), random.uniform(0.02, 0.2), random.uniform(0.04, 0.14)
    bottom, top = (0, 2.05) if random.random() < 0.5 else (random.uniform(0.7, 1.2), random.uniform(1.5, 2.2))
    parts = [solid((x * width, 0, bottom), (side, depth, top - bottom)) for x in (-0.5, 0.5)]
    parts += [solid((0, 0, z), (width + side, depth, side)) for z in (bottom, top) if z]
    if bottom:
        return parts + _clutter(random, width, 0.4, 0)
    return parts + place(
        [solid((width / 2, 0, 0), (width, 0.04, top))], (-width / 2, 0, 0), max(0, random.uniform(-1, 2))
    )


def stairs(random: Generator, width: float) -> list[Solid]:
    depth, tread, rise = random.uniform(0.7, 1.1), random.uniform(0.24, 0.3), random.uniform(0.15, 0.2)
    steps = list(enumerate(np.arange(-width / 2, width / 2, tread), 1))
    parts = [solid((x, depth / 2, 0), (tread, depth, rise * step)) for step, x in steps]
    return parts + [solid((x, depth, rise * step), (0.04, 0.04, 0.9), POST) for step, x in steps]


def pillar(random: Generator, _: float) -> list[Solid]:
    size = random.uniform(0.08, 0.8, 2)
    return [solid((0, size[1] / 3, 0), (*size, 3.5), POST if random.random() < 0.25 else BOX)]


def heap(random: Generator, width: float) -> list[Solid]:
    parts = place(lump(random, random.uniform(0.3, 1.2, 3), random.integers(12)), (0, 0.35, 0))
    for _ in range(random.integers(1, 5)):
        where = (random.uniform(-0.5, 0.5) * width, random.uniform(0.15, 0.6), 0)
        parts += place(_thing(random, random.uniform(0.4, 1)), where, random.normal(0, 0.4))
    return parts


_SHARES: dict[Callable[[Generator, float], list[Solid]], float] = {
    table: 4, counter: 4, frame: 3, heap: 2, shelves: 2, sofa: 2, chair: 1.5, wardrobe: 1.5, pillar: 1.5, bed: 1,
    curtain: 1, stairs: 0.5,
}  # fmt: skip


def piece(random: Generator, width: float, against_wall: bool = True) -> list[Solid]:
    """Any piece, about `width` wide."""
    makers = list(_SHARES) if against_wall else [table, table, chair, sofa, heap, counter]
    shares = np.array([_SHARES[maker] for maker in makers])
    return makers[random.choice(len(makers), p=shares / shares.sum())](random, width)
