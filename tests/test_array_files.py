"""Files of arrays, and the folders that torchvision downloads."""

import gzip
import pickle
import struct

import cloudpickle
import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torchvision import datasets

import csg_torch as csg
from csg_torch.data import array_files
from csg_torch.data.opening import find_targets, open_source
from tests.folders import assert_holds, items_of, pictures, save_array

IMAGES, LABELS = pictures(12), np.arange(12) % 3
TENSORS = {"images": torch.from_numpy(IMAGES).permute(0, 3, 1, 2).contiguous(), "labels": torch.from_numpy(LABELS)}


@pytest.mark.parametrize(
    "keys", [("images", "labels"), ("x", "y"), ("X", "Y"), ("data", "targets"), ("arr_0", "arr_1"), ("imgs", "label")]
)
def test_npz_keys(tmp_path, keys):
    np.savez_compressed(tmp_path / "a.npz", **dict(zip(keys, (IMAGES, LABELS), strict=True)))
    assert_holds(tmp_path / "a.npz", IMAGES, LABELS)


@pytest.mark.parametrize("keys", [("{}_images", "{}_labels"), ("x_{}", "y_{}")])
def test_splits_as_in_medmnist_and_keras(tmp_path, keys):
    parts = {"train": slice(0, 6), "val": slice(6, 8), "test": slice(8, 12)}
    arrays = zip(keys, (IMAGES, LABELS[:, None]), strict=True)
    np.savez(path := tmp_path / "a.npz", **{k.format(s): a[part] for k, a in arrays for s, part in parts.items()})
    assert "train split" in assert_holds(path, IMAGES[:6], LABELS[:6]).notes[0]
    assert_holds(find_targets(path)[0].open(), IMAGES[8:], LABELS[8:])
    assert_holds(f"{path}#val", IMAGES[6:8], LABELS[6:8])
    with pytest.raises(csg.InputError, match="Did you mean 'test'"):
        open_source(f"{path}#tset", "")


def test_unknown_keys_are_not_guessed(tmp_path):
    np.savez(path := tmp_path / "a.npz", scans=IMAGES, diagnoses=LABELS)
    with pytest.raises(csg.InputError, match="scans, diagnoses"):
        open_source(path, "")
    assert_holds(f"{path}#scans", IMAGES, None)


def test_a_large_member_is_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(array_files, "_LEAST_MAPPED", 1000)
    np.savez(tmp_path / "a.npz", labels=LABELS, images=(images := pictures(12, (99, 99))))
    assert len(cloudpickle.dumps(assert_holds(tmp_path / "a.npz", images, LABELS))) < images.nbytes / 10


@pytest.mark.parametrize("array", [IMAGES, np.asfortranarray(IMAGES), IMAGES.astype(">f4"), IMAGES / 255])
def test_npy_takes_the_labels_beside_it(tmp_path, array):
    assert_holds(path := save_array(tmp_path / "test_images.npy", array), IMAGES, None)
    save_array(tmp_path / "train_labels.npy", LABELS[::-1])
    save_array(tmp_path / "test_labels.npy", LABELS)
    assert_holds(cloudpickle.loads(cloudpickle.dumps(open_source(path, ""))), IMAGES, LABELS)


def test_a_file_that_changes_is_noticed(tmp_path):
    found = open_source(path := save_array(tmp_path / "a.npy", IMAGES), "")
    assert open_source(path, "").digest() == found.digest()
    save_array(path, IMAGES[:5])
    assert open_source(path, "").digest() != found.digest()
    with pytest.raises(csg.InputError, match="has changed"):
        items_of(found)


def test_torch_files_and_safetensors(tmp_path):
    torch.save(TENSORS, tmp_path / "dict.pt")
    torch.save(tuple(TENSORS.values()), tmp_path / "pair.pth")
    safetensors.torch.save_file(TENSORS, tmp_path / "a.safetensors")
    for name in ("dict.pt", "pair.pth", "a.safetensors"):
        assert_holds(tmp_path / name, IMAGES, LABELS)
    torch.save(TENSORS["images"], tmp_path / "bare.pt")
    assert_holds(tmp_path / "bare.pt", IMAGES, None)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_is_unpickled_without_restriction(tmp_path):
    trap = Trap(tmp_path / "sprung")
    np.save(tmp_path / "a.npy", np.array([trap]))
    np.savez(tmp_path / "a.npz", images=IMAGES, labels=np.array([trap] * 12))
    torch.save({"images": trap}, tmp_path / "a.pt")
    (tmp_path / "cifar").mkdir()
    (tmp_path / "cifar/data_batch_1").write_bytes(pickle.dumps({"data": trap}))
    for name in ("a.npy", "a.npz", "a.pt", "cifar"):
        with pytest.raises(csg.InputError, match="run code"):
            open_source(tmp_path / name, "")
    assert not trap.path.exists()


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


