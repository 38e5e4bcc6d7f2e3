"""A detector that was saved gives the same table later, with no access to its reference."""

import json
import shutil
import tempfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import csg_torch as csg
from csg_torch.engine.saved import FORMAT_VERSION
from tests.commands import assert_same
from tests.samples import blobs, digit_halves, noisy

REFERENCE, TARGET = digit_halves(2)
TARGETS = {spread: (noisy(TARGET[0], spread), TARGET[1]) for spread in (0, 8, 30)}
KEPT = Path(__file__).parent / "detectors"
JITTER = 0.05  # Of t-SNE, in the mean over a few small classes


def fit_digits():
    return csg.Detector(device="cpu", seed=2, max_per_set=40).fit(REFERENCE)


@pytest.fixture(scope="module")
def fitted():
    return fit_digits()


@pytest.fixture(scope="module")
def file(fitted, tmp_path_factory):
    return fitted.save(tmp_path_factory.mktemp("saved") / "digits.csg")


def assert_close(found, expected):
    """As on another device: the same images, and scores within t-SNE's jitter."""
    same = ["target", "label", "n_reference", "n_target", "note"]
    assert found[same].to_numpy().tolist() == expected[same].to_numpy().tolist()
    assert np.abs(found.csg.to_numpy(float) - expected.csg.to_numpy(float)).mean() < JITTER


def test_a_loaded_detector_trains_nothing_and_gives_the_same_results(fitted, file):
    stages = set()
    loaded = csg.Detector.load(file, device="cpu", progress=lambda state: stages.add(state.stage))
    assert torch.equal(loaded.embed(TARGET), fitted.embed(TARGET))
    assert_same(loaded.compare(TARGETS), fitted.compare(TARGETS))
    assert stages == {"Comparing"}
    assert loaded.save(file.with_name("again")).read_bytes() == file.read_bytes()


@pytest.mark.cuda
def test_a_detector_moves_between_devices(fitted, file, tmp_path):
    on_cuda = csg.Detector.load(file, device="cuda")
    assert_close(on_cuda.compare(TARGETS).table, fitted.compare(TARGETS).table)
    back = csg.Detector.load(on_cuda.save(tmp_path / "back"), device="cpu")
    assert_same(back.compare(TARGETS), fitted.compare(TARGETS))


@pytest.mark.filterwarnings("ignore:.*holds the reference images")
def test_every_part_of_the_fit_is_kept_when_its_files_are_gone(tmp_path):
    rows = ["path,label,group"]
    (tmp_path / "images").mkdir()
    for at, (image, label) in enumerate(zip(*REFERENCE, strict=True)):
        Image.fromarray(image[0].numpy()).save(tmp_path / f"images/é{at}.png")
        rows.append(f"é{at}.png,{['zero', 'one'][label]},{at // 2}")
    (tmp_path / "images/list.csv").write_text("\n".join(rows), encoding="utf-8")
    detector = csg.Detector(embedding="pixels", projection="none").fit(tmp_path / "images/list.csv")
    target = TARGET[0], np.array(["zero", "one"])[TARGET[1]]
    expected = detector.compare(target)
    detector.save(tmp_path / "saved")
    shutil.rmtree(tmp_path / "images")
    loaded = csg.Detector.load(tmp_path / "saved")
    assert_same(loaded.compare(target), expected)
    before, after = detector._fitted[0], loaded._fitted[0]
    assert before.names is not None
    assert before.groups is not None
    for name in {field.name for field in fields(before)} - {"embedding"}:
        np.testing.assert_equal(*(plain(getattr(side, name)) for side in (after, before)), err_msg=name)


def plain(value):
    return value.cpu().numpy() if isinstance(value, torch.Tensor) else getattr(value, "__dict__", value)


@settings(max_examples=10)
@given(
    labels=st.none()
    | st.lists(st.integers(-9, 2**40), min_size=2, max_size=2, unique=True)
    | st.lists(st.text("aé=/'1", min_size=1, max_size=3), min_size=2, max_size=2, unique=True),
    dtype=st.sampled_from([np.float16, np.float32, np.float64]),
)
def test_features_of_any_type_and_labels_survive(labels, dtype):
    reference, target = (
        x.astype(dtype) if labels is None else (x.astype(dtype), np.array(labels)[y])
        for x, y in (blobs((30, 30), seed) for seed in (0, 1))
    )
    detector = csg.Detector(projection="none").fit(reference)
    with tempfile.TemporaryDirectory() as folder:
        loaded = csg.Detector.load(detector.save(Path(folder) / "saved"))
    assert_same(loaded.compare(target), detector.compare(target))


