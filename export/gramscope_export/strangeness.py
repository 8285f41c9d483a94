"""Fits a variant's picture of each class, and how far from it a frame may lie.

A limit must suit frames that the picture was not drawn from, so every distance here is measured
with the frame's own slide left out.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from sklearn.utils.extmath import randomized_svd

from gramscope.reading.evidence import evidence_weights
from gramscope.reading.familiarity import Familiarity, Floats, lumpiness
from gramscope.reading.morphotypes import is_background
from gramscope_export.fitting import fit_echoes
from gramscope_export.probes import Sighting
from gramscope_training.data.dataset import group_frames, kept_patches

_FOLDS = 6
_MAX_DIMENSIONS = 1024
_REDUCED_DIMENSIONS = 384
_SHRINKAGE = 0.003
_WITHIN_FRAMES = 0.3
"""A frame is judged by its mean, in which most of the scatter between its patches cancels."""
_MIXING_DIRECTIONS = 64
_PRIOR_FRAMES = 4
"""A class's scatter is drawn towards that of all classes, with the weight of this many frames."""
_ACCEPTED = 0.85
"""Of the probes, most of which are altered. A looser limit names species that were never taught."""
_MAX_TAIL = 8
_MIN_PROBES = 8
_LEAST_LIMIT = 1.35
"""Very uniform training images would otherwise make ordinary frames unfamiliar."""
_PATCHES_ACCEPTED = 0.99
_PATCH_MARGIN = 1.5
_BACKGROUND_MARGIN = 3.0
"""Debris is of endless kinds, and calling it unfamiliar would bury the warnings that matter."""
_MIXTURES_ACCEPTED = 0.9
_MIXTURE_MARGIN = 3.0
"""Mixtures come in more proportions and arrangements than export can compose."""


class Limits(NamedTuple):
    max_strangeness: float
    max_small_strangeness: float
    max_patch_strangeness: float
    max_background_strangeness: float
    max_mixture_strangeness: float | None


class Picture(NamedTuple):
    whitening: Floats
    """(features, embedding size). It goes into the graph."""
    familiarity: Familiarity


class _Group(NamedTuple):
    """The patches of one sighting."""

    embedding: Floats
    weights: Floats
    """They sum to 1."""
    classes: tuple[int, ...]
    fold: int
    validation: bool
    overlap: float
    tiled: bool
    plain: bool


def fit_strangeness(sightings: Sequence[Sighting], labels: Sequence[str]) -> tuple[Picture, Limits]:
    groups = _groups(sightings, labels)
    pure = [group for group in groups if len(group.classes) == 1]
    axes = _principal_axes(pure)
    whole = _fit_picture(groups, len(labels), axes)
    unseen = []
    for fold in {group.fold for group in groups}:
        others = [group for group in groups if group.fold != fold]
        complete = len({group.classes for group in pure if group.fold != fold}) == len(labels)
        whitening, familiarity = _fit_picture(others, len(labels), axes) if complete else whole
        unseen += [
            (group._replace(embedding=group.embedding @ whitening), familiarity)
            for group in groups
            if group.fold == fold
        ]
    scatter = _fit_scatter([pair for pair in unseen if len(pair[0].classes) == 1], len(labels))
    limits = _fit_limits([(group, replace(each, **scatter)) for group, each in unseen], labels)
    return Picture(
        whole.whitening, replace(whole.familiarity, echoes=fit_echoes(sightings, labels), **scatter)
    ), limits


def _groups(sightings: Sequence[Sighting], labels: Sequence[str]) -> list[_Group]:
    usable = [sighting for sighting in sightings if sighting.probe.kind != "unnameable"]
    slides = group_frames([probe.frames[0] for probe, _ in usable])
    groups = []
    for (probe, view), slide in zip(usable, slides.tolist(), strict=True):
        if len(kept := kept_patches(probe.frames[0].label, view.measures)):
            weights = evidence_weights(view.measures["coverage"][kept]) + np.float32(1e-3)
            classes = tuple(labels.index(frame.label) for frame in probe.frames)
            weights /= weights.sum()
            groups.append(
                _Group(
                    embedding=view.embedding[kept],
                    weights=weights,
                    classes=classes,
                    fold=slide % _FOLDS,
                    validation=probe.frames[0].side == "val",
                    overlap=view.overlap,
                    tiled=view.tiled,
                    plain=probe.kind == "plain",
                )
            )
    return groups


