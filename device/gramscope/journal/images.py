"""Evidence images, named by hash.

A counter in each file's name gives their order, so eviction needs neither the clock nor a write
to a disk that may be full.
"""

import hashlib
from collections import OrderedDict
from pathlib import Path

from gramscope.storage import write_atomically


class Images:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        for interrupted in folder.glob(".*.part"):
            interrupted.unlink()
        self._kept: OrderedDict[str, tuple[int, int]] = OrderedDict()
        """Hash to number and size, oldest first."""
        for path in sorted(folder.glob("[0-9]" * 12 + "-*.jpg")):
            number, sha256 = path.stem.split("-", 1)
            self._kept[sha256] = int(number), path.stat().st_size
        self._newest = max((number for number, _ in self._kept.values()), default=0)
        self.total_bytes = sum(size for _, size in self._kept.values())

    def add(self, jpeg: bytes) -> str:
        """Store an image as the newest and return its SHA-256. Raises `OSError`."""
        sha256 = hashlib.sha256(jpeg).hexdigest()
        self._newest += 1
        write_atomically(self._path(self._newest, sha256), jpeg)
        if sha256 in self._kept:
            self._remove(sha256)
        self._kept[sha256] = self._newest, len(jpeg)
        self.total_bytes += len(jpeg)
        return sha256

    def find(self, sha256: str) -> Path | None:
        kept = self._kept.get(sha256)
        return self._path(kept[0], sha256) if kept else None

    def newest(self) -> Path | None:
        """Any thread may call this."""
        return next(self._folder.glob(f"{self._newest:012}-*.jpg"), None)

    def evict_down_to(self, size_bytes: float) -> None:
        while self._kept and self.total_bytes > size_bytes:
            self._remove(next(iter(self._kept)))

    def _remove(self, sha256: str) -> None:
        number, size = self._kept.pop(sha256)
        self._path(number, sha256).unlink(missing_ok=True)
        self.total_bytes -= size

    def _path(self, number: int, sha256: str) -> Path:
        return self._folder / f"{number:012}-{sha256}.jpg"
