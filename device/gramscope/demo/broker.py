"""An MQTT 3.1.1 broker on a thread, for loopback only."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker

_STOP_S = 5


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields its address, on a port that is free."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    # It reports every ordinary disconnection as a fault.
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)

    async def start() -> Broker:
        broker = Broker(
            {
                "listeners": {"default": {"type": "tcp", "bind": address}},
                "plugins": {
                    "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
                },
            }
        )
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    broker = loop.run_until_complete(start())
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    try:
        yield f"mqtt://{address}"
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(_STOP_S)
        loop.call_soon_threadsafe(loop.stop)
