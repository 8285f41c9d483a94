"""`gramscope run`."""

import logging
import os
from typing import Annotated

from typer import Option

from gramscope.commands import settings_options as options
from gramscope.commands.signals import stop_on_signals
from gramscope.daemon.service import run_daemon
from gramscope.daemon.settings import load_settings
from gramscope.simulator.microscope import SLIDE_CHANGE_S


def run(
    config: options.Config = None,
    model: options.Model = None,
    source: options.Source = None,
    broker: options.Broker = None,
    device_id: options.DeviceId = None,
    state_dir: options.StateDir = None,
    mqtt_version: options.MqttVersion = None,
    um_per_pixel: options.UmPerPixel = None,
    runtime: Annotated[str | None, Option(help="auto (the default), or one by name.")] = None,
) -> None:
    """Classify each new field of a source, journal the result and publish it over MQTT."""
    settings = load_settings(
        config,
        model=model,
        source=source,
        broker=broker,
        device_id=device_id,
        state_dir=state_dir,
        mqtt_version=mqtt_version,
        um_per_pixel=um_per_pixel,
        runtime=runtime,
    )
    if settings.source == "sim" and "slide_idle_s" not in settings.model_fields_set:
        # The simulator changes slides faster than a person, and they must not run together.
        settings = settings.model_copy(update={"slide_idle_s": SLIDE_CHANGE_S - 1})
    # journald adds the time itself.
    time = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    logging.basicConfig(format=f"{time}%(levelname)s %(message)s")
    logging.getLogger("gramscope").setLevel(logging.INFO)
    run_daemon(settings, stop_on_signals())
