"""Raspberry Pi cameras, through Picamera2."""

import concurrent.futures
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gramscope.cameras.camera import READ_TIMEOUT_S, CameraError, CameraSettings, ReadBack
from gramscope.images.decoding import Pixels

_SETTLING_FRAMES = 20
_LIT_LEVEL = 40


class PiCamera:
    """Exposure and white balance not stated are metered once the lamp is on, then held."""

    recording_fps: float | None = None

    def __init__(self, number: int, settings: CameraSettings) -> None:
        self._number, self._settings = number, settings
        self._camera: Any = None
        self._held: dict[str, Any] = {}
        if settings.exposure_ms:
            self._held["ExposureTime"] = round(1000 * settings.exposure_ms)
        if settings.gain:
            self._held["AnalogueGain"] = settings.gain
        if settings.red_gain:
            self._held["ColourGains"] = (settings.red_gain, settings.blue_gain)

    def open(self) -> ReadBack:
        try:
            from picamera2 import Picamera2
        except ImportError as error:
            raise CameraError(
                "Picamera2 is missing; run `sudo apt install python3-picamera2`, and create "
                "Gramscope's environment with --system-site-packages"
            ) from error
        with self._explained():
            self._camera = camera = Picamera2(self._number)
            size = self._settings.size or camera.sensor_resolution
            rate = {"FrameRate": self._settings.sensor_fps}
            # Picamera2 names formats by word order, so BGR888 is red first in memory.
            main = {"format": "BGR888", "size": size}
            camera.configure(
                camera.create_video_configuration(main, buffer_count=3, controls=rate | self._held)
            )
            camera.start()
            metered = self._settled_metadata()
            if "ColourGains" not in metered:
                raise CameraError("it is monochrome; a Gram stain needs a colour camera")
            # Held now, an exposure metered in the dark would burn out every later frame.
            if "ExposureTime" not in self._held and self.read().mean() < _LIT_LEVEL:
                raise CameraError("it sees no light to meter; switch on the microscope's lamp")
            names = ("ExposureTime", "AnalogueGain", "ColourGains")
            self._held = {name: metered[name] for name in names} | self._held
            camera.set_controls({"AeEnable": False, "AwbEnable": False} | self._held)
            actual = self._settled_metadata()
        width, height = camera.camera_configuration()["main"]["size"]
        return {
            "width": width,
            "height": height,
            "fps": round(1e6 / actual["FrameDuration"], 1),
            "exposure_ms": actual["ExposureTime"] / 1000,
            "gain": actual["AnalogueGain"],
            "red_gain": actual["ColourGains"][0],
            "blue_gain": actual["ColourGains"][1],
        }

    def read(self) -> Pixels:
        with self._explained():
            return np.ascontiguousarray(self._camera.capture_array("main", wait=READ_TIMEOUT_S))

    def close(self) -> None:
        camera, self._camera = self._camera, None
        if camera is not None:
            with self._explained():
                # After a timeout, closing would wait for the capture that never came.
                camera.cancel_all_and_flush()
                camera.close()

    def _settled_metadata(self) -> Any:
        frames = range(_SETTLING_FRAMES)
        return [self._camera.capture_metadata(wait=READ_TIMEOUT_S) for _ in frames][-1]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except concurrent.futures.TimeoutError as error:
            raise CameraError("it has stopped sending frames; check its ribbon cable") from error
        except (RuntimeError, IndexError) as error:
            raise CameraError(
                f"it can't be used ({error}); check `rpicam-hello --list-cameras`"
            ) from error
