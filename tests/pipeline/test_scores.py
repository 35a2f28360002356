"""Whole searches on rare classes, numbers and tags, and what they say of their results."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from pipeline.evaluate import evaluate
from pipeline.record.opening import open_record
from tests.pipeline.harness import TINY, Workshop
from tests.pipeline.test_report import chromium, show
from vit.errors import InputError
from vit.model_config import ModelConfig

SPACE = TINY + "depth: 1\nlr: 1e-2\ndrop_type: [none, remove]\n"
FROM_SCRATCH = ["--trials", 2, "--epochs", 6, "--confirm", 2, "--final-epochs", 10]
FROM_A_BACKBONE = ["--space", "default", "--backbone", "tiny/model.safetensors", "--trials", 1]
TAGS = {"even": lambda n: n % 2 == 0, "small": lambda n: n < 3, "=round": lambda n: n in (0, 6, 8)}


def workshop(path, backbone, images, labels):
    """The images are 12-bit files, so a model must bring their scale to predict on them."""
    shop = Workshop(path, SPACE)
    shutil.copytree(backbone.parent, path / "tiny")
    (path / "scans").mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image[..., 0].astype(np.uint16) * 16).save(path / f"scans/{number}.png")
    rows = (f'{number}.png,"{label}"' for number, label in enumerate(labels))
    (path / "scans/labels.csv").write_text("\n".join(["file,target", *rows]))
    return shop


def read(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def predicted_again(shop, rows, column):
    files = [f"scans/{row['path']}" for row in rows]
    return [
        row[column]
        for row in csv.DictReader(shop.run("out", *files, command="predict").splitlines())
    ]


def assert_predict_agrees(shop, rows):
    """Nearly always, since the test split may have been scored in bf16."""
    labels = [row["predicted"] for row in rows]
    assert np.mean(np.array(predicted_again(shop, rows, "label")) == labels) > 0.9


def assert_evaluate_agrees(shop):
    """On the search's own table, what it has not learned from is its test split."""
    [model], summary = evaluate(shop.out, shop.path / "scans").models, shop.summary
    assert model.standing.images == summary["data"]["test"]
    assert model.standing.score == pytest.approx(summary["standing"]["score"], rel=0.03)
    assert {each.path for each in model.mistakes} <= {
        row["path"] for row in read(shop.out / "predictions.csv")
    }


def sections(shop):
    with chromium() as page:
        return show(page, shop.out / "report.html")


def test_the_default_finds_a_rare_class_and_the_wrong_labels(tmp_path, tiny_backbone, digits):
    labels = np.where(digits.labels[:900] == 0, "defect", "ok")
    wrong = np.flatnonzero(labels == "defect")[:8]
    labels[wrong] = "ok"
    shop = workshop(tmp_path, tiny_backbone, digits.images[:900], labels)
    flags = ["--data", "scans", *FROM_A_BACKBONE]
    assert "validation" in shop.run(*flags, "--dry-run").partition("\nok ")[0].rpartition("\n")[2]
    output, standing = shop.run(*flags), shop.summary["standing"]
    assert "The objective is balanced" in output

    rows, images = read(shop.out / "predictions.csv"), read(shop.out / "images.csv")
    true, predicted = ([row[name] for row in rows] for name in ("label", "predicted"))
    assert {row["path"] for row in rows} == {e["path"] for e in images if e["split"] == "test"}
    assert [each["label"] for each in images] == labels.tolist()
    assert standing["score"] == pytest.approx(metrics.balanced_accuracy_score(true, predicted))
    assert standing["baseline"] == 0.5 < standing["low"] < standing["score"] <= standing["high"]
    defects = shop.summary["classes"][0]
    assert defects["recall"] == metrics.recall_score(true, predicted, pos_label="defect") > 0.8
    assert defects["precision"] == metrics.precision_score(true, predicted, pos_label="defect")
    assert output.index(standing["sentences"][0]) < output.index("Best: trial")
    assert_predict_agrees(shop, rows)
    assert_evaluate_agrees(shop)

    trained = {f"{number}.png" for number in wrong if images[number]["split"] == "train"}
    doubted = [row["path"] for row in read(shop.out / "doubts.csv")]
    assert len(trained & set(doubted[:12])) >= len(trained) - 1 > 1
    assert {"classes", "doubts"} <= set(sections(shop))


