"""Image files and folders of them, against the pixels that were saved and against Pillow and torchvision."""

import io
import os
import struct
import threading
import zlib

import cloudpickle
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision.datasets import ImageFolder

import csg_torch as csg
from csg_torch.data import ahead, image_files, source
from csg_torch.data.opening import open_source
from csg_torch.data.pictures import Item, Unreadable, read_picture
from csg_torch.data.plain import plain_jpeg, plain_png
from tests.folders import assert_holds, items_of, labels_of, pictures, save_folder, save_picture

IMAGES, LABELS = pictures(12), ["ant"] * 5 + ["bee"] * 7


def encoded(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, **options)
    return file.getvalue()


@pytest.mark.parametrize("suffix", [".png", ".PNG", ".Bmp", ".tif", ".TIFF", ".ppm"])
def test_a_folder_of_classes(tmp_path, suffix):
    assert_holds(save_folder(tmp_path, IMAGES, LABELS, suffix), IMAGES, LABELS)


@pytest.mark.parametrize("suffix", [".jpg", ".JPEG", ".webp"])
def test_lossy_files_equal_torchvision(tmp_path, suffix):
    theirs = ImageFolder(save_folder(tmp_path, IMAGES, LABELS, suffix))
    assert_holds(tmp_path, [np.asarray(image) for image, _ in theirs], [theirs.classes[n] for n in theirs.targets])


def test_a_flat_folder_has_no_classes(tmp_path):
    found = assert_holds(save_folder(tmp_path, IMAGES), IMAGES, None)
    assert found.names[3] == "0003.png"


def test_a_folder_of_loose_images_and_subfolders_must_be_explained(tmp_path):
    save_folder(save_folder(tmp_path, IMAGES), IMAGES[:4], "aabb")
    with pytest.raises(csg.InputError, match="#flat"):
        open_source(tmp_path, "")
    assert_holds(f"{tmp_path}#classes", IMAGES[:4], "aabb")
    assert_holds(f"{tmp_path}#flat", [*IMAGES, *IMAGES[:4]], None)


def test_litter_is_ignored(tmp_path):
    save_folder(tmp_path, IMAGES, LABELS)
    for name in ("__MACOSX/ant/._0.png", ".ipynb_checkpoints/0.png", "ant/.hidden.png", "ant/@eaDir/0.png"):
        save_picture(tmp_path / name, IMAGES[0])
    (tmp_path / "docs").mkdir()
    for name in ("ant/Thumbs.db", "bee/notes.txt", "README.md", ".DS_Store", "docs/about.txt", "labels.csv"):
        (tmp_path / name).write_text("text")
    (tmp_path / "bee" / "up").symlink_to(tmp_path)
    assert assert_holds(tmp_path, IMAGES, LABELS).labels.numbers == [0, 1]


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(1, np.copy), (2, np.fliplr), (3, lambda a: np.rot90(a, 2)), (6, np.rot90), (8, lambda a: np.rot90(a, -1))],
)
@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "WEBP", "JPEG"])
def test_exif_rotation(orientation, stored, file_format):
    upright = IMAGES[0].repeat(16, 0).repeat(16, 1)
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(stored(upright).copy(), format=file_format, exif=exif, lossless=True, **_best(file_format))
    np.testing.assert_allclose(read_picture(data).array, upright, atol=2 * (file_format == "JPEG"))


def _best(file_format):
    return {"quality": 100, "subsampling": 0} if file_format == "JPEG" else {}


