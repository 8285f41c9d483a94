"""Stains a smear and photographs it.

Dyes absorb by the Beer–Lambert law. The optics resolve about half of what the sensor samples,
so the smear is drawn at half size and enlarged in the camera, which also makes drawing fast.
"""

import cmath
import functools
import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gramscope.images.decoding import Pixels
from gramscope.simulator.cells import FORMS, Cell, Form

# Optical density of each dye at full strength, in red, green and blue.
_VIOLET = np.array([1.25, 1.95, 0.75])
_SAFRANIN = np.array([0.07, 0.95, 0.42])
_SUBPIXEL_BITS = 4
_TO_SMEAR = (1 << _SUBPIXEL_BITS) / 2
_CIRCLE = np.exp(1j * math.tau * (np.arange(20) + 0.5) / 20)
_CIRCLE_SIDE = np.sign(_CIRCLE.real)
# Nested outlines, as (part of the cell's width, part of its full density).
_CONTOURS = ((1.0, 0.7), (0.66, 1.0))
_OVAL_CONTOURS = ((1.0, 0.72), (0.88, 0.84), (0.72, 0.93), (0.5, 1.0))
_OPTICS_BLUR_PX = 1.5
_NOISE_TILE_PX = 509


class Preparation(NamedTuple):
    """What differs from one slide to the next."""

    lamp: tuple[float, float, float]
    stain_strength: float
    density: float

    @classmethod
    def from_seed(cls, seed: int) -> "Preparation":
        dice = random.Random(f"slide {seed}")
        level = dice.uniform(200, 228)
        lamp = (level * dice.uniform(0.98, 1.04), level, level * dice.uniform(0.86, 1.0))
        return cls(lamp, dice.uniform(0.85, 1.15), dice.uniform(0.7, 1.4))


def draw_field(
    species: str | None, *, seed: int, width: int = 2048, height: int = 1536, blur_px: float = 0.0
) -> Pixels:
    """One RGB field of a name in `SPECIES`, or an empty one. `blur_px` is the defocus σ."""
    present = [] if species is None else [species]
    smear = draw_smear(present, Preparation.from_seed(seed), seed=seed, width=width, height=height)
    return photograph(smear, seed=seed, width=width, height=height, blur_px=blur_px)


def draw_smear(
    species: Sequence[str], preparation: Preparation, *, seed: int, width: int, height: int
) -> Pixels:
    """The light that passes through one field, as RGB at half the camera's size."""
    dice = random.Random(f"field {seed}")
    dyes = np.zeros(((height + 1) // 2, (width + 1) // 2, 3), np.uint8)
    megapixels = width * height / 1e6
    for _ in range(round(14 * megapixels)):
        size = dice.uniform(4, 9)
        speck = Cell(complex(dice.uniform(0, width), dice.uniform(0, height)), size, size, 0)
        _paint(dyes, speck, 1, (0, 0, dice.uniform(30, 85)), oval=False)
    for name in species:
        form = FORMS[name]
        groups = form.groups_per_megapixel * megapixels * preparation.density / len(species)
        for start in _scatter(dice, math.ceil(groups * dice.uniform(0.8, 1.2)), width, height):
            for cell in form.grow(dice, start):
                _stain(dyes, cell, form, preparation.stain_strength * dice.uniform(0.78, 1.12))
    violet, safranin, dirt = cv2.split(dyes)
    violet, safranin = (_mottled(dye, dice.getrandbits(32)) for dye in (violet, safranin))
    light = _transmitted(violet, _VIOLET, preparation.lamp)
    for plane, density in ((safranin, _SAFRANIN), (dirt, np.ones(3))):
        light = cv2.multiply(light, _transmitted(plane, density, (255,) * 3), scale=1 / 255)
    return np.asarray(light, np.uint8)


def photograph(smear: Pixels, *, seed: int, width: int, height: int, blur_px: float = 0) -> Pixels:
    """The camera's frame of a smear: optics, defocus and sensor noise."""
    seen = cv2.GaussianBlur(smear, (0, 0), math.hypot(_OPTICS_BLUR_PX, blur_px) / 2)
    frame = cv2.resize(seen, (width, height), interpolation=cv2.INTER_LINEAR)
    dice = random.Random(f"noise {seed}")
    top, left = dice.randrange(_NOISE_TILE_PX), dice.randrange(_NOISE_TILE_PX)
    noise = _sensor_noise(width, height)[top : top + height, left : left + width]
    return np.asarray(cv2.add(frame, noise, dst=frame), np.uint8)


def _scatter(dice: random.Random, count: int, width: int, height: int) -> list[complex]:
    """Points that crowd in places, as cells do where a drop has dried."""
    phases = [dice.uniform(0, math.tau) for _ in range(2)]
    points: list[complex] = []
    while len(points) < count:
        x, y = dice.uniform(-30, width + 30), dice.uniform(-30, height + 30)
        crowding = math.sin(x / 210 + phases[0]) * math.sin(y / 170 + phases[1])
        if dice.random() < 0.62 + 0.38 * crowding:
            points.append(complex(x, y))
    return points


def _stain(dyes: Pixels, cell: Cell, form: Form, strength: float) -> None:
    # A round cell is thickest, and so darkest, in the middle.
    for size, depth in _OVAL_CONTOURS if form.oval else _CONTOURS:
        level = 255 * strength * depth
        _paint(dyes, cell, size, (form.violet * level, form.safranin * level, 0), form.oval)


def _paint(dyes: Pixels, cell: Cell, size: float, amounts: Sequence[float], oval: bool) -> None:
    # Anti-aliasing widens every shape by about a smear pixel.
    radius = max(cell.width_px * size / 2 - 1.4, 0.5)
    stretch = (_CIRCLE.real if oval else _CIRCLE_SIDE) * (cell.length_px - cell.width_px) / 2
    outline = (_CIRCLE * radius + stretch) * cmath.rect(_TO_SMEAR, cell.angle)
    corners = (outline + cell.centre * _TO_SMEAR).view(np.float64).astype(np.int32)
    cv2.fillConvexPoly(dyes, corners.reshape(-1, 2), amounts, cv2.LINE_AA, _SUBPIXEL_BITS)


def _mottled(dye: cv2.typing.MatLike, seed: int) -> cv2.typing.MatLike:
    """Cells take up dye unevenly."""
    height, width = dye.shape
    coarse = (height // 5 + 1, width // 5 + 1)
    uptake = np.random.default_rng(seed).integers(165, 256, coarse, dtype=np.uint8)
    return cv2.multiply(dye, cv2.resize(uptake, (width, height)), scale=1 / 210)


def _transmitted(
    dye: cv2.typing.MatLike, density: NDArray[np.float64], lamp: Sequence[float]
) -> cv2.typing.MatLike:
    table = np.asarray(lamp) * np.exp(-np.linspace(0, 1.3, 256)[:, None, None] * density)
    return cv2.LUT(cv2.merge([dye] * 3), table.round().astype(np.uint8))


@functools.lru_cache(maxsize=1)
def _sensor_noise(width: int, height: int) -> Pixels:
    """One sheet larger than the frame; each frame takes another window of it."""
    tile = np.random.default_rng(0).binomial(8, 0.5, (_NOISE_TILE_PX, _NOISE_TILE_PX, 3))
    return np.pad(tile.astype(np.uint8), ((0, height), (0, width), (0, 0)), mode="wrap")