def test_numbers_are_regressed_in_their_own_units(tmp_path, tiny_backbone, digits):
    images = digits.images[:600]
    shop = workshop(tmp_path, tiny_backbone, images, 1e5 + 1e3 * images[:, :4].mean((1, 2, 3)))
    shop.run("--data", "scans", *FROM_A_BACKBONE)
    summary, rows = shop.summary, read(shop.out / "predictions.csv")
    true, predicted = ([float(row[name]) for row in rows] for name in ("label", "predicted"))
    expected = {
        "test_mae": metrics.mean_absolute_error(true, predicted),
        "test_rmse": metrics.root_mean_squared_error(true, predicted),
        "test_r2": metrics.r2_score(true, predicted),
    }
    assert summary["best"]["test"] == pytest.approx(expected, rel=1e-3)
    assert summary["standing"]["beats_baseline"] and summary["best"]["model_uri"]
    assert [*map(float, predicted_again(shop, rows, "predicted"))] == pytest.approx(
        predicted, rel=1e-4
    )
    assert "mistakes" in sections(shop)
    record = open_record(shop.out)
    record.plan = record.plan.replace(source=record.plan.source.replace(label_column="target"))
    record.write_plan()
    (shop.path / "scans/later.csv").write_text("file,label\n0.png,3\n1.png,4")
    with pytest.raises(InputError, match="'target' is not there"):
        evaluate(shop.out, shop.path / "scans/later.csv")
    assert_evaluate_agrees(shop)


def test_tags_are_given_at_thresholds_from_validation(tmp_path, tiny_backbone, digits):
    labels = [[tag for tag, fits in TAGS.items() if fits(n)] for n in digits.labels[:600]]
    shop = workshop(tmp_path, tiny_backbone, digits.images[:600], labels)
    shop.run("--data", "scans", *FROM_SCRATCH)
    summary, rows = shop.summary, read(shop.out / "predictions.csv")
    assert not any(row["label"].startswith("=") for row in rows)
    true, given = (
        [[tag in row[name] for tag in TAGS] for row in rows] for name in ("label", "predicted")
    )
    for average in ("macro", "micro"):
        expected = metrics.f1_score(true, given, average=average)
        assert summary["best"]["test"][f"test_{average}_f1"] == pytest.approx(expected)
    assert summary["standing"]["score"] == pytest.approx(summary["best"]["test"]["test_map"])
    assert summary["standing"]["beats_baseline"] and summary["best"]["model_uri"]
    assert "test mAP" in summary["verdict"]["sentence"]
    assert len(ModelConfig.read(shop.out / "best/model.safetensors").calibration.thresholds) == 3
    assert_predict_agrees(shop, rows)
    assert_evaluate_agrees(shop)


def test_a_model_that_has_learned_nothing_says_so_first(tmp_path, digits):
    shop, labels = Workshop(tmp_path, SPACE), np.random.default_rng(0).random(600) < 0.08
    train, test = slice(450), slice(400, 600)  # which share 50 images
    np.savez(
        tmp_path / "set.npz", x_train=digits.images[train], y_train=labels[train],
        x_test=digits.images[test], y_test=labels[test],
    )  # fmt: skip
    flags = ["--data", "set.npz", "--objective", "clean", "--group", "none", *FROM_SCRATCH]
    output = shop.run(*flags, "--epochs", 1, "--final-epochs", 1)
    assert output.index("does not clearly beat") < output.index("Test accuracy: ")
    assert "Never predicted for a test image: True" in output and " tie at " in output
    assert "There is no verdict" in output and shop.summary["verdict"] is None
    assert shop.summary["standing"]["unrelated"]["images"] == 150

    (shop.out / "predictions.csv").write_text("my own")
    assert "predictions.csv is not ours" in shop.run(*flags, "--epochs", 1, "--final-epochs", 1)
    assert (shop.out / "predictions.csv").read_text() == "my own"
