"""Folders whose images could be passed over in silence, or matched with the wrong class."""

import numpy as np
import pytest
from PIL import Image

import csg_torch as csg
from tests.samples import digit_halves

REFERENCE, TARGET = ((images[:, 0].numpy(), labels) for images, labels in digit_halves())
QUICK = {"embedding": "pixels", "projection": "none"}


def write(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{index}.png")


def test_an_array_in_a_subfolder_does_not_replace_a_folders_images(tmp_path):
    write(tmp_path, 255 - TARGET[0][:40])
    (tmp_path / "cache").mkdir()
    np.save(tmp_path / "cache" / "old.npy", TARGET[0])
    report = csg.compare(REFERENCE[0], tmp_path, **QUICK)
    assert report.shifted
    assert report.culprits().query("side == 'target'").id.str.endswith(".png").all()


def test_results_inside_a_folder_are_not_its_data(tmp_path):
    write(tmp_path / "0", TARGET[0][TARGET[1] == 0])
    first = csg.compare(REFERENCE, tmp_path, **QUICK)
    first.save(tmp_path / "out", figure_format="png")
    assert csg.compare(REFERENCE, tmp_path, **QUICK).table.equals(first.table)


def test_images_that_cannot_be_read_or_have_no_class_count_as_unchecked(tmp_path):
    write(tmp_path / "0", TARGET[0][TARGET[1] == 0][:30])
    for index in range(20, 40):  # Ten lie beside a PNG of their name, as a camera's raw files do.
        (tmp_path / "0" / f"{index}.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert csg.compare(REFERENCE, tmp_path, **QUICK).summary.unchecked_share[0] == pytest.approx(10 / 40)
    write(tmp_path, TARGET[0][:20])
    assert csg.compare(REFERENCE, tmp_path, **QUICK).summary.unchecked_share[0] == pytest.approx(30 / 60)


def test_a_folder_that_lacks_classes_is_not_matched_with_integers_by_position(tmp_path):
    write(tmp_path / "c_two", TARGET[0][TARGET[1] == 2])
    write(tmp_path / "d_three", TARGET[0][TARGET[1] == 3])
    with pytest.raises(csg.InputError, match="no telling which is which"):
        csg.compare(REFERENCE, tmp_path, **QUICK)
    for name in ("a_zero", "b_one"):
        (tmp_path / name).mkdir()
    assert csg.compare(REFERENCE, tmp_path, **QUICK).table.dropna(subset="csg").label.tolist() == [2, 3]
