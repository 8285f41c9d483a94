"""Draws a result's patch calls on its image."""

import zlib

from PIL import Image, ImageColor, ImageDraw, ImageFont

from gramscope.images.decoding import Pixels
from gramscope.reading.result import Patch, Result

_NO_NAME = (90, 90, 90)


def draw_overlay(frame: Pixels, result: Result) -> Image.Image:
    picture = Image.fromarray(frame)
    pen = ImageDraw.Draw(picture)
    font = ImageFont.load_default(max(result.patches[0].box[2] // 22, 10))
    for patch in result.patches:
        x, y, width, height = patch.box
        pen.rectangle((x, y, x + width - 1, y + height - 1), outline=_colour(patch), width=3)
    # Captions go on last, since edge patches overlap their neighbours.
    for patch in result.patches:
        corner = patch.box[0] + 8, patch.box[1] + 4
        caption = f"{patch.label} {patch.confidence:.0%}" if patch.label else patch.outcome
        left, top, right, bottom = pen.textbbox(corner, caption, font)
        pen.rectangle((left - 6, top - 6, right + 6, bottom + 6), fill=_colour(patch))
        pen.text(corner, caption, "white", font)
    return picture


def _colour(patch: Patch) -> tuple[int, ...]:
    if patch.label is None:
        return _NO_NAME
    return ImageColor.getrgb(f"hsl({zlib.crc32(patch.label.encode()) % 360}, 80%, 30%)")
