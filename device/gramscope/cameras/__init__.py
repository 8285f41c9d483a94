"""Live sources. Each implements `camera.Camera` and is listed in `sources.py`."""
