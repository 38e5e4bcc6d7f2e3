"""One of the paper's experiments, from its data to its claims."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from csg_torch.data.source import Source
from csg_torch.detector import compare
from csg_torch.engine.targets import CLEAN
from csg_torch.errors import InputError, require_choice
from csg_torch.paper import metashift
from csg_torch.paper.claims import suite_claims
from csg_torch.paper.datasets import DATASETS, SPLITS, Dataset, clean_paths, official_suite, open_splits
from csg_torch.paper.results import Reproduction, save
from csg_torch.report.results import Report
from csg_torch.runtime.devices import pick_device
from csg_torch.runtime.files import make_folder
from csg_torch.runtime.progress import Callback, Meter, reporting
from csg_torch.settings import DEFAULT_K, PRESETS, Settings


def reproduce(
    dataset: str,
    data: str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    generate: bool = False,
    train: Any = None,
    test: Any = None,
    frost_photos: Any = None,
    overwrite: bool = False,
    progress: bool | Callback | None = None,
    **settings: Any,
) -> Reproduction:
    """Runs "mnist", "cifar10", "cifar100" or "metashift" on the files in `data`, with the `paper` preset unless told.

    Missing archives are downloaded to `data`. `train` and `test` are sources that replace its clean sets.
    """
    require_choice("dataset", dataset, [*DATASETS, metashift.NAME])
    settings = {"preset": "paper", **settings}
    # A mistake must show now, not after gigabytes of downloads.
    resolved = Settings.resolve(**settings)
    pick_device(resolved.device)
    _require_arguments(dataset, data, generate, train, test, frost_photos)
    if out is not None:
        make_folder(out)
    folder = Path(data or "").expanduser()

    with reporting(progress) as callback:
        run = partial(_complete_report, out=out, overwrite=overwrite, progress=callback, **settings)
        if dataset == metashift.NAME:
            shelf, subsets = metashift.open_subsets(folder)
            report = run(shelf, subsets)
            meter = Meter(callback, "Timing", len(subsets))
            seconds = metashift.seconds_of(partial(compare, shelf, **settings), subsets, meter)
            table, claims = metashift.table_one(report.table, seconds), metashift.claims(report.table)
            notes = [metashift.NOTE]
        else:
            chosen = DATASETS[dataset]
            given = (train, test) if train is not None else clean_paths(chosen, folder, generate, callback)
            splits = open_splits(chosen, given)
            if generate:
                report = run(*splits, corrupt=chosen.suite, frost_photos=frost_photos)
            else:
                report = run(splits[0], {CLEAN: splits[1], **official_suite(chosen, folder, callback)})
            scores = report.table.groupby(["label", "target"]).csg.mean().unstack()
            table, claims = _by_corruption(scores), suite_claims(dataset, scores)
            notes = _differences(chosen, splits, generate, frost_photos, resolved)
    result = Reproduction(dataset, report, table, claims, notes)
    if out is not None:
        save(result, out, overwrite)
    return result


def _complete_report(*sources: Any, **arguments: Any) -> Report:
    """A suite goes on past a bad file, but claims about a part of it would mislead."""
    report = compare(*sources, **arguments)
    if failed := next((target for target in report.results if target.error), None):
        raise InputError(f"{failed.target} could not be scored: {failed.error}")
    return report


def _require_arguments(dataset: str, data: Any, generate: bool, train: Any, test: Any, frost_photos: Any) -> None:
    if dataset == metashift.NAME and (generate or any(given is not None for given in (train, test, frost_photos))):
        raise InputError("metashift takes its images from --data alone, and corrupts none.")
    if (train is None) != (test is None):
        raise InputError("--train and --test go together: give both, or neither.")
    if frost_photos is not None and not generate:
        raise InputError("--frost-photos needs --generate: the official archives hold their own frost.")
    if data is None and not (generate and train is not None):
        raise InputError("--data is needed: the folder that holds the datasets, or that they are downloaded to.")


def _by_corruption(scores: pd.DataFrame) -> pd.DataFrame:
    """From scores [class, corruption], highest first."""
    scores = scores.dropna(axis=1, how="all")
    columns = {
        "mean_csg": scores.mean(),
        "lowest_csg": scores.min(),
        "lowest_class": scores.idxmin(),
        "highest_csg": scores.max(),
        "highest_class": scores.idxmax(),
        "spread": scores.max() - scores.min(),
    }
    return pd.DataFrame(columns).round(4).sort_values("mean_csg", ascending=False, kind="stable").reset_index()


def _differences(
    dataset: Dataset, splits: list[Source], generate: bool, frost_photos: Any, settings: Settings
) -> list[str]:
    notes = [
        f"The {name} set has {source.count:,} images, and the paper's {size:,}. Scores depend on the sizes."
        for name, source, size in zip(SPLITS, splits, dataset.sizes, strict=True)
        if source.count != size
    ]
    if generate:
        notes.append(f"The corruptions were generated here, by the recipes of {dataset.suite}.")
        if dataset.suite == "cifar-c" and frost_photos is None:
            notes.append("Frost is a procedural texture, not the suite's photographs, so its scores differ.")
    if settings.k not in (None, DEFAULT_K) or any(getattr(settings, name) != v for name, v in PRESETS["paper"].items()):
        notes.append("The printed figures match the paper preset. These settings give scores of their own.")
    return notes
