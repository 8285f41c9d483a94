"""The one decoder: an image file as microscope software saves it, to 8-bit RGB."""

import io
import os
import stat
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from PIL.ExifTags import Base as Tag

from gramscope.errors import ImageError

Pixels: TypeAlias = NDArray[np.uint8]

MAX_PIXELS = 150_000_000
MAX_SIDE_PX = 32_768
MIN_SIDE_PX = 32
MAX_FILE_BYTES = 1_500_000_000

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF")
_SENSOR_BITS = (8, 10, 12, 14, 16)
_TIFF_RGB = _TIFF_PLANES = 2
_REDUCED = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}
"""These flags hold only the size; the colour ones would ask for BGR."""
_UPRIGHT = 1
_ON_ITS_SIDE = 5, 6, 7, 8
_DAMAGED = "the image is truncated or damaged; copy or export it again"
_TOO_LARGE = (
    f"the limit is {MAX_PIXELS // 10**6} megapixels and {MAX_SIDE_PX} px a side; "
    "export it as separate fields"
)

# Both libraries would print about files that we report on ourselves.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")
getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # OpenCV 4.11 has it at the top level.


def read_image(path: str | os.PathLike[str]) -> Pixels:
    """Decode a file to upright RGB of shape (height, width, 3). Raises `ImageError`."""
    return decode_image(read_image_bytes(Path(path)))


def read_image_bytes(path: Path) -> bytes:
    """A file's content, if it can be an image. Raises `ImageError`."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("this is not a file; give the path of an image")
        if status.st_size > MAX_FILE_BYTES:
            raise ImageError(
                f"the file is over {MAX_FILE_BYTES / 1e9:g} GB; export it as separate fields"
            )
        return path.read_bytes()
    except OSError as error:
        raise ImageError(
            f"the file can't be read ({error.strerror}); check its path and permissions"
        ) from error


def decode_image(content: bytes) -> Pixels:
    """Decode a file's bytes as `read_image` does. Raises `ImageError`."""
    return _decode(content, _check_header(content))


def _decode(content: bytes, header: Image.Image) -> Pixels:
    tiff_tags = getattr(header, "tag_v2", {})
    try:
        # OpenCV is far slower on these, darkens them by their alpha, and scrambles 16-bit planes.
        if tiff_tags.get(Tag.PhotometricInterpretation) == _TIFF_RGB:
            return _decode_tiff_samples(content, tiff_tags)
        pixels = cv2.imdecode(
            np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
        )
    except ImageError:
        raise
    except (cv2.error, RuntimeError, ValueError, LookupError) as error:
        raise ImageError(_DAMAGED) from error
    if pixels is None:
        raise ImageError(_DAMAGED)
    return to_8_bits(pixels, _stated_maximum(tiff_tags))


def decode_reduced(content: bytes, least_px: int) -> tuple[Pixels, tuple[int, int], int]:
    """As `decode_image`, but a JPEG is shrunk as it is decoded while its sides keep `least_px`.

    Returns the pixels, the full width and height, and how many times smaller the pixels are.
    """
    header = _check_header(content)
    step = next((step for step in _REDUCED if min(header.size) >= step * least_px), 1)
    if step == 1 or header.format not in ("JPEG", "MPO"):
        frame = _decode(content, header)
        return frame, (frame.shape[1], frame.shape[0]), 1
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), _REDUCED[step] | cv2.IMREAD_COLOR_RGB)
    if pixels is None:
        raise ImageError(_DAMAGED)
    width, height = header.size
    if header.getexif().get(Tag.Orientation) in _ON_ITS_SIDE:
        width, height = height, width
    return np.asarray(pixels, np.uint8), (width, height), step


def to_8_bits(pixels: NDArray[np.generic], stated_maximum: int = 0) -> Pixels:
    """Keep the top 8 of the bits that the sensor filled.

    That depth is the smallest of 8, 10, 12, 14 and 16 bits that holds both the brightest
    sample and the file's stated maximum.
    """
    if pixels.dtype == np.uint8:
        return np.asarray(pixels, np.uint8)
    if pixels.dtype != np.uint16:
        raise ImageError(f"the image holds {pixels.dtype} samples; save it with 8 or 16 bits")
    samples = np.asarray(pixels, np.uint16)
    brightest = max(int(samples.max()), stated_maximum)
    bits = next(bits for bits in _SENSOR_BITS if brightest < 1 << bits)
    narrowed = np.empty(samples.shape, np.uint8)
    np.right_shift(samples, bits - 8, out=narrowed, casting="unsafe")
    return narrowed


def check_size(width: int, height: int) -> None:
    """Raise `ImageError` for a frame outside the stated limits."""
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE_PX:
        raise ImageError(f"the image is {width}×{height} px: {_TOO_LARGE}")
    if min(width, height) < MIN_SIDE_PX:
        raise ImageError(
            f"the image is {width}×{height} px, under the {MIN_SIDE_PX} px a side that can hold "
            "a cell; use the full-size original"
        )


def _check_header(content: bytes) -> Image.Image:
    """Refuse what must not be decoded."""
    try:
        # Given a bare BytesIO, Pillow copies all of it to learn its length.
        header = Image.open(io.BufferedReader(io.BytesIO(content)), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise ImageError(f"the image is too large: {_TOO_LARGE}") from error
    except (OSError, ValueError) as error:
        raise ImageError(
            "the file is truncated or is not a JPEG, PNG, BMP or TIFF image; "
            "copy or export it again"
        ) from error
    check_size(*header.size)
    return header


def _stated_maximum(tiff_tags: Mapping[int, Any]) -> int:
    stated = [np.ravel(tiff_tags.get(tag, 0)) for tag in (Tag.MaxSampleValue, Tag.SMaxSampleValue)]
    numbers = [value for values in stated if values.dtype.kind in "iuf" for value in values]
    return int(max((value for value in numbers if value < 2**16), default=0))


def _decode_tiff_samples(content: bytes, tags: Mapping[int, Any]) -> Pixels:
    from imagecodecs import tiff_decode

    samples = tiff_decode(content)
    if tags.get(Tag.PlanarConfiguration) == _TIFF_PLANES:
        samples = np.moveaxis(samples, 0, -1)
    pixels = np.ascontiguousarray(to_8_bits(samples[:, :, :3], _stated_maximum(tags)))
    if (orientation := tags.get(Tag.Orientation, _UPRIGHT)) == _UPRIGHT:
        return pixels
    picture = Image.fromarray(pixels)
    picture.getexif()[Tag.Orientation] = orientation
    return np.array(ImageOps.exif_transpose(picture))
