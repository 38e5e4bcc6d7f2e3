"""The commands as a user or a CI job runs them."""

import json
import os
import subprocess
import sys

import jsonschema
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import csg_torch as csg
from csg_torch.cli.app import with_ray_address
from tests.commands import QUICK, contents, run_csg, saved_blobs
from tests.samples import blobs, digit_halves


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, (name, shift) in enumerate({"reference": 0, "same": 0, "near": 1.5, "far": 12}.items()):
        saved_blobs(tmp_path / f"{name}.npz", seed, shift)
    (tmp_path / "broken.npz").write_bytes(b"PK and no more")


def compare(*arguments):
    return run_csg("compare", "reference.npz", *arguments, *QUICK)


def gated(*arguments):
    """At the default rate, one unshifted target in twenty would fail a gate by chance."""
    return compare(*arguments, "--alpha", "0.0001")


def test_json_follows_its_schema_and_equals_the_files_and_python(tmp_path):
    code, out, err = compare("same.npz", "far.npz", "--json", "--out", "out")
    content = json.loads(out)
    jsonschema.validate(content, csg.Report.json_schema())
    assert (code, err) == (0, "Saved to out\n")
    assert content == json.loads((tmp_path / "out/results.json").read_text())
    targets = {"same": "same.npz", "far": "far.npz"}
    assert content == csg.compare("reference.npz", targets, projection="none", device="cpu").to_dict()
    assert pd.read_csv("out/results.csv").csg.tolist() == pytest.approx([row["csg"] for row in content["rows"]])
    assert (tmp_path / "out/report.html").is_file()


def test_progress_goes_to_standard_error_and_the_page_can_be_skipped(tmp_path):
    code, out, err = run_csg("compare", "reference.npz", "far.npz", "--projection=none", "--out=out", "--no-page")
    assert code == 0
    assert "Comparing" in err
    assert "Comparing" not in out
    assert "Low CSG" in out
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {"", ".csv", ".json", ".npz"}
    assert not (tmp_path / "out/figures").exists()


def test_targets_with_one_stem_keep_their_paths(tmp_path):
    (tmp_path / "later").mkdir()
    saved_blobs(tmp_path / "later/same.npz", 9)
    content = json.loads(compare("same.npz", "later/same.npz", "far.npz", "--json").out)
    assert [summary["target"] for summary in content["summary"]] == [
        "same.npz",
        os.path.normpath("later/same.npz"),
        "far",
    ]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["far.npz"], 0),
        (["same.npz", "--fail-on-shift"], 0),
        (["near.npz", "--fail-on-shift"], 1),
        (["same.npz", "far.npz", "--fail-on-shift"], 1),
        (["far.npz", "--fail-below", "0.1"], 1),
        (["near.npz", "--fail-below", "0.1"], 0),  # Shifted, but not by that much
        (["same.npz", "--fail-below", "1"], 0),  # Below it, but by chance
        (["near.npz", "--fail-below", "0.1", "--fail-on-shift"], 1),
    ],
)
def test_gates(arguments, code):
    ended = gated(*arguments, "--json")
    assert ended.code == code
    assert json.loads(ended.out)["rows"]
    assert ("--fail-" in ended.err) == (code == 1)


def test_one_shifted_class_fails_the_gate_although_the_mean_is_above_it():
    features, labels = blobs((60, 60, 60), 5)
    features[labels == 2, -1] += 12
    np.savez("one.npz", images=features, labels=labels)
    code, out, err = compare("one.npz", "--fail-below", "0.3", "--json")
    assert json.loads(out)["summary"][0]["csg"] > 0.3
    assert code == 1
    assert "class 2 of one" in err


