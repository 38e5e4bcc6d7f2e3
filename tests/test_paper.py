"""`csg paper` on small stand-ins for the published archives, which a server on loopback holds."""

import gzip
import io
import json
import pickle
import shutil
import struct
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from typer.testing import CliRunner

import csg_torch as csg
from csg_torch.cli.app import app
from csg_torch.corruptions import SUITES
from csg_torch.paper import reproduce
from csg_torch.paper.datasets import DATASETS
from tests.loopback import Server, packed

CIFAR_CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
PAIRS = [("cabinet", "bed"), ("bag", "box"), ("bench", "bike"), ("boat", "surfboard")]


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every address of every dataset leads here."""
    with Server() as running:

        def moved(download):
            return download._replace(url=f"{running.url}/{download.name}")

        for name, dataset in DATASETS.items():
            files, archive = tuple(map(moved, dataset.clean_files)), moved(dataset.suite_archive)
            monkeypatch.setitem(DATASETS, name, replace(dataset, clean_files=files, suite_archive=archive))
        yield running


def publish(server, name, clean=None, suite=None):
    """`clean` is {file name: bytes}, and `suite` is {path in the archive: array}."""
    dataset = DATASETS[name]
    if clean is not None:
        dataset = replace(dataset, clean_files=tuple(server.offer(d.name, clean[d.name]) for d in dataset.clean_files))
    if suite is not None:
        archive = dataset.suite_archive.name
        content = packed(archive, {path: npy(array) for path, array in suite.items()})
        dataset = replace(dataset, suite_archive=server.offer(archive, content))
    DATASETS[name] = dataset


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def idx(array):
    return gzip.compress(struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes())


def digits(side, channels, each=(24, 12)):
    """A random training and test set: (uint8 [n,side,side,channels], labels)."""
    loaded = load_digits()
    images = np.stack([Image.fromarray(np.uint8(image * 15)).resize((side, side)) for image in loaded.images])
    images = images[..., None].repeat(channels, 3)
    members = [np.random.default_rng(0).permutation(np.flatnonzero(loaded.target == digit)) for digit in range(10)]
    parts = slice(each[0]), slice(each[0], sum(each))
    chosen = [np.sort(np.concatenate([of_digit[part] for of_digit in members])) for part in parts]
    return [(images[indices], loaded.target[indices]) for indices in chosen]


def plain_csg(ours, theirs, k):
    """1 − |S₀₀ − S₁₀|, with every image as a query."""
    points = np.concatenate([ours, theirs]).reshape(len(ours) + len(theirs), -1)
    distances = cdist(points, points) + np.diag(np.full(len(points), np.inf))
    shares = (np.argsort(distances, 1)[:, :k] < len(ours)).mean(1)
    return 1 - abs(shares[: len(ours)].mean() - shares[len(ours) :].mean())


def run(*arguments, code=0):
    result = CliRunner().invoke(app, ["paper", *map(str, arguments), "-q"], catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result.stderr if code else result.stdout


MNIST = digits(28, 1)


def mnist_c():
    """Corruption number i adds i steps of brightness. Its training split must not be used, and would score 0."""
    (train, train_labels), (test, test_labels) = MNIST
    files = {}
    for at, name in enumerate(["identity", *SUITES["mnist-c"].recipes]):
        arrays = {
            "train_images": 255 - train if at else train,
            "train_labels": train_labels,
            "test_images": (test.astype(int) + 6 * at).clip(0, 255).astype(np.uint8),
            "test_labels": test_labels,
        }
        files |= {f"mnist_c/{name}/{key}.npy": array for key, array in arrays.items()}
    return files


def test_mnist_from_the_official_archive(server, tmp_path):
    files = mnist_c()
    publish(server, "mnist", suite=files)
    shown = run("mnist", "--data", tmp_path / "data", "--out", tmp_path / "out", "--k", 5)
    assert [path for path, _ in server.requests] == ["/mnist_c.zip"]
    assert "160 validations" in shown
    assert "zigzag: spread between classes" in shown

    rows = pd.read_csv(tmp_path / "out/results.csv")
    assert list(rows.target.unique()) == ["clean", *SUITES["mnist-c"].recipes]
    (train, train_labels), (_, test_labels) = MNIST
    for row in rows.itertuples():
        images = files[f"mnist_c/{row.target.replace('clean', 'identity')}/test_images.npy"]
        expected = plain_csg(train[train_labels == row.label], images[test_labels == row.label], 5)
        assert row.csg == pytest.approx(expected, abs=1e-5)

    saved = tmp_path / "out/paper"
    table = pd.read_csv(saved / "table.csv").set_index("target")
    assert table.mean_csg.is_monotonic_decreasing
    by_target = rows.groupby("target").csg
    np.testing.assert_allclose(table.mean_csg, by_target.mean()[table.index], atol=1e-4)
    np.testing.assert_allclose(table.spread, (by_target.max() - by_target.min())[table.index], atol=1e-4)
    assert all("<svg" in (saved / f"figure_5{part}.svg").read_text() for part in "ab")

    again = json.loads(run("mnist", "--data", tmp_path / "data", "--out", tmp_path / "out", "--k", 5, "--json"))
    assert again == json.loads((saved / "paper.json").read_text())
    assert [claim["claim"] for claim in again["claims"]] == pd.read_csv(saved / "claims.csv").claim.tolist()
    assert "The train set has 240 images, and the paper's 60,000" in again["notes"][0]
    assert len(server.requests) == 1
    assert "other results" in run("mnist", "--data", tmp_path / "data", "--out", tmp_path / "out", code=2)


def test_generate_downloads_the_clean_set_alone_and_equals_compare(server, tmp_path):
    clean = {}
    for prefix, (images, labels) in zip(("train", "t10k"), MNIST, strict=True):
        clean[f"{prefix}-images-idx3-ubyte.gz"] = idx(images[..., 0])
        clean[f"{prefix}-labels-idx1-ubyte.gz"] = idx(labels.astype(np.uint8))
    publish(server, "mnist", clean)
    result = reproduce("mnist", tmp_path, generate=True)
    assert sorted(path[1:] for path, _ in server.requests) == sorted(clean)
    assert result.report.table.equals(csg.compare(*MNIST, corrupt="mnist-c", preset="paper").table)
    assert not any("scores of their own" in note for note in result.notes)


def test_cifar10_from_the_official_archives_pools_the_severities(server, tmp_path):
    (train, train_labels), (test, test_labels) = digits(32, 3, (20, 10))

    def batch(images, labels):
        return {b"data": images.transpose(0, 3, 1, 2).reshape(len(images), -1).copy(), b"labels": labels.tolist()}

    batches = {f"data_batch_{n + 1}": batch(train[n::5], train_labels[n::5]) for n in range(5)}
    batches |= {"test_batch": batch(test, test_labels), "batches.meta": {b"label_names": CIFAR_CLASSES}}
    clean = packed(".tar.gz", {f"cifar-10-batches-py/{name}": pickle.dumps(b, 2) for name, b in batches.items()})
    noise = np.random.default_rng(0).integers(16, size=(5 * len(test), 32, 32, 3), dtype=np.uint8)
    stacked = np.concatenate([test // 2] * 5) + noise
    suite = {f"CIFAR-10-C/{name}.npy": stacked + 5 * at for at, name in enumerate(SUITES["cifar-c"].recipes)}
    labels = np.tile(test_labels, 5)
    publish(server, "cifar10", {"cifar-10-python.tar.gz": clean}, {**suite, "CIFAR-10-C/labels.npy": labels})

    result = reproduce("cifar10", tmp_path, k=8)
    rows = result.report.table
    assert rows.csg.count() == len(rows) == 200
    assert rows.n_target.tolist() == [10] * 10 + [50] * 190
    for row in rows[10::7].itertuples():
        digit = CIFAR_CLASSES.index(row.label)
        expected = plain_csg(train[train_labels == digit], suite[f"CIFAR-10-C/{row.target}.npy"][labels == digit], 8)
        assert row.csg == pytest.approx(expected, abs=1e-5)
    assert list(result.figures()) == ["figure_6a", "figure_6b"]
    assert result.claims.holds.notna().all()


@pytest.mark.parametrize("form", ["mnist_{}.npz", "{}.npz", "{}"])
def test_clean_data_of_the_users_is_not_downloaded(server, tmp_path, form):
    for split, (images, labels) in zip(("train", "test"), MNIST, strict=True):
        path = tmp_path / form.format(split)
        if path.suffix:
            np.savez(path, images=images, labels=labels)
            continue
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            (path / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image[..., 0]).save(path / f"{label}/{split}{number}.png")
    rows = reproduce("mnist", tmp_path, generate=True).report.table
    assert (rows.csg.count(), set(rows.n_reference), set(rows.n_target)) == (160, {24}, {12})
    assert not server.requests


@pytest.mark.parametrize(("preset", "residual"), [("default", True), ("paper-text", False)])
def test_other_presets_use_the_autoencoder_and_tsne(preset, residual):
    result = reproduce("mnist", generate=True, train=MNIST[0], test=MNIST[1], preset=preset)
    settings = result.report.settings
    assert (settings["embedding"], settings["projection"], settings["residual"]) == ("autoencoder", "tsne", residual)
    means = result.table.set_index("target").mean_csg
    assert means["stripe"] < 0.1 < 0.5 < means["clean"]
    assert "scores of their own" in result.notes[-1]


def test_a_broken_download_gives_no_results(server, tmp_path):
    publish(server, "mnist", suite=mnist_c())
    server.cut_after = 100_000
    with pytest.raises(ConnectionError, match="Run again to resume"):
        reproduce("mnist", tmp_path, out=tmp_path / "out")
    assert not (tmp_path / "mnist_c").exists()
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("damage", ["removed", "cut"])
def test_a_damaged_suite_gives_no_claims(tmp_path, damage):
    for path, array in mnist_c().items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(npy(array)[: 1000 if path.endswith("fog/test_images.npy") else None])
    if damage == "removed":
        shutil.rmtree(tmp_path / "mnist_c/fog")
    with pytest.raises(csg.InputError, match="lacks fog" if damage == "removed" else r"fog.test_images\.npy"):
        reproduce("mnist", tmp_path)


@pytest.mark.parametrize(
    ("dataset", "arguments", "message"),
    [
        ("cifar1O", {}, "Did you mean 'cifar10'"),
        ("mnist", {"data": None}, "--data is needed"),
        ("mnist", {"preset": "papers"}, "Unknown preset"),
        ("mnist", {"train": MNIST[0]}, "give both"),
        ("cifar10", {"frost_photos": MNIST[0]}, "needs --generate"),
        ("cifar10", {"train": MNIST[0], "test": MNIST[1]}, "is not cifar10"),
        ("metashift", {"generate": True}, "corrupts none"),
        ("metashift", {}, r"no images in test/dog/dog\(shelf\)"),
    ],
)
def test_mistakes_show_before_any_download(server, tmp_path, dataset, arguments, message):
    with pytest.raises(csg.InputError, match=message):
        reproduce(dataset, **{"data": tmp_path, **arguments})
    assert not server.requests


def test_metashift_gives_table_one(tmp_path):
    """Each pair has more dark pictures than the last, and its two contexts share four pictures."""
    generator = np.random.default_rng(0)

    def fill(context, first, count, dark=0):
        folder = tmp_path / "data" / context
        folder.mkdir(parents=True)
        for number in range(first, first + count):
            own = np.random.default_rng(number)
            pixels = own.integers(60, size=(8, 8, 3)) + (0 if number % 4 < dark else 190)
            size = tuple(generator.integers(70, 100, 2))
            Image.fromarray(pixels.astype(np.uint8)).resize(size).save(folder / f"{number}.jpg")

    fill("test/dog/dog(shelf)", 0, 60)
    fill("test/cat/cat(shelf)", 100, 12)
    fill("train/cat/cat(bed)", 200, 12)
    for at, (first, second) in enumerate(PAIRS):
        fill(f"train/dog/dog({first})", 1000 * (at + 1), 32, at + 1)
        fill(f"train/dog/dog({second})", 1000 * (at + 1) + 28, 32, at + 1)

    shown = run("metashift", "--data", tmp_path / "data", "--out", tmp_path / "out", "--k", 10)
    table = pd.read_csv(tmp_path / "out/paper/table.csv")
    assert table.subset.tolist() == [f"dog({first} + {second})" for first, second in PAIRS]
    assert table.images.tolist() == [60] * 4
    assert table.paper_csg.round(2).tolist() == [0.98, 0.97, 0.86, 0.69]
    # A share s of dark pictures neighbour only each other, so S₀₀ = 1 / (2 − s) and S₁₀ = (1 − s) / (2 − s).
    np.testing.assert_allclose(table.csg, [1 - s / (2 - s) for s in (0.25, 0.5, 0.75, 1)], atol=0.1)
    assert table.seconds.notna().all()
    assert pd.read_csv(tmp_path / "out/paper/claims.csv").holds.tolist() == [False] * 4 + [True]
    assert "4 validations. 1 of 5 claims hold" in shown
    assert run("metashift", "--data", tmp_path / "data", "--out", tmp_path / "out", "--k", 10)
