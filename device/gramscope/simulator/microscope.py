"""What a camera sees while someone works through simulated slides."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from gramscope.images.decoding import Pixels
from gramscope.simulator.cells import SPECIES
from gramscope.simulator.smear import Preparation, draw_smear, photograph

SLIDE_CHANGE_S = 5.0
_MOVE_S, _FOCUS_S, _LOOK_S = 0.25, 0.25, 0.6
_OUT_OF_FOCUS_PX = 12
_JITTER_PX = 1
_SMEAR_STREAK_PX = 15


class Slide(NamedTuple):
    species: Sequence[str]
    fields: int


def tour() -> Iterator[Slide]:
    """Each organism, a mixed culture and a slide with nothing on it, over and over."""
    rods, clusters, chains, yeast = SPECIES
    smears = [[rods], [clusters], [rods, yeast], [chains], [yeast]]
    return itertools.cycle([*(Slide(species, 6) for species in smears), Slide([], 22)])


def film(
    slides: Iterable[Slide], *, seed: int, width: int, height: int, fps: float
) -> Iterator[Pixels]:
    """RGB frames: for each field the stage moves, the focus is found, and the view is held."""
    dice = random.Random(seed)

    def steps(seconds: float) -> list[float]:
        count = math.ceil(seconds * fps)
        return [(step + 1) / count for step in range(count)]

    def shot(view: Pixels, blur_px: float = 0) -> Pixels:
        noise = dice.getrandbits(32)
        return photograph(view, seed=noise, width=width, height=height, blur_px=blur_px)

    for number, slide in enumerate(slides):
        preparation = Preparation.from_seed(dice.getrandbits(16))
        view = np.full(((height + 1) // 2, (width + 1) // 2, 3), preparation.lamp, np.uint8)
        if number:
            yield from (shot(view) for _ in steps(SLIDE_CHANGE_S))
        for field in range(slide.fields):
            # Every fifth field lies between the streaks of the smear.
            present = [] if field % 5 == 4 else slide.species
            ahead = draw_smear(
                present, preparation, seed=dice.getrandbits(32), width=width, height=height
            )
            strip = np.hstack([view, ahead])
            for part in steps(_MOVE_S):
                left = round(part * view.shape[1])
                streaked = cv2.blur(strip[:, left : left + view.shape[1]], (_SMEAR_STREAK_PX, 1))
                yield shot(np.asarray(streaked, np.uint8), part * _OUT_OF_FOCUS_PX)
            view = ahead
            yield from (shot(view, (1 - part) * _OUT_OF_FOCUS_PX) for part in steps(_FOCUS_S))
            for _ in steps(_LOOK_S):
                yield shot(np.roll(view, dice.randint(-_JITTER_PX, _JITTER_PX), axis=0))
