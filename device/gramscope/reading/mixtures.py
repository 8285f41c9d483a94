"""Finds the organisms of a field that holds several, apart or intermingled."""

import math
from typing import NamedTuple

import numpy as np

from gramscope.reading.evidence import Evidence
from gramscope.reading.familiarity import Familiarity
from gramscope.reading.thresholds import Thresholds

_MINORITY_SHARE = 0.09
"""Of the patches with organisms: two of sixteen, but not one."""
_MIN_LOG_ODDS = 2.0
"""Summed over a class's patches, so the fewer they are, the surer each must be."""
_CLEAR_LOG_ODDS = 2.5
"""What a member's best patches must average. Look-alikes that merely trade places from patch to
patch stay below it."""
_APART_LOG_ODDS = 1.0
"""This will do where no other suspect comes within the margin."""
_APART_MARGIN = 6.0


class Member(NamedTuple):
    target: int
    share: float
    confidence: float


def suspects(seen: Evidence) -> list[int]:
    """The classes that enough patches show. A minority is judged on its own patches alone."""
    # A few cells are enough where they leave no doubt.
    counted = np.maximum(seen.weights[:, None], seen.presence >= _CLEAR_LOG_ODDS)
    support = (seen.weights > 0) @ (counted * (seen.presence > 0))
    strength = seen.weights @ np.maximum(seen.presence, 0)
    enough = (support >= _MINORITY_SHARE * seen.weights.sum()) & (strength >= _MIN_LOG_ODDS)
    return [int(target) for target in np.flatnonzero(enough)]


def confirm(
    seen: Evidence, suspected: list[int], familiarity: Familiarity, limits: Thresholds
) -> list[Member]:
    """Those of `suspected` that make a familiar mixture, greatest first; or none.

    An organism that the model never saw often lights up two classes, so each must also look right.
    """
    clear = [target for target in suspected if _is_clear(seen, target, suspected)]
    if len(clear) < 2:
        return []
    found = [t for t in clear if _is_familiar(seen, t, clear, familiarity, limits)]
    shown = seen.presence[:, found] > 0
    if len(found) < 2 or seen.weights @ shown.any(axis=1) < seen.weights.sum() / 2:
        return []
    likelihood = 1 / (1 + np.exp(-np.maximum(seen.presence[:, found], -30)))
    portions = likelihood / likelihood.sum(axis=1, keepdims=True)
    areas = (seen.coverage * (seen.weights > 0) * shown.any(axis=1)) @ portions
    confidences = seen.weights @ (likelihood * shown) / (seen.weights @ shown)
    members = map(Member, found, (areas / areas.sum()).tolist(), confidences.tolist())
    return sorted(members, key=lambda member: -member.share)


def _is_clear(seen: Evidence, target: int, suspected: list[int]) -> bool:
    presence = seen.presence[seen.weights > 0]
    shown = presence[:, target] > 0
    count = max(_MINORITY_SHARE * len(presence), shown.sum() / 4)
    best = presence[np.argsort(-presence[:, target])[: math.ceil(count)]].mean(axis=0)
    rival = max(best[other] for other in suspected if other != target)
    apart = best[target] - rival >= _APART_MARGIN
    return bool(best[target] >= (_APART_LOG_ODDS if apart else _CLEAR_LOG_ODDS))


def _is_familiar(
    seen: Evidence, target: int, suspected: list[int], familiarity: Familiarity, limits: Thresholds
) -> bool:
    own = seen.weights * (seen.presence[:, target] > 0)
    if limits.max_mixture_strangeness is None:
        return (
            familiarity.of_group(seen.points, own, (target,), seen.overlap)
            <= limits.max_strangeness
        )
    log_odds = own @ seen.presence / own.sum()
    partner = max((other for other in suspected if other != target), key=lambda t: log_odds[t])
    limit = limits.max_mixture_strangeness
    return familiarity.of_group(seen.points, own, (target, partner), seen.overlap) <= limit
