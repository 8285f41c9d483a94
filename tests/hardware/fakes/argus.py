"""`gst-launch-1.0` on a Jetson: the real one, with test elements in place of NVIDIA's two.

Run as: argus.py FOLDER LAUNCHER ARGUMENT...
"""

import json
import os
import re
import sys
from pathlib import Path

_PROPERTIES = {
    "sensor-id": r"\d+",
    "exposuretimerange": r"\d+ \d+",
    "gainrange": r"[\d.]+ [\d.]+",
    "ispdigitalgainrange": r"[\d.]+ [\d.]+",
    "aelock": "true|false",
    "awblock": "true|false",
    "wbmode": r"\d",
}
# Red for a second, then blue, with a ball that keeps it from looking frozen.
_SCENES = """
    videotestsrc is-live=true num-buffers=30 pattern=ball background-color=0xffc82828 ! scenes.
    videotestsrc is-live=true pattern=ball background-color=0xff2828c8 ! scenes.
    concat name=scenes
"""

folder, launcher, quiet, source, *rest = sys.argv[1:]
assert source == "nvarguscamerasrc"
properties = dict(argument.split("=") for argument in rest[: rest.index("!")])
assert all(re.fullmatch(_PROPERTIES[name], value) for name, value in properties.items())
if Path(folder, "unplugged").exists():
    sys.exit("Error generated. gstnvarguscamerasrc.cpp, execute: No cameras available")
Path(folder, "argus.json").write_text(json.dumps({"pid": os.getpid(), **properties}))
print("GST_ARGUS: Creating output stream", flush=True)
_, mode, _, converter, *sink = rest[rest.index("!") :]
assert mode.startswith("video/x-raw(memory:NVMM),format=NV12,") and converter == "nvvidconv"
stand_in = [*_SCENES.split(), "!", mode.replace("(memory:NVMM)", ""), "!", "videoconvert"]
os.execv(launcher, [launcher, quiet, *stand_in, *sink])
