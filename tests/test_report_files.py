"""Saved results: CSV, JSON and its schema, and loading them again."""

import csv
import io
import json
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator, ValidationError
from typer.testing import CliRunner

import csg_torch as csg
from csg_torch.cli.app import app
from csg_torch.records import Images, Row, TargetResult
from csg_torch.report import tables
from csg_torch.report.complexity_result import Complexity
from tests import reports
from tests.reports import AWKWARD
from tests.samples import blobs

VERSION_1 = Path(__file__).parent / "saved_version_1"
TABLES = {"results.json", "records.npz", "results.csv", "summary.csv", "proportions.csv", "culprits.csv"}


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def csv_rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def validate(content, schema):
    """Also requires that the schema names every key."""
    Draft202012Validator.check_schema(schema)
    Draft202012Validator(schema).validate(content)
    assert list(content) == list(schema["properties"]) == schema["required"]
    for part in {"rows", "summary"} & set(content):
        items = schema["properties"][part]["items"]
        assert all(list(entry) == list(items["properties"]) == items["required"] for entry in content[part])


@pytest.mark.parametrize("kind", reports.ALL_KINDS)
def test_a_loaded_report_is_the_saved_one(kind, tmp_path):
    report = reports.ALL_KINDS[kind]()
    first = report.save(tmp_path / "first")
    validate(json.loads((first / "results.json").read_bytes()), report.json_schema())
    loaded = csg.Report.load(first)
    for name in ("table", "summary", "proportions"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(report, name), check_exact=True)
    pd.testing.assert_frame_equal(loaded.culprits(), report.culprits(), check_exact=True)
    assert (loaded.shifted, loaded.run) == (report.shifted, report.run)
    assert contents(loaded.save(tmp_path / "second")) == contents(first)


def test_a_loaded_report_keeps_file_names_and_pictures_when_the_images_are_gone(tmp_path):
    (images := tmp_path / "images").mkdir()
    report = reports.from_folders(images, AWKWARD)
    out = report.save(tmp_path / "out")
    shutil.rmtree(images)
    loaded = csg.Report.load(out)
    assert loaded.to_html() == (out / "report.html").read_text("utf-8")
    assert loaded.to_html().count("data:image/png") == 16
    assert loaded.culprits().id.tolist() == report.culprits().id.tolist()
    ids = pd.read_csv(out / "culprits.csv").id
    assert any("=1+1" in name for name in ids)
    assert not ids.str.match("[=@]").any()


def test_results_are_saved_even_if_the_images_went_first(tmp_path):
    (images := tmp_path / "images").mkdir()
    report = reports.from_folders(images, ["odd"])
    shutil.rmtree(images)
    assert "odd.png" in (report.save(tmp_path / "out") / "report.html").read_text("utf-8")


def test_the_files_of_a_folder(tmp_path):
    report = reports.suite()
    assert set(contents(report.save(tmp_path / "bare", page=False))) == TABLES
    figures = {f"figures/{name}.svg" for name in report.figures()}
    assert set(contents(report.save(tmp_path / "whole"))) == {*TABLES, "report.html", *figures}


def test_csv_files_hold_the_tables_to_the_last_digit(tmp_path):
    report = reports.suite()
    report.save(tmp_path, page=False)
    for name, table in {"results": report.table, "summary": report.summary, "proportions": report.proportions}.items():
        assert csv_rows((tmp_path / f"{name}.csv").read_text()) == csv_rows(table.to_csv(index=False))
    saved, top = pd.read_csv(tmp_path / "culprits.csv"), report.culprits(top=10)
    assert saved.id.tolist() == top.id.tolist()
    np.testing.assert_allclose(saved.score, top.score, rtol=1e-6)


@given(st.lists(st.text(st.sampled_from("=+-@ \t\r\n\",;'a1é＝"), min_size=1), min_size=1))  # noqa: RUF001
def test_any_text_comes_back_from_a_csv_and_is_never_a_formula(names):
    rows = csv_rows(tables.csv_text(pd.DataFrame({"name": pd.Series(names, dtype=object), "number": -1.5})))
    for name, (cell, number) in zip(names, rows[1:], strict=True):
        runs = name[0] in "\t\r\n" or name.lstrip()[:1] in list("=+-@＝")  # noqa: RUF001
        assert (cell, number) == ("'" * runs + name, "-1.5")


def test_json_keeps_names_exactly_and_csv_defuses_them(tmp_path):
    names = (*AWKWARD[5:], "caf\udce9", "caf\udce8")
    reports.named(*names).save(tmp_path, page=False)
    assert {row["label"] for row in json.loads((tmp_path / "results.json").read_bytes())["rows"]} == set(names)
    for file in ("results", "proportions", "culprits"):
        table = pd.read_csv(tmp_path / f"{file}.csv")
        assert set(table.label) == set(table.target) == {"'=1+1", "'@SUM(A1,B1)", "猫 é", r"caf\udce9", r"caf\udce8"}


@given(st.lists(st.lists(st.tuples(st.booleans(), st.integers(0, 3)), min_size=1), max_size=4), st.integers(1, 4))
def test_culprits_are_the_highest_of_each_side_of_each_row(rows, top):
    def row(label, images):
        sides, scores = zip(*images, strict=True)
        indices = np.arange(len(images))[::-1]
        return Row(label, 1, 1, images=Images(np.array(sides), indices, None, np.float32(scores), None))

    results = [TargetResult("t", None, [row(*pair) for pair in enumerate(rows)])]
    expected = [
        (label, "target" if side else "reference", index, -score)
        for label, images in enumerate(rows)
        for side in (True, False)
        for score, index in sorted((-s, at) for at, (is_target, s) in enumerate(images[::-1]) if is_target == side)[
            :top
        ]
    ]
    found = tables.culprits_table(results, top)[["label", "side", "id", "score"]]
    assert list(found.itertuples(index=False, name=None)) == expected


