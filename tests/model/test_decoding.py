"""Files as microscope software saves them give the pixels of the clean file, or a clear error."""

import io
import struct
import zlib
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gramscope import ImageError
from gramscope.images.decoding import decode_image, read_image
from gramscope.images.scale import read_scale, write_scale
from gramscope.simulator import SPECIES, draw_field

CLEAN = draw_field(SPECIES[1], seed=1, width=160, height=96)
WIDE = CLEAN.astype(np.uint16)


def by_pillow(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def by_tifffile(pixels, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, photometric="rgb", **options)
    return buffer.getvalue()


def with_alpha(pixels, level):
    return np.dstack([pixels, np.full_like(pixels[..., 0], level)])


def turned(kind, orientation, transposition, mode="RGB"):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return by_pillow(PICTURE.convert(mode).transpose(transposition), kind, exif=exif)


PICTURE = Image.fromarray(CLEAN)
SAME_AS_CLEAN = {
    "png": by_pillow(PICTURE, "PNG"),
    "bmp": by_pillow(PICTURE, "BMP"),
    "tiff-lzw": by_pillow(PICTURE, "TIFF", compression="tiff_lzw"),
    "tiff-deflate-tiled": by_tifffile(CLEAN, compression="zlib", tile=(32, 32)),
    "tiff-pages": by_pillow(PICTURE, "TIFF", save_all=True, append_images=[PICTURE.rotate(180)]),
    "bigtiff": by_tifffile(CLEAN, bigtiff=True),
    "png-alpha": by_pillow(PICTURE.convert("RGBA"), "PNG"),
    "png-clear-alpha": by_pillow(Image.fromarray(with_alpha(CLEAN, 0)), "PNG"),
    "bmp-alpha": by_pillow(PICTURE.convert("RGBA"), "BMP"),
    "tiff-alpha": by_pillow(PICTURE.convert("RGBA"), "TIFF"),
    "tiff-half-alpha": by_pillow(Image.fromarray(with_alpha(CLEAN, 128)), "TIFF"),
    "tiff-16": by_tifffile(WIDE * 257),
    "tiff-16-big-endian": by_tifffile(WIDE << 8, byteorder=">"),
    "tiff-16-alpha": by_tifffile(with_alpha(WIDE * 257, 65535), extrasamples=["unassalpha"]),
    "tiff-12-in-16": by_tifffile(WIDE << 4),
    "tiff-12-in-16-alpha": by_tifffile(with_alpha(WIDE << 4, 65535), extrasamples=["unassalpha"]),
    "tiff-10-in-16": by_tifffile(WIDE << 2),
    "tiff-planar": by_tifffile(CLEAN.transpose(2, 0, 1), planarconfig="separate"),
    "tiff-16-planar": by_tifffile(WIDE.transpose(2, 0, 1) * 257, planarconfig="separate"),
    "png-16": cv2.imencode(".png", WIDE[..., ::-1] * 257)[1].tobytes(),
    "png-12-in-16": cv2.imencode(".png", WIDE[..., ::-1] << 4)[1].tobytes(),
    "png-turned": turned("PNG", 6, Image.Transpose.ROTATE_90),
    "tiff-turned": turned("TIFF", 6, Image.Transpose.ROTATE_90),
    "tiff-alpha-turned": turned("TIFF", 6, Image.Transpose.ROTATE_90, "RGBA"),
    "tiff-alpha-lzw": by_pillow(PICTURE.convert("RGBA"), "TIFF", compression="tiff_lzw"),
    "tiff-upside-down": turned("TIFF", 3, Image.Transpose.ROTATE_180),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_each_encoding_gives_the_clean_pixels(name):
    np.testing.assert_array_equal(decode_image(SAME_AS_CLEAN[name]), CLEAN)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP"])
def test_a_palette_is_applied(kind):
    indexed = PICTURE.quantize(200)
    np.testing.assert_array_equal(decode_image(by_pillow(indexed, kind)), indexed.convert("RGB"))


def test_a_jpeg_is_turned_upright():
    upright = decode_image(turned("JPEG", 6, Image.Transpose.ROTATE_90))
    assert np.abs(upright - WIDE.astype(int)).mean() < 4


def test_a_dim_12_bit_image_stays_dim_when_its_tag_gives_the_depth():
    tagged = by_tifffile((WIDE // 8) << 4, extratags=[(281, "H", 3, (4095,) * 3, True)])
    np.testing.assert_array_equal(decode_image(tagged), CLEAN // 8)


@pytest.mark.parametrize(
    "name", ["jpeg", "progressive", "png", "bmp", "tiff-lzw", "tiff-16", "tiff-alpha"]
)
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.95])
def test_a_truncated_file_is_refused(name, kept):
    content = SAME_AS_CLEAN.get(name) or by_pillow(PICTURE, "JPEG", progressive=name != "jpeg")
    with pytest.raises(ImageError, match="truncated"):
        decode_image(content[: int(kept * len(content))])


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_an_oversized_image_is_refused_from_its_header(side):
    content = bytearray(SAME_AS_CLEAN["png"])
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(ImageError, match="150 megapixels"):
        decode_image(bytes(content))


def test_a_path_may_hold_any_letters(tmp_path):
    path = tmp_path / "Färbung 染色.PNG"
    path.write_bytes(SAME_AS_CLEAN["png"])
    np.testing.assert_array_equal(read_image(path), CLEAN)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    st.sampled_from(sorted(SAME_AS_CLEAN)), st.integers(0, 300), st.binary(min_size=1, max_size=4)
)
def test_a_damaged_header_gives_pixels_or_an_image_error(name, position, damage):
    content = SAME_AS_CLEAN[name]
    try:
        pixels = decode_image(content[:position] + damage + content[position + len(damage) :])
    except ImageError as error:
        assert ";" in str(error)
    else:
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)


def test_an_unreadable_scale_is_an_error_of_its_images_alone(tmp_path):
    write_scale(tmp_path, 0.05)
    # Tests may run as root, whom no file's mode stops.
    denied = mock.patch.object(Path, "read_text", side_effect=PermissionError(13, "denied"))
    with denied, pytest.raises(ImageError, match="check its permissions"):
        read_scale(tmp_path)
