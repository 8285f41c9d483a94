"""Preprocessing: camera pixels to *stain*, which every network takes as its input.

Stain is `255 - 230 × pixel / lamp` in each channel, where the lamp is the colour of the patch's
clear glass. So the lamp's colour and brightness cancel, glass is near 25 and dark cells near 255.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gramscope.images.decoding import Pixels
from gramscope.reading.geometry import Box, Geometry
from gramscope.reading.vignette import LitArea

GLASS = 25
"""The stain of clear glass. Above zero, so that the bright halo of a cell survives."""

MEASURES = np.dtype(
    [("coverage", "f4"), ("contrast", "f4"), ("focus", "f4"), ("lamp", "f4", 3), ("lit", "?")]
)
"""Per patch: the part covered by cells, the strongest local contrast in levels of stain, the
steepest step over 4 camera pixels as a part of that contrast, the lamp in camera levels, and
whether the patch lies within the eyepiece's circle."""

_CELL_CONTRAST = 22
_MIN_LIT_SHARE = 0.35
_HALF_SIZE = Geometry()
_AROUND_A_CELL = np.ones((11, 11), np.uint8)
_ONE_STEP = np.ones((2, 2), np.uint8)


class Patches(NamedTuple):
    stain: Pixels
    """(patches, height, width, 3)"""
    measures: NDArray[np.void]
    """A `MEASURES` record per patch."""


def prepare(
    frame: Pixels, boxes: Sequence[Box], geometry: Geometry, lit_area: LitArea | None = None
) -> Patches:
    """Cut equal-sized `boxes` from an RGB frame, as the network's input and its measures."""
    shape = geometry.input_shape(boxes[0].width, boxes[0].height)
    stain = np.empty((len(boxes), *shape), np.uint8)
    half_height, half_width, _ = _HALF_SIZE.input_shape(boxes[0].width, boxes[0].height)
    quarter_size = half_width // 2, half_height // 2
    # Bilinear is as good as area averaging down to half size, and far quicker at odd ratios.
    resampling = cv2.INTER_LINEAR if geometry.scale >= 0.5 else cv2.INTER_AREA
    measures = []
    for box, patch in zip(boxes, stain, strict=True):
        crop = frame[box.y : box.y + box.height, box.x : box.x + box.width]
        cv2.resize(crop, shape[1::-1], dst=patch, interpolation=resampling)
        quarter = cv2.resize(patch, quarter_size, interpolation=cv2.INTER_AREA)
        lamp = _lamp(quarter)
        lit = lit_area is None or lit_area.share(box) >= _MIN_LIT_SHARE
        if lit_area is not None:
            lit_area.paint_outside(box, patch, lamp)
            lit_area.paint_outside(box, quarter, lamp)
        measures.append((*(_detail(quarter, lamp[1]) if lit else (0, 0, 0)), lamp, lit))
        _to_stain(patch, lamp)
        if geometry.equalised_grey:
            grey = cv2.equalizeHist(cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY))
            cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB, dst=patch)
    return Patches(stain, np.array(measures, MEASURES))


def _lamp(quarter: cv2.typing.MatLike) -> tuple[float, ...]:
    """The mean colour of the clearest glass. In a packed patch, that is the gaps between cells."""
    # Both Gram stains absorb green most, so green tells glass from cells.
    green = cv2.extractChannel(quarter, 1)
    column_tops = np.sort(green.max(axis=0))
    clear = green >= int(0.95 * column_tops[len(column_tops) * 3 // 4])
    return tuple(max(level, 1.0) for level in cv2.mean(quarter, clear.view(np.uint8))[:3])


def _detail(quarter: cv2.typing.MatLike, green_lamp: float) -> tuple[float, float, float]:
    """Coverage, contrast and focus. All are local, so uneven lighting doesn't count as detail."""
    green = cv2.extractChannel(quarter, 1)
    levels_per_stain = green_lamp / (255 - GLASS)
    darkening = cv2.subtract(cv2.dilate(green, _AROUND_A_CELL), green)
    deepest = int(darkening.max())
    steepest = int(cv2.morphologyEx(green, cv2.MORPH_GRADIENT, _ONE_STEP).max())
    covered = np.count_nonzero(darkening > int(_CELL_CONTRAST * levels_per_stain))
    return covered / green.size, deepest / levels_per_stain, steepest / max(deepest, 1)


def _to_stain(patch: Pixels, lamp: tuple[float, ...]) -> None:
    red, green, blue = ((GLASS - 255) / level for level in lamp)
    affine = np.array([[red, 0, 0, 255], [0, green, 0, 255], [0, 0, blue, 255]], np.float32)
    cv2.transform(patch, affine, dst=patch)
