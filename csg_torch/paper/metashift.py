"""The paper's Table 1: dogs in four pairs of MetaShift's contexts, each against dogs by a shelf."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pandas as pd

from csg_torch.data.image_files import files_source, list_images
from csg_torch.data.labels import parse_labels
from csg_torch.data.source import Source
from csg_torch.errors import InputError
from csg_torch.paper.claims import about, claims_table, in_order
from csg_torch.runtime.progress import Meter

NAME = "metashift"
NOTE = "The paper does not say how it resized the images, and its scores depend on that."
_CLASS = "dog"


class _Printed(NamedTuple):
    contexts: tuple[str, str]
    distance: float  # MetaShift's own
    csg: float
    seconds: float

    @property
    def name(self) -> str:
        return _subset_name(self.contexts)


_TABLE = (
    _Printed(("cabinet", "bed"), 0.44, 0.9832, 5.4874),
    _Printed(("bag", "box"), 0.71, 0.9664, 5.9382),
    _Printed(("bench", "bike"), 1.12, 0.8590, 6.6487),
    _Printed(("boat", "surfboard"), 1.43, 0.6854, 5.5696),
)


def open_subsets(data: Path) -> tuple[Source, dict[str, Source]]:
    """The shelf's images, and those of each pair of contexts."""
    return _subset(data, "test", ["shelf"]), {row.name: _subset(data, "train", row.contexts) for row in _TABLE}


def seconds_of(validate: Callable[[Source], object], subsets: dict[str, Source], meter: Meter) -> pd.Series:
    """Each by itself, as the paper timed them."""
    seconds = {}
    for name, subset in subsets.items():
        start = time.perf_counter()
        validate(subset)
        seconds[name] = time.perf_counter() - start
        meter(1)
    return pd.Series(seconds)


def table_one(rows: pd.DataFrame, seconds: pd.Series) -> pd.DataFrame:
    """From a report's table."""
    found = rows.set_index("target")
    return pd.DataFrame(
        {
            "subset": row.name,
            "images": found.n_target[row.name],
            "metashift_distance": row.distance,
            "paper_csg": row.csg,
            "csg": found.csg[row.name],
            "paper_seconds": row.seconds,
            "seconds": seconds[row.name],
        }
        for row in _TABLE
    ).round(4)


def claims(rows: pd.DataFrame) -> pd.DataFrame:
    scores = rows.set_index("target").csg.astype(float)
    ranked = in_order("Highest first", scores, *([row.name] for row in _TABLE))
    return claims_table([*(about(row.name, row.csg, scores[row.name]) for row in _TABLE), ranked])


def _subset(data: Path, split: str, contexts: Sequence[str]) -> Source:
    paths: dict[str, str] = {}
    for context in contexts:
        folder = f"{split}/{_CLASS}/{_subset_name([context])}"
        if not (data / folder).is_dir() or not (names := list_images(data / folder)):
            raise InputError(
                f"{data} has no images in {folder}. MetaShift is not downloaded: --data must be the folder that its "
                "domain_generalization_cat_dog.py writes."
            )
        for name in names:  # An image that sits in both contexts counts once.
            paths.setdefault(PurePosixPath(name).stem, f"{folder}/{name}")
    source = files_source(_subset_name(contexts), data, list(paths.values()))
    source.labels = parse_labels(source.name, [_CLASS] * source.count, source.count)
    return source


def _subset_name(contexts: Sequence[str]) -> str:
    return f"{_CLASS}({' + '.join(contexts)})"
