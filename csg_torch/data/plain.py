"""A short cut to Pillow's decoders for ordinary JPEG and PNG files.

`Image.open` parses a header in Python, which for a small file takes longer than decoding it.
"""

import struct

from PIL import Image

_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_MODES = {b"\x08\0\0\0\0": "L", b"\x08\x02\0\0\0": "RGB"}  # 8 bits, not interlaced
_PNG_UNUSED = {b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"tIME", b"bKGD"}
_JPEG_MODES = {1: "L", 3: "RGB"}
_JPEG_FRAMES = {0xC0, 0xC1, 0xC2}
_JPEG_UNUSED = {0xE0, 0xE2, 0xDB, 0xC4, 0xDD, 0xFE}  # JFIF, colour profile, tables, restarts, comment
_MOST_PIXELS = 1 << 20  # Past this, the header's time is of no account.


def decode_plain(data: bytes) -> Image.Image | None:
    """None for a file with anything that might change its pixels, such as EXIF or transparency, or with a fault."""
    try:
        return _jpeg(data) if data[:2] == b"\xff\xd8" else _png(data) if data[:16] == _PNG_START else None
    except (struct.error, ValueError, OSError):
        return None


def _jpeg(data: bytes) -> Image.Image | None:
    at, height, width, channels = 2, 0, 0, 0
    while True:
        lead, marker, length = struct.unpack_from(">BBH", data, at)
        if lead == 0xFF and marker in _JPEG_FRAMES and not channels:
            height, width, channels = struct.unpack_from(">HHB", data, at + 5)
        elif lead != 0xFF or marker not in _JPEG_UNUSED:
            break
        at += 2 + length
    if (lead, marker) != (0xFF, 0xDA) or channels not in _JPEG_MODES or not 0 < height * width <= _MOST_PIXELS:
        return None
    return Image.frombytes(_JPEG_MODES[channels], (width, height), data, "jpeg", _JPEG_MODES[channels], "")


def _png(data: bytes) -> Image.Image | None:
    width, height = struct.unpack_from(">II", data, 16)
    mode = _PNG_MODES.get(data[24:29])
    if mode is None or not 0 < height * width <= _MOST_PIXELS:
        return None
    at, parts = 33, []
    while True:
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"IDAT":
            parts.append(data[at + 8 : at + 8 + length])
        elif kind not in _PNG_UNUSED:
            break
        at += 12 + length
    return Image.frombytes(mode, (width, height), b"".join(parts), "zip", mode) if kind == b"IEND" else None
