"""What `complexity` returns."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from csg_torch.errors import require_choice
from csg_torch.records import Run
from csg_torch.report import folders, storage
from csg_torch.report.complexity_figures import complexity_drawings
from csg_torch.report.tables import csv_text, label_column
from csg_torch.settings import checked_integer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT, FORMAT_VERSION = "csg-torch complexity", 1
_RESULTS, _LAYOUT, _PAGE = "complexity.json", "layout.npz", "complexity.html"
_FIGURES = ("class_map", "image_map", "spectrum", "similarity", "confused_pairs")
SAVED_FILES = (_RESULTS, _LAYOUT, "pairs.csv", _PAGE, *folders.figure_paths(_FIGURES))
_ARRAYS = ("counts", "S", "W", "eigenvalues")
_MOST_SAVED_PAIRS = 10_000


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
        alike = self.W[first, second]
        count = len(alike) if top is None else min(checked_integer("top", top, least=1), len(alike))
        contenders = np.flatnonzero(alike >= np.partition(alike, -count)[-count])  # There may be 70 million pairs.
        order = contenders[np.argsort(-alike[contenders], kind="stable")[:count]]
        names = [label_column([self.classes[at] for at in side[order]]) for side in (first, second)]
        return pd.DataFrame({"first": names[0], "second": names[1], "similarity": alike[order]})

    def to_dict(self) -> dict[str, Any]:
        """The content of complexity.json."""
        arrays = {name: getattr(self, name).tolist() for name in _ARRAYS}
        head = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self.run)}
        return {**head, "csg": self.csg, "k": self.k, "classes": self.classes, **arrays}

    @staticmethod
    def json_schema() -> dict[str, Any]:
        """The JSON Schema of `to_dict`, complexity.json and `csg complexity --json`."""
        return folders.schema("complexity")

    def figures(self) -> dict[str, "Figure"]:
        """New matplotlib figures, by name."""
        return folders.figure_objects(complexity_drawings(self))

    def to_html(self) -> str:
        """The page, as one file that needs no other."""
        return self._page(folders.figure_files(complexity_drawings(self), "svg"), "svg")

    def save(
        self, folder: str | os.PathLike[str], *, overwrite: bool = False, page: bool = True, figure_format: str = "svg"
    ) -> Path:
        """Writes the files of docs/results.md. With `page=False`, all but complexity.html and the figures."""
        require_choice("figure_format", figure_format, folders.FIGURE_FORMATS)
        points: dict[str, Any] = {"layout_classes": self.layout_classes}
        files: dict[str, str | bytes] = {
            _RESULTS: json.dumps(self.to_dict(), allow_nan=False),
            _LAYOUT: storage.arrays_to_bytes(points if self.layout is None else points | {"layout": self.layout}),
            "pairs.csv": csv_text(self.confused_pairs(_MOST_SAVED_PAIRS)),
        }
        if page:
            drawn = folders.figure_files(complexity_drawings(self), figure_format)
            files |= {_PAGE: self._page(drawn, figure_format), **folders.in_folder(drawn, figure_format)}
        return folders.save(folder, files, overwrite, _PAGE, _FIGURES)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """The result that `save` wrote there."""
        path = Path(folder).expanduser()
        content, run = folders.read_results(path / _RESULTS, FORMAT, FORMAT_VERSION)
        with folders.reading(path / _LAYOUT):
            points = storage.arrays_from_bytes((path / _LAYOUT).read_bytes())
            layout = {"layout": points.get("layout"), "layout_classes": points["layout_classes"]}
        with folders.reading(path / _RESULTS):
            values: dict[str, Any] = {name: np.array(content[name]) for name in _ARRAYS} | layout
            return cls(content["csg"], content["classes"], content["k"], run=run, **values)

    def _page(self, drawn: dict[str, bytes], kind: str) -> str:
        from csg_torch.report.page import complexity_page

        return complexity_page(self, {name: drawn[name] for name in drawn if name != "confused_pairs"}, kind)

    def _repr_html_(self) -> str:
        from csg_torch.report.page import framed

        return framed(self.to_html())
