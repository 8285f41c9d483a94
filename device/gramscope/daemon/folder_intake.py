"""Fields from a watched folder: exactly one result for each content that a file name has."""

import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from gramscope.daemon.examiner import Examiner
from gramscope.daemon.previewer import Previewer
from gramscope.daemon.recorder import BENCH, STRAYS, Recorder
from gramscope.errors import GramscopeError
from gramscope.folder.reader import Content, Reader
from gramscope.folder.watch import Arrival, Watch
from gramscope.images.finding import printable
from gramscope.journal import Journal
from gramscope.journal.files import KnownFile
from gramscope.link.messages import FieldMessage
from gramscope.reading.result import Result
from gramscope.slides.description import inert
from gramscope.slides.examination import Examination

_log = logging.getLogger(__name__)

_WAIT_S = 0.1
_FILES_PER_STEP = 16
# A copy can pause. A file that looks unfinished gets this long before it is taken as it is.
_PATIENCE_S = 8
_RETRY_UNREADABLE_S = 30
_WAIT_FOR_COPIES_S = 12
_MOST_PROBLEMS = 5


class FolderIntake:
    def __init__(
        self,
        root: Path,
        examiner: Examiner,
        recorder: Recorder,
        journal: Journal,
        previewer: Previewer,
        on_progress: Callable[[], None],
    ) -> None:
        self._examiner, self._recorder, self._files = examiner, recorder, journal.files
        self._previewer, self._on_progress = previewer, on_progress
        self._watch = Watch(root, journal.files.versions, ignored=journal.folder)
        self._reader = Reader(on_wait=on_progress)
        self._strays: set[tuple[str, str]] = set()
        self._reported_unreadable: set[tuple[str, str]] = set()
        self._count = 0
        self._file_at: float | None = None

    def step(self) -> None:
        self._watch.poll(time.monotonic())
        self._take(self._watch.settled(time.monotonic(), _FILES_PER_STEP))
        self._previewer.send_if_due()

    def capture(self) -> Result:
        raise GramscopeError("the source is a folder, so there is no camera; save an image there")

    def finish_bench_slide(self, asked_at_ns: int) -> None:
        """Loose files already in the folder belong to the slide that was open when they came."""
        watch = self._watch
        found = watch.look_at(BENCH, time.monotonic())
        if problem := watch.unreadable.get(BENCH):
            # The files that it hides would land on the next slide.
            raise GramscopeError(f"no slide was started or ended, because {problem}")
        # The command may have queued. A time in the future only shows that a share's clock is off.
        since_asked = range(asked_at_ns, time.time_ns())
        owed = {
            a[:2]
            for a in found
            if a.found_ns < asked_at_ns or a.version.ctime_ns not in since_asked
        }
        owed -= self._reported_unreadable | self._strays
        deadline = time.monotonic() + _WAIT_FOR_COPIES_S
        while owed := owed & watch.waiting.keys():
            now = time.monotonic()
            due = [a for key, a in watch.waiting.items() if key in owed and a.due_s <= now]
            settled = [a for a in due if watch.is_unchanged(a, now)]
            if not settled and now > deadline:
                break
            self._take(settled)
        self._strays |= owed

    def busy_places(self, among: Collection[str]) -> Collection[str]:
        # Not the bench: after a long stop, the files found there are not its open slide's.
        for folder in set(among) - {BENCH, STRAYS}:
            self._watch.look_at(folder, time.monotonic())
        return {key[0] for key in self._watch.waiting if key not in self._reported_unreadable}

    def is_responsive(self) -> bool:
        return True

    def status(self) -> dict[str, Any]:
        return {
            "source": printable(self._watch.root),
            "source_state": "unavailable" if "" in self._watch.unreadable else "ok",
            "frames": self._count,
            "frame_at": self._file_at,
            "frames_dropped": 0,
            "files_waiting": len(self._watch.waiting),
        }

    def problems(self) -> list[str]:
        return list(self._watch.unreadable.copy().values())[:_MOST_PROBLEMS]

    def close(self) -> None:
        self._reader.close()

    def _take(self, arrivals: Sequence[Arrival]) -> None:
        if not arrivals:
            time.sleep(_WAIT_S)
            return
        with closing(self._reader.read([self._watch.path(a) for a in arrivals])) as contents:
            for arrival, content in zip(arrivals, contents, strict=True):
                self._on_progress()
                now = time.monotonic()
                if not self._watch.is_unchanged(arrival, now):
                    continue
                if content.may_be_unfinished and arrival.due_s < arrival.since_s + _PATIENCE_S:
                    self._watch.postpone(arrival, arrival.since_s + _PATIENCE_S)
                    continue
                if not self._is_already_recorded(arrival, content):
                    self._record(arrival, content)
                if content.sha256 is None:
                    self._reported_unreadable.add(arrival[:2])
                    self._watch.postpone(arrival, now + _RETRY_UNREADABLE_S)
                else:
                    self._reported_unreadable.discard(arrival[:2])
                    self._strays.discard(arrival[:2])
                    self._watch.finish(arrival)

    def _is_already_recorded(self, arrival: Arrival, content: Content) -> bool:
        """True for a file that was only touched, or renamed within its folder."""
        folder, name, version = arrival[:3]
        known = self._files.named(folder, name)
        if content.sha256 is None:
            return known is not None and known.version == version
        if known is None:
            twins = self._files.twins(folder, content.sha256, version.mtime_ns)
            known = next((twin for twin in twins if not self._exists(twin)), None)
        if known is None or known.sha256 != content.sha256:
            return False
        self._files.save(known._replace(name=name, version=version), instead_of=known.name)
        return True

    def _record(self, arrival: Arrival, content: Content) -> None:
        path = self._watch.path(arrival)
        place = arrival.folder or (STRAYS if self._missed_its_slide(arrival) else BENCH)
        slide = self._slide_for(arrival, place) or self._recorder.open.get(place)
        if content.pixels is None:
            field = Result.failed(printable(path), content.error or "")
        else:
            field = self._examiner.classify(content.pixels, printable(path), path.parent, slide)

        def mark_done(message: FieldMessage) -> None:
            result = field.model_dump_json(exclude={"patches"}, exclude_defaults=True)
            ids = message.id, message.examination_id
            self._files.save(KnownFile(*arrival[:3], content.sha256, *ids, result))

        self._recorder.record(
            field,
            content.pixels,
            trigger="file",
            alongside=mark_done,
            place=place,
            slide=slide,
            file_sha256=content.sha256,
            folder=path.parent,
        )
        if content.pixels is not None:
            self._previewer.show(content.pixels, field.focus, None, field)
        self._count, self._file_at = self._count + 1, time.monotonic()
        if field.error:
            _log.warning("%s", inert(f"{field.source}: {field.error}"))

    def _missed_its_slide(self, arrival: Arrival) -> bool:
        """Whether a loose file was unfinished or unreadable when its slide ended."""
        if arrival[:2] in self._strays:
            return True
        known, bench = self._files.named(*arrival[:2]), self._recorder.open.get(BENCH)
        if known is None or (bench and bench.id == known.examination_id):
            return False
        return Result.model_validate_json(known.result).outcome == "error"

    def _slide_for(self, arrival: Arrival, place: str) -> Examination | None:
        """None means the place's open slide as it is."""
        folder, name = arrival[:2]
        if place == BENCH:
            return self._recorder.for_loose_file(arrival.version.ctime_ns)
        if not folder or (folder in self._recorder.open and not self._files.named(folder, name)):
            return None
        # A subfolder's report is about the files now in it, not those replaced or removed.
        others = [f for f in self._files.in_folder(folder) if f.name != name and self._exists(f)]
        fields = {file.field_id: Result.model_validate_json(file.result) for file in others}
        return self._recorder.recounted(folder, fields)

    def _exists(self, file: KnownFile) -> bool:
        return (self._watch.root / file.folder / file.name).exists()
