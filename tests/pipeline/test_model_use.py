"""What a user does with the result: load it, serve it, predict with it, train it again."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from base64 import b64decode, b64encode
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
import torch
from mlflow.pyfunc import get_model_dependencies
from PIL import Image
from safetensors.numpy import load_file

from pipeline.evaluate import evaluate
from pipeline.predict import as_text
from pipeline.tracking.vit_pyfunc import ServedModel
from tests.pipeline.harness import TINY, Workshop, free_port, serving
from tests.vit.models import save_model
from vit.predictor import Predictor

WALKTHROUGH = Path(__file__).parents[2] / "docs/walkthrough.md"


@pytest.fixture(scope="module")
def model(finished):
    import mlflow

    mlflow.set_tracking_uri(finished.store)
    yield mlflow.pyfunc.load_model(finished.summary["best"]["model_uri"])
    mlflow.set_tracking_uri(None)  # it also set the environment's


@pytest.fixture
def pictures(digits, tmp_path):
    folder = tmp_path / "new, ünseen"
    folder.mkdir()
    (folder / ".DS_Store").write_text("clutter")
    for index, image in enumerate(digits.images[digits.test[:30]]):
        Image.fromarray(image[..., 0]).convert("RGB").save(folder / f"{index:02}.png")
    return folder


def test_the_mlflow_model_reproduces_the_test_score_at_any_batch_size(finished, model, digits):
    images = digits.images[digits.test]
    probabilities = model.predict(images)
    accuracy = np.mean(probabilities.argmax(1) == digits.labels[digits.test])
    assert accuracy == finished.summary["best"]["test_acc"]
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(model.predict(images[:1]), probabilities[:1], atol=1e-5)
    assert model.metadata.metadata["classes"] == list(digits.classes)
    listed = Path(get_model_dependencies(finished.summary["best"]["model_uri"])).read_text()
    assert {"mlflow", "numpy", "pillow", "torch"} <= set(re.findall(r"(\w+)==", listed))


def test_mlflow_serves_it(finished, model, digits, tmp_path):
    port, images = free_port(), digits.images[:2]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "--env-manager", "local"]
    command += ["--model-uri", finished.summary["best"]["model_uri"], "--port", str(port)]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    environment = os.environ | {"MLFLOW_TRACKING_URI": finished.store, "PATH": path}
    with serving(command, f"http://127.0.0.1:{port}/ping", env=environment, cwd=tmp_path):
        url = f"http://127.0.0.1:{port}/invocations"
        for pixels in (images, images.astype(float)):
            served = requests.post(url, json={"inputs": pixels.tolist()}).json()["predictions"]
            np.testing.assert_allclose(served, model.predict(images), atol=1e-5)
        for wrong in (images / 255, (images > 99) / 1, images + 0.5, images[0], images - 1.0):
            reply = requests.post(url, json={"inputs": wrong.tolist()})
            assert reply.status_code == 400
            assert "(N, 8, 8, 1), as whole numbers from 0 to 255" in reply.json()["message"]

        photo = tmp_path / "one-more.jpg"
        Image.fromarray(images[0, ..., 0]).convert("RGB").resize((640, 480)).save(photo)
        [posting] = re.findall(r"```sh\n(printf.*?)```", WALKTHROUGH.read_text(), re.S)
        printed = subprocess.check_output(
            ["sh", "-c", posting.replace(":5001", f":{port}")],
            cwd=tmp_path,
            env=os.environ | {"no_proxy": "127.0.0.1"},
        )
        [answer], own = json.loads(printed)["predictions"], Predictor.load(finished.out)
        assert [answer["label"]] == own.labels(photo)
        expected = dict(zip(own.classes, own.predict(photo)[0], strict=True))
        assert answer["probabilities"] == pytest.approx(expected, abs=1e-5)
        assert (
            model.predict(pd.DataFrame({"image": [photo.read_bytes()]}))[0]["label"]
            == answer["label"]
        )
        for wrong in (str(photo), "bm8gaW1hZ2U="):
            reply = requests.post(url, json={"inputs": [wrong]})
            assert reply.status_code == 400 and "image files in base64" in reply.json()["message"]


@pytest.mark.parametrize(
    ("task", "key"), [("multilabel", "label"), ("regress", "predicted"), ("denoise", "image")]
)
def test_every_task_answers_an_encoded_file(task, key, tmp_path):
    served = ServedModel(str(save_model(tmp_path, task) / "model.safetensors"))
    Image.effect_noise((40, 30), 60).save(file := tmp_path / "noise.png")
    [answer] = served.predict(
        np.array(["data:image/png;base64," + b64encode(file.read_bytes()).decode()], object)
    )
    value = json.loads(json.dumps(answer))[key]
    if task == "denoise":
        value = np.asarray(Image.open(io.BytesIO(b64decode(value))))
    assert np.array_equal(value, served.predictor.labels(file)[0])


def test_a_predictor_refuses_floats(finished, digits):
    predictor, floats = Predictor.load(finished.out / "best/model.safetensors"), digits.images / 255
    for call in (predictor.predict, lambda images: predictor(torch.from_numpy(images))):
        with pytest.raises(ValueError, match=r"expected uint8 .* from 0 to 255"):
            call(floats)


def test_predict_gives_the_same_answers_for_files_and_folders(finished, model, digits, pictures):
    output = finished.run(finished.out, pictures, pictures / "03.png", command="predict")
    rows = list(csv.DictReader(output.splitlines()))
    expected = model.predict(digits.images[digits.test[:30]])
    assert [row["path"] for row in rows[:30]] == sorted(map(str, pictures.glob("*.png")))
    assert [row["label"] for row in rows[:30]] == [str(each) for each in expected.argmax(1)]
    assert [float(row["confidence"]) for row in rows[:30]] == pytest.approx(
        expected.max(1), abs=1e-4
    )
    (pictures / "05.png").write_text("broken")
    assert "05.png" in finished.run(finished.out, pictures, command="predict", status=2)
    assert "holds no best" in finished.run(pictures, pictures, command="predict", status=2)


def test_a_cell_is_never_a_formula():
    assert [as_text(cell) for cell in ("=1+1", "@x", "-1", "cat")] == ["'=1+1", "'@x", "-1", "cat"]


@pytest.mark.slow
def test_train_goes_on_from_saved_weights_at_another_size(finished, tmp_path):
    shop, params = Workshop(tmp_path), finished.out / "best/params.yaml"
    flags = [params, "--init", finished.out, "--image-size", 12, "--seed", 5, "--out", shop.out]
    assert "12 epochs" in shop.run(*flags, "--dry-run", command="train")
    shop.run(*flags, "--epochs", 2, command="train")
    [trial] = shop.trials()
    assert trial.params.model_dump() == finished.summary["best"]["params"]
    assert shop.summary["data"]["shape"] == [12, 12, 1]
    old, new = (load_file(each.out / "best/model.safetensors") for each in (finished, shop))
    assert (len(old["positions.table"]), len(new["positions.table"])) == (4, 9)
    assert np.corrcoef(old["embed.weight"].ravel(), new["embed.weight"].ravel())[0, 1] > 0.99
    # Its start saw the validation images, so they train it and give no score.
    assert (trial.job.refit, shop.summary["best"]["val_acc"]) == (True, None)
    assert shop.audit()[0]["test_acc"] == shop.summary["best"]["test_acc"] > 0.3
    assert "validation images too" in (shop.out / "report.html").read_text()
    assert "Training on" not in shop.run(*flags, "--epochs", 2, command="train")
    assert "must be one value" in shop.run("space.yaml", command="train", status=2)


@pytest.mark.slow
def test_a_start_that_never_saw_the_validation_images_is_scored_on_them(finished, tmp_path):
    shop, [start] = Workshop(tmp_path), finished.out.glob("trials/search-0000-*")
    baseline = finished.trials()[0]
    (tmp_path / "params.yaml").write_text(baseline.params.model_dump_json())
    flags = ["--init", start, "--epochs", 1, "--out", shop.out]
    shop.run("params.yaml", *flags, command="train")
    assert shop.summary["best"]["val_acc"] > baseline.history[0].scores["val_acc"] + 0.1


def test_a_denoiser_is_searched_without_labels_and_cleans_images(digits, pictures, tmp_path):
    np.savez(tmp_path / "bare.npz", images=digits.images)
    shop = Workshop(tmp_path, TINY + "depth: 1\nlr: [1e-5, 3e-3]\ndrop_type: [none, remove]\n")
    flags = ["--task", "denoise", "--data", "bare.npz", "--epochs", 9, "--confirm", 2]
    shop.run(*flags, "--final-epochs", 0)
    shop.audit()
    best = shop.summary["best"]
    assert best["params"]["lr"] == 3e-3
    assert best["test"]["test_mse"] < 0.2
    assert "test error" in shop.summary["verdict"]["sentence"]
    [scored] = evaluate(shop.out, digits.images).models
    assert scored.standing.score == pytest.approx(best["test"]["test_mse"], rel=0.05)
    output = shop.run(shop.out, pictures, "--add-noise", command="predict")
    errors = {"noisy": 0.0, "cleaned": 0.0}
    for row in csv.DictReader(output.splitlines()):
        clean = np.asarray(Image.open(row["path"]).convert("L"), float)
        for kind in errors:
            errors[kind] += np.square(np.asarray(Image.open(tmp_path / row[kind])) - clean).mean()
    scale = 30 * 127.5**2  # from the sum over the images in 0-255, to the mean in [-1, 1]
    assert errors["cleaned"] / scale == pytest.approx(best["test"]["test_mse"], rel=0.2)
    assert 0.1 < errors["noisy"] / scale < 0.25  # a file clips the noise

    shop.run(shop.out, pictures, command="predict")  # it may replace its own files, but no other
    Image.new("L", (8, 8)).save(mine := tmp_path / row["cleaned"])
    assert f"{mine.name} would be overwritten" in shop.run(
        shop.out, pictures, command="predict", status=2
    )


@pytest.mark.slow
def test_the_robust_objective_ranks_and_prunes_on_the_mean(tmp_path):
    shop = Workshop(tmp_path)
    shop.run(
        "--objective",
        "robust",
        "--equal",
        "compute",
        "--trials",
        4,
        "--epochs",
        3,
        "--final-epochs",
        0,
    )
    rows = shop.audit()
    for row in rows:
        assert row["score"] == pytest.approx((row["val_acc"] + row["stress_acc"]) / 2, abs=1e-4)
    flops = [row["train_flops"] for row in rows if row["outcome"] == "completed"]
    assert flops == pytest.approx([flops[0]] * len(flops), rel=0.1)
    assert shop.summary["best"]["objective"] == "robust_acc"
