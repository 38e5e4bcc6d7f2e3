import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from csg_torch import InputError
from csg_torch.cli.options import with_settings
from csg_torch.settings import PRESETS, Settings

NAMES = {field.name for field in fields(Settings)}


def from_flags(*flags):
    app, received = typer.Typer(), []

    @app.command()
    @with_settings
    def command(*, settings: dict) -> None:
        received.append(settings)

    CliRunner().invoke(app, flags, catch_exceptions=False)
    return Settings.resolve(**received[0])


def test_a_setting_replaces_only_its_own_part_of_a_preset():
    settings = from_flags("--preset=paper", "--samples=all", "--balance", "--max-per-set=30")
    assert (settings.samples, settings.balance, settings.max_per_set) == (None, True, 30)
    assert (settings.embedding, settings.projection, settings.pool_severities) == ("pixels", "none", True)
    assert from_flags() == Settings()


@pytest.mark.parametrize("preset", PRESETS)
def test_resolved_settings_resolve_to_themselves(preset):
    settings = Settings.resolve(preset=preset, max_memory="2GB")
    assert Settings.resolve(**vars(settings)) == settings


def test_every_setting_has_a_flag_and_a_row_in_the_docs():
    assert set(with_settings(lambda settings: None).__signature__.parameters) == NAMES
    page = (Path(__file__).parents[1] / "docs/settings.md").read_text()
    table = page.partition("## All settings")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)) == NAMES | {"progress"}


@given(count=st.integers(1, 999), unit=st.sampled_from([("", 1), ("kb", 1000), (" MiB", 2**20), ("GB", 10**9)]))
def test_sizes_are_read_as_bytes(count, unit):
    assert Settings.resolve(max_memory=f"{count}{unit[0]}").max_memory == count * unit[1]


@pytest.mark.parametrize(
    "settings",
    [
        *({"max_memory": size} for size in (0, 0.5, -1, "1e400", "lots", np.nan)),
        *({"balance": flag} for flag in ("no", None, np.ones(2))),
        *({"alpha": alpha} for alpha in (0, 1, np.nan, "0.05")),
        *({"k": k} for k in (0, 2.5, True)),
        {"max_per_set": 9},
        {"preset": "Paper"},
        {"projection": None},
        {"neighbours": "torch"},
        {"residual": True, "embedding": "pixels"},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Settings.resolve(**settings)
