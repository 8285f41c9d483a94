"""Picks from a live stream the one frame that stands for each new field."""

from collections import deque

from gramscope.images.decoding import Pixels
from gramscope.reading.quality import assess
from gramscope.slides.report import View
from gramscope.slides.views import Fingerprint

SETTLE_S = 0.2
_ASSESS_EVERY_S = 0.09
_STILL_IMPROVING = 1.05
_REMEMBERED_FIELDS = 100


class FieldDetector:
    """Give every frame to `is_new_field`, and call `remember` once one has been recorded."""

    def __init__(self, last_recorded: Fingerprint | None = None) -> None:
        self._recorded = deque([last_recorded] if last_recorded else [], _REMEMBERED_FIELDS)
        self._resting: Fingerprint | None = None
        """The first frame since the stage last moved."""
        self._resting_since_s = 0.0
        self._assessed_at_s: float | None = None
        self._is_repeat: bool | None = None
        self._was_sharp = False
        self.current: Fingerprint | None = None
        self.view: View = "moving"
        self.focus = 0.0

    def is_new_field(self, frame: Pixels, time_s: float) -> bool:
        """True once the stage rests on a view not yet recorded, and the focus is at its best."""
        self.current = seen = Fingerprint.of(frame)
        if self._resting is None or not seen.has_not_moved_from(self._resting):
            self._resting, self._resting_since_s = seen, time_s
            self._assessed_at_s, self._is_repeat, self._was_sharp = None, None, False
            self.view = "moving"
            return False
        if self._assessed_at_s is not None and time_s - self._assessed_at_s < _ASSESS_EVERY_S:
            return False
        quality = assess(frame)
        usable = quality.sharp and not quality.exposure_problem
        steady = self._was_sharp and quality.focus <= _STILL_IMPROVING * self.focus
        self._assessed_at_s, self._was_sharp, self.focus = time_s, usable, quality.focus
        if not usable:
            unusable: View = "empty" if quality.empty else "blurred"
            self.view = "poor_exposure" if quality.exposure_problem else unusable
            return False
        if self._is_repeat is None:
            self._is_repeat = any(map(seen.mostly_repeats, reversed(self._recorded)))
        self.view = "recorded" if self._is_repeat else "focusing"
        return not self._is_repeat and steady and time_s - self._resting_since_s >= SETTLE_S

    def remember(self) -> None:
        """Count the latest frame as recorded."""
        if self.current is not None:
            self._recorded.append(self.current)
            self._is_repeat, self.view = True, "recorded"

    def change_slide(self) -> None:
        """Forget the old slide, except for what may still be under the objective."""
        last = list(self._recorded)[-1:]
        self._recorded = deque(last, _REMEMBERED_FIELDS)
        self.remember()
