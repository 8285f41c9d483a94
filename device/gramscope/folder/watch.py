"""Finds files that are new or changed, and tells when each has stopped changing.

Network shares send no events, so this polls, at a pace that keeps it near 2% of a core however
large the folder is. A glance at folders' own times finds new files soon; a slower sweep of every
file finds those overwritten in place, and whatever a share's cache hid from the glance.
"""

import errno
import itertools
import os
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gramscope.images.finding import is_hidden, is_image_name, printable
from gramscope.journal.files import Version

SETTLE_S = 1.0
_GLANCE_EVERY_S = 0.2
_SWEEP_EVERY_S = 2.0
_IDLE_PART_OF_CORE = 0.01
_BUSY_PART_OF_CORE = 0.25


class Arrival(NamedTuple):
    folder: str
    """Relative to the watched folder, with `/` between names; empty at the top."""
    name: str
    version: Version
    since_s: float
    """When it was first seen as it is now."""
    due_s: float
    found_ns: int
    """The Unix time at which it was first seen at all."""


@dataclass
class _Folder:
    seen: dict[str, int]
    """Each file's hashed `Version`, which takes a third of the memory."""
    version: Version | None = None
    children: list[str] = field(default_factory=list)


class Watch:
    def __init__(
        self, root: Path, done: Callable[[str], dict[str, Version]], *, ignored: Path
    ) -> None:
        """`done` gives the files of a subfolder that were dealt with before this start."""
        self.root = root
        self._done, self._ignored = done, os.path.realpath(ignored)
        self._folders: dict[str, _Folder] = {}
        self._glance_at = self._sweep_at = 0.0
        self.waiting: OrderedDict[tuple[str, str], Arrival] = OrderedDict()
        self.unreadable: dict[str, str] = {}
        """The folders that can't be listed, and why."""

    def poll(self, now_s: float) -> None:
        if now_s < self._glance_at:
            return
        started, waiting = time.thread_time(), len(self.waiting)
        if now_s >= self._sweep_at:
            self._walk(now_s, everything=True)
            cost_s = time.thread_time() - started
            self._sweep_at = now_s + max(_SWEEP_EVERY_S, cost_s / _IDLE_PART_OF_CORE)
            self._glance_at = now_s + _GLANCE_EVERY_S
            return
        if any(self._has_changed(name, folder) for name, folder in self._folders.items()):
            self._walk(now_s, everything=False)
        part = _BUSY_PART_OF_CORE if len(self.waiting) > waiting else _IDLE_PART_OF_CORE
        self._glance_at = now_s + max(_GLANCE_EVERY_S, (time.thread_time() - started) / part)

    def look_at(self, folder: str, now_s: float) -> list[Arrival]:
        """List one folder at once. Returns its waiting files."""
        self._list(folder, now_s)
        return [arrival for arrival in self.waiting.values() if arrival.folder == folder]

    def settled(self, now_s: float, limit: int) -> list[Arrival]:
        """Waiting files that have not changed for a while, first come first."""
        due = (arrival for arrival in self.waiting.values() if arrival.due_s <= now_s)
        return [a for a in list(itertools.islice(due, limit)) if self.is_unchanged(a, now_s)]

    def is_unchanged(self, arrival: Arrival, now_s: float) -> bool:
        """If the file has changed it starts waiting again, and if it is gone it is dropped."""
        try:
            version = Version.of(self.path(arrival).stat())
        except OSError:
            self.finish(arrival)
            # If this was a share's hiccup, the next sweep finds the file again.
            if folder := self._folders.get(arrival.folder):
                folder.seen.pop(arrival.name, None)
            return False
        if version != arrival.version:
            self._admit(arrival.folder, arrival.name, version, now_s)
        return version == arrival.version

    def postpone(self, arrival: Arrival, until_s: float) -> None:
        self.waiting[arrival[:2]] = arrival._replace(due_s=until_s)

    def finish(self, arrival: Arrival) -> None:
        del self.waiting[arrival[:2]]

    def path(self, arrival: Arrival) -> Path:
        return self.root / arrival.folder / arrival.name

    def _has_changed(self, name: str, folder: _Folder) -> bool:
        try:
            return Version.of(os.stat(f"{self.root}/{name}")) != folder.version  # noqa: PTH116
        except OSError:
            return folder.version is not None

    def _walk(self, now_s: float, *, everything: bool) -> None:
        entered, reached = {self._ignored} - {os.path.realpath(self.root)}, set()
        pending = [""]
        while pending:
            name = pending.pop()
            if (real := os.path.realpath(self.root / name)) in entered:
                continue
            entered.add(real)
            reached.add(name)
            known = self._folders.get(name)
            if everything or known is None or self._has_changed(name, known):
                self._list(name, now_s)
            pending += reversed(self._folders[name].children)
        self._folders = {n: f for n, f in self._folders.items() if n in reached}
        self.unreadable = {n: why for n, why in self.unreadable.items() if n in reached}

    def _list(self, name: str, now_s: float) -> None:
        if name not in self._folders:
            self._folders[name] = _Folder({n: hash(v) for n, v in self._done(name).items()})
        folder, path = self._folders[name], self.root / name
        try:
            folder.version = Version.of(path.stat())
            children, changed = _scan(path, folder.seen)
        except OSError as error:
            folder.version = None
            self.unreadable[name] = (
                f"the folder {printable(path)} can't be listed ({error.strerror}); "
                "check that it is mounted and that this user may read it"
            )
            return
        self.unreadable.pop(name, None)
        folder.children = [f"{name}/{child}" if name else child for child in children]
        for file_name, version in changed:
            self._admit(name, file_name, version, now_s)

    def _admit(self, folder: str, name: str, version: Version, now_s: float) -> None:
        if known := self._folders.get(folder):
            known.seen[name] = hash(version)
        earlier = self.waiting.get((folder, name))
        found_ns = earlier.found_ns if earlier else time.time_ns()
        self.waiting[folder, name] = Arrival(
            folder, name, version, now_s, now_s + SETTLE_S, found_ns
        )


def _scan(path: Path, seen: dict[str, int]) -> tuple[list[str], list[tuple[str, Version]]]:
    """A folder's subfolders by name, and its images that differ from `seen` as they arrived.

    Files that have gone are dropped from `seen`, unless all have, as from an unmounted share.
    """
    children, changed, gone = [], [], set(seen)
    with os.scandir(path) as entries:
        for entry in entries:
            try:
                if entry.is_dir() and not is_hidden(entry.name):
                    children.append(entry.name)
                elif is_image_name(entry.name) and entry.is_file():
                    version = Version.of(entry.stat())
                    gone.discard(entry.name)
                    if seen.get(entry.name) != hash(version):
                        changed.append((entry.name, version))
            except OSError as error:
                # A file removed just now, or a link to itself, must not hide the others.
                if error.errno not in (errno.ENOENT, errno.ELOOP):
                    raise
    for name in gone if changed or len(gone) < len(seen) else ():
        del seen[name]
    return sorted(children), sorted(changed, key=lambda file: (file[1].ctime_ns, file[0]))
