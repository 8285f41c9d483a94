"""Fields from a camera."""

import time
from collections.abc import Collection
from typing import Any

from gramscope.cameras.camera import READ_TIMEOUT_S, CameraError
from gramscope.cameras.feed import Feed
from gramscope.cameras.sources import LiveSource
from gramscope.daemon.recorder import BENCH, Recorder
from gramscope.daemon.worker import Worker
from gramscope.errors import ImageError
from gramscope.images.decoding import Pixels
from gramscope.journal import Journal
from gramscope.link.messages import Trigger
from gramscope.model import Model
from gramscope.reading.result import Result
from gramscope.slides.detection import FieldDetector
from gramscope.slides.views import Fingerprint

_WAIT_S = 0.1
_HUNG_DRIVER_S = 60
_LAST_FIELD = "last_field_fingerprint_v1"


class LiveIntake:
    def __init__(
        self,
        source: LiveSource,
        model: Model,
        recorder: Recorder,
        journal: Journal,
        um_per_pixel: float | None,
    ) -> None:
        self._model, self._recorder, self._journal = model, recorder, journal
        self._um_per_pixel = um_per_pixel
        # The view that stood through a restart is not a new field.
        last = journal.database.fact(_LAST_FIELD)
        self._detector = FieldDetector(Fingerprint.from_bytes(last) if last else None)
        self._feed = Feed(source)
        self._worker = Worker("camera", self._feed.run, self._feed.stop)

    def step(self) -> None:
        self._worker.raise_if_failed()
        frame = self._feed.take(_WAIT_S)
        if frame is None or not self._detector.is_new_field(*frame):
            return
        field = self._classify(frame.pixels)
        if field.outcome in ("blurred", "poor_exposure"):
            self._detector.view = field.outcome
        elif field.outcome == "blank" and not field.sharp:
            self._detector.view = "empty"
        else:
            self._record(field, frame.pixels, "stage")

    def capture(self) -> Result:
        self._feed.take(0)  # That one may be from before the request.
        frame = self._feed.take(READ_TIMEOUT_S)
        if frame is None:
            raise CameraError("; ".join(self.problems()) or "the camera gives no frames")
        self._detector.is_new_field(*frame)
        field = self._classify(frame.pixels)
        self._record(field, frame.pixels, "request")
        return field

    def finish_bench_slide(self) -> None:
        if BENCH in self._recorder.open:
            self._detector.change_slide()

    def busy_places(self) -> Collection[str]:
        return ()

    def is_responsive(self) -> bool:
        recent = time.monotonic() - self._feed.active_at < _HUNG_DRIVER_S
        return recent or self._feed.state == "ended"

    def status(self) -> dict[str, Any]:
        feed = self._feed
        return {
            "source": feed.name,
            "source_state": feed.state,
            "camera": feed.read_back,
            "frames": feed.frames,
            "frame_at": feed.frame_at,
            "frames_dropped": feed.dropped,
            "view": self._detector.view if feed.state == "ok" else None,
            "focus": self._detector.focus,
        }

    def problems(self) -> list[str]:
        return self._feed.problems()

    def close(self) -> None:
        self._worker.close()

    def _classify(self, pixels: Pixels) -> Result:
        source = self._feed.name
        try:
            return self._model.classify(pixels, source=source, um_per_pixel=self._um_per_pixel)
        except ImageError as error:
            return Result.failed(source, str(error))

    def _record(self, field: Result, pixels: Pixels, trigger: Trigger) -> None:
        def save_fingerprint(_: str) -> None:
            assert self._detector.current
            self._journal.database.set_fact(_LAST_FIELD, self._detector.current.to_bytes())

        self._recorder.record(field, pixels, trigger=trigger, alongside=save_fingerprint)
        # A rejected capture leaves the view to be recorded once it is in focus.
        if field.outcome not in ("blurred", "poor_exposure"):
            self._detector.remember()
