"""Picamera2 0.3.38 with a High Quality Camera."""

import concurrent.futures
import time
from types import ModuleType

import numpy as np

_CONTROLS = {"AeEnable", "AwbEnable", "AnalogueGain", "ColourGains", "ExposureTime", "FrameRate"}
# Formats are named by word order, which is the reverse of the order in memory.
_CHANNELS = {"BGR888": [0, 1, 2], "RGB888": [2, 1, 0], "XBGR8888": [0, 1, 2, 0]}
_CONTROL_DELAY_FRAMES = 4


class Picamera2Module(ModuleType):
    TimeoutError = concurrent.futures.TimeoutError

    def __init__(self, draw):
        super().__init__("picamera2")
        self.draw, self.plugged, self.stalled, self.owner = draw, True, False, None
        self.lamp, self.metered = 1, {"ExposureTime": 9000, "AnalogueGain": 1.5}
        self.metered["ColourGains"] = (3.1, 1.6)

    def Picamera2(self, camera_num=0):
        if camera_num or not self.plugged:
            raise RuntimeError(f"No camera number {camera_num} found")
        if self.owner:
            raise RuntimeError("Camera __init__ sequence did not complete.")
        self.owner = _Camera(self)
        return self.owner


class _Camera:
    sensor_resolution = (4056, 3040)

    def __init__(self, module):
        self._module, self._config, self._started, self._jobs = module, None, False, 0
        self.controls, self._pending, self._frame = {}, [], 0

    def create_video_configuration(self, main=None, *, buffer_count=6, controls=None):
        main = {"format": "XBGR8888", "size": (1280, 720), **(main or {})}
        main["size"] = tuple(side - side % 2 for side in main["size"])
        return {"main": main, "controls": {"FrameRate": 30, **(controls or {})}}

    def configure(self, config):
        assert not self._started and config["controls"].keys() <= _CONTROLS
        self._config, self.controls = config, dict(config["controls"])

    def camera_configuration(self):
        return self._config

    def start(self):
        self._started = True

    def set_controls(self, controls):
        if unknown := controls.keys() - _CONTROLS:
            raise RuntimeError(f"Control {unknown} is not advertised by libcamera")
        self._pending.append((self._frame + _CONTROL_DELAY_FRAMES, controls))

    def capture_metadata(self, wait=None):
        self._next_frame(wait)
        duration = round(1e6 / self.controls["FrameRate"])
        metadata = {k: self.controls.get(k, v) for k, v in self._module.metered.items()}
        exposure = min(metadata["ExposureTime"], duration)
        return metadata | {"ExposureTime": exposure, "FrameDuration": duration}

    def capture_array(self, name="main", wait=None):
        self._next_frame(wait)
        time.sleep(0.03)
        stream = self._config[name]
        rgb = (self._module.draw(*stream["size"]) * self._module.lamp).astype(np.uint8)
        return rgb[..., _CHANNELS[stream["format"]]]

    def cancel_all_and_flush(self):
        self._jobs = 0

    def close(self):
        assert not self._jobs, "close would wait for ever behind the unfinished capture"
        self._module.owner = None

    def _next_frame(self, wait):
        assert self._started
        assert wait and wait is not True, "this would wait for ever on a stalled camera"
        if self._module.stalled or not self._module.plugged:
            self._jobs += 1
            time.sleep(wait)
            raise concurrent.futures.TimeoutError
        self._frame += 1
        while self._pending and self._pending[0][0] <= self._frame:
            self.controls |= self._pending.pop(0)[1]
