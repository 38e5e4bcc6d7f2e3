"""Manifests and tables of features, as spreadsheets and pandas save them."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import csg_torch as csg
from csg_torch.data.opening import find_targets, open_source
from tests.folders import assert_holds, items_of, labels_of, pictures, save_folder
from tests.samples import blobs

IMAGES, LABELS = pictures(3), ["NA", "café", "NA"]
MANIFEST = "path,label\nimg/0000.png,NA\nimg/0001.png,café\nimg/0002.png,NA\n"
FEATURES, CLASSES = np.array([[1.5, -2], [0.125, 3e-5], [1234, 7]]), [3, 10, 3]
TABLE = "a,b,label\n1.5,-2,3\n0.125,3e-5,10\n1234,7,3\n"
SAVED_AS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n,\n"),
    "header case": lambda text: text.replace("path", "File Name").replace("label", " LABEL "),
    "backslashes": lambda text: text.replace("/", "\\"),
    "Windows lines": lambda text: text.replace("\n", "\r\n"),
    "title": lambda text: "Survey of 2024,\n\n" + text,
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "spaces": lambda text: text.replace(",", " , "),
    "empty columns": lambda text: text.replace("\n", ",,\n"),
    "joined files": lambda text: text + text.splitlines()[0],
}
reused_folder = settings(deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def write(tmp_path):
    save_folder(tmp_path / "img", IMAGES)

    def write(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize("change", SAVED_AS.values(), ids=SAVED_AS)
def test_as_spreadsheets_save_them(write, change):
    assert assert_holds(write(change(MANIFEST)), IMAGES, LABELS).names[1] == "img/0001.png"
    assert_holds(write(change(TABLE)), FEATURES, CLASSES)


def test_without_a_header(write):
    assert_holds(write(MANIFEST.partition("\n")[2]), IMAGES, LABELS)
    assert_holds(write("1.5,-2\n0.125,3e-5\n1234,7\n"), FEATURES, None)


def test_decimal_commas(write):
    assert_holds(write(TABLE.replace(",", ";").replace(".", ",")), FEATURES, CLASSES)


def test_other_columns_are_chosen_by_name(write):
    path = write("photo,species,site,width\nimg/0000.png,a,x,8\nimg/0001.png,b,x,8\nimg/0002.png,a,z,8\n")
    assert "#label=" in assert_holds(path, IMAGES, None).notes[0]
    assert assert_holds(f"{path}#label=Species,group=site", IMAGES, "aba").groups.tolist() == ["x", "x", "z"]
    with pytest.raises(csg.InputError, match="Did you mean 'species'"):
        open_source(f"{path}#label=specie", "")


def test_a_column_of_splits(write):
    path = write("path,label,split\nimg/0000.png,1.0,Train\nimg/0001.png,2.00E+00,train\nimg/0002.png,1.0,test\n")
    assert_holds(path, IMAGES[:2], [1, 2])
    assert_holds(find_targets(path)[0].open(), IMAGES[2:], [1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "no rows"),
        (MANIFEST + "\nimg/0000.png,\n", "line 6: its 'label' is empty"),
        (MANIFEST + "img/0000.png,a,b\n", "line 5: it has 3 cells"),
        (MANIFEST + 'img/0000.png,"a\nimg/0001.png,b\n', "line 5: a quotation mark"),
        (MANIFEST.replace("img/", ""), "Relative paths start from"),
        ("path,Label,label\nimg/0000.png,a,b\n", "two columns called"),
        ("name,kind\nant,insect\n", "no column called 'path'"),
        ("path,label\nimg/0000.png,1\nimg/0001.png,#N/A\n", "line 3: its label is '#N/A'"),
        ("id,a,label\n1,0.5,1\n2,0.5,1\nTotal,1,2\n", "line 4: it looks like a row of totals"),
        (TABLE.replace("0.125", "n/a"), "line 3: column 'a' holds 'n/a'"),
        (TABLE.replace("0.125", ""), "line 3: column 'a' is empty"),
        (TABLE.replace("0.125", "inf"), "line 3: column 'a' holds 'inf'"),
        (TABLE.replace("1234", '"1,234"'), "line 4: the comma of '1,234'"),
        ("a;b\n1,234;5\n7;2,500\n", "line 2: the comma of '1,234'"),
    ],
)
def test_a_fault_is_named(write, text, message):
    with pytest.raises(csg.InputError, match=message):
        open_source(write(text), "")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named(write, encoding):
    with pytest.raises(csg.InputError, match="CSV UTF-8"):
        open_source(write(MANIFEST, encoding), "")


def test_a_missing_file_is_skipped(write):
    found = open_source(write(MANIFEST.replace("0001", "gone")), "")
    assert len(items_of(found)) == 2
    assert "img/gone.png: No such file" in found.unreadable_notes()[1]


def test_as_pandas_saves_them(tmp_path):
    frame = pd.DataFrame(FEATURES, index=[7, 5, 9]).assign(label=CLASSES, patient_id=[1, 2, 3], note=list("xyz"))
    frame.to_csv(tmp_path / "a.csv")
    frame.rename(columns=str).to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path / "a.csv", tmp_path / "a.parquet", frame):
        assert "Left out: note, patient_id" in assert_holds(source, FEATURES, CLASSES).notes[0]
    vectors = pd.DataFrame({"file": ["a.png", "b.png", "c.png"], "embedding": list(pictures(3).reshape(3, -1))})
    vectors.to_parquet(tmp_path / "b.parquet")
    assert assert_holds(tmp_path / "b.parquet", pictures(3).reshape(3, -1), None).names[2] == "c.png"
    (tmp_path / "b.parquet").write_text(TABLE)
    with pytest.raises(csg.InputError, match=r"b\.parquet cannot be read"):
        open_source(tmp_path / "b.parquet", "")


def test_features_match_by_name_also_in_a_saved_detector(tmp_path):
    arrays = [blobs([40, 40], seed, width=3) for seed in (0, 1)]
    reference, target = (pd.DataFrame(x, columns=list("abc")).assign(label=y) for x, y in arrays)
    target[["c", "label", "a", "b"]].assign(extra=1).to_csv(tmp_path / "target.csv", index=False)
    detector = csg.Detector.load(csg.Detector(projection="none").fit(reference).save(tmp_path / "detector.csg"))
    expected = csg.compare(*arrays, projection="none").table
    pd.testing.assert_frame_equal(detector.compare(tmp_path / "target.csv").table, expected)
    with pytest.raises(csg.InputError, match="no column 'b'"):
        detector.compare(target.rename(columns={"b": "d"}))


@settings(reused_folder, max_examples=80)
@given(
    st.lists(
        st.tuples(st.floats(-1e9, 1e9), st.floats(-1, 1), st.text("ab,;|\"'#=é \t", max_size=5).map("c{}d".format)),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_csv_writes_is_read_back(tmp_path, rows, delimiter, quoting):
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("a", "b", "label"), *rows])
    assert_holds(tmp_path / "a.csv", [row[:2] for row in rows], [row[2] for row in rows])


@settings(reused_folder, max_examples=300)
@given(st.lists(st.sampled_from(["label", "path", "a", "1", "2.5", ",", ",", ";", "\n", "\n", '"', " "]), max_size=14))
def test_any_text_is_read_or_refused(tmp_path, words):
    (tmp_path / "a.csv").write_text("".join(words))
    try:
        found = open_source(tmp_path / "a.csv", "")
    except csg.InputError as error:
        assert "a.csv" in str(error)  # noqa: PT017 (either outcome is right)
    else:
        assert len(items_of(found)) == len(labels_of(found) or range(found.count)) == found.count
