"""The device's answer to a replay request."""

from gramscope.link.messages import REPLAY_PAGE, ReplayEnd, ReplayRequest


def plan_page(request: ReplayRequest, journal_id: str, oldest: int, newest: int) -> ReplayEnd:
    """What to send, given the numbers that the journal holds."""
    if request.journal_id not in (None, journal_id):
        # That journal went with a reinstall, so every number asked for is gone.
        newest = request.last or request.first
        oldest = newest + 1
    last = min(request.last or newest, newest)
    first = max(request.first, oldest)
    page_end = min(last, first + REPLAY_PAGE - 1)
    return ReplayEnd(
        id=request.id,
        journal_id=request.journal_id or journal_id,
        stream=request.stream,
        sent=_span(first, page_end),
        expired=_span(request.first, min(last, oldest - 1)),
        next=page_end + 1 if page_end < last else None,
    )


def _span(first: int, last: int) -> tuple[int, int] | None:
    return (first, last) if first <= last else None