def _principal_axes(groups: Sequence[_Group]) -> Floats | None:
    """For a wide embedding, the fewer directions to measure in."""
    if groups[0].embedding.shape[1] <= _MAX_DIMENSIONS:
        return None
    points = np.concatenate([group.embedding for group in groups])
    spread = _floored(points.std(axis=0))
    count = min(_REDUCED_DIMENSIONS, max(len(points) // 3, 2))
    axes = randomized_svd((points - points.mean(axis=0)) / spread, count, random_state=0)[2]
    return np.asarray(axes.T / spread[:, None], np.float32)


def _fit_picture(groups: Sequence[_Group], classes: int, axes: Floats | None) -> Picture:
    pure = [group for group in groups if len(group.classes) == 1]
    whitening, familiarity = _fit_centres(pure, classes, axes)

    def offsets(chosen: Sequence[_Group]) -> Floats:
        means = np.array([group.weights @ group.embedding for group in chosen]) @ whitening
        return np.array(list(map(familiarity.offset, means, (group.classes for group in chosen))))

    if mixed := [group for group in groups if len(group.classes) == 2]:
        _, lengths, directions = np.linalg.svd(offsets(mixed), full_matrices=False)
        variances = lengths[:_MIXING_DIRECTIONS] ** 2 / len(mixed)
        forgiven = np.sqrt(variances / (variances + np.square(offsets(pure)).mean()))
        familiarity = replace(familiarity, mixing=directions[: len(forgiven)] * forgiven[:, None])
    return Picture(whitening, familiarity)


def _fit_centres(groups: Sequence[_Group], classes: int, axes: Floats | None) -> Picture:
    points = np.concatenate([group.embedding for group in groups])
    points = points if axes is None else points @ axes
    owner = np.concatenate([np.full(len(group.weights), group.classes[0]) for group in groups])
    weights = np.concatenate([group.weights / group.weights.max() for group in groups])
    centres = np.array(
        [np.average(points[owner == index], 0, weights[owner == index]) for index in range(classes)]
    )
    own_frame = np.concatenate([[g.weights @ g.embedding] * len(g.weights) for g in groups])
    own_frame = own_frame if axes is None else own_frame @ axes
    offsets = own_frame - centres[owner] + (points - own_frame) * _WITHIN_FRAMES
    offsets *= np.sqrt(weights / weights.sum())[:, None]
    spread = _floored(np.linalg.norm(offsets, axis=0))
    correlation = ((offsets / spread).T @ (offsets / spread)).astype(np.float64)
    size = len(spread)
    # With few patches for so many dimensions, most of the correlation is chance.
    shrinkage = max(_SHRINKAGE, 0.1 * (size / len(points)) ** 2)
    # Triangular, so that half of it is zeros, which take no room in a bundle.
    root = np.linalg.cholesky(correlation + shrinkage * np.eye(size))
    whitening = (solve_triangular(root, np.eye(size), lower=True).T / spread[:, None]).astype("f4")
    unset = np.ones(classes, np.float32)
    return Picture(
        whitening if axes is None else axes @ whitening,
        Familiarity(
            centres @ whitening, unset, unset, whitening[:0], np.zeros((classes, classes), "f4")
        ),
    )


def _floored(spread: Floats) -> Floats:
    """A channel that hardly ever fires would otherwise magnify its own rounding."""
    return np.asarray(np.maximum(spread, 0.05 * np.median(spread) + 1e-6), np.float32)


def _fit_scatter(unseen: Sequence[tuple[_Group, Familiarity]], classes: int) -> dict[str, Floats]:
    rows = []
    for group, familiarity in unseen:
        offsets = group.embedding - familiarity.centres[group.classes[0]]
        mean, left = group.weights @ offsets, lumpiness(group.weights, group.overlap)
        within = group.weights @ ((offsets - mean) ** 2).mean(axis=1) / max(1 - left, 1e-3)
        distance = (mean**2).mean()
        rows.append((max(distance - within * left, distance / 10, 1e-6), within))
    shared, within = np.array(rows).T
    owner = np.array([group.classes[0] for group, _ in unseen])
    typical = np.exp(_per_class(np.log(shared), owner, classes))
    # Some species vary little but for the odd frame, and they need the room for it.
    plain = np.array([group.plain for group, _ in unseen])
    excess = np.minimum(shared / typical[owner], _MAX_TAIL)[plain]
    tail = _per_class(excess, owner[plain], classes)
    return {
        "frame_scatter": typical * tail / tail.mean(),
        "patch_scatter": _per_class(within, owner, classes),
    }


def _per_class(values: NDArray[np.float64], owner: NDArray[np.intp], classes: int) -> Floats:
    totals = np.bincount(owner, values, classes) + _PRIOR_FRAMES * values.mean()
    return np.asarray(totals / (np.bincount(owner, minlength=classes) + _PRIOR_FRAMES), np.float32)


def _fit_limits(unseen: Sequence[tuple[_Group, Familiarity]], labels: Sequence[str]) -> Limits:
    of_frames = []
    of_patches: list[float] = []
    of_background: list[float] = []
    of_mixtures = []
    for group, familiarity in unseen:
        points = group.embedding
        together = familiarity.of_group(points, group.weights, group.classes, group.overlap)
        if len(group.classes) == 2:
            of_mixtures.append(together)
            continue
        each = familiarity.of_patches(points, np.full(len(points), group.classes[0])).tolist()
        if is_background(labels[group.classes[0]]):
            of_background += each
        else:
            of_frames.append((together, group.validation, group.tiled))
            of_patches += each
    distances, unlearnt, tiled = map(np.array, zip(*of_frames, strict=True))
    # The network has learnt the training frames, which may draw them closer than new ones come.
    novelty = max(float(np.median(distances[unlearnt]) / np.median(distances[~unlearnt])), 1.0)
    distances[~unlearnt] *= novelty
    patch_limit = _quantile(of_patches, _PATCHES_ACCEPTED) * novelty
    # Small images give patches of all sizes, which scatter more, so they get a limit of their own.
    large, small = (
        distances[chosen] if chosen.sum() >= _MIN_PROBES else distances
        for chosen in (tiled, ~tiled)
    )
    return Limits(
        _quantile(large.tolist(), _ACCEPTED),
        _quantile(small.tolist(), _ACCEPTED),
        _PATCH_MARGIN * patch_limit,
        _BACKGROUND_MARGIN * (_quantile(of_background, _PATCHES_ACCEPTED) if of_background else 1),
        _MIXTURE_MARGIN * _quantile(of_mixtures, _MIXTURES_ACCEPTED) if of_mixtures else None,
    )


def _quantile(values: Sequence[float], share: float) -> float:
    return max(float(np.quantile(values, share)), _LEAST_LIMIT)
