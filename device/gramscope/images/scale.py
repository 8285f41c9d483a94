"""The `scale.json` file that states µm per pixel for the images beside it."""

from pathlib import Path

from pydantic import PositiveFloat, ValidationError

from gramscope.errors import ImageError
from gramscope.records import Record, explain
from gramscope.storage import write_atomically

SCALE_FILE = "scale.json"


class _Scale(Record):
    um_per_pixel: PositiveFloat


def read_scale(folder: Path) -> float | None:
    """µm per pixel of the images in `folder`, if stated. Raises `ImageError`."""
    path = folder / SCALE_FILE
    if not path.is_file():
        return None
    try:
        text = path.read_text("utf-8-sig", errors="replace")
        return _Scale.model_validate_json(text).um_per_pixel
    except ValidationError as error:
        raise ImageError(
            f'{path} is not valid ({explain(error)}); write it like {{"um_per_pixel": 0.05}}'
        ) from error


def write_scale(folder: Path, um_per_pixel: float) -> None:
    scale = _Scale(um_per_pixel=um_per_pixel)
    write_atomically(folder / SCALE_FILE, scale.model_dump_json().encode())
