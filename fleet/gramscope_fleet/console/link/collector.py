"""Follows every device's results into the database, from where it last stopped."""

import logging
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError

from gramscope.journal.entries import Stream
from gramscope.link import topics
from gramscope.link.broker import BrokerSettings
from gramscope.link.connection import Connection, Received
from gramscope.link.messages import REPLAY_PAGE, ReplayEnd
from gramscope.link.subscriber import Notice, Subscriber, Update
from gramscope.records import explain
from gramscope_fleet.console.link.notices import Notices
from gramscope_fleet.console.link.turns import Turns
from gramscope_fleet.console.store import results
from gramscope_fleet.console.store.database import Database, cause_of

_log = logging.getLogger(__name__)

MOST_DEVICES = 2000

_GATHER_S = 0.2
_ASK_EVERY_S = 0.1
_RETRY_S = 1
_STREAMS_PER_DEVICE = 16


class Collector(Subscriber):
    """The subscriber knows what is lacking and asks for it. This gives it a memory."""

    def __init__(self, settings: BrokerSettings, database: Database, notices: Notices) -> None:
        super().__init__(settings, history=True)
        self._database, self._notices = database, notices
        self._stopping = threading.Event()
        self._gathered: list[results.Arrival] = []
        self._turns = Turns()
        self._stored_at = self._asked_at = self.active_at = time.monotonic()
        self._streams_of: dict[str, deque[results.StreamKey]] = defaultdict(deque)
        self.problem: str | None = None
        """Why nothing can be stored, while that is so."""

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                for update in self.updates(until=self._store_and_check):
                    if isinstance(update, Notice):
                        _log.info("%s", update.text)
                self._store()
            except DBAPIError as error:
                if self.problem is None:
                    _log.error("results can't be stored: %s", cause_of(error))
                self.problem = cause_of(error)
                # The devices still have whatever the database hasn't, so start from what it has.
                self._gathered.clear()
                self._followed.clear()
                self._streams_of.clear()
                self._stopping.wait(_RETRY_S)

    def stop(self) -> None:
        self._stopping.set()

    def _store_and_check(self) -> bool:
        self.active_at = time.monotonic()
        if self.active_at - self._stored_at >= _GATHER_S:
            self._store()
        return self._stopping.is_set()

    def _receive(self, received: Received) -> Iterator[Update]:
        try:
            device_id = topics.check_device_id(topics.split(received.topic)[0])
            if device_id not in self._streams_of and len(self._streams_of) >= MOST_DEVICES:
                raise topics.DeviceIdError(f"a console serves at most {MOST_DEVICES} devices")
            self._streams_of.setdefault(device_id, deque())
            for update in super()._receive(received):
                if isinstance(update, Notice):
                    self._notices.add(update.text)
                    continue
                results.check_storable(update)
                self._gathered.append(update)
        except ValidationError as error:
            self._notices.add(f"ignored a message on {received.topic}: {explain(error)}")
        except topics.DeviceIdError as error:
            self._notices.add(f"ignored a message: {error}")
        return iter(())

    def _end_page(self, device: str, end: ReplayEnd) -> Iterator[Notice]:
        key = device, end.journal_id, end.stream
        followed = self._followed.get(key)
        if followed and end.expired and not 0 < end.expired[0] <= end.expired[1] < 2**53:
            return iter([Notice(f"ignored an impossible range on {device}'s {topics.REPLAY_END}")])
        if followed and end.expired and end.id == followed.request_id:
            lacking = followed.gaps.fill(*end.expired)
            # What went before the console first met this journal was never the console's to keep.
            lost = 0 if end.expired[0] == 1 else lacking
            self._gathered.append(results.Expired(key, end.expired, lost))
        return super()._end_page(device, end)

    def _ask(self, connection: Connection, now_s: float) -> None:
        # It looks at every stream, which is too much to do for each message.
        if now_s - self._asked_at < _ASK_EVERY_S:
            return
        self._asked_at, online = now_s, self._online
        wanted: Counter[str] = Counter()
        for (device, _, _), followed in self._followed.items():
            if device in online and (gap := followed.gaps.first()):
                wanted[device] += min(gap[1] - gap[0] + 1, REPLAY_PAGE)
        self._online = self._turns.choose(wanted, now_s)
        super()._ask(connection, now_s)
        self._online = online

    def _follow(self, device: str, journal_id: str, stream: Stream, start: int) -> Any:
        key = device, journal_id, stream
        if key in self._followed:
            return self._followed[key]
        results.check_journal_id(journal_id)
        with self._database.reading() as connection:
            spans = results.settled(connection, [key]).get(key, [])
        followed = super()._follow(*key, start=1)
        for span in spans:
            followed.gaps.fill(*span)
        streams = self._streams_of[device]
        streams.append(key)
        if len(streams) > _STREAMS_PER_DEVICE:
            del self._followed[streams.popleft()]
        return followed

    def _store(self) -> None:
        batch, self._gathered = self._gathered, []
        if batch:
            with self._database.writing() as connection:
                results.store(connection, batch)
            self.problem = None
        self._stored_at = time.monotonic()
