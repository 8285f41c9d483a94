"""`gramscope demo`."""

import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from gramscope.commands.monitor import show
from gramscope.commands.terminal import out
from gramscope.demo import DEMO_BUNDLE
from gramscope.demo.broker import embedded_broker
from gramscope.errors import GramscopeError
from gramscope.link.broker import BrokerSettings
from gramscope.link.subscriber import Subscriber


def demo(
    seconds: Annotated[float | None, Option(help="Stop after this long.", min=0)] = None,
) -> None:
    """Run a daemon, a broker and the monitor on a simulated microscope."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    with tempfile.TemporaryDirectory(prefix="gramscope-") as folder, embedded_broker() as broker:
        out.print(
            "The slides are simulated, and the model knows nothing else. Ctrl-C stops the demo.\n"
            f"To name a slide, in another terminal: gramscope slide start 0042 --state-dir {folder}"
        )
        log = Path(folder, "daemon.log")
        daemon = _start_daemon(broker, folder, log)
        subscriber = Subscriber(BrokerSettings(broker=broker, mqtt_version="3.1.1"), history=True)
        try:
            with suppress(KeyboardInterrupt):
                show(
                    subscriber.updates(
                        until=lambda: daemon.poll() is not None or time.monotonic() > deadline
                    )
                )
                if daemon.returncode:
                    raise GramscopeError(f"the demo's daemon stopped:\n{log.read_text()}")
        finally:
            daemon.terminate()
            daemon.wait()


def _start_daemon(broker: str, folder: str, log: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "gramscope", "run", "--model", str(DEMO_BUNDLE)]
    command += ["--source", "sim", "--device-id", "demo", "--state-dir", folder]
    command += ["--broker", broker, "--mqtt-version", "3.1.1"]
    # A real device's settings must not reach the demo.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GRAMSCOPE_")}
    with log.open("wb") as file:
        return subprocess.Popen(command, stdout=file, stderr=file, env=environment)