def test_every_mode_gives_the_picture(tmp_path):
    colour, grey = IMAGES[0], IMAGES[0][..., :1]
    palette = Image.fromarray(np.arange(48, dtype=np.uint8).reshape(6, 8))
    palette.putpalette(colour.flatten().tolist())
    cases = {
        "palette.png": (palette, colour),
        "opaque.png": (Image.fromarray(colour).convert("RGBA"), colour),
        "cmyk.tif": (Image.fromarray(colour).convert("CMYK"), colour),
        "grey.gif": (Image.fromarray(grey[..., 0]), grey),
        "alpha.png": (Image.fromarray(grey[..., 0]).convert("LA"), grey),
        "bits.png": (Image.fromarray(grey[..., 0] > 99), (grey > 99) * 255),
        "deep.png": (Image.fromarray(grey[..., 0].astype(np.uint16) * 257), grey),
        "deep.tif": (Image.fromarray(grey[..., 0].astype(np.uint16) * 257), grey),
        "float.tif": (Image.fromarray(grey[..., 0] / np.float32(255)), grey),
    }
    for name, (image, expected) in cases.items():
        image.save(tmp_path / name)
        np.testing.assert_array_equal(items_of(tmp_path / name)[0], expected, name)


def test_a_cmyk_jpeg_is_not_inverted(tmp_path):
    upright = IMAGES[0].repeat(8, 0).repeat(8, 1)
    Image.fromarray(upright).convert("CMYK").save(tmp_path / "a.jpg", quality=100)
    np.testing.assert_allclose(items_of(tmp_path / "a.jpg")[0], upright, atol=2)


def test_sixteen_bits_keep_their_depth(tmp_path):
    deep = np.arange(48, dtype=np.uint16).reshape(6, 8) * 5  # Dark enough to pass for bytes
    np.testing.assert_allclose(items_of(save_picture(tmp_path / "a.png", deep))[0][..., 0], deep / 257, rtol=1e-6)


def test_transparency_is_laid_on_white(tmp_path):
    pixels = np.dstack([IMAGES[0], np.repeat([0, 255], 24).reshape(6, 8).astype(np.uint8)])
    expected = np.where(pixels[..., 3:], IMAGES[0], 255)
    assert "white" in assert_holds(save_picture(tmp_path / "a.png", pixels), [expected], None).notes[0]


def test_mixed_sizes_and_modes(tmp_path):
    images = [IMAGES[0], pictures(1, (9, 5))[0], pictures(1, (7, 7), 1)[0], pictures(1, (600, 500))[0]]
    found = open_source(save_folder(tmp_path, images), "")
    assert found.mixed_sizes
    for item, image in zip(items_of(found), images, strict=True):
        np.testing.assert_array_equal(item, np.broadcast_to(image, (*image.shape[:2], 3)))


def test_an_odd_size_outside_the_sample_is_counted(tmp_path):
    found = open_source(save_folder(tmp_path, IMAGES), "")
    save_picture(tmp_path / "0003.png", pictures(1, (9, 9))[0])
    items_of(found)
    assert found.reading_notes() == ["Images of another size than the rest: 1."]


def test_unreadable_images_are_named_counted_and_skipped(tmp_path):
    images, labels = pictures(60), ["a"] * 30 + ["b"] * 30
    save_folder(tmp_path, images, labels)
    (tmp_path / "a/0001.png").write_bytes(b"")
    (tmp_path / "a/0002.png").write_text("<html>Not found</html>")
    (tmp_path / "b/0031.png").write_bytes((tmp_path / "b/0031.png").read_bytes()[:90])
    (tmp_path / "b/gone.png").symlink_to("nowhere")
    report = csg.compare((pictures(80, seed=1), ["a", "b"] * 40), tmp_path, embedding="pixels", projection="none")
    notes = " ".join(report.results[0].notes)
    assert "Unreadable images skipped: 4." in notes
    assert all(name in notes for name in ("a/0001.png", "a/0002.png", "b/0031.png", "b/gone.png"))


def test_a_wholly_unreadable_folder_is_an_error(tmp_path):
    with pytest.raises(csg.InputError, match="holds no images"):
        open_source(tmp_path, "")
    (tmp_path / "a.heic").write_text("text")
    with pytest.raises(csg.InputError, match=r"Convert its \.heic"):
        open_source(tmp_path, "")
    (tmp_path / "a.jpg").write_text("text")
    with pytest.raises(csg.InputError, match=r"No image .* a\.jpg: it is not an image"):
        open_source(tmp_path, "")