@pytest.mark.parametrize("gate", [["--fail-on-shift"], ["--fail-below", "0.5"]])
@pytest.mark.parametrize(
    ("sizes", "code", "message"),
    [
        ((45, 45, 0, 10), 0, ""),
        ((45, 44, 0, 11), 2, "11.0% of the images"),
        ((5, 5, 5), 2, "no verdict"),
    ],
)
def test_a_gate_needs_nine_tenths_of_each_target_scored(gate, sizes, code, message):
    saved_blobs("part.npz", 1, sizes=sizes)  # The reference has no fourth class.
    ended = gated("same.npz", "part.npz", *gate)
    assert ended.code == code
    assert message in ended.err
    assert compare("same.npz", "part.npz").code == 0


@pytest.mark.parametrize(("unreadable", "code"), [(4, 0), (12, 2)])
def test_a_gate_counts_unreadable_images(tmp_path, unreadable, code):
    for name, (images, labels) in zip(("ours", "theirs"), digit_halves(1), strict=True):
        (tmp_path / name).mkdir()
        for at in range(len(labels)):
            Image.fromarray(images[at, 0].numpy()).save(tmp_path / name / f"{name}{at}.png")
    for at in range(unreadable):
        (tmp_path / f"theirs/theirs{at}.png").write_bytes(b"not a picture")
    ended = run_csg("compare", "ours", "theirs", "--embedding", "pixels", "--fail-below", "0.1", *QUICK)
    assert ended.code == code
    assert ("could not be read" in ended.err) == (code == 2)


@pytest.mark.parametrize("gate", [[], ["--fail-on-shift"]])
def test_a_bad_target_is_reported_beside_the_others(gate):
    code, out, err = compare("broken.npz", "same.npz", "--json", *gate)
    failed, good = json.loads(out)["summary"]
    assert code == 2
    assert "1 of 2 targets failed" in err
    assert "broken.npz" in failed["error"]
    assert good == json.loads(compare("same.npz", "--json").out)["summary"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no target"),
        (["missing.npz"], "missing.npz does not exist"),
        (["broken.npz"], "broken.npz"),
        (["same.npz", "--preset", "papr"], "Did you mean 'paper'"),
        (["same.npz", "--k", "many"], "--k"),
        (["same.npz", "--samples", "few"], "--samples"),
        (["same.npz", "--corrupt", "fog", "--severities", "1-3"], "--severities"),
        (["same.npz", "--fail-below", "50"], "--fail-below"),
        (["same.npz", "--fail-below", "nan"], "--fail-below"),
        (["same.npz", "--out", "far.npz"], "far.npz cannot be made"),
        (["same.npz", "--no-such-flag"], "--no-such-flag"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(arguments, message):
    code, out, err = compare(*arguments)
    assert (code, out) == (2, "")
    assert message in err
    assert "Traceback" not in err


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (RuntimeError("it fell over"), "RuntimeError: it fell over"),
        (EOFError("cut short"), "cut short"),
        (SystemExit(1), "SystemExit"),
        (OSError(28, "No space left", "out/results.csv"), "csg: out/results.csv: No space left."),
    ],
)
def test_other_failures_exit_with_3(monkeypatch, error, message):
    def fail(*_):
        raise error

    monkeypatch.setattr("csg_torch.engine.run.score_batch", fail)
    code, _, err = compare("same.npz", "--fail-on-shift")
    assert code == 3
    assert message in err


