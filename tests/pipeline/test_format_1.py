"""Folders that releases 0.1 and 0.2 wrote. Every later one must open them: never rewrite them."""

import shutil
from pathlib import Path

import numpy as np

from tests.pipeline.harness import STORED, stored_project
from vit.data import load
from vit.predictor import Predictor

PHOTOS = STORED / "format_1_interrupted/photos"


def accuracy(shop, data):
    predictor = Predictor.load(shop.out / "best/model.safetensors")
    return np.mean(predictor.predict(data.images[data.test]).argmax(1) == data.labels[data.test])


def test_a_finished_search_opens_whole_and_goes_on(tmp_path, digits):
    shop = stored_project("format_1", tmp_path / "project")
    stored, trials = shop.summary, shop.trials()
    assert [trial.stage for trial in trials] == ["search"] * 3 + ["confirm"] * 4 + ["final"]
    assert accuracy(shop, digits) == stored["best"]["test_acc"]
    shop.run(shop.out, command="report")
    assert "Training on" not in shop.run("--trials", 3, "--confirm", 2)
    assert shop.summary["verdict"]["sentence"] == stored["verdict"]["sentence"]
    assert shop.summary["best"]["params"] == stored["best"]["params"]

    shop.run("--trials", 4, "--final-epochs", 0)
    assert [t.history for t in shop.trials()[:8]] == [t.history for t in trials]
    assert len(shop.audit()) == 9


def test_an_interrupted_search_resumes_in_its_own_runs(tmp_path):
    shop = stored_project("format_1_interrupted", tmp_path / "project")
    trials, (_, runs) = shop.trials(), shop.runs()
    assert [trial.outcome for trial in trials] == ["completed", "completed", "running"]
    shop.run("--data", "photos", "--trials", 4, "--final-epochs", 0)
    rows = shop.audit()
    assert len(rows) == 4
    assert {run.info.run_id for run in runs} == {row["run_id"] for row in rows[:3]}
    for old, new in zip(trials, shop.trials(), strict=False):
        assert new.history[: len(old.history)] == old.history

    client, runs = shop.runs()
    for run in runs:
        assert run.info.artifact_uri.startswith(shop.path.as_uri())
        assert run.data.tags["folder"] == str(shop.out)
        assert "params.yaml" in {each.path for each in client.list_artifacts(run.info.run_id)}
    assert not Path("/srv/project").exists()  # where it was written
    resumed = client.get_run(rows[2]["run_id"]).info  # its pause is not in its duration
    assert abs(resumed.end_time - resumed.start_time - 1000 * rows[2]["seconds"]) <= 1


def test_a_model_that_started_from_another_opens_and_trains_nothing(tmp_path):
    shop = stored_project("format_1_init", tmp_path / "project")
    stored = shop.summary
    assert accuracy(shop, load(str(PHOTOS), image_size=12)) == stored["best"]["test_acc"]
    shop.run(shop.out, command="report")
    shutil.copy(shop.out / "init.safetensors", shop.path)
    shutil.copy(shop.out / "best/params.yaml", shop.path)
    flags = ["--data", PHOTOS, "--image-size", 12, "--init", "init.safetensors", "--out", "out"]
    assert "Training on" not in shop.run("params.yaml", *flags, command="train")
    assert shop.summary["best"] | {"model_uri": None} == stored["best"] | {"model_uri": None}
    shop.audit()
