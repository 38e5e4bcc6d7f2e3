"""Short cuts for ordinary JPEG and PNG files, which give Pillow's pixels sooner.

`Image.open` parses a header in Python, which for a small file takes longer than decoding it, and Pillow holds a colour
pixel in four bytes, which must then be repacked. Each function gives None for a file that it leaves to Pillow: one with
a fault, or with anything that might change its pixels.
"""

import struct

import numpy as np
from PIL import Image

from csg_torch.data.source import MAX_PIXELS

_JPEG_START = b"\xff\xd8"
_JPEG_METADATA = b"\xff\xe1"  # The marker of EXIF and XMP, either of which may turn the picture
_JPEG_MODES = {"Gray": "GRAY", "YCbCr": "RGB"}
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_MODES = {b"\x08\0\0\0\0": "L", b"\x08\x02\0\0\0": "RGB"}  # 8 bits, not interlaced
_PNG_UNUSED = {b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"tIME", b"bKGD"}
_MOST_PNG_PIXELS = 1 << 18  # Past this, the header's time is of no account.
_HEADER_END = b"\xff\xda"


def plain_jpeg(data: bytes, known_upright: bool = False) -> np.ndarray | None:
    if not data.startswith(_JPEG_START):
        return None
    header = data[: data.find(_HEADER_END)]
    # After a thumbnail, which starts and ends as a file does, more of the header may follow.
    if not known_upright and (_JPEG_METADATA in header or header.count(_JPEG_START) > 1):
        return None
    import simplejpeg

    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        if colours not in _JPEG_MODES or height * width > MAX_PIXELS:
            return None
        return simplejpeg.decode_jpeg(data, _JPEG_MODES[colours], fastdct=False, fastupsample=False, strict=True)
    except (ValueError, KeyError):
        return None


def plain_png(data: bytes) -> np.ndarray | None:
    if not data.startswith(_PNG_START) or (mode := _PNG_MODES.get(data[24:29])) is None:
        return None
    width, height = struct.unpack_from(">II", data, 16)
    if not 0 < height * width <= _MOST_PNG_PIXELS:
        return None
    try:
        image = Image.frombytes(mode, (width, height), _png_stream(data), "zip", mode)
    except (struct.error, ValueError, OSError):
        return None
    return np.ndarray((height, width, len(mode)), np.uint8, image.tobytes())


def _png_stream(data: bytes) -> bytes:
    at, parts = 33, list[bytes]()
    while True:
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"IEND":
            return b"".join(parts)
        if kind == b"IDAT":
            parts.append(data[at + 8 : at + 8 + length])
        elif kind not in _PNG_UNUSED:
            raise ValueError(kind)
        at += 12 + length
