"""Whether a variant reads frames as well as the network that it was made from."""

from collections.abc import Sequence
from typing import NamedTuple

from gramscope.bundle.manifest import Score
from gramscope.reading.morphotypes import is_background
from gramscope.reading.result import Result
from gramscope_export.probes import Probe

MAX_LOSS_POINTS = 0.5


class Showing(NamedTuple):
    """How one variant did on the validation frames."""

    score: Score
    readings: Sequence[tuple[Probe, Result]]


def find_fault(showing: Showing, trained: Score, fp32: Showing | None) -> str | None:
    """Why the variant must be left out, if it must."""
    score = showing.score
    for unit, right, before, total in (
        ("patches", score.patches_right, trained.patches_right, score.patches),
        ("frames", score.frames_right, trained.frames_right, score.frames),
    ):
        if (loss := 100 * (before - right) / total) > MAX_LOSS_POINTS:
            return (
                f"it loses {loss:.1f} points of validation accuracy, over the limit of "
                f"{MAX_LOSS_POINTS} ({right}/{total} {unit} right, against {before})"
            )
    pairs = zip(showing.readings, fp32.readings, strict=True) if fp32 else ()
    for (probe, result), (_, reference) in pairs:
        spoils = is_right(probe, reference) and not is_right(probe, result)
        if spoils or (_names_wrongly(probe, result) and not _names_wrongly(probe, reference)):
            subject = "a spoilt copy of " * (probe.kind == "unnameable") + result.source
            return (
                f"it reads {subject} as {result.label or result.outcome}, "
                f"where FP32 gives {reference.label or reference.outcome}"
            )
    return None


def is_right(probe: Probe, result: Result) -> bool:
    label = probe.frames[0].label
    if probe.kind == "unnameable":
        return not result.organisms
    return result.outcome == "blank" if is_background(label) else result.label == label


def _names_wrongly(probe: Probe, result: Result) -> bool:
    return any(organism.label != probe.frames[0].label for organism in result.organisms)
