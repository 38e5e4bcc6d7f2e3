"""What the columns of a table are for, from their names."""

import re
from collections.abc import Sequence

from csg_torch.errors import InputError, require_choice

# Each in order of preference
_WORDS = {
    "path": "path filepath imagepath imgpath filename file imagefile imagename image img",
    "label": "label labels class classname labelname category target finelabel classid labelid y",
    "group": "group groups groupid",
    "split": "split",
    "id": "id index idx imageid sampleid rowid unnamed0",
}
_NAMES = {role: words.split() for role, words in _WORDS.items()}


def plain_name(name: str) -> str:
    """So that File Name and file_name are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_known(name: str) -> bool:
    return any(plain_name(name) in names for names in _NAMES.values())


def parse_choices(where: object, part: str | None) -> tuple[dict[str, str], str | None]:
    """From what follows the # of "table.csv#test,label=species": a column by role, and the split."""
    items = [item.partition("=") for item in part.split(",")] if part else []
    choices = {role.strip(): column.strip() for role, sign, column in items if sign}
    for role in choices:
        require_choice(f"role of a column of {where}:", role, _NAMES)
    return choices, next((split for split, sign, _ in items if not sign), None)


def find_roles(where: object, columns: Sequence[str], choices: dict[str, str]) -> dict[str, str]:
    """The column for each role that has one. A role that is chosen as "" has none."""
    plain = [plain_name(column) for column in columns]
    roles = {}
    for role, column in choices.items():
        if column:
            found = columns[plain.index(plain_name(column))] if plain_name(column) in plain else column
            require_choice(f"column of {where}:", found, columns)
            roles[role] = found
    for role in (role for role in _NAMES if role not in choices):
        for name in _NAMES[role]:
            same = [column for column, own in zip(columns, plain, strict=True) if own == name]
            if len(same) > 1:
                raise InputError(f"{where} has two columns called {same[0]!r}. Rename or remove one.")
            if same and same[0] not in roles.values() and not (name == "y" and "x" in plain):
                roles[role] = same[0]
                break
    return roles


def is_bookkeeping(name: str) -> bool:
    """A second label, or a number such as patient_id, is no feature."""
    reserved = {*_NAMES["label"], *_NAMES["id"]} - {"y"}
    return plain_name(name) in reserved or bool(re.search(r"[\W_][iI][dD]$|[a-z]I[dD]$", name))
