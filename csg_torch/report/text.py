"""Users' names as text that is safe to show."""


def printable(value: object) -> str:
    """Control characters, direction overrides and bytes that are not UTF-8 become their escapes."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def shortened(value: object, most: int) -> str:
    """Both ends are kept, since paths and numbered names differ at the end."""
    text = printable(value)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
