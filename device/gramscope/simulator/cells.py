"""How each simulated organism is shaped and how its cells group, in camera pixels at 100×."""

import cmath
import math
import random
from collections.abc import Callable, Iterator
from typing import NamedTuple


class Cell(NamedTuple):
    """Positions are complex numbers, x + iy, which makes steps and turns short to write."""

    centre: complex
    length_px: float
    width_px: float
    angle: float


class Form(NamedTuple):
    grow: Callable[[random.Random, complex], Iterator[Cell]]
    """Yields one group of cells that starts at a point."""
    groups_per_megapixel: float
    violet: float
    """How much crystal violet a cell keeps, 0 to 1."""
    safranin: float
    oval: bool = False


def _turn(dice: random.Random) -> float:
    return dice.uniform(0, math.tau)


def _rods(dice: random.Random, at: complex) -> Iterator[Cell]:
    angle = _turn(dice)
    for _ in range(dice.choice((1, 1, 1, 2, 2, 3, 5))):
        length = dice.triangular(22, 58, 32)
        yield Cell(at, length, dice.uniform(10, 12.5), angle)
        side_by_side = dice.random() < 0.5
        step = complex(dice.uniform(-12, 12), 14) if side_by_side else complex(length + 5, 0)
        at += step * cmath.rect(1, angle)
        angle += dice.gauss(0, 0.25 if side_by_side else 0.5)


def _packed(
    dice: random.Random, at: complex, count: int, diameters_px: tuple[float, float]
) -> list[tuple[complex, float]]:
    """Discs that each touch an earlier one and overlap none."""
    discs = [(at, dice.uniform(*diameters_px))]
    for _ in range(3 * count):
        if len(discs) == count:
            break
        parent, parent_size = dice.choice(discs)
        size = dice.uniform(*diameters_px)
        place = parent + cmath.rect((parent_size + size) / 2, _turn(dice))
        if all(abs(place - other) > 0.47 * (size + width) for other, width in discs):
            discs.append((place, size))
    return discs


def _clusters(dice: random.Random, at: complex) -> Iterator[Cell]:
    for centre, size in _packed(dice, at, dice.choice((2, 4, 7, 10, 16, 24, 36)), (15, 18.5)):
        yield Cell(centre, size, size - 2, 0)


def _chains(dice: random.Random, at: complex) -> Iterator[Cell]:
    angle, bend = _turn(dice), 0.0
    for _ in range(dice.randint(5, 24)):
        yield Cell(at, 13, dice.uniform(11, 13), angle)
        bend = 0.7 * bend + dice.gauss(0, 0.16)
        angle += bend
        at += cmath.rect(dice.uniform(13.5, 15), angle)


def _yeast(dice: random.Random, at: complex) -> Iterator[Cell]:
    for centre, size in _packed(dice, at, dice.choice((1, 2, 3, 5, 9)), (44, 68)):
        angle = _turn(dice)
        yield Cell(centre, size, size * dice.uniform(0.72, 0.9), angle)
        if dice.random() < 0.35:
            bud = size * dice.uniform(0.35, 0.55)
            yield Cell(centre + cmath.rect(0.48 * (size + bud), angle), bud, 0.85 * bud, angle)


FORMS = {
    "Simulated rods": Form(_rods, 260, violet=0.03, safranin=0.5),
    "Simulated clusters": Form(_clusters, 75, violet=0.62, safranin=0.2),
    "Simulated chains": Form(_chains, 55, violet=0.58, safranin=0.12),
    "Simulated yeast": Form(_yeast, 26, violet=0.8, safranin=0.45, oval=True),
}
SPECIES = tuple(FORMS)
"""Rods, clusters, chains and yeast, in that order."""
