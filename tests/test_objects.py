"""Datasets, loaders, lists and other libraries' objects, and that every form of a set gives one table."""

import cloudpickle
import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import sparse
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, Subset, TensorDataset
from torch.utils.data import SubsetRandomSampler as Chosen
from torchvision import transforms
from torchvision.datasets import ImageFolder

import csg_torch as csg
from csg_torch.data import streams
from csg_torch.data.opening import find_targets, open_source
from csg_torch.runtime.tensors import as_tensor
from tests.folders import assert_holds, items_of, labels_of, pictures, save_folder
from tests.samples import digit_halves

IMAGES, LABELS, NAMES = pictures(12), [0] * 5 + [1] * 7, ["ant"] * 5 + ["bee"] * 7
FIRST = torch.from_numpy(IMAGES).permute(0, 3, 1, 2)
QUICK = {"embedding": "pixels", "projection": "none"}


class Made(Dataset):
    def __init__(self, make, count=12, **attributes):
        self.make, self.count, self.asked = make, count, set()
        vars(self).update(attributes)

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.asked.add(index)
        return self.make(index)


class Stream(IterableDataset):
    def __iter__(self):
        return zip(FIRST, LABELS, strict=True)


class Foreign:
    """Has nothing but DLPack, the protocol through which CuPy and JAX arrays come."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def pairs():
    return Made(lambda i: (FIRST[i] / 255, LABELS[i]))


FORMS = {
    "floats": pairs,
    "Pillow": lambda: Made(lambda i: (Image.fromarray(IMAGES[i]), torch.tensor(LABELS[i]))),
    "dicts": lambda: Made(lambda i: {"image": IMAGES[i], "label": LABELS[i], "id": i}),
    "wrong list of labels": lambda: Made(lambda i: (IMAGES[i], LABELS[i]), targets=[1] * 12, classes=["x", "y"]),
    "tensors": lambda: TensorDataset(FIRST, torch.tensor(LABELS)),
    "joined": lambda: ConcatDataset([Subset(pairs(), range(4)), Subset(pairs(), range(4, 12))]),
    "shuffling loader": lambda: DataLoader(pairs(), 5, shuffle=True, drop_last=True),
    "loader with a sampler": lambda: DataLoader(Made(lambda i: pairs()[i], 99), 5, sampler=Chosen(range(12))),
    "uncollated loader": lambda: DataLoader(pairs(), 5, collate_fn=list),
    "stream": Stream,
    "loader of a stream": lambda: DataLoader(Stream(), 5),
    "generator of batches": lambda: ((FIRST[at : at + 5], LABELS[at : at + 5]) for at in (0, 5, 10)),
    "one batch": lambda: next(iter(DataLoader(pairs(), 12))),
    "list of pairs": lambda: list(zip(IMAGES, LABELS, strict=True)),
    "list and labels": lambda: ([Image.fromarray(image) for image in IMAGES], pd.Series(LABELS)),
    "dataset and labels": lambda: (Made(lambda i: IMAGES[i]), LABELS),
    "mapping": lambda: {"images": IMAGES, "labels": LABELS},
    "DLPack": lambda: (Foreign(IMAGES), Foreign(np.array(LABELS))),
}


@pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
def test_every_form_holds_the_images(make):
    (target,) = cloudpickle.loads(cloudpickle.dumps(find_targets(make())))
    found = assert_holds(target.open(), IMAGES, LABELS)
    assert found.digest() is not None
    assert found.digest() == open_source(make(), "").digest()


def test_dlpack_shares_memory():
    assert as_tensor("", Foreign(IMAGES)).data_ptr() == IMAGES.ctypes.data


@pytest.mark.cuda
def test_cupy_arrays_stay_on_their_device():
    cupy = pytest.importorskip("cupy")
    images = cupy.asarray(IMAGES)
    assert as_tensor("", images).data_ptr() == images.data.ptr
    found = open_source((images, cupy.asarray(LABELS)), "")
    assert torch.equal(next(found.read(np.arange(12))).items, FIRST.cuda())
    assert labels_of(found) == LABELS


def test_a_loader_that_changes_its_batches_is_obeyed():
    def inverted(batch):
        images, labels = torch.utils.data.default_collate(batch)
        return 1 - images, labels

    assert_holds(DataLoader(pairs(), 5, collate_fn=inverted), 255 - IMAGES, LABELS)


def test_a_loaders_workers_read_and_leave_the_global_generator():
    def make(index):
        return IMAGES[index % 12] * (torch.utils.data.get_worker_info() is not None), index % 2

    state = torch.get_rng_state()
    assert_holds(DataLoader(Made(make, 300), num_workers=1), np.tile(IMAGES, (25, 1, 1, 1)), [0, 1] * 150)
    assert torch.equal(state, torch.get_rng_state())


def test_listed_labels_spare_reading_every_item():
    dataset = Made(lambda i: (IMAGES[i % 12], i % 2), 5000, targets=np.arange(5000) % 2, classes=["ant", "bee"])
    assert labels_of(Subset(dataset, range(1, 5000)))[:3] == ["bee", "ant", "bee"]
    assert len(dataset.asked) < 120


def test_image_folders(tmp_path):
    save_folder(tmp_path, IMAGES, NAMES)
    assert assert_holds(ImageFolder(tmp_path), IMAGES, NAMES).names[0].endswith("ant/0000.png")
    assert_holds(ImageFolder(tmp_path, transforms.ToTensor()), IMAGES, NAMES)
    assert_holds(ImageFolder(tmp_path, target_transform=lambda n: 1 - n), IMAGES, 1 - np.array(LABELS))
    assert_holds((sorted(tmp_path.glob("*/*.png")), NAMES), IMAGES, NAMES)
    (tmp_path / "ant/0000.png").write_text("text")
    found = open_source(ImageFolder(tmp_path, transforms.ToTensor()), "")
    assert len(items_of(found)) == 11
    assert "ant/0000.png" in found.unreadable_notes()[1]


def test_random_augmentation_is_noted_and_cannot_be_resumed():
    rng = np.random.default_rng(0)
    found = open_source(Made(lambda _: rng.random((3, 6, 8))), "")
    assert "random augmentation" in found.notes[0]
    assert found.digest() is None


def test_the_digest_follows_any_item():
    images = pictures(200)
    found = open_source(Made(images.__getitem__, 200), "")
    before = found.digest()
    images[101, 0, 0, 0] ^= 1
    assert found.digest() != before


def test_an_endless_stream_is_refused(monkeypatch):
    monkeypatch.setattr(streams, "MAX_STREAM_BYTES", 1 << 16)
    with pytest.raises(csg.InputError, match="over the limit"):
        open_source(iter(lambda: (IMAGES[0], 0), None), "")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (None, "of type NoneType"),
        ([], "is empty"),
        ((sparse.eye_array(12), LABELS), "sparse matrix"),
        (Image.new("L", (4, 4)), "one image"),
        (Made(lambda i: {"text": "a", "id": i}), "which hold: text, id"),
        (Made(lambda i: np.zeros(3 + i)), "differ in shape"),
        (Made(lambda i: (IMAGES[i], 0.5)), "integers or strings"),
        (Made(lambda i: np.full((6, 8), np.nan)), "NaN"),
        ((list(IMAGES), LABELS[1:]), "there are 12 images"),
    ],
)
def test_a_fault_is_named(given, message):
    with pytest.raises(csg.InputError, match=message):
        open_source(given, "the source")


@pytest.fixture
def hub_like():
    features = datasets.Features({"img": datasets.Image(), "label": datasets.ClassLabel(names=["ant", "bee"])})
    return datasets.Dataset.from_dict({"img": [Image.fromarray(image) for image in IMAGES], "label": LABELS}, features)


def test_hugging_face(hub_like, tmp_path):
    hub_like.save_to_disk(tmp_path / "saved")
    loader = DataLoader(hub_like.with_format("torch"), 4)
    for given in (hub_like, datasets.load_from_disk(tmp_path / "saved"), loader, hub_like.to_iterable_dataset()):
        assert_holds(cloudpickle.loads(cloudpickle.dumps(open_source(given, ""))), IMAGES, NAMES)
    chosen = assert_holds(hub_like.select([9, 2]), IMAGES[[9, 2]], ["bee", "ant"])
    assert chosen.digest() != open_source(hub_like.select([8, 2]), "").digest()
    hub_like.to_parquet(tmp_path / "a.parquet")
    assert_holds(tmp_path / "a.parquet", IMAGES, LABELS)


def test_hugging_face_transforms_splits_and_features(hub_like, tmp_path):
    def invert(batch):
        return batch | {"pixel_values": [1 - transforms.ToTensor()(image) for image in batch["img"]]}

    assert_holds(hub_like.with_transform(invert), 255 - IMAGES, NAMES)
    withheld = hub_like.select(range(3)).map(lambda _: {"label": -1})
    splits = datasets.DatasetDict(train=hub_like, test=withheld)
    assert_holds(splits, IMAGES, NAMES)
    assert_holds(find_targets(splits)[0].open(), IMAGES[:3], None)
    paths = sorted(map(str, save_folder(tmp_path, IMAGES).iterdir()))
    assert_holds(datasets.Dataset.from_dict({"photo": paths}).cast_column("photo", datasets.Image()), IMAGES, None)
    rows = np.arange(36).reshape(12, 3) / 4
    assert_holds(datasets.Dataset.from_dict({"embedding": rows, "label": NAMES}), rows, NAMES)


def test_the_same_pictures_give_the_same_table(tmp_path):
    reference, (images, labels) = digit_halves(2)
    images, labels = images[np.argsort(labels, kind="stable")], np.sort(labels)
    last = images.permute(0, 2, 3, 1).numpy()
    detector = csg.Detector().fit(reference)
    expected = detector.compare((images, labels), corrupt="shot_noise", severities=5).table
    forms = [
        (images / 255, labels.astype(str)),
        (last.astype(np.float64), labels[:, None]),
        (last[..., 0].astype(np.float16) / 255, np.eye(2)[labels]),
        save_folder(tmp_path, last, labels),
        DataLoader(ImageFolder(tmp_path, transforms.Compose([transforms.Grayscale(), transforms.ToTensor()])), 16),
    ]
    assert expected.csg.notna().all()
    for form in forms:
        table = detector.compare({"target": form}, corrupt="shot_noise", severities=5).table
        pd.testing.assert_frame_equal(table, expected, check_exact=True)


def test_differences_of_form_are_mended_and_said():
    target = torch.from_numpy(pictures(40, (12, 16), 1, seed=1)) / 255
    notes = " ".join(csg.compare(pictures(40), target, **QUICK).results[0].notes)
    assert all(words in notes for words in ("Grey, read as colour", "values in 0–1", "Resized from 16×12"))


def test_normalised_floats_against_bytes_is_an_error(tmp_path):
    normalise = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.45, 0.22)])
    with pytest.raises(csg.InputError, match="normalised"):
        csg.compare(save_folder(tmp_path, IMAGES, NAMES), ImageFolder(tmp_path, normalise), **QUICK)


def test_no_class_in_common_is_an_error():
    with pytest.raises(csg.InputError, match="no class in common"):
        csg.compare((IMAGES, NAMES), (IMAGES, ["cat"] * 12), **QUICK)
