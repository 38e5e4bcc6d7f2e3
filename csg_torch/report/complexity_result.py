"""What `complexity` returns."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from csg_torch.records import Run
from csg_torch.report.tables import csv_text
from csg_torch.runtime.files import write_results

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Complexity:
    """How much the classes of one set overlap: `csg` is 0 when they are disjoint, and grows with their confusion."""

    csg: float
    classes: list[int | str]
    k: int
    counts: np.ndarray = field(repr=False)  # [K] images used
    S: np.ndarray = field(repr=False)  # [K,K] the share of class i's neighbours that are in class j
    W: np.ndarray = field(repr=False)  # [K,K] similarity
    eigenvalues: np.ndarray = field(repr=False)  # [K] of W's Laplacian, ascending
    layout: np.ndarray | None = field(repr=False)  # [Q,2] of the queries, where there is a projection
    layout_classes: np.ndarray = field(repr=False)  # [Q] positions in `classes`
    run: Run = field(repr=False)

    def confused_pairs(self, top: int | None = 10) -> pd.DataFrame:
        """Pairs of classes, most alike first."""
        first, second = np.triu_indices(len(self.classes), 1)
        order = np.argsort(-self.W[first, second], kind="stable")[:top]
        first, second, names = first[order], second[order], np.array(self.classes, dtype=object)
        return pd.DataFrame({"first": names[first], "second": names[second], "similarity": self.W[first, second]})

    def to_dict(self) -> dict[str, Any]:
        """The content of complexity.json."""
        arrays = {name: getattr(self, name).tolist() for name in ("counts", "S", "W", "eigenvalues")}
        head = {"format": "csg-torch complexity", "format_version": FORMAT_VERSION, **asdict(self.run)}
        return {**head, "csg": self.csg, "k": self.k, "classes": self.classes, **arrays}

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Writes complexity.json, and the most confused pairs to pairs.csv."""
        texts = {"complexity.json": json.dumps(self.to_dict()), "pairs.csv": csv_text(self.confused_pairs(10_000))}
        return write_results(
            folder, {name: text.encode(errors="backslashreplace") for name, text in texts.items()}, overwrite
        )
