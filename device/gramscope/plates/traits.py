"""What tells species apart for `plates`: a colony's size, density, colour and cross-section.

Each is a median round the colony, so print, the rim and neighbours that cover part of it count
for little. None depends on whether the colony is lighter or darker than its agar.
"""

import cv2
import numpy as np

from gramscope.plates.dish import Doubles
from gramscope.plates.flattening import FlatDish

TRAITS = ("size", "density", "yellowness", "greenness", "dome", "margin", "edge", "roughness")
LEAST_SPREADS = (0.05, 0.05, 0.02, 0.02, 0.02, 0.02, 0.02, 0.05, 0.3)

_REACHES = np.array([0.12, 0.3, 0.45, 0.6, 0.72, 0.82, 0.92, 1.02, 1.3])
_ANGLES = np.arange(15) * 2 * np.pi / 15
_DARK_LEVELS = 10
_MOST_ROWS = 2**14
"""OpenCV's remap takes fewer than 2¹⁵."""


def measure_traits(dish: FlatDish, circles: Doubles) -> Doubles:
    """A row of `TRAITS` for each circle (x, y, radius) of the flat picture."""
    samples = np.log(_sample(dish, circles) + np.float32(_DARK_LEVELS))
    rings = np.sort(samples, axis=2)[:, :, len(_ANGLES) // 2]
    densities = rings[:, :-1] - rings[:, -1:]
    body = densities[:, :5].mean(1)
    strength = np.abs(body).mean(1) + 0.005
    profile = densities.mean(2) * np.sign(body.mean(1, keepdims=True))
    profile /= np.abs(profile).max(1, keepdims=True) + 0.005
    grey = samples[:, 1:5].mean(3)
    steps = np.abs(grey - np.roll(grey, 1, axis=2)).reshape(len(circles), 4 * len(_ANGLES))
    return np.column_stack(
        [
            np.log(circles[:, 2] / dish.side_px),
            np.log(strength),
            (body[:, 0] - body[:, 2]) / strength,
            (body[:, 1] - (body[:, 0] + body[:, 2]) / 2) / strength,
            profile[:, 1:3].mean(1) - profile[:, 3:5].mean(1),
            profile[:, 4:6].mean(1) - profile[:, 2:4].mean(1),
            profile[:, 5] - profile[:, 7],
            np.log(np.median(steps, axis=1) / strength + 0.01),
            np.sign(body.mean(1)),
        ]
    )


def _sample(dish: FlatDish, circles: Doubles) -> np.typing.NDArray[np.float32]:
    """Shape (colonies, reaches, angles, 3)."""
    parts = [np.empty((0, _REACHES.size * _ANGLES.size, 3), np.float32)]
    for start in range(0, len(circles), _MOST_ROWS):
        x, y, radius = circles[start : start + _MOST_ROWS].T[..., None]
        across, down = (np.outer(_REACHES, turn(_ANGLES)).ravel() for turn in (np.cos, np.sin))
        columns, rows = (x + radius * across).astype("f4"), (y + radius * down).astype("f4")
        parts.append(cv2.remap(dish.picture, columns, rows, cv2.INTER_LINEAR).astype("f4"))
    return np.concatenate(parts).reshape(len(circles), len(_REACHES), len(_ANGLES), 3)
