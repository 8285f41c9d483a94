"""The rules that name a field's organisms, or decline to, from its patches' outputs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gramscope.reading.familiarity import Familiarity, Floats
from gramscope.reading.morphotypes import Morphotype, is_background, shared_by
from gramscope.reading.result import Candidate, Organism, Outcome
from gramscope.reading.thresholds import Thresholds

_FULL_WEIGHT_COVERAGE = 0.02
"""A patch with fewer cells than this counts for less."""
_MIN_EVIDENCE = 0.15
"""In full patches. A speck or two is never named."""
_LONE_PATCH_CONFIDENCE = 0.9
_MANY_PATCH_CONFIDENCE = 0.75
_PRESENT_LOGIT = 1.0
"""A network that scores each class on its own must reach this for both organisms of a patch."""
_MINORITY_CONFIDENCE = 0.97
_MINORITY_SHARE = 0.12
_INTERMINGLED_SHARE = 0.3
_MAX_STRANGE_SHARE = 0.22
_CANDIDATE_PROBABILITY = 0.05

_UNFAMILIAR = "unlike the training images; check the stain and objective, or train on this organism"


class PatchCall(NamedTuple):
    outcome: Outcome
    label: str | None = None
    confidence: float | None = None


class FieldCall(NamedTuple):
    outcome: Outcome
    reason: str | None = None
    label: str | None = None
    confidence: float | None = None
    organisms: Sequence[Organism] = ()
    candidates: Sequence[Candidate] = ()
    morphotype: str | None = None


class _Evidence(NamedTuple):
    """A row per patch."""

    logits: Floats
    probabilities: Floats
    points: Floats
    coverage: Floats
    weights: Floats
    """Zero for patches with no organisms."""
    top: NDArray[np.intp]
    second: NDArray[np.intp]
    paired: NDArray[np.bool_]
    """Both `top` and `second` are in the patch."""
    strange: NDArray[np.bool_]


def softmax(logits: Floats, temperature: float = 1.0) -> Floats:
    odds = np.exp((logits - logits.max(axis=-1, keepdims=True)) / np.float32(temperature))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def evidence_weights(coverage: Floats) -> Floats:
    return np.minimum(coverage / np.float32(_FULL_WEIGHT_COVERAGE), np.float32(1))


class Caller:
    def __init__(
        self,
        labels: Sequence[str],
        morphotypes: Mapping[str, Morphotype],
        thresholds: Thresholds,
        familiarity: Familiarity,
    ) -> None:
        self.labels = labels
        self.thresholds = thresholds
        self.familiarity = familiarity
        self._morphotypes = [morphotypes.get(label) for label in labels]
        self._background = np.array([is_background(label) for label in labels])

    def call(
        self, logits: Floats, embedding: Floats, coverage: Floats
    ) -> tuple[FieldCall, list[PatchCall]]:
        """Call a field and its patches. `coverage` is zero for blank patches."""
        limits = self.thresholds
        probabilities = softmax(logits, limits.temperature)
        second, top = np.argsort(logits, axis=1)[:, -2:].T
        rows = np.arange(len(logits))
        points = self.familiarity.whiten(embedding)
        on_background = self._background[top]
        limit = np.where(
            on_background, limits.max_background_strangeness, limits.max_patch_strangeness
        )
        strange = ~(self.familiarity.of_patches(points, top) <= limit)
        confidence = probabilities[rows, top]
        doubtful = confidence < np.where(on_background, _MANY_PATCH_CONFIDENCE, _LONE_PATCH_CONFIDENCE)
        blank = (coverage == 0) | (on_background & ~strange & ~doubtful)
        paired = (logits[rows, second] > _PRESENT_LOGIT) & ~on_background & ~self._background[second]
        paired &= limits.max_mixture_strangeness is not None
        weights = evidence_weights(coverage) * ~blank
        field = self._call_field(
            _Evidence(logits, probabilities, points, coverage, weights, top, second, paired, strange)
        )
        named = {organism.label for organism in field.organisms}
        patches = []
        for row in range(len(logits)):
            label = self.labels[top[row]]
            if blank[row]:
                patches.append(PatchCall("blank"))
            elif paired[row] and {label, self.labels[second[row]]} <= named:
                patches.append(PatchCall("mixed"))
            elif strange[row] or field.outcome == "unfamiliar":
                patches.append(PatchCall("unfamiliar"))
            elif doubtful[row] or label not in named:
                patches.append(PatchCall("uncertain"))
            else:
                patches.append(PatchCall("identified", label, round(float(confidence[row]), 4)))
        return field, patches

    def _call_field(self, seen: _Evidence) -> FieldCall:
        total = float(seen.weights.sum())
        if total == 0:
            return FieldCall("blank")
        if total < _MIN_EVIDENCE:
            return FieldCall("uncertain", "too few cells to name; move to a denser field")
        if mixture := self._mixture(seen, total):
            return mixture
        overall = seen.weights @ seen.probabilities / total
        best = int(overall.argmax())
        if self._background[best]:
            if seen.weights @ seen.strange > _MAX_STRANGE_SHARE * total:
                return FieldCall("unfamiliar", _UNFAMILIAR)
            return self._uncertain(overall)
        members = seen.weights * ((seen.top == best) & ~seen.strange)
        if seen.weights @ seen.strange > _MAX_STRANGE_SHARE * total or (
            members.any() and not self._is_familiar(seen, members, (best,))
        ):
            return FieldCall("unfamiliar", _UNFAMILIAR)
        # Agreement between many patches is evidence in itself; a lone patch must be surer.
        needed = _MANY_PATCH_CONFIDENCE + (_LONE_PATCH_CONFIDENCE - _MANY_PATCH_CONFIDENCE) / max(total, 1)
        if not overall[best] >= needed or not members.any():
            return self._uncertain(overall)
        organism = self._organism(best, 1.0, float(overall[best]))
        return FieldCall(
            "identified",
            label=organism.label,
            confidence=organism.confidence,
            organisms=[organism],
            morphotype=organism.morphotype,
        )

    def _mixture(self, seen: _Evidence, total: float) -> FieldCall | None:
        """Two or more organisms, each in patches of its own or sharing them."""
        occupied = seen.weights > 0
        if len(set(seen.top[occupied].tolist())) == 1 and not seen.paired.any():
            return None
        confidences = self._apart(seen, total)
        explained = np.isin(seen.top, list(confidences)) & (~seen.strange | seen.paired)
        pairs = np.sort([seen.top, seen.second], axis=0).T
        for pair in {tuple(row) for row in pairs[seen.paired & occupied].tolist()}:
            sharing = seen.paired & (pairs == pair).all(axis=1)
            members = seen.weights * sharing
            if members.sum() >= _INTERMINGLED_SHARE * total and self._is_familiar(seen, members, pair):
                explained |= sharing | np.isin(seen.top, pair)
                for index in pair:
                    presence = 1 / (1 + np.exp(-seen.logits[sharing, index].mean()))
                    confidences.setdefault(index, float(presence))
        if len(confidences) < 2 or seen.weights @ explained < total / 2:
            return None
        found = list(confidences)
        areas = (seen.coverage * (occupied & explained)) @ softmax(seen.logits[:, found])
        organisms = [
            self._organism(index, float(area / areas.sum()), confidences[index])
            for area, index in sorted(zip(areas, found, strict=True), reverse=True)
        ]
        return FieldCall(
            "mixed", organisms=organisms, morphotype=shared_by(self._morphotypes[i] for i in found)
        )

    def _apart(self, seen: _Evidence, total: float) -> dict[int, float]:
        """The confidence in each class that has enough patches to itself."""
        confidence = seen.probabilities.max(axis=1)
        sure = (confidence >= _MINORITY_CONFIDENCE) & ~seen.strange & ~seen.paired
        confidences = {}
        for index in set(seen.top[sure].tolist()):
            members = seen.weights * (sure & (seen.top == index))
            if (
                members.sum() >= max(_MINORITY_SHARE * total, 1)
                and not self._background[index]
                and self._is_familiar(seen, members, (index,))
            ):
                confidences[index] = float(members @ confidence / members.sum())
        return confidences

    def _is_familiar(self, seen: _Evidence, members: Floats, classes: tuple[int, ...]) -> bool:
        limits = self.thresholds
        limit = limits.max_strangeness if len(classes) == 1 else limits.max_mixture_strangeness
        return self.familiarity.of_group(seen.points, members, classes) <= (limit or 0)

    def _uncertain(self, overall: Floats) -> FieldCall:
        ranked = np.argsort(-overall)[:5].tolist()
        likely = ranked[:2] + [i for i in ranked[2:] if overall[i] >= _CANDIDATE_PROBABILITY]
        return FieldCall(
            "uncertain",
            "it could be more than one class; read more fields",
            candidates=[
                Candidate(label=self.labels[i], probability=round(float(overall[i]), 4))
                for i in likely
            ],
            morphotype=shared_by(self._morphotypes[i] for i in likely),
        )

    def _organism(self, index: int, share: float, confidence: float) -> Organism:
        return Organism(
            label=self.labels[index],
            share=round(share, 3),
            confidence=round(confidence, 4),
            morphotype=shared_by([self._morphotypes[index]]),
        )