def test_a_closed_pipe_is_not_taken_for_shift_and_the_results_are_saved(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "csg_torch", "compare", "reference.npz", "same.npz", "--out=out", "--no-page"]
    ended = subprocess.run([*command, *QUICK], stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (3, "csg: The output was closed before all of it was written.\n")
    assert len(csg.Report.load(tmp_path / "out").table) == 3


def test_a_fitted_detector_stands_in_for_its_reference(tmp_path):
    expected = json.loads(compare("near.npz", "--json", "--seed", "3").out)
    code, out, _ = run_csg("fit", "reference.npz", "--out", "fitted/blobs", "--seed", "3", "--json", *QUICK)
    fitted = json.loads(out)
    assert (code, fitted["count"], fitted["classes"], fitted["settings"]["seed"]) == (0, 180, [0, 1, 2], 3)
    (tmp_path / "reference.npz").unlink()
    assert json.loads(run_csg("compare", "fitted/blobs", "near.npz", "--json", "--device", "cpu").out) == expected


def test_fit_replaces_no_file_unasked_and_says_when_it_holds_the_images(tmp_path):
    (images, labels), _ = digit_halves(2)
    np.savez("digits.npz", images=images, labels=labels)
    before = contents(tmp_path)
    command = ["fit", "digits.npz", "--embedding", "pixels", "--out", "far.npz"]
    code, _, err = run_csg(*command)
    assert (code, contents(tmp_path)) == (2, before)
    assert err.startswith("csg: far.npz exists.")  # With no progress bar before it
    code, out, err = run_csg(*command, "--overwrite", "-q")
    assert code == 0
    assert f"{len(labels)} items, 2 classes" in out
    assert err.startswith("csg: Warning: far.npz holds the reference images")


def test_a_detector_must_be_fitted_for_a_suite_that_was_cropped(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (2, 12, 8, 8), np.uint8)
    for folder, side, images in zip(("clean/cat", "suite/fog/1/cat"), (300, 224), pictures, strict=True):
        (tmp_path / folder).mkdir(parents=True)
        for at, image in enumerate(images):
            Image.fromarray(image).resize((side, side)).save(tmp_path / folder / f"{side}_{at}.png")
    pixels = ["--embedding", "pixels", *QUICK]
    run_csg("fit", "clean", "--out", "plain.csg", *pixels)
    code, _, err = run_csg("compare", "plain.csg", "suite", *QUICK)
    assert (code, "--for" in err) == (2, True)
    assert "centre-cropped" in run_csg("fit", "clean", "--for", "suite", "--out", "cropped.csg", *pixels).out
    found, expected = (run_csg("compare", name, "suite", "--json", *pixels).out for name in ("cropped.csg", "clean"))
    assert json.loads(found) == json.loads(expected)


def test_complexity_prints_and_saves_what_python_gives(tmp_path):
    code, out, _ = run_csg("complexity", "reference.npz", "--json", "--out", "out", *QUICK)
    assert code == 0
    assert json.loads(out) == csg.complexity("reference.npz", projection="none", device="cpu").to_dict()
    before = contents(tmp_path)
    code, out, err = run_csg("complexity", "same.npz", "--out", "out", *QUICK)
    assert (code, contents(tmp_path)) == (2, before)
    assert "Most confused" in out
    assert "--overwrite" in err


def test_the_demo_finds_its_corruptions():
    code, out, _ = run_csg("demo", "--json", "--embedding", "pixels", "--max-per-set", "30", *QUICK)
    scores = {(summary["target"], summary["severity"]): summary for summary in json.loads(out)["summary"]}
    assert code == 0
    assert scores["contrast", 5]["shifted"]
    assert scores["contrast", 5]["csg"] < 0.5 < scores["clean", None]["csg"]


def test_info_gives_a_reason_for_each_back_end_that_is_unavailable():
    machine = json.loads(run_csg("info", "--json").out)
    assert all(entry["available"] != bool(entry["reason"]) for entry in machine["back_ends"])
    assert machine["devices"]["cpu"] in run_csg("info").out


def test_help_lists_every_command_and_loads_nothing_heavy():
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "csg_torch", "--help"], capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in ended.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "numpy", "pandas", "rich", "ray"}
    assert {"demo", "compare", "fit", "complexity", "paper", "info"} <= set(ended.stdout.split())
    assert run_csg("--version").out == f"csg-torch {csg.__version__}\n"


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("a b --ray", "a b --ray=local"),
        ("--ray a b", "--ray=local a b"),
        ("a b --ray --seed 1", "a b --ray=local --seed 1"),
        ("--ray head:6379 a b", "--ray head:6379 a b"),
        ("a b --ray auto", "a b --ray auto"),
    ],
)
def test_the_address_of_ray_may_be_left_out(given, read):
    assert with_ray_address(given.split()) == read.split()