@pytest.mark.parametrize("keep", ["both", "gz"])
def test_torchvisions_mnist_folder(tmp_path, keep):
    (raw := tmp_path / "MNIST/raw").mkdir(parents=True)
    for prefix, part in (("train", slice(0, 8)), ("t10k", slice(8, 12))):
        for name, array in (("images-idx3", IMAGES[part, :, :, 0]), ("labels-idx1", LABELS[part])):
            (raw / f"{prefix}-{name}-ubyte").write_bytes(idx(array))
            (raw / f"{prefix}-{name}-ubyte.gz").write_bytes(gzip.compress(idx(array)))
    train, test = (datasets.MNIST(tmp_path, train=is_train) for is_train in (True, False))
    for path in raw.glob("*ubyte") if keep == "gz" else ():
        path.unlink()
    for source in (tmp_path, tmp_path / "MNIST", raw, raw / "train-images-idx3-ubyte.gz", train):
        assert_holds(source, train.data[..., None], train.targets.tolist())
    assert_holds(find_targets(tmp_path)[0].open(), test.data[..., None], test.targets.tolist())


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("kind", [datasets.CIFAR10, datasets.CIFAR100])
def test_torchvisions_cifar_folders(tmp_path, monkeypatch, kind, protocol):
    (folder := tmp_path / kind.base_folder).mkdir()
    key = "labels" if kind is datasets.CIFAR10 else "fine_labels"
    for seed, (name, _) in enumerate(kind.train_list + kind.test_list):
        batch = {"data": pictures(3, (32, 32), seed=seed).reshape(3, -1), key: [2, 0, 1]}
        (folder / name).write_bytes(pickle.dumps(batch, protocol))
    (folder / kind.meta["filename"]).write_bytes(pickle.dumps({kind.meta["key"]: ["ant", "bee", "cat"]}))
    (tmp_path / kind.filename).write_text("The archive stays beside the folder.")
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
    for split in ("train", "test"):
        theirs = kind(tmp_path, train=split == "train")
        for source in (f"{tmp_path}#{split}", theirs):
            assert_holds(source, theirs.data, [theirs.classes[n] for n in theirs.targets])


def test_sizes_past_the_limits_are_refused_unread(tmp_path):
    with pytest.raises(csg.InputError, match="more than 50,000,000 items"):
        open_source(np.broadcast_to(np.float32(0), (50_000_001, 99, 99)), "")
    with pytest.raises(csg.InputError, match="the limit is 80,000,000"):
        open_source(np.broadcast_to(np.float32(0), (999, 3, 9000, 9000)), "")
    (tmp_path / "a-idx3-ubyte.gz").write_bytes(gzip.compress(struct.pack(">HBB3I", 0, 8, 3, 10**7, 9999, 9999)))
    with pytest.raises(csg.InputError, match="GB to load"):
        open_source(tmp_path / "a-idx3-ubyte.gz", "")


@settings(
    max_examples=150, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.sampled_from(["a.npy", "a.npz", "a.pt", "a.safetensors", "a-idx4-ubyte"]), st.floats(0, 0.99))
def test_a_file_cut_short_is_named(tmp_path, name, share):
    np.save(tmp_path / "a.npy", IMAGES)
    np.savez(tmp_path / "a.npz", images=IMAGES)
    torch.save(TENSORS, tmp_path / "a.pt")
    safetensors.torch.save_file(TENSORS, tmp_path / "a.safetensors")
    (tmp_path / "a-idx4-ubyte").write_bytes(idx(IMAGES))
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(share * len(data))])
    with pytest.raises(csg.InputError, match=name):
        open_source(tmp_path / name, "")


def test_a_dictionary_of_paths_is_targets_whatever_its_keys(tmp_path):
    features = np.random.default_rng(0).normal(size=(3, 30, 4))
    for name, part in zip("xy", features[1:], strict=True):
        np.save(tmp_path / f"{name}.npy", part)
    report = csg.compare(features[0], {name: tmp_path / f"{name}.npy" for name in "xy"}, projection="none")
    assert report.summary.target.tolist() == ["x", "y"]
