"""OpenCV's V4L2 backend (cap_v4l.cpp) with a UVC camera behind it."""

import os
import time
from pathlib import Path

import cv2

_SIZES = {"MJPG": [(320, 240), (640, 480), (1600, 1200)], "YUYV": [(640, 480)]}
_AUTOMATIC_EXPOSURE, _MANUAL_EXPOSURE = 3, 1
_POWER_ON = {
    cv2.CAP_PROP_AUTO_EXPOSURE: _AUTOMATIC_EXPOSURE,
    cv2.CAP_PROP_EXPOSURE: 156,
    cv2.CAP_PROP_GAIN: 0,
    cv2.CAP_PROP_AUTO_WB: 1,
    cv2.CAP_PROP_WB_TEMPERATURE: 4600,
    cv2.CAP_PROP_FPS: 30,
    cv2.CAP_PROP_BUFFERSIZE: 4,
}


class Uvc:
    """Stands in for `cv2.VideoCapture()`. The camera forgets every setting when it is opened."""

    def __init__(self, node, draw):
        self.node, self.draw, self.stalled, self.lacking = node, draw, False, set()
        self._open = False

    def open(self, path, backend):
        assert backend == cv2.CAP_V4L2 and not self._open
        self._open = Path(path).resolve() == self.node and self.node.exists()
        self._opened_as = self.node
        self._format, self._size, self._asked = "YUYV", (640, 480), {}
        self.controls = {k: v for k, v in _POWER_ON.items() if k not in self.lacking}
        return self._open

    def set(self, control, value):
        if control == cv2.CAP_PROP_FOURCC:
            code = int(value).to_bytes(4, "little").decode()
            self._format = code if code in _SIZES else self._format
        elif control in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT):
            self._asked[control] = value
            if len(self._asked) == 2:
                width = self._asked[cv2.CAP_PROP_FRAME_WIDTH]
                self._size = min(_SIZES[self._format], key=lambda size: abs(size[0] - width))
        elif control in self.controls and not self._is_automatic(control):
            self.controls[control] = min(value, 100) if control == cv2.CAP_PROP_GAIN else value
        else:
            return False
        return True

    def get(self, control):
        stream = {
            cv2.CAP_PROP_FOURCC: int.from_bytes(self._format.encode(), "little"),
            cv2.CAP_PROP_FRAME_WIDTH: self._size[0],
            cv2.CAP_PROP_FRAME_HEIGHT: self._size[1],
        }
        return float((self.controls | stream).get(control, -1))

    def read(self):
        if self.stalled:
            time.sleep(int(os.environ.get("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "10")))
            return False, None
        if not (self._open and self._opened_as.exists()):
            return False, None
        time.sleep(0.03)
        return True, self.draw(*self._size)[..., ::-1].copy()

    def release(self):
        self._open = False

    def _is_automatic(self, control):
        if control == cv2.CAP_PROP_EXPOSURE:
            return self.controls[cv2.CAP_PROP_AUTO_EXPOSURE] != _MANUAL_EXPOSURE
        return control == cv2.CAP_PROP_WB_TEMPERATURE and self.controls[cv2.CAP_PROP_AUTO_WB]
