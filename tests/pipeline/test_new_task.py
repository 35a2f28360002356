"""A new task is one folder: here, in a copy of the source that is otherwise unchanged."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pipeline.version import PACKAGES, ROOT
from tests.pipeline.harness import TINY, Workshop

SPACE = TINY + "depth: 1\nlr: [1e-5, 2e-2]\ndrop_type: [none, remove]\n"


def test_a_third_task_goes_through_search_report_and_predict(tmp_path, digits):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / "source" / package)
    shutil.copytree(Path(__file__).with_name("toy_task"), tmp_path / "source/vit/tasks/toy")
    shop = Workshop(tmp_path / "work", SPACE, {"PYTHONPATH": str(tmp_path / "source")})

    task = ["--task", "toy", "--objective", "own"]
    output = shop.run(*task, "--epochs", 9, "--confirm", 2, "--final-epochs", 20)
    best, baseline = shop.summary["best"], shop.summary["data"]["baseline"]
    assert (best["objective"], best["params"]["lr"]) == ("val_mae", 2e-2)  # lower is better
    assert best["test"]["test_mae"] < baseline / 2
    assert f"where the median scores {baseline:.5f}" in output
    assert "test distance" in shop.summary["verdict"]["sentence"]
    assert best["model_uri"]

    (shop.out / "report.html").unlink()
    shop.run("out", command="report")
    page = (shop.out / "report.html").read_text()
    assert '<section id="furthest"><img src="data:image/png' in page
    assert "ranked by validation distance; lower is better" in page

    (shop.path / "new").mkdir()
    for number, image in enumerate(digits.images[digits.test]):
        Image.fromarray(image[..., 0]).save(shop.path / f"new/{number:03}.png")
    rows = csv.DictReader(shop.run("out", "new", command="predict").splitlines())
    errors = [float(row["number"]) for row in rows] - digits.labels[digits.test]
    assert np.abs(errors).mean() == pytest.approx(best["test"]["test_mae"], abs=1e-3)
