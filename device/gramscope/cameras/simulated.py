"""The simulated microscope as a camera."""

import secrets
import time
from collections.abc import Iterable

from gramscope.cameras.camera import CameraSettings, ReadBack
from gramscope.images.decoding import Pixels
from gramscope.simulator.microscope import Slide, film


class SimulatedCamera:
    recording_fps: float | None = None

    def __init__(self, slides: Iterable[Slide], settings: CameraSettings) -> None:
        width, height = settings.size or (2048, 1536)
        self._fps = fps = settings.fps or 15
        self._read_back: ReadBack = {"width": width, "height": height, "fps": fps}
        self._frames = film(slides, seed=secrets.randbits(32), width=width, height=height, fps=fps)
        self._due_at = 0.0

    def open(self) -> ReadBack:
        return self._read_back

    def read(self) -> Pixels:
        frame = next(self._frames)
        time.sleep(max(self._due_at - time.monotonic(), 0))
        self._due_at = max(self._due_at + 1 / self._fps, time.monotonic())
        return frame

    def close(self) -> None:
        pass
