"""The published suites' layouts, and folders of sources, as targets."""

import cloudpickle
import numpy as np
import pytest
from PIL import Image
from torchvision import transforms

import csg_torch as csg
from csg_torch.data.opening import adapted_reference, find_targets, open_source
from tests.folders import assert_holds, items_of, pictures, save_array, save_folder, save_picture

QUICK = {"embedding": "pixels", "projection": "none"}


def opened(given):
    targets = cloudpickle.loads(cloudpickle.dumps(find_targets(given)))
    return {(target.name, target.severity): target.open() for target in targets}


def cifar_c(folder, count=4):
    labels = np.arange(count) % 2
    save_array(folder / "labels.npy", np.tile(labels, 5).astype(np.uint8))
    (folder / "README.txt").write_text("About")
    arrays = {name: pictures(5 * count, seed=seed) for seed, name in enumerate(("fog", "gaussian_noise"), 1)}
    for name, array in arrays.items():
        save_array(folder / f"{name}.npy", array)
    return arrays, labels


def test_cifar_c(tmp_path):
    arrays, labels = cifar_c(tmp_path / "CIFAR-10-C")
    found = opened(tmp_path / "CIFAR-10-C")
    assert list(found) == [(name, severity) for name in arrays for severity in range(1, 6)]
    for (name, severity), source in found.items():
        assert_holds(source, arrays[name][4 * severity - 4 : 4 * severity], labels)
    assert len({source.digest() for source in found.values()}) == 10
    assert list(opened(tmp_path / "CIFAR-10-C/fog.npy")) == [("fog", severity) for severity in range(1, 6)]
    assert_holds(f"{tmp_path}/CIFAR-10-C#fog/2", arrays["fog"][4:8], labels)
    with pytest.raises(csg.InputError, match="holds 10 sets"):
        open_source(tmp_path / "CIFAR-10-C", "")


def test_a_named_folder_matches_a_suites_integers_and_a_bad_file_fails_alone(tmp_path):
    cifar_c(tmp_path / "suite", 60)
    (tmp_path / "suite/fog.npy").write_text("cut short")
    save_folder(tmp_path / "clean", pictures(60), ["apple"] * 25 + ["pear"] * 35)
    report = csg.compare(tmp_path / "clean", tmp_path / "suite", balance=False, deduplicate=False, **QUICK)
    assert [bool(result.error) for result in report.results] == [True] * 5 + [False] * 5
    scored = report.table.dropna(subset="csg")
    assert list(zip(scored.label, scored.n_reference, strict=True)) == [("apple", 25), ("pear", 35)] * 5


def test_mnist_c_uses_its_test_split(tmp_path):
    images = pictures(12, channels=1)
    for at, name in enumerate(("fog", "identity")):
        for split, part in (("train", images[:8]), ("test", images[8 + at :])):
            save_array(tmp_path / "mnist_c" / name / f"{split}_images.npy", part)
            save_array(tmp_path / "mnist_c" / name / f"{split}_labels.npy", np.arange(len(part)))
    for folder in (tmp_path, tmp_path / "mnist_c"):
        found = opened(folder)
        assert list(found) == [("fog", None), ("identity", None)]
        assert_holds(found["identity", None], images[9:], range(3))
    assert_holds(tmp_path / "mnist_c/identity", images[:8], range(8))


def imagenet_c(folder, side):
    for name in ("fog", "snow"):
        for severity in (1, 2):
            save_folder(folder / name / str(severity), pictures(2, (side, side)), ["n01", "n02"], ".JPEG")
    return folder


def test_imagenet_c_crops_the_reference_as_torchvision_does(tmp_path):
    suite = imagenet_c(tmp_path / "suite", 224)
    assert list(opened(suite)) == [("fog", 1), ("fog", 2), ("snow", 1), ("snow", 2)]
    assert list(opened(suite / "fog")) == [("fog", 1), ("fog", 2)]
    photos = [pictures(1, size)[0] for size in ((375, 500), (333, 260), (100, 131))]
    reference = open_source(save_folder(tmp_path / "val", photos, ["n01", "n01", "n02"]), "")
    (suite / "fog/1/n01/0000.JPEG").write_text("")
    (suite / "fog/1/n02/0001.JPEG").write_text("")
    adapted = adapted_reference(reference, find_targets(suite))
    standard = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
    np.testing.assert_allclose(items_of(adapted), [np.asarray(standard(Image.fromarray(p))) for p in photos], atol=1)
    assert "centre-cropped to 224" in adapted.notes[-1]


def test_tiny_imagenet_c_leaves_the_reference(tmp_path):
    reference = open_source(pictures(3, (64, 64)), "")
    assert adapted_reference(reference, find_targets(imagenet_c(tmp_path, 64))) is reference


def test_metashift(tmp_path):
    images = pictures(5)
    files = {"train/cat/cat(bed)": [0], "train/cat/cat(sofa)": [0, 1], "train/dog/dog(box)": [2]}
    for folder, indices in (files | {"test/cat/cat(shelf)": [3], "test/dog/dog(shelf)": [4]}).items():
        for index in indices:
            save_picture(tmp_path / folder / f"{index}.png", images[index])
    assert_holds(tmp_path, images[:3], ["cat", "cat", "dog"])  # Image 0 once
    found = opened(tmp_path)
    assert len(found) == 5
    assert_holds(found["train/cat(sofa)", None], images[:2], ["cat", "cat"])
    assert_holds(opened(f"{tmp_path}#test").popitem()[1], images[3:], ["cat", "dog"])


def test_a_folder_of_sources(tmp_path):
    images, labels = pictures(4), list("aabb")
    for name in ("day", "night"):
        save_folder(tmp_path / name, images, labels)
    np.savez(tmp_path / "rain.npz", images=images, labels=labels)
    assert [name for name, _ in opened(tmp_path)] == ["day", "night", "rain"]
    for source in opened(tmp_path).values():
        assert_holds(source, images, labels)
    assert [name for name, _ in opened({"site": tmp_path})] == ["site/day", "site/night", "site/rain"]
    assert [name for name, _ in opened([tmp_path / "day", tmp_path / "rain.npz"])] == ["day", "rain"]


def test_flat_folders_are_classes_unless_called_sets(tmp_path):
    save_folder(tmp_path, pictures(4), ["may", "may", "june", "june"])
    assert len(opened(tmp_path)) == 1
    assert list(opened(f"{tmp_path}#sets")) == [("june", None), ("may", None)]


def test_classes_with_subfolders_are_not_a_suite(tmp_path):
    assert_holds(save_folder(tmp_path, pictures(4), ["a/p1", "a/p2", "b/p3", "b/p4"]), pictures(4), "aabb")


def test_a_class_may_be_called_train(tmp_path):
    assert_holds(save_folder(tmp_path, pictures(3), ["bus", "car", "train"]), pictures(3), ["bus", "car", "train"])


def test_a_missing_path_stops_the_run_at_once(tmp_path):
    with pytest.raises(csg.InputError, match="nowhere does not exist"):
        find_targets({"a": tmp_path, "b": tmp_path / "nowhere"})
