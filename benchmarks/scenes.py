"""Real frames, altered in the ways that a reading must survive or decline."""

import itertools

import cv2
import numpy as np

BLUR_SIGMAS_PX = (2, 3, 4, 6, 8, 12)
_SPARSE_COVERAGE = 0.2


def with_gains(frame, random):
    return cv2.transform(frame, np.diag(random.uniform(0.7, 1.1, 3)))


def as_jpeg(frame, quality=60):
    bgr = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
    encoded = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)


def turned(frame, random):
    """One of the seven other flips and quarter turns."""
    mirrored, turns = divmod(int(random.integers(1, 8)), 4)
    return np.ascontiguousarray(np.rot90(frame[:, ::-1] if mirrored else frame, turns))


def blurred(frame, sigma_px):
    return cv2.GaussianBlur(frame, (0, 0), sigma_px)


def magnified(frame, zoom):
    if zoom < 1:
        return cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    height, width = (round(side / zoom) for side in frame.shape[:2])
    return cv2.resize(frame[:height, :width], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)


def side_by_side(greater, lesser, random):
    """`lesser` takes a quarter of the field: a strip along one edge, or a corner."""
    height, width = np.minimum(greater.shape[:2], lesser.shape[:2])
    field = greater[:height, :width].copy()
    down, across = [(height, width // 4), (height // 4, width), (height // 2, width // 2)][
        random.integers(3)
    ]
    top, left = random.integers(2) * (height - down), random.integers(2) * (width - across)
    area = np.s_[top : top + down, left : left + across]
    field[area] = lesser[area]
    return field


def is_sparse(result):
    return result.coverage < _SPARSE_COVERAGE


def species_pairs(images, random):
    """A random frame of each species with one of each other species."""
    by_species = {}
    for image in images:
        by_species.setdefault(image.parent.name, []).append(image)
    for first, second in itertools.permutations(by_species.values(), 2):
        yield first[random.integers(len(first))], second[random.integers(len(second))]
