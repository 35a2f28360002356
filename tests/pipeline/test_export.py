"""Exported models, as people without this package run them."""

import csv
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from PIL import ExifTags, Image

from pipeline import predict
from pipeline.export import export
from pipeline.wording import as_text
from tests.pipeline.harness import STORED, Workshop, contents
from tests.vit.models import CLASSES, save_model
from vit.errors import InputError
from vit.predictor import Predictor

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """Runs a script where only onnxruntime, Pillow and numpy can be imported."""
    site = tmp_path_factory.mktemp("site")
    for name, libraries in {"onnxruntime": "", "PIL": "pillow.libs", "numpy": "numpy.libs"}.items():
        package = Path(find_spec(name).origin).parent
        for each in filter(None, (name, libraries)):
            (site / each).symlink_to(package.with_name(each))

    def run(*arguments, cwd):
        command, environment = [sys.executable, "-S", *arguments], {"PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)

    assert "No module named 'torch'" in run("-c", "import torch", cwd=site).stderr
    return run


@pytest.fixture
def photos(tmp_path):
    """Large, turned, transparent, grey and deep."""
    (folder := tmp_path / "photos").mkdir()
    pixels, exif = RNG.integers(256, size=(9, 13, 4), dtype=np.uint8), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(pixels[..., :3]).resize((900, 600)).save(folder / "=large.jpg", exif=exif)
    Image.fromarray(pixels).save(folder / "clear.png")
    Image.fromarray(pixels[..., 0]).convert("P").save(folder / "grey.gif")
    Image.fromarray(pixels[..., 0] * np.uint16(16)).save(folder / "deep.tif")
    return folder


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("classify", {"pool": "both", "patch_size": 8, "native_patch": 5, "drop_type": "mask"}),
        ("multilabel", {"pool": "cls", "native_patch": 7, "positions": "row_col"}),
        ("regress", {"patch_overlap": 1, "shape": (8, 8, 1), "pixel_range": (0, 4080)}),
        ("denoise", {"positions": "sincos"}),
    ],
)
def test_onnx_and_its_script_answer_as_predict_does(task, settings, photos, bare_python, tmp_path):
    search = save_model(tmp_path / "run", task, **settings)
    exported, model = export(search), Predictor.load(search)
    assert exported.folder == tmp_path / "run-onnx"
    assert exported.difference <= (1 if task == "denoise" else 1e-4) and exported.latency > 0
    assert (
        os.fsencode(Path(__file__).parents[2]) not in (exported.folder / "model.onnx").read_bytes()
    )
    session = onnxruntime.InferenceSession(exported.folder / "model.onnx")
    for count in (1, 3):
        images = RNG.integers(256, size=(count, *model.config.shape), dtype=np.uint8)
        [theirs] = session.run(None, {session.get_inputs()[0].name: images})
        np.testing.assert_allclose(
            theirs, model.predict(images), atol=1 if task == "denoise" else 1e-4
        )

    ran = bare_python(exported.folder / "label_images.py", photos, cwd=tmp_path)
    header, *theirs = csv.reader(ran.stdout.splitlines())
    options = predict.Options(search=search, images=[photos], out=tmp_path / "ours")
    our_header, *ours = predict.predict(options)
    assert len(theirs) == 4, ran.stderr
    for their_row, our_row in zip(theirs, ours, strict=True):
        if task == "denoise":
            pair = [np.asarray(Image.open(tmp_path / row[-1]), int) for row in (their_row, our_row)]
            np.testing.assert_allclose(*pair, atol=1)
        else:
            assert (tuple(header), their_row[:-1]) == (our_header, [*map(as_text, our_row[:-1])])
            assert float(their_row[-1]) == pytest.approx(float(our_row[-1]), abs=2e-4)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("classify", {"pool": "cls", "depth": 2, "mlp_ratio": 3}),
        ("multilabel", {"positions": "row_col", "shape": (8, 12, 1), "drop_type": "mask"}),
        ("regress", {"positions": "none", "pool": "cls"}),
    ],
)
def test_timm_loads_it_with_its_calibration(task, settings, tmp_path):
    search = save_model(tmp_path / "run", task, **settings)
    exported, ours = export(search, "timm", tmp_path / "out"), Predictor.load(search)
    theirs = timm.create_model(f"local-dir:{tmp_path / 'out'}", pretrained=True).eval()
    images = RNG.integers(256, size=(3, *ours.config.shape), dtype=np.uint8)
    mean, std = (torch.tensor(theirs.pretrained_cfg[name]) for name in ("mean", "std"))
    outputs = theirs(((torch.from_numpy(images) / 255 - mean) / std).permute(0, 3, 1, 2)).detach()
    answers = {"classify": outputs.softmax(1), "multilabel": outputs.sigmoid(), "regress": outputs}
    np.testing.assert_allclose(answers[task], ours.predict(images), atol=1e-4)
    assert exported.difference < 1e-4
    assert task == "regress" or tuple(theirs.pretrained_cfg["label_names"]) == CLASSES


def test_timm_resizes_for_a_backbones_patch(tmp_path):
    search = save_model(tmp_path / "run", pool="cls", patch_size=8, native_patch=4)
    exported = export(search, "timm")
    assert exported.difference < 1e-5 and "resizes in another way" in str(exported)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"pool": "both"}, "pool: both"),
        ({"patch_overlap": 1}, "patch_overlap"),
        ({"task": "denoise"}, "denoise"),
    ],
)
def test_what_timm_cannot_represent_is_named_and_nothing_is_written(settings, named, tmp_path):
    with pytest.raises(InputError, match=named):
        export(save_model(tmp_path / "run", **settings), "timm")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_an_export_replaces_an_earlier_one_and_no_other_file(tmp_path):
    search = save_model(tmp_path / "run")
    before = contents(search)
    with pytest.raises(InputError, match="would be overwritten"):
        export(search, "timm", search)
    assert contents(search) == before
    assert export(search, "timm").size == export(search, "timm").size


def test_a_search_of_format_1_is_checked_on_its_own_images(tmp_path):
    exported = export(STORED / "format_1/out", out=tmp_path)
    assert exported.images > 6 and exported.other_labels == 0 and exported.difference < 1e-5


def test_the_command_prints_its_findings_and_nothing_else(tmp_path):
    save_model(tmp_path / "run")
    lines = Workshop(tmp_path).run("run", "--out", "out", command="export").splitlines()
    assert [line.split()[0] for line in lines] == ["Wrote", "On", "One", "Use"]
