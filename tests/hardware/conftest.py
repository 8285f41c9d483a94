import ctypes
import gc
import sys

import pytest

from gramscope.cameras.camera import CameraSettings
from gramscope.cameras.feed import Feed
from gramscope.cameras.sources import resolve_source
from gramscope.daemon.worker import Worker
from hardware.fakes.cuda import Driver
from hardware.fakes.tensorrt import TensorRt


@pytest.fixture
def set_up(tmp_path, monkeypatch, need, cleanup):
    """Takes one of the classes in `benches`."""
    return lambda kind: kind(tmp_path, monkeypatch, need, cleanup)


@pytest.fixture
def start_feed(monkeypatch, cleanup):
    def start(source, **settings):
        feed = Feed(resolve_source(str(source), CameraSettings(**settings)))
        worker = Worker("camera", feed.run, feed.stop)
        cleanup(worker.raise_if_failed)
        cleanup(worker.close)
        return feed

    monkeypatch.setattr("gramscope.cameras.feed._REOPEN_S", 0.1)
    return start


@pytest.fixture
def driver(monkeypatch):
    """A fake GPU. It must never be misused, and everything must be given back to it."""
    fake, load = Driver(), ctypes.CDLL
    monkeypatch.setattr(
        ctypes,
        "CDLL",
        lambda name, *a, **k: fake if name == "libcuda.so.1" else load(name, *a, **k),
    )
    yield fake
    gc.collect()
    assert not fake.misuses
    assert not (fake.pinned or fake.memory or fake.streams or fake.retained)


@pytest.fixture
def trt(driver, monkeypatch):
    module = TensorRt("10.3.0", driver)
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    return module
