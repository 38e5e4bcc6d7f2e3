"""Tables as sources: a manifest of image files and their labels, or features."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from csg_torch.data.array_files import named_errors, require_memory
from csg_torch.data.arrays import array_source
from csg_torch.data.columns import find_roles, is_bookkeeping, parse_choices
from csg_torch.data.csv_files import read_csv
from csg_torch.data.feature_columns import feature_matrix
from csg_torch.data.image_files import files_source
from csg_torch.data.labels import parse_groups, parse_labels
from csg_torch.data.objects import encoded_source
from csg_torch.data.parts import Layout
from csg_torch.data.pictures import is_image_name
from csg_torch.data.source import Source, require_count
from csg_torch.errors import InputError
from csg_torch.extras import require

_WHOLE = re.compile(r"-?\d{1,30}(?:[.,]0{1,2}|\.0+|(?:\.\d+)?[eE]\+\d\d)?")
_GAP = re.compile(r"nan|n/?a|null|<na>|-?inf|#[A-Z/0]+[!?]?", re.IGNORECASE)
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")
_MOST_ATTRIBUTES = 16  # A table with more numbers than this beside its paths holds the features of those files.


@dataclass(frozen=True)
class _Table:
    name: str
    frame: pd.DataFrame
    choices: dict[str, str]
    folder: Path  # Where relative paths start
    unit: str  # What the frame's index counts
    has_header: bool = True

    @cached_property
    def roles(self) -> dict[str, str]:
        roles = find_roles(self.name, list(self.frame.columns), self.choices)
        files = [
            str(name) for name, cell in self.frame.iloc[0].items() if isinstance(cell, str) and is_image_name(cell)
        ]
        return {"path": files[0]} | roles if files and "path" not in self.choices else roles

    def place(self, position: int) -> str:
        return f"{self.name}, {self.unit} {self.frame.index[position]}"

    def cells(self, role: str) -> np.ndarray | None:
        if role not in self.roles:
            return None
        column = self.frame[self.roles[role]]
        if len(empty := np.flatnonzero(column.isna() | column.eq(""))):
            raise InputError(f"{self.place(empty[0])}: its {column.name!r} is empty. Fill it in, or remove the row.")
        return column.to_numpy()


def table_layout(path: Path, part: str | None) -> Layout:
    choices, split = parse_choices(path, part)
    if path.suffix.lower() == ".parquet":
        frame, unit, has_header = _parquet(path), "row", True
    else:
        (frame, has_header), unit = read_csv(path, lambda names: find_roles(path, names, choices).values()), "line"
    table = _Table(str(path), frame, choices, path.parent.absolute(), unit, has_header)
    layout = _layout(table)
    return layout if split is None else layout.chosen(path, split)


def frame_layout(name: str, frame: pd.DataFrame) -> Layout:
    frame = frame.rename(columns=str).set_axis(pd.RangeIndex(len(frame)))
    if frame.columns.has_duplicates:
        raise InputError(f"{name} has two columns called {frame.columns[frame.columns.duplicated()][0]!r}.")
    return _layout(_Table(name, frame, {}, Path(), "row"))


def _parquet(path: Path) -> pd.DataFrame:
    arrow, parquet = (require(module, f"Reading {path}") for module in ("pyarrow", "pyarrow.parquet"))
    with named_errors(path, "a Parquet file", arrow.ArrowException), parquet.ParquetFile(path) as file:
        about = file.metadata
        require_count(str(path), about.num_rows)
        require_memory(path, 2 * sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups)))
        frame = file.read().to_pandas(ignore_metadata=True)
    return frame.drop(columns=[name for name in frame.columns if name.startswith("__index_level_")])


def _layout(table: _Table) -> Layout:
    require_count(table.name, len(table.frame))
    firsts = [str(cell).casefold() for cell in table.frame.iloc[-2:, 0]]
    if firsts[-1] in _TOTALS and firsts[0] != firsts[-1]:
        raise InputError(f"{table.place(-1)}: it looks like a row of totals. Remove it.")
    if (cells := table.cells("split")) is None:
        return Layout.single(partial(_open, table))
    splits = np.char.lower(cells.astype(str))
    tables = {split: replace(table, frame=table.frame[splits == split]) for split in dict.fromkeys(splits.tolist())}
    return Layout.named({split: partial(_open, part) for split, part in tables.items()})


def _open(table: _Table) -> Source:
    spare = [name for name in table.frame.columns if name not in table.roles.values()]
    first = table.frame[spare].iloc[0]
    numbers = sum(np.size(cell) for cell in first if not isinstance(cell, str) or re.match(r"-?\d*,\d", cell))
    is_manifest = "path" in table.roles and ("path" in table.choices or numbers <= _MOST_ATTRIBUTES)
    source = _images(table) if is_manifest else _features(table, spare)
    if (labels := _categories(table, "label")) is not None:
        source.labels = parse_labels(f"The labels of {table.name}", labels, source.count)
        notes = _case_notes([name for name in source.labels.classes if isinstance(name, str)])
    else:
        notes = ["It has no column called 'label', so it has no classes; name one with #label=COLUMN after the path."]
    if (groups := _categories(table, "group")) is not None:
        source.groups = parse_groups(f"The groups of {table.name}", groups, source.count)
    return source.noted(*notes)


def _images(table: _Table) -> Source:
    cells = table.cells("path")
    assert cells is not None
    if isinstance(cells[0], dict | bytes):  # As Hugging Face stores images in Parquet
        return encoded_source(table.name, len(cells), cells.__getitem__)
    try:
        return files_source(table.name, table.folder, [str(cell).replace("\\", "/") for cell in cells])
    except InputError as error:
        raise InputError(f"{error} Relative paths start from {table.folder.absolute()}.") from error


def _features(table: _Table, columns: list[str]) -> Source:
    matrix, used = feature_matrix(table.frame[[name for name in columns if not is_bookkeeping(name)]], table.place)
    unused = sorted(set(columns) - set(used))
    if not used:
        raise InputError(
            f"{table.name} has no column called 'path', and none of numbers. "
            f"Its columns: {_listed(list(table.frame.columns))}."
        )
    source = array_source(table.name, matrix)
    if table.has_header and len(used) == matrix.shape[1]:
        source.columns = used
    if named_by := table.roles.get("path", table.roles.get("id")):
        source.names = table.frame[named_by].astype(str).to_numpy(object)
    left_out = f" Left out: {_listed(unused)}." * bool(unused)
    return source.noted(f"Its features are the columns {_listed(used)}.{left_out}")


def _categories(table: _Table, role: str) -> np.ndarray | None:
    """pandas and spreadsheets write the class 3 as 3.0 or 3,00, and a gap among numbers as NaN or #N/A."""
    cells = table.cells(role)
    if cells is None or not all(isinstance(cell, str) for cell in cells):
        return cells
    texts = set(cells)
    numbers = {text: Decimal(text.replace(",", ".")) for text in texts if _WHOLE.fullmatch(text)}
    gaps = {text for text in texts if _GAP.fullmatch(text)}
    if not numbers or len(numbers) + len(gaps) < len(texts) or any(n != int(n) for n in numbers.values()):
        return cells
    if gaps:
        at = next(at for at, cell in enumerate(cells) if cell in gaps)
        raise InputError(f"{table.place(at)}: its {role} is {cells[at]!r}. Fill it in, or remove the row.")
    return np.array([str(int(numbers[cell])) for cell in cells])


def _case_notes(classes: list[str]) -> list[str]:
    firsts: dict[str, str] = {}
    twins = [name for name in classes if firsts.setdefault(name.casefold(), name) != name]
    return [f"{firsts[name.casefold()]!r} and {name!r} were taken as different classes." for name in twins[:1]]


def _listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 8 else [*names[:4], f"{len(names) - 7:,} others", *names[-3:]])
