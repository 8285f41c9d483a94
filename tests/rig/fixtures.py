import signal
from contextlib import ExitStack

import pytest

from rig.broker import MOSQUITTO, Listener, Mosquitto
from rig.daemon import Daemon
from rig.disk import SmallDisk, can_mount


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_reaches_children():
    """A shell's background job ignores SIGINT, and so would every process that it starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack.callback


@pytest.fixture
def mosquitto(tmp_path, need, cleanup):
    """Not yet started."""
    need(MOSQUITTO, "mosquitto")
    broker = Mosquitto(tmp_path)
    cleanup(broker.stop)
    return broker


@pytest.fixture
def listen(mosquitto, cleanup):
    def connect(*arguments, **options):
        listener = Listener(mosquitto.port, *arguments, **options)
        cleanup(listener.close)
        return listener

    return connect


@pytest.fixture
def make_daemon(tmp_path, mosquitto, cleanup):
    """Makes daemons that are not yet started. None may ever print a traceback."""

    def make(device_id="bench", **settings):
        defaults = {"broker": mosquitto.url, "device_id": device_id}
        daemon = Daemon(tmp_path / device_id, **defaults | settings)
        cleanup(daemon.check_and_kill)
        return daemon

    return make


@pytest.fixture
def small_disk(tmp_path, need, cleanup):
    need(can_mount(), "unshare, and permission to make a user namespace")
    disk = SmallDisk(tmp_path, megabytes=40)
    cleanup(disk.close)
    return disk
