"""Fits a variant's thresholds to what it saw of the training and validation frames."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from gramscope.reading.evidence import evidence_weights
from gramscope.reading.familiarity import Floats
from gramscope.reading.mixtures import standings
from gramscope.reading.morphotypes import is_background
from gramscope.reading.quality import MIN_COVERAGE, QualityLimits, judge
from gramscope.reading.thresholds import Thresholds
from gramscope_export.probes import Sighting
from gramscope_training.evaluation.metrics import Predictions

_MIN_FOCUS_FLOOR = 0.28
_ECHOES_COVERED = 0.98
_SOFTMAX_ECHO = -1.0


def fit_quality(sightings: Sequence[Sighting]) -> QualityLimits:
    """The default limits, relaxed as far as the lab's own images of organisms need."""
    usual = QualityLimits()
    qualities = [
        judge(view.measures, usual)
        for probe, view in sightings
        if probe.kind == "plain" and not is_background(probe.frames[0].label)
    ]
    focus, lamp_level = np.percentile([(q.focus, q.lamp_level) for q in qualities], 5, axis=0)
    return QualityLimits(
        min_focus=round(float(np.clip(0.8 * focus, _MIN_FOCUS_FLOOR, usual.min_focus)), 3),
        min_lamp_level=round(min(usual.min_lamp_level, lamp_level / 2), 1),
        clipping_allowed=np.mean([quality.clipped for quality in qualities]).item() > 0.02,
    )


def fit_echoes(sightings: Sequence[Sighting], labels: Sequence[str]) -> Floats:
    """`Familiarity.echoes`. A network that must pick one class has none to measure."""
    echoes = np.full((len(labels), len(labels)), _SOFTMAX_ECHO, np.float32)
    if not any(probe.kind == "mixed" for probe, _ in sightings):
        return echoes
    heard = defaultdict(list)
    for probe, view in sightings:
        coverage = view.measures["coverage"]
        weights = evidence_weights(coverage) * (coverage >= MIN_COVERAGE)
        if probe.kind in ("plain", "altered") and weights.any():
            heard[probe.frames[0].label].append(standings(view.logits, weights).diagonal())
    for label, rows in heard.items():
        echoes[labels.index(label)] = np.quantile(rows, _ECHOES_COVERED, axis=0)
    return echoes


def loosened(thresholds: Thresholds, factor: float) -> Thresholds:
    """Readier to give a name, for a `factor` above 1."""
    scaled = {name: value and value * factor for name, value in thresholds}
    return Thresholds.model_validate({**scaled, "temperature": thresholds.temperature / factor})


def validation_predictions(sightings: Sequence[Sighting], labels: Sequence[str]) -> Predictions:
    rows = []
    for number, (probe, view) in enumerate(sightings):
        frame = probe.frames[0]
        if probe.kind == "plain" and frame.side == "val":
            rows.append(Predictions.of_frame(view, frame.kept, labels.index(frame.label), number))
    return Predictions.joined(rows)


def fit_temperature(seen: Predictions) -> float:
    """Platt's smoothed targets keep a validation set with no errors from claiming certainty."""
    count, classes = seen.logits.shape
    doubt = 1 / (count + 2)
    targets = np.full((count, classes), doubt / (classes - 1))
    targets[np.arange(count), seen.targets] = 1 - doubt

    def loss(log_temperature: float) -> float:
        return float(-(targets * log_softmax(seen.logits / np.exp(log_temperature), axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-6, 4), method="bounded").x))
