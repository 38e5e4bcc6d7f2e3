"""A CSV file as spreadsheets and people save it, as a frame whose index is each row's line in the file."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from csg_torch.data.array_files import named_errors, require_memory
from csg_torch.data.columns import is_known
from csg_torch.data.pictures import is_image_name
from csg_torch.errors import InputError

_DELIMITERS = "\t;|,"  # Where two fit, commas are decimal marks.
_END = "\ud800"  # No UTF-8 text holds it. A cell that does has swallowed the rest of the file.
_HEAD_ROWS = 40
_BLOCK_CELLS = 1 << 20
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")


class Csv(NamedTuple):
    frame: pd.DataFrame
    has_header: bool


def read_csv(path: Path, text_columns: Callable[[list[str]], Collection[str]]) -> Csv:
    """A column holds floats if all its cells are plain numbers and it is not among `text_columns`, and else text."""
    require_memory(path, 2 * path.stat().st_size)
    with named_errors(path, "a CSV file", csv.Error):
        try:
            delimiter, head = _delimiter(path)
            start, names, has_header = _header(path, head)
            rows = islice(_rows(path, delimiter), start + has_header, None)
            return Csv(_frame(path, rows, names, text_columns(names), head[start] if has_header else []), has_header)
        except UnicodeDecodeError as error:
            raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error


def _rows(path: Path, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line, without empty rows or empty cells at the end."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(chain(file, [_END]), delimiter=delimiter, skipinitialspace=True)
        line = 1
        for row in reader:
            if row and row[-1].endswith(_END):
                if strict and row != [_END]:
                    raise InputError(f"{path}, line {line}: a quotation mark is opened and not closed.")
                return
            while row and not row[-1].strip():
                row.pop()
            if row and not (len(row) == 1 and row[0].startswith(("#", "sep=")) and not is_image_name(row[0])):
                yield line, row
            line = reader.line_num + 1


def _delimiter(path: Path) -> tuple[str, list[list[str]]]:
    """The one that cuts the most of the leading rows into equally many cells, and those rows."""
    heads = {mark: [row for _, row in islice(_rows(path, mark, False), _HEAD_ROWS)] for mark in _DELIMITERS}
    widths = {mark: Counter(len(row) for row in head if len(row) > 1) for mark, head in heads.items()}
    delimiter = max(_DELIMITERS, key=lambda mark: max(widths[mark].values(), default=0))
    head = [[cell.strip() for cell in row] for row in heads[delimiter]]
    if not head:
        raise InputError(f"{path} is empty.")
    if any("\0" in cell for cell in head[0]):
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".')
    return delimiter, head


def _is_data(row: list[str]) -> bool:
    numbers = [cell for cell in row if _NUMBER.fullmatch(cell)]
    are_names = len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))  # pandas' 0, 1, 2
    is_numeric = 2 * len(numbers) >= len(row) and not are_names and not any(map(is_known, row))
    return is_numeric or any(map(is_image_name, row))


def _header(path: Path, head: list[list[str]]) -> tuple[int, list[str], bool]:
    """Where the table starts under any titles, the names of its columns, and whether a row gives them."""
    width = sorted(map(len, head))[len(head) // 2]
    data = next((at for at, row in enumerate(head) if len(row) >= width and _is_data(row)), len(head))
    named = [at for at in range(data) if len(head[at]) >= width - 1 and any(map(is_known, head[at]))]
    full = [at for at in range(data) if len(head[at]) >= width]
    if named or full:
        start = named[0] if named else full[-1] if data < len(head) else full[0]
        names = [name or ("" if at == 0 else f"column {at + 1}") for at, name in enumerate(head[start])]
        if len(names) == width - 1 and all(len(row) == width for row in head[start + 1 :]):
            raise InputError(f"{path} has {len(names)} names in its header, and {width} cells in its rows.")
        if repeated := [name for name in set(names) if names.count(name) > 1]:
            raise InputError(f"{path} has two columns called {min(repeated)!r}. Rename or remove one.")
        return start, [name or "Unnamed: 0" for name in names], True
    first = head[data]
    if is_image_name(first[0]) and width <= 2:
        return data, ["path", "label"][:width], False
    if not all(map(_NUMBER.fullmatch, first)):
        raise InputError(f"{path} has no header. Add a first row that names its columns, such as path,label.")
    return data, [f"column {at + 1}" for at in range(width)], False


def _frame(
    path: Path, rows: Iterator[tuple[int, list[str]]], names: list[str], texts: Collection[str], header: list[str]
) -> pd.DataFrame:
    """In blocks, because a number takes ten times the memory as text."""
    blocks = []
    while block := list(islice(rows, max(_BLOCK_CELLS // len(names), 1))):
        # Files that were joined repeat their header.
        block = [(line, row) for line, row in block if row[0] != "".join(header[:1]) or row != header]
        for line, row in block:
            if len(row) > len(names):
                raise InputError(
                    f"{path}, line {line}: it has {len(row)} cells, and the table {len(names)} columns. "
                    "Put quotation marks round a cell that holds the separator."
                )
            row += [""] * (len(names) - len(row))
        cells = np.array([row for _, row in block], dtype=object).reshape(-1, len(names))
        columns = {name: _column(cells[:, at], name in texts) for at, name in enumerate(names)}
        blocks.append(pd.DataFrame(columns, index=[line for line, _ in block]))
    if not sum(map(len, blocks)):
        raise InputError(f"{path} has a header and no rows.")
    return pd.concat(blocks)


def _column(cells: np.ndarray, is_text: bool) -> np.ndarray:
    try:
        # Python's float() would take the id 2024_01 for a number.
        if not is_text and "_" not in "".join(cells[:8]):
            return cells.astype(np.float64)
    except ValueError:
        pass
    return np.array([cell.strip() for cell in cells], dtype=object)