def test_the_commands_print_json_of_their_schemas(tmp_path):
    for name, seed in (("train", 0), ("test", 1)):
        np.savez(tmp_path / name, **dict(zip(("images", "labels"), blobs([30, 30, 3], seed), strict=True)))
    train, test = str(tmp_path / "train.npz"), str(tmp_path / "test.npz")
    for command, kind, file in (
        (["compare", train, test], csg.Report, "results.json"),
        (["complexity", train], Complexity, "complexity.json"),
    ):
        out = tmp_path / command[0]
        printed = json.loads(CliRunner().invoke(app, [*command, "--json", "--out", str(out)]).stdout)
        validate(printed, kind.json_schema())
        assert printed == json.loads((out / file).read_bytes())


@pytest.mark.parametrize("change", [{"csg": 1.5}, {"shifted": "yes"}, {"label": None}])
def test_the_schema_refuses_a_wrong_row(change):
    content = reports.one_row().to_dict()
    content["rows"][0] |= change
    with pytest.raises(ValidationError):
        validate(content, csg.Report.json_schema())


def test_folders_of_format_version_1_still_load():
    """They were written once, and must never be made again."""
    saved = json.loads((VERSION_1 / "results.json").read_bytes())
    report = csg.Report.load(VERSION_1)
    validate(saved, report.json_schema())
    assert saved["format_version"] == 1
    for part in ("rows", "summary"):
        for now, then in zip(report.to_dict()[part], saved[part], strict=True):
            assert {key: now[key] for key in then} == pytest.approx(then | {"note": now["note"]})
    assert report.culprits().id.iloc[0] == "one/7.png"
    assert "data:image/png" in report.to_html()
    result = Complexity.load(VERSION_1)
    assert result.classes == ["cat", "dog", "lynx"]
    assert "Classes cat and lynx overlap most." in result.to_html()


def test_other_results_are_replaced_only_when_asked_and_then_wholly(tmp_path):
    reports.suite().save(tmp_path)
    (tmp_path / "figures" / "mine.svg").write_text("mine")
    before = contents(tmp_path)
    reports.suite().save(tmp_path)
    with pytest.raises(csg.InputError, match="overwrite"):
        reports.one_row().save(tmp_path)
    assert contents(tmp_path) == before
    reports.one_row().save(tmp_path, overwrite=True, page=False)
    assert set(contents(tmp_path)) == {*TABLES, "figures/mine.svg"}


def replace(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("results.json", Path.unlink, "results.json cannot be read"),
        ("records.npz", Path.unlink, "records.npz cannot be read"),
        ("results.json", lambda path: path.write_bytes(path.read_bytes()[:99]), "results.json is damaged"),
        ("records.npz", lambda path: path.write_bytes(path.read_bytes()[:999]), "records.npz is damaged"),
        ("records.npz", lambda path: np.savez(path, json=np.array([{}])), "allow_pickle"),
        ("results.json", lambda path: path.write_text("[]"), "is not a csg-torch comparison"),
        ("results.json", replace('"format_version": 1', '"format_version": 2'), "newer csg-torch"),
        ("results.json", replace('"label": "all"', '"label": "cat"'), "hold different results"),
    ],
)
def test_a_damaged_folder_is_refused_by_name(tmp_path, file, damage, message):
    damage(reports.one_row().save(tmp_path, page=False) / file)
    with pytest.raises(csg.InputError, match=message):
        csg.Report.load(tmp_path)


def test_a_bad_figure_format_writes_nothing(tmp_path):
    with pytest.raises(csg.InputError, match="figure_format"):
        reports.one_row().save(tmp_path, figure_format="gif")
    assert not contents(tmp_path)


def test_complexity_is_saved_and_loaded(tmp_path):
    result = reports.complexity(*AWKWARD)
    first = result.save(tmp_path / "first")
    validate(json.loads((first / "complexity.json").read_bytes()), result.json_schema())
    loaded = Complexity.load(first)
    np.testing.assert_equal(asdict(loaded), asdict(result))
    assert contents(loaded.save(tmp_path / "second")) == contents(first)
    pairs = pd.read_csv(first / "pairs.csv")
    assert len(pairs) == 28
    assert "'=1+1" in {*pairs["first"], *pairs["second"]}


def test_saving_imports_neither_matplotlib_nor_scikit_learn(tmp_path):
    program = """
import sys
from csg_torch.report.complexity_result import Complexity
from csg_torch.report.results import Report
for kind in (Report, Complexity):
    kind.load(sys.argv[1]).save(sys.argv[2])
print({"matplotlib", "sklearn"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program, VERSION_1, tmp_path], capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr
    assert {"figures/heat_map.svg", "figures/class_map.svg"} <= set(contents(tmp_path))


def test_the_manual_names_every_column_and_key():
    manual = (Path(__file__).parents[1] / "docs" / "results.md").read_text("utf-8")
    report = reports.suite()
    names = [*report.table, *report.summary, *report.proportions, *report.culprits(1), *report.to_dict()]
    names += Complexity.json_schema()["properties"]
    assert [name for name in names if f"`{name}`" not in manual] == []
