"""The model in service, with the camera's scale. Replacing `model` switches every user of it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gramscope.errors import ImageError
from gramscope.images.decoding import Pixels
from gramscope.images.finding import printable
from gramscope.images.scale import read_scale, rescale
from gramscope.model import Model
from gramscope.reading.quality import Quality, assess
from gramscope.reading.result import Result


@dataclass
class Examiner:
    model: Model
    um_per_pixel: float | None

    def classify(self, frame: Pixels, source: str, folder: Path | None = None) -> Result:
        """A frame that the model can't read gives an `error`."""
        try:
            return self.model.classify(frame, source=source, um_per_pixel=self.scale(folder))
        except (ImageError, PermissionError) as error:
            return Result.failed(source, printable(str(error)))

    def scale(self, folder: Path | None) -> float | None:
        """µm per pixel. A folder may state its own. Raises `ImageError` or `PermissionError`."""
        return (folder and read_scale(folder)) or self.um_per_pixel

    def assess(self, frame: Pixels) -> Quality:
        """Focus and exposure as the model will judge them."""
        manifest = self.model.manifest
        with suppress(ImageError):  # `classify` reports it.
            frame = rescale(frame, self.um_per_pixel, manifest.um_per_pixel)
        return assess(frame, manifest.quality)
