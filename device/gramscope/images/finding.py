"""Which files count as images."""

import os
from collections.abc import Iterator
from pathlib import Path

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff"})
OVERLAY_SUFFIX = ".overlay.jpg"
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def is_hidden(name: str) -> bool:
    """Whether a file or folder is an operating system's or a NAS's rather than the user's."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def is_image_name(name: str) -> bool:
    """Our own overlays are left out: read again, they would count their fields twice."""
    if is_hidden(name) or name.endswith(OVERLAY_SUFFIX):
        return False
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def find_images(folder: Path) -> Iterator[Path]:
    """Every image under `folder` in name order, following links but entering no folder twice.

    Raises:
        OSError: A folder can't be listed. Skipping it would lose its images unnoticed.
    """
    entered: set[Path] = set()
    pending = [folder]
    while pending:
        current = pending.pop()
        if (real := current.resolve()) in entered:
            continue
        entered.add(real)
        with os.scandir(current) as listing:
            entries = sorted((entry.name, entry.is_dir()) for entry in listing)
        yield from (current / n for n, is_dir in entries if not is_dir and is_image_name(n))
        pending += [current / n for n, is_dir in reversed(entries) if is_dir and not is_hidden(n)]


def printable(path: str | os.PathLike[str]) -> str:
    """The path as valid text: bytes that aren't UTF-8 become escapes, so JSON can hold it."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")