def test_a_loaded_detector_still_matches_columns_by_name(tmp_path):
    for seed, name in enumerate(("reference", "target")):
        features, labels = blobs((30, 30), seed)
        table = pd.DataFrame(features, columns=list("abcdefgh")).assign(label=labels)
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    table.iloc[:, ::-1].to_csv(tmp_path / "reversed.csv", index=False)
    detector = csg.Detector(projection="none").fit(tmp_path / "reference.csv")
    loaded = csg.Detector.load(detector.save(tmp_path / "saved"))
    expected = detector.compare(tmp_path / "target.csv").table.csg.tolist()
    assert loaded.compare(tmp_path / "reversed.csv").table.csg.tolist() == expected


def test_pictures_are_held_only_on_request(fitted, file, tmp_path):
    def shown(path):
        report = csg.Detector.load(path, projection="none").compare((noisy(TARGET[0]), TARGET[1]))
        return [image for example in report.examples for image in example.typical if image.picture is not None]

    content = file.read_bytes()
    assert not any(image.numpy().tobytes() in content for image in REFERENCE[0])
    assert shown(file) == []
    with pytest.raises(csg.InputError, match="no thumbnails"):
        csg.Detector.load(file).save(tmp_path / "none", thumbnails=True)
    pictures = shown(fitted.save(tmp_path / "with", thumbnails=True))
    assert pictures
    assert all((image.picture[..., 0] == REFERENCE[0][image.position, 0].numpy()).all() for image in pictures)


def test_saving_pixels_warns_that_they_are_the_images(tmp_path):
    with pytest.warns(UserWarning, match="holds the reference images") as caught:
        csg.Detector(embedding="pixels").fit(REFERENCE).save(tmp_path / "pixels")
    assert caught[0].filename == __file__


def test_a_module_is_passed_again_and_its_weights_are_checked(tmp_path):
    def module(seed):
        torch.manual_seed(seed)
        return torch.nn.Sequential(torch.nn.Conv2d(1, 4, 5, stride=4), torch.nn.ReLU(), torch.nn.Flatten())

    detector = csg.Detector(embedding=module(0), projection="none").fit(REFERENCE)
    path = detector.save(tmp_path / "saved")
    assert_same(csg.Detector.load(path, embedding=module(0)).compare(TARGET), detector.compare(TARGET))
    with pytest.raises(csg.InputError, match="Pass it again"):
        csg.Detector.load(path)
    with pytest.raises(csg.InputError, match="weights"):
        csg.Detector.load(path, embedding=module(1))


def test_only_settings_that_the_fit_does_not_depend_on_may_change(file):
    assert csg.compare(file, TARGET, k=7, projection="none", seed=2).table.k.tolist() == [7, 7]
    for change in ({"seed": 0}, {"embedding": "pixels"}, {"max_per_set": 100}, {"preset": "paper"}):
        with pytest.raises(csg.InputError, match=f"fitted with {next(iter(change))}="):
            csg.Detector.load(file, **change)
    with pytest.raises(csg.InputError, match="no images to corrupt"):
        csg.compare(file, corrupt="fog")


def test_a_file_is_not_replaced_unasked(fitted, file, tmp_path):
    (path := tmp_path / "taken").write_text("mine")
    with pytest.raises(csg.InputError, match="exists"):
        fitted.save(path)
    assert path.read_text() == "mine"
    assert fitted.save(path, overwrite=True).read_bytes() == file.read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[: len(content) // 2], "damaged"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b'detector":"1:', b'detector":"9:'), "format version 9.*Upgrade"),
        (lambda content: b"", "not a saved detector"),
        (lambda content: safetensors.torch.save({"weight": torch.ones(3)}), "not a saved detector"),
    ],
)
def test_a_bad_file_is_refused_by_name(file, tmp_path, change, message):
    (tmp_path / "bad.csg").write_bytes(change(file.read_bytes()))
    with pytest.raises(csg.InputError, match=rf"bad\.csg.*{message}"):
        csg.Detector.load(tmp_path / "bad.csg")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_file_of_each_format_version_still_gives_its_table(version, device):
    then = json.loads((KEPT / f"version_{version}.json").read_text())
    now = outputs(csg.Detector.load(KEPT / f"version_{version}.csg", device=device))
    np.testing.assert_allclose(now["features"], then["features"], atol=1e-3)
    assert np.abs(np.subtract(now["csg"], then["csg"])).mean() < JITTER


def outputs(detector):
    features = detector.embed(TARGET[0][:12])[0].double().round(decimals=5)
    return {"features": features.tolist(), "csg": detector.compare(TARGETS).table.csg.tolist()}


if __name__ == "__main__":  # `python -m tests.test_detectors` keeps a file of a new format version.
    new = fit_digits()
    kept = new.save(KEPT / f"version_{FORMAT_VERSION}.csg", thumbnails=True)
    kept.with_suffix(".json").write_text(json.dumps(outputs(new)) + "\n")
