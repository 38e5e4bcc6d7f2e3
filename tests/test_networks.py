import copy
import json
import pickle
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import nn
from torch.nn.utils import prune
from torchvision import models

import csg_torch as csg
from csg_torch.data.form import Form, resized
from csg_torch.data.values import Values
from csg_torch.embedding.choice import choose_embedding
from csg_torch.embedding.network import pooled
from csg_torch.settings import Settings

TIMM = "timm/resnet18.a1_in1k"
FORM = Form((3, 16, 16), False, Values(), None)


def patches(count, height=16, width=16, seed=0):
    photo, rng = load_sample_images().images[0], np.random.default_rng(seed)
    corners = rng.integers(0, (photo.shape[0] - height, photo.shape[1] - width), (count, 2))
    return np.stack([photo[top : top + height, left : left + width] for top, left in corners])


def unit_range(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


def small_network(seed=0):
    torch.manual_seed(seed)
    body = nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Dropout())
    return nn.Sequential(body, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 5))


def embedded(images, embedding, device="cpu", **settings):
    return csg.Detector(embedding=embedding, device=device, **settings).fit(images).embed(images).cpu()


def export(path, module, batch=2, dynamic=None):
    torch.export.save(torch.export.export(module, (torch.rand(batch, 3, 16, 16),), dynamic_shapes=dynamic), path)
    return path


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    any_size = [{0: torch.export.Dim("n"), 2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}]
    return export(tmp_path_factory.mktemp("model") / "small.pt2", small_network().eval(), dynamic=any_size)


def rewritten(source, path, ending, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        assert any(name.endswith(ending) for name in old.namelist())
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(ending) else old.read(name))
    return path


def test_a_module_gets_floats_in_unit_range_and_is_left_as_found(device):
    images, network = patches(150), small_network()
    network[0][3].eval()
    prune.l1_unstructured(network[3], "weight", 0.3)
    before = copy.deepcopy(network.state_dict()), [part.training for part in network.modules()]
    generator = torch.get_rng_state()
    at_layer, output = embedded(images, network, device, layer="0.1"), embedded(images, network, device)
    torch.testing.assert_close(network.state_dict(), before[0], rtol=0, atol=0)
    assert [part.training for part in network.modules()] == before[1]
    assert not any(part._forward_hooks for part in network.modules())
    assert torch.equal(torch.get_rng_state(), generator)
    torch.testing.assert_close(output, network.eval()(unit_range(images)))
    torch.testing.assert_close(at_layer, network[0][:2](unit_range(images)).flatten(1))
    assert at_layer.min() < 0  # The in-place ReLU that follows has not touched it.


def test_a_module_gets_normalised_values_as_they_are():
    images = (unit_range(patches(20)) - 0.9) * 9
    torch.testing.assert_close(embedded(images, nn.Flatten()), images.flatten(1))


def test_a_detector_is_unmoved_by_later_training_and_by_threads():
    images, network = patches(40), small_network()
    detector = csg.Detector(embedding=network, layer="2").fit(images)
    expected = detector.embed(images)
    nn.init.zeros_(network[0][0].weight)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(detector.embed, [images[start:] for start in range(8)]))
    assert all(torch.equal(features, expected[start:]) for start, features in enumerate(found))


def test_large_outputs_are_averaged_in_either_layout():
    maps = torch.randn(2, 600, 7, 7)
    for output in (maps, maps.permute(0, 2, 3, 1), maps.flatten(2).mT):
        torch.testing.assert_close(pooled(output, 1.0), maps.mean((2, 3)))
    torch.testing.assert_close(pooled(maps[:, :200, :4, :4], 1.0), nn.AvgPool2d(2)(maps[:, :200, :4, :4]).flatten(1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"embedding": "resnet19"}, "Did you mean 'resnet18'"),
        ({"embedding": "timm/resnet18.a1_in1"}, f"Did you mean '{TIMM}'"),
        ({"embedding": "weights.pth"}, r"\.pt2 file"),
        ({"embedding": "absent.pt2"}, "Cannot read .*absent.pt2"),
        ({"embedding": len}, "nn.Module"),
        ({"layer": "fc"}, "layer needs a network"),
        ({"embedding": nn.Flatten(), "input_size": 0}, "input_size"),
        ({"embedding": nn.Sequential(nn.ReLU()), "layer": "fc"}, "no layer 'fc'.*include: 0"),
        ({"embedding": nn.Conv2d(1, 2, 3)}, r"cannot take images as floats \[n, 3, 16, 16\]"),
        ({"embedding": nn.Threshold(0.5, float("nan"))}, "Threshold module holds NaN"),
        ({"embedding": nn.Flatten(0)}, "a row an image"),
        ({"embedding": nn.LazyConv2d(2, 3)}, "lazy"),
    ],
)
def test_faults_are_named_before_any_image_is_embedded(settings, message):
    with pytest.raises(csg.InputError, match=message):
        choose_embedding(FORM, Settings.resolve(**settings))


def test_missing_timm_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(csg.InputError, match="pip install timm"):
        embedded(patches(12), TIMM)


def test_other_weights_than_those_fitted_are_refused():
    state = choose_embedding(FORM, Settings.resolve(embedding=small_network())).state()
    assert [(value.dtype, value.shape) for value in state.values()] == [(torch.uint8, (32,))]
    choose_embedding(FORM, Settings.resolve(embedding=small_network()), state)
    with pytest.raises(csg.InputError, match="not those"):
        choose_embedding(FORM, Settings.resolve(embedding=small_network(seed=1)), state)


