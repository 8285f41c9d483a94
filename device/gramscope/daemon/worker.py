"""A background thread whose death is never silent."""

import threading
from collections.abc import Callable

_STOP_S = 8


class Worker:
    def __init__(self, name: str, run: Callable[[], None], stop: Callable[[], None]) -> None:
        self._run, self._stop = run, stop
        self._failure: Exception | None = None
        # A thread that is stuck in a driver must not keep the process alive.
        self._thread = threading.Thread(target=self._guarded, name=name, daemon=True)
        self._thread.start()

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._stop()
        self._thread.join(_STOP_S)

    def _guarded(self) -> None:
        try:
            self._run()
        except Exception as error:  # noqa: BLE001
            self._failure = error
