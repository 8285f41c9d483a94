"""A subscriber that gets each result once, by asking devices for whatever the broker lost."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from pydantic import ValidationError

from gramscope.journal.entries import Stream
from gramscope.link import topics
from gramscope.link.broker import BrokerError, BrokerSettings
from gramscope.link.connection import Connection, Received
from gramscope.link.gaps import Gaps
from gramscope.link.messages import FieldMessage, ReplayEnd, ReplayRequest, SlideMessage, Status
from gramscope.records import explain

_TICK_S = 0.25
_RECONNECT_S = 1
# A status can overtake the result that it counts, so a new gap gets a moment to close itself.
_GRACE_S = 1
_ASK_AGAIN_S = 5
_PAYLOADS: dict[str, type[FieldMessage | SlideMessage | Status | ReplayEnd]] = {
    "field": FieldMessage,
    "slide": SlideMessage,
    topics.replayed("field"): FieldMessage,
    topics.replayed("slide"): SlideMessage,
    topics.STATUS: Status,
    topics.REPLAY_END: ReplayEnd,
}


class Notice(NamedTuple):
    """News of the subscription itself: a connection, a bad message, results gone for good."""

    text: str


Update: TypeAlias = FieldMessage | SlideMessage | Status | Notice


@dataclass
class _Followed:
    gaps: Gaps
    ask_at: float | None = None
    request_id: str | None = None
    resume: int = 1
    """Where to ask next. It moves on, so a message that can't be had holds up no other."""


class Subscriber:
    def __init__(
        self, settings: BrokerSettings, device_id: str = topics.ANY_DEVICE, *, history: bool = False
    ) -> None:
        """With `history`, also fetch what the journals held before we first heard from them."""
        self._settings, self._device_id, self._history = settings, device_id, history
        self._followed: dict[tuple[str, str, Stream], _Followed] = {}
        self._online: set[str] = set()
        self._subscription: int | None = None

    def updates(self, until: Callable[[], bool] = lambda: False) -> Iterator[Update]:
        """Follow the broker, through outages, until `until()` is true."""
        outage = None
        while not until():
            try:
                client_id = f"gramscope-sub-{secrets.token_hex(4)}"
                with closing(Connection(self._settings, client_id)) as connection:
                    outage = None
                    wanted = (topics.topic(self._device_id, name) for name in _PAYLOADS)
                    self._subscription = connection.subscribe(*wanted)
                    while not until():
                        yield from self._step(connection)
            except BrokerError as error:
                if outage != str(error):
                    outage = str(error)
                    yield Notice(outage)
                time.sleep(_RECONNECT_S)

    def _step(self, connection: Connection) -> Iterator[Update]:
        for event in connection.events(_TICK_S):
            if isinstance(event, Received):
                yield from self._receive(event)
            elif event.refusal:
                yield Notice(f"the broker refused us ({event.refusal}); check its access list")
            elif event.packet_id == self._subscription:
                self._subscription = None
                yield Notice(f"listening to {self._settings.broker}")
        self._ask(connection, time.monotonic())

    def _receive(self, received: Received) -> Iterator[Update]:
        device, name = topics.split(received.topic)
        if not received.payload:
            return  # Someone has cleared a retained status.
        try:
            message = _PAYLOADS[name].model_validate_json(received.payload)
        except ValidationError as error:
            yield Notice(f"ignored a message on {received.topic}: {explain(error)}")
            return
        if not isinstance(message, ReplayEnd) and message.device_id != device:
            # The broker's access list vouches for the topic, and nothing does for the payload.
            message = message.model_copy(update={"device_id": device})
        if isinstance(message, Status):
            (self._online.add if message.state == "online" else self._online.discard)(device)
            for stream, kept in message.streams.items():
                # What is still in the device's backlog is news, though its status counts it.
                news = kept.newest + 1 - (message.backlog or 0)
                start = max(1 if self._history else news, kept.oldest)
                self._follow(device, message.journal_id, stream, start).gaps.expect(kept.newest)
            yield message
        elif isinstance(message, ReplayEnd):
            yield from self._end_page(device, message)
        else:
            stream = "slide" if isinstance(message, SlideMessage) else "field"
            start = 1 if self._history else message.seq
            gaps = self._follow(device, message.journal_id, stream, start).gaps
            if gaps.fill(message.seq, message.seq):
                yield message

    def _end_page(self, device: str, end: ReplayEnd) -> Iterator[Notice]:
        followed = self._followed.get((device, end.journal_id, end.stream))
        if followed is None or end.id != followed.request_id:
            return
        if end.expired and (lost := followed.gaps.fill(*end.expired)):
            yield Notice(
                f"{device} no longer has {lost} {end.stream} messages that we lack, "
                f"between numbers {end.expired[0]} and {end.expired[1]}"
            )
        answered = end.sent or end.expired
        if answered and followed.gaps.first(answered[1] + 1):
            followed.resume, followed.ask_at = answered[1] + 1, time.monotonic()
        else:
            followed.resume = 1

    def _ask(self, connection: Connection, now_s: float) -> None:
        for (device, journal_id, stream), followed in self._followed.items():
            gap = followed.gaps.first(followed.resume) or followed.gaps.first()
            if gap is None or device not in self._online:
                followed.ask_at = None
            elif followed.ask_at is None:
                followed.ask_at = now_s + _GRACE_S
            elif now_s >= followed.ask_at:
                followed.ask_at, followed.request_id = now_s + _ASK_AGAIN_S, secrets.token_hex(8)
                request = ReplayRequest(
                    id=followed.request_id,
                    journal_id=journal_id,
                    stream=stream,
                    first=gap[0],
                    last=gap[1],
                )
                connection.publish(topics.topic(device, topics.REPLAY_REQUEST), request.encode())

    def _follow(self, device: str, journal_id: str, stream: Stream, start: int) -> _Followed:
        return self._followed.setdefault((device, journal_id, stream), _Followed(Gaps(start)))
