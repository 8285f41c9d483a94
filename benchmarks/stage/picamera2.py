"""A stand-in for Picamera2 that costs one copy a frame and keeps to a known timetable.

It shows clear glass until its folder has a file `start`, with a time on the monotonic clock. From
then on the stage moves and rests, in turn, on each frame of `fields.npy` in each of its flips.
"""

import os
import threading
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

FPS = 30
MOVING_FRAMES, RESTING_FRAMES = 2, 10
FLIPS = None, 0, 1, -1
FOLDER_VARIABLE = "STAGE_FOLDER"


class Picamera2:
    def __init__(self, number):
        self._folder = Path(os.environ[FOLDER_VARIABLE])
        self._fields = np.load(self._folder / "fields.npy", mmap_mode="r")
        self.sensor_resolution = self._fields.shape[2:0:-1]
        self._shown = 0
        (self._folder / "thread").write_text(str(threading.get_native_id()))

    def __getattr__(self, name):
        return lambda *_, **__: None

    def camera_configuration(self):
        return {"main": {"size": self.sensor_resolution}}

    def capture_metadata(self, wait):
        return defaultdict(lambda: 1e6 / FPS, ColourGains=(1, 1))

    def capture_array(self, stream, wait):
        if not (self._folder / "start").exists():
            time.sleep(1 / FPS)
            return np.full(self._fields.shape[1:], 210, np.uint8)
        due_at = float((self._folder / "start").read_text()) + self._shown / FPS
        frame = self._frame(*divmod(self._shown, MOVING_FRAMES + RESTING_FRAMES))
        self._shown += 1
        time.sleep(max(due_at - time.monotonic(), 0))
        return frame

    def _frame(self, field, step):
        turn, index = divmod(field, len(self._fields))
        view, flip = self._fields[index], FLIPS[turn % len(FLIPS)]
        if step < MOVING_FRAMES:
            return np.roll(view, 200 * (MOVING_FRAMES - step), axis=0)
        return np.array(view) if flip is None else cv2.flip(view, flip)
