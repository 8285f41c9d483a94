"""Jetson CSI cameras and other GStreamer sources.

PyPI's OpenCV has no GStreamer, and Argus can hang, so the pipeline runs in a child process that
can be killed.
"""

import fcntl
import os
import select
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import cv2
import numpy as np

from gramscope.cameras.camera import READ_TIMEOUT_S, CameraError, CameraSettings, ReadBack
from gramscope.images.decoding import Pixels

_LAUNCHER = "gst-launch-1.0"
_DEFAULT_SIZE = (1920, 1080)
_FIRST_FRAME_S = 15
_GRACE_S = 2
_PIPE_BYTES = 1 << 20


def csi_pipeline(sensor: int, settings: CameraSettings) -> list[str]:
    """Argus with whatever is stated fixed. Without `exposure_ms` it meters the light itself."""
    width, height = settings.size or _DEFAULT_SIZE
    source = ["nvarguscamerasrc", f"sensor-id={sensor}"]
    if settings.exposure_ms:
        exposure_ns, gain = round(settings.exposure_ms * 1e6), settings.gain or 1
        source += [f"exposuretimerange={exposure_ns} {exposure_ns}", "aelock=true"]
        source += [f"gainrange={gain:g} {gain:g}", "ispdigitalgainrange=1 1"]
    elif settings.gain:
        source.append(f"gainrange={settings.gain:g} {settings.gain:g}")
    # Automatic white balance would turn a field full of pink rods grey.
    source += [f"wbmode={_argus_preset(settings.white_balance_k or 5500)}", "awblock=true"]
    mode = f"format=NV12,width={width},height={height},framerate={round(settings.sensor_fps)}/1"
    return [*source, "!", f"video/x-raw(memory:NVMM),{mode}", "!", "nvvidconv"]


def _argus_preset(kelvin: int) -> int:
    incandescent, fluorescent, daylight, cloudy = 2, 3, 5, 6
    presets = {2800: incandescent, 4000: fluorescent, 5500: daylight, 6500: cloudy}
    return presets[min(presets, key=lambda preset_k: abs(preset_k - kelvin))]


class GStreamerCamera:
    recording_fps: float | None = None

    def __init__(self, pipeline: Sequence[str], settings: CameraSettings, remedy: str) -> None:
        """`pipeline` is the launcher's arguments up to and including a colour converter."""
        self._pipeline, self._remedy = pipeline, remedy
        self._width, self._height = settings.size or _DEFAULT_SIZE
        self._resources = ExitStack()
        self._patience_s = _FIRST_FRAME_S
        # With four bytes a pixel, GStreamer never pads a row.
        self._bgrx = np.empty((self._height, self._width, 4), np.uint8)

    def open(self) -> ReadBack:
        if not shutil.which(_LAUNCHER):
            raise CameraError(
                f"{_LAUNCHER} is missing; run: "
                "sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-base"
            )
        self._complaints = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        # The pipe closes before the child is ended, or a child blocked on it could not tidy up.
        ending = self._resources.enter_context(ExitStack())
        self._frames, child_end = os.pipe()
        self._resources.callback(os.close, self._frames)
        with suppress(PermissionError):
            fcntl.fcntl(self._frames, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        # Argus prints to standard output, so frames need a descriptor of their own.
        sink = (
            f"! video/x-raw,format=BGRx,width={self._width},height={self._height} "
            f"! queue leaky=downstream max-size-buffers=1 ! fdsink sync=false fd={child_end}"
        )
        try:
            child = subprocess.Popen(
                [_LAUNCHER, "-q", *self._pipeline, *sink.split()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._complaints,
                pass_fds=[child_end],
                restore_signals=False,  # A closed pipe is then an error that it handles.
            )
        finally:
            os.close(child_end)
        ending.callback(_end, child)
        self._patience_s = _FIRST_FRAME_S
        # The pipeline fails unless the source gives exactly this size.
        return {"width": self._width, "height": self._height}

    def read(self) -> Pixels:
        unfilled = self._bgrx.reshape(-1).data
        while unfilled:
            if not select.select([self._frames], [], [], self._patience_s)[0]:
                raise CameraError(f"it has stopped sending frames; {self._remedy}")
            if not (count := os.readv(self._frames, [unfilled])):
                self._complaints.seek(0)
                said = self._complaints.readline(300).decode(errors="replace").strip()
                raise CameraError(f"the pipeline ended ({said or 'no reason'}); {self._remedy}")
            unfilled = unfilled[count:]
        self._patience_s = READ_TIMEOUT_S
        return np.asarray(cv2.cvtColor(self._bgrx, cv2.COLOR_BGRA2RGB), np.uint8)

    def close(self) -> None:
        self._resources.close()


def _end(child: subprocess.Popen[bytes]) -> None:
    """Gently first: a client that is killed can leave Argus holding the sensor."""
    child.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        child.wait(_GRACE_S)
    child.kill()
    child.wait()
