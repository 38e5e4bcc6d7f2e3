"""One image, from a file, from a file's bytes or from Pillow, as an upright array."""

import io
import os
import struct
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from csg_torch.data.plain import plain_jpeg, plain_png
from csg_torch.data.source import MAX_PIXELS

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm", ".avif")
_MAX_FILE_BYTES = 1 << 30
# Content decides the format, and some of Pillow's others would run a program.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF")
_BAND_PIXELS = 1 << 18
_ORIENTATION = 0x0112
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error, Image.DecompressionBombError)


class Unreadable(Exception):
    """An image that is skipped. The message is the cause."""


class Item(NamedTuple):
    array: np.ndarray  # An image [H,W,C], or features [D]
    file_format: str | None = None
    note: str | None = None  # What was done to it


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def read_picture(given: str | os.PathLike[str] | bytes | Image.Image) -> Item:
    """Grey or RGB, as uint8, or as the wider numbers that the file holds."""
    try:
        if isinstance(given, Image.Image):
            return _item(given)
        data = given if isinstance(given, bytes) else _file_bytes(given)
        if (pixels := plain_jpeg(data)) is not None:
            return Item(pixels, "JPEG")
        if (pixels := plain_png(data)) is not None:
            return Item(pixels, "PNG")
        Image.init()
        image = Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])
        is_upright_jpeg = image.format in ("JPEG", "MPO") and not _is_turned(image)
        pixels = plain_jpeg(data, known_upright=True) if is_upright_jpeg else None
        return _item(image) if pixels is None else Item(pixels, "JPEG")
    except Image.UnidentifiedImageError:
        raise Unreadable("it is not an image of a known format") from None
    except _DAMAGE as error:
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from error


def _file_bytes(path: str | os.PathLike[str]) -> bytes:
    size = os.stat(path).st_size  # noqa: PTH116
    if not 0 < size <= _MAX_FILE_BYTES:  # A named pipe, which would never end, has size 0 too.
        raise Unreadable("the file is empty" if size == 0 else "the file is over the limit of 1 GiB")
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.read(size)


def _item(image: Image.Image) -> Item:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise Unreadable(f"it has {image.width}×{image.height} pixels, and the limit is {MAX_PIXELS:,}")
    file_format, note = "JPEG" if image.format == "MPO" else image.format, None
    image.load()
    if _is_turned(image):
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        # Pillow gives some 16-bit files as 32-bit integers.
        sixteen = image.mode.startswith("I;16") or (image.mode == "I" and file_format in ("PNG", "PPM"))
        return Item(np.array(image).astype(np.uint16 if sixteen else np.float32)[..., None], file_format)
    mode = "L" if _is_grey(image) else "RGB"
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema()[0] != 255:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
            note = "Transparent pixels were laid on white."
    return Item(_bytes_array(image if image.mode == mode else image.convert(mode)), file_format, note)


def _is_turned(image: Image.Image) -> bool:
    try:
        return image.getexif().get(_ORIENTATION, 1) != 1
    except _DAMAGE:  # The pixels may be good all the same.
        return False


def _is_grey(image: Image.Image) -> bool:
    palette = image.getpalette() if image.mode in ("P", "PA") else None
    return image.mode in ("1", "L", "LA") or bool(palette and palette[::3] == palette[1::3] == palette[2::3])


def _bytes_array(image: Image.Image) -> np.ndarray:
    width, height = image.size
    channels = 1 if image.mode == "L" else 3
    if width * height <= _BAND_PIXELS:
        return np.ndarray((height, width, channels), np.uint8, image.tobytes())
    # Whole, `tobytes` holds a photograph twice more in fresh memory, and takes as long as decoding it did.
    pixels, rows = np.empty((height, width, channels), np.uint8), max(1, _BAND_PIXELS // width)
    for top in range(0, height, rows):
        band = image.crop((0, top, width, min(top + rows, height)))
        pixels[top : top + rows] = np.frombuffer(band.tobytes(), np.uint8).reshape(-1, width, channels)
    return pixels