def test_an_image_past_the_limit_is_refused_from_its_header():
    data = bytearray(encoded(IMAGES[0], format="PNG"))
    data[16:24] = struct.pack(">II", 9000, 9000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(Unreadable, match="9000×9000 pixels, and the limit is 80,000,000"):
        read_picture(bytes(data))


def test_a_set_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_COUNT", 11)
    with pytest.raises(csg.InputError, match="more than 11 items"):
        open_source(save_folder(tmp_path, IMAGES, LABELS), "")


def test_only_the_images_that_are_used_are_read(tmp_path, monkeypatch):
    save_folder(tmp_path, pictures(600, (4, 4)))
    paths = set()
    monkeypatch.setattr(image_files, "read_picture", lambda path: paths.add(path) or read_picture(path))
    report = csg.compare(
        pictures(99, (4, 4), seed=1), tmp_path, embedding="pixels", projection="none", max_per_set=30, deduplicate=False
    )
    assert report.table.n_target[0] == 30
    assert 30 <= len(paths) < 250  # With the sample that tells their form, and the look for the reference's own


def test_a_few_large_photographs_are_decoded_once(tmp_path, monkeypatch):
    images, paths = pictures(3, (17, 17)).repeat(100, 1).repeat(100, 2), []
    monkeypatch.setattr(image_files, "read_picture", lambda path: paths.append(path) or read_picture(path))
    assert_holds(save_folder(tmp_path, images, suffix=".bmp"), images, None)
    assert len(paths) == 3


def test_the_digest_follows_the_files_and_a_source_can_be_sent(tmp_path, monkeypatch):
    monkeypatch.chdir(save_folder(tmp_path, IMAGES, LABELS))
    found = open_source(".", "")
    before = found.digest()
    monkeypatch.chdir("/")
    assert assert_holds(cloudpickle.loads(cloudpickle.dumps(found)), IMAGES, LABELS).digest() == before
    os.utime(tmp_path / "bee/0011.png", (1, 1))
    assert found.digest() != before


def test_padded_numbers_and_accents_match(tmp_path):
    save_folder(tmp_path, pictures(90), np.repeat(["07", "10", "cafe\u0301"], 30))
    reference = pictures(90, seed=1), np.repeat(["7", "10", "caf\u00e9"], 30)
    assert labels_of(tmp_path)[0] == "07"
    assert csg.compare(reference, tmp_path, embedding="pixels", projection="none").table.csg.notna().tolist() == [1] * 3


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 40), st.booleans(), st.sampled_from(["PNG", "JPEG"]), st.data())
def test_the_short_cut_equals_pillow(height, width, grey, file_format, data):
    pixels = pictures(1, (height, width))[0]
    options = {"progressive": data.draw(st.booleans()), "subsampling": data.draw(st.integers(0, 2))}
    file = encoded(pixels[..., 0] if grey else pixels, format=file_format, **options)
    short_cut = plain_png if file_format == "PNG" else plain_jpeg
    np.testing.assert_array_equal(np.squeeze(short_cut(file)), np.squeeze(Image.open(io.BytesIO(file))))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from(["PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF"]), st.floats(0, 0.999), st.binary(max_size=2))
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_is_read_or_skipped(file_format, where, junk):
    file = encoded(IMAGES[0], format=file_format)
    at = int(where * len(file))
    try:
        array = read_picture(file[:at] + junk + file[at + len(junk) :] if junk else file[:at]).array
    except Unreadable as error:
        assert str(error)  # noqa: PT017 (either outcome is right)
    else:
        assert array.ndim == 3
        assert junk or np.array_equal(array, read_picture(file).array)  # A file cut short is never read in part.


def test_threads_read_together_in_order_and_not_far_ahead(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    both, asked = threading.Barrier(2), []

    def read(index):
        asked.append(index)
        if index < 2:
            both.wait(30)
        return Item(np.array([index]))

    items = ahead.reading_ahead(read)(list(range(100)), 8 << 20)
    first = next(items)
    assert len(asked) < 10
    assert [item.array[0] for item in (first, *items)] == list(range(100))