@pytest.mark.parametrize("shape", [(32, 32), (300, 400)])
def test_timm_gives_the_features_of_its_own_pipeline(shape, device, capfd):
    timm = pytest.importorskip("timm")
    images, generator = patches(3, *shape), torch.get_rng_state()
    found = embedded(images, TIMM, device)
    assert torch.equal(torch.get_rng_state(), generator)
    assert capfd.readouterr() == ("", "")
    network = timm.create_model(TIMM.removeprefix("timm/"), pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    expected = network(torch.stack([prepare(Image.fromarray(image)) for image in images]))
    assert (found - expected).norm() < 0.05 * expected.norm()  # Pillow rounds between its two passes.


def test_twelve_megapixels_shrink_to_a_thumbnail_as_pillow_shrinks_them(device):
    photo = Image.fromarray(load_sample_images().images[0]).resize((4032, 3024))
    images = torch.from_numpy(np.array(photo)).permute(2, 0, 1)[None].to(device)
    found = resized(images, 32, 32)[0].permute(1, 2, 0).cpu()
    np.testing.assert_allclose(found.int(), photo.resize((32, 32), Image.Resampling.BILINEAR), atol=1)
    form = Form((3, 3024, 4032), False, Values(), None)
    network = choose_embedding(form, Settings.resolve(embedding=TIMM, input_size=32, device=device))
    # Its preprocessing takes the shorter side to 33, and crops the centre.
    expected = np.array(photo.resize((44, 33), Image.Resampling.BICUBIC))[:32, 6:38]
    np.testing.assert_allclose(network.views(images)[0, 0].permute(1, 2, 0).cpu().int(), expected, atol=2)


def test_timm_at_a_small_size_sees_noise_in_grey_images():
    pytest.importorskip("timm")
    reference, clean = (patches(60, 32, 32, seed)[..., 1] for seed in (0, 1))
    targets = {"clean": clean, "noisy": csg.corrupt(clean, "gaussian_noise", 5)}
    table = csg.compare(reference, targets, embedding=TIMM, input_size=64, projection="none").table
    assert table.set_index("target").shifted.to_dict() == {"clean": False, "noisy": True}


def test_torchvision_gives_the_input_of_its_classifier(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    weights, network = models.ResNet18_Weights.DEFAULT, models.resnet18().eval()
    file = tmp_path / "hub" / "checkpoints" / Path(weights.url).name
    file.parent.mkdir(parents=True)
    torch.save(network.state_dict(), file)
    images, generator = patches(3, 48, 64), torch.get_rng_state()
    found = embedded(images, "resnet18")
    assert torch.equal(torch.get_rng_state(), generator)
    assert capfd.readouterr() == ("", "")
    network.fc = nn.Identity()
    torch.testing.assert_close(found, network(weights.transforms()(torch.from_numpy(images).permute(0, 3, 1, 2))))
    file.write_bytes(b"cut short")
    with pytest.raises(csg.InputError, match=file.name):
        embedded(images, "resnet18")


@pytest.mark.parametrize("layer", [None, "0", "0.1"])
def test_an_exported_file_equals_its_module(exported, layer, device):
    images = patches(30, 20, 24)
    expected = embedded(images, small_network(), layer=layer)
    torch.testing.assert_close(embedded(images, exported, device, layer=layer), expected)


def test_a_file_of_fixed_shape_gets_that_shape(tmp_path):
    network, images = small_network().eval(), patches(31, 32, 32)
    found = embedded(images, export(tmp_path / "fixed.pt2", network, batch=3))
    torch.testing.assert_close(found, embedded(images, network, input_size=16))


def test_files_that_are_not_an_exported_model_in_eval_mode_are_refused(tmp_path):
    torch.save(small_network(), tmp_path / "pickled.pt2")
    with pytest.raises(csg.InputError, match=r"pickled.pt2 is not a file from torch.export.save"):
        embedded(patches(12), tmp_path / "pickled.pt2")
    with pytest.raises(csg.InputError, match="training mode"):
        embedded(patches(12), export(tmp_path / "training.pt2", small_network()))


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_in_an_exported_file_is_unpickled_or_evaluated(exported, tmp_path):
    images, mark, path = patches(12), tmp_path / "mark", tmp_path / "changed.pt2"
    rewritten(exported, path, "sample_inputs/model.pt", lambda _: pickle.dumps(Touches(mark)))
    assert torch.equal(embedded(images, path), embedded(images, exported))
    code = json.dumps(f"open({str(mark)!r}, 'w') and ").encode()[:-1]
    for ending, old, new, message in [
        ("weights_config.json", b'"use_pickle": false', b'"use_pickle": true', "as a pickle"),
        ("models/model.json", b'"expr_str": "', b'"expr_str": ' + code, "not plain arithmetic"),
        ("models/model.json", b"torch.ops.aten.linear.default", b"torch.load", "not a PyTorch operator"),
    ]:
        rewritten(exported, path, ending, lambda text, old=old, new=new: text.replace(old, new))
        with pytest.raises(csg.InputError, match=message):
            embedded(images, path)
    assert not mark.exists()
