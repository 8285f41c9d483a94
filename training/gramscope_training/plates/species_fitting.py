"""Fits the discriminant by which `plates` names a colony."""

from collections.abc import Sequence

import numpy as np

from gramscope.plates.species import Species
from gramscope.plates.traits import LEAST_SPREADS, measure_traits
from gramscope_training.plates.dataset import Plate

_SHRINKAGE = 0.1
_WITHIN_PLATE_PART = 0.2
_QUARTILES_APART = 1.35
"""In standard deviations."""


def fit_species(plates: Sequence[Plate], labels: Sequence[str]) -> Species:
    """The colonies of a species on one plate share its age, agar and lamp, so they count once."""
    cultures = []
    for plate in plates:
        traits, named = measure_traits(plate.dish, plate.circles), np.array(plate.marked.labels)
        cultures += [(k, traits[named == x]) for k, x in enumerate(labels) if (named == x).any()]
    least = np.array(LEAST_SPREADS)
    if not cultures:
        return Species(np.zeros((0, len(least))), np.eye(len(least)), least, np.zeros(0))
    classes = np.array([index for index, _ in cultures])
    lower, typical, upper = np.stack([np.percentile(t, (25, 50, 75), 0) for _, t in cultures], 1)
    variances = (((upper - lower) / _QUARTILES_APART) ** 2).mean(0) + least**2
    centres = np.array([typical[classes == index].mean(0) for index in range(len(labels))])
    residuals = typical - centres[classes]
    # One imagined plate that differs as colonies do keeps a set of very few plates modest.
    scatter = (residuals.T @ residuals + np.diag(variances)) / (len(cultures) - len(labels) + 1)
    scatter += np.diag(_SHRINKAGE * np.diag(scatter) + _WITHIN_PLATE_PART * variances)
    whitening = np.linalg.cholesky(np.linalg.inv(scatter))
    return Species(centres, whitening, np.sqrt(variances), np.log(np.bincount(classes)))
