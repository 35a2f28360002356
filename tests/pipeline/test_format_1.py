"""A folder that release 0.1 wrote. It must open in every later one: never write it again."""

import shutil
from pathlib import Path

import numpy as np

from tests.pipeline.harness import Workshop
from vit.predictor import Predictor

STORED = Path(__file__).with_name("format_1")


def test_it_opens_whole_and_goes_on(tmp_path, digits):
    shop = Workshop(tmp_path, (STORED / "space.yaml").read_text())
    shutil.copytree(STORED / "out", shop.out)
    stored, trials = shop.summary, shop.trials()
    assert [trial.stage for trial in trials] == ["search"] * 3 + ["confirm"] * 4 + ["final"]

    guesses = Predictor.load(shop.out / "best/model.safetensors").predict(
        digits.images[digits.test]
    )
    assert np.mean(guesses.argmax(1) == digits.labels[digits.test]) == stored["best"]["test_acc"]
    shop.run(shop.out, command="report")
    assert "Training on" not in shop.run("--trials", 3, "--confirm", 2)
    assert shop.summary["verdict"]["sentence"] == stored["verdict"]["sentence"]
    assert shop.summary["best"]["params"] == stored["best"]["params"]

    shop.run("--trials", 4, "--final-epochs", 0)
    assert [t.history for t in shop.trials()[:8]] == [t.history for t in trials]
    assert len(shop.audit()) == 9
