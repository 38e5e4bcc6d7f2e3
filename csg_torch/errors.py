"""Errors that a user can mend."""

from collections.abc import Collection
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data or a bad setting. The message names the file or argument, and the cause."""


class Cancelled(Exception):
    """A progress callback returned False."""


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if isinstance(value, str) and value in choices:
        return
    close = get_close_matches(str(value), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(choices)}.")
