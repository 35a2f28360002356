"""Folders that releases 0.1 and 0.2 wrote. Every later one must open them: never rewrite them."""

import asyncio
import json
import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from pipeline.record.journal import open_journal
from pipeline.record.ledger import Ledger
from pipeline.record.opening import open_record
from pipeline.search import Options, search
from tests.pipeline.harness import STORED, UNPRIVILEGED, contents, stored_project
from vit.data import load
from vit.engine.engine import Engine
from vit.engine.protocol import Assignment
from vit.errors import InputError
from vit.predictor import Predictor
from vit.tensor_files import read_arrays
from vit.training.backend import Backend

PHOTOS = STORED / "format_1_interrupted/photos"
NAMES = ["format_1", "format_1_interrupted", "format_1_init"]


def accuracy(shop, data):
    predictor = Predictor.load(shop.out / "best/model.safetensors")
    return np.mean(predictor.predict(data.images[data.test]).argmax(1) == data.labels[data.test])


def test_a_finished_search_opens_whole_and_goes_on(tmp_path, digits):
    shop = stored_project("format_1", tmp_path / "project")
    stored, trials = shop.summary, shop.trials()
    assert [trial.stage for trial in trials] == ["search"] * 3 + ["confirm"] * 4 + ["final"]
    assert accuracy(shop, digits) == stored["best"]["test_acc"]
    assert "Training on" not in shop.run("--trials", 3, "--confirm", 2)
    effect, old = (each["verdict"]["effects"]["clean"] for each in (shop.summary, stored))
    assert {name: effect[name] for name in old} == pytest.approx(old)
    assert shop.summary["best"]["params"].items() >= stored["best"]["params"].items()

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
    shutil.copy(shop.out / "init.safetensors", shop.path)
    shutil.copy(shop.out / "best/params.yaml", shop.path)
    flags = ["--data", PHOTOS, "--image-size", 12, "--init", "init.safetensors", "--out", "out"]
    assert "Training on" not in shop.run("params.yaml", *flags, command="train")
    best, old = shop.summary["best"], stored["best"]
    assert best["params"].items() >= old["params"].items()
    assert all(best[name] == old[name] for name in old.keys() - {"params", "model_uri"})
    shop.audit()


@pytest.mark.parametrize("name", ["format_1", "format_1_init"])
def test_report_and_predict_work_on_a_folder_that_cannot_be_written(tmp_path, name):
    shop = stored_project(name, tmp_path / "project")
    shop.environment["TMPDIR"] = str(tmp_path)
    for path in (shop.out, *shop.out.rglob("*")):
        path.chmod(0o555)
    page = Path(shop.run("out", command="report", before=UNPRIVILEGED).strip()).read_text()
    assert "Where the final model goes wrong" in page
    assert f"{shop.summary['best']['test_acc']:.2%}" in page
    rows = shop.run("out", PHOTOS / "red", command="predict", before=UNPRIVILEGED).splitlines()
    assert len(rows) == 13


def test_reading_changes_nothing(tmp_path):
    shop = stored_project("format_1", tmp_path / "project")
    before, space = contents(shop.path), str(shop.path / "space.yaml")
    search(Options(space=space, out=shop.out, dry_run=True))
    search(Options(space=space, out=tmp_path / "new", warm_start=shop.out, dry_run=True))
    assert contents(shop.path) == before


def state_of(out):
    record = open_record(out)
    trials = record.trials()
    exhibits = [{name: a.tobytes() for name, a in record.evaluation(t).items()} for t in trials]
    return record.plan, trials, record.summary(), exhibits


@pytest.mark.parametrize("name", NAMES)
def test_an_upgrade_may_be_killed_before_any_of_its_changes(tmp_path, name):
    """Each change is one rename or one removal, so those are all the states that a kill leaves."""
    out = tmp_path / "out"

    def is_killed_at(change):
        if child := os.fork():
            return os.waitpid(child, 0)[1] != 0
        changes = count()

        def mortal(function):
            return lambda *a, **k: os._exit(9) if next(changes) == change else function(*a, **k)

        try:
            os.replace, os.unlink = mortal(os.replace), mortal(os.unlink)
            open_record(out).upgraded()
        finally:
            os._exit(0)

    expected = state_of(shutil.copytree(STORED / name / "out", out))
    open_record(out).upgraded()
    files, ledger = contents(out).keys(), open_journal(out / "study.log").ledger
    for change in count():
        shutil.rmtree(out)
        shutil.copytree(STORED / name / "out", out)
        if not is_killed_at(change):
            break
        assert state_of(out) == expected
        open_record(out).upgraded()
        assert state_of(out) == expected
        assert (contents(out).keys(), open_journal(out / "study.log").ledger) == (files, ledger)
    assert change >= 8
    assert "format: 2" in (out / "settings.yaml").read_text()


def test_the_notes_of_a_timed_search_become_its_ledger(tmp_path):
    out = shutil.copytree(STORED / "format_1/out", tmp_path / "out")
    notes = {"no_time_to_confirm": [0, 3, 30.0], "seeds/1/3/60.0": 2, "outlasted/7": 90.0}
    with (out / "study.log").open("a") as journal:
        for name, value in notes.items():
            log = {"op_code": 2, "worker_id": "", "study_id": 0, "user_attr": {name: value}}
            print(json.dumps(log), file=journal)
    open_record(out).upgraded()
    assert open_journal(out / "study.log").ledger == Ledger(
        seconds=18.4,
        searched=[{"trials": 3, "seconds": None}],
        seeds=[
            {"best_trial": 0, "asked": 3, "seconds": 30, "granted": 0},
            {"best_trial": 1, "asked": 3, "seconds": 60, "granted": 2},
        ],
        final_kept={7: 90},
    )


def test_an_upgrade_overwrites_no_file_of_the_users(tmp_path):
    out = shutil.copytree(STORED / "format_1/out", tmp_path / "out")
    (out / "locations.json").write_text('{"mine": true}')
    before = contents(out)
    with pytest.raises(InputError, match=r"locations\.json is not ours"):
        open_record(out).upgraded()
    assert contents(out) == before
    (out / "locations.json").rename(mine := out / ".thesis.draft")
    open_record(out).upgraded()
    assert mine.read_text() == '{"mine": true}'


def test_stored_jobs_train_to_the_weights_that_they_had(tmp_path, digits):
    """Bit for bit on the machine that wrote them. Others round differently."""
    record, engine = open_record(STORED / "format_1/out"), Engine(digits, Backend.best(False))
    for trial in record.trials()[:2]:
        asyncio.run(engine.advance(Assignment(trial.job, tmp_path / trial.uid), 0, 3, seconds=60))
        weights = read_arrays(tmp_path / trial.uid / "model.safetensors")
        for name, stored in read_arrays(record.folder.model_of(trial)).items():
            if not name.endswith("qkv.bias"):  # a key's bias has no effect, so rounding steers it
                np.testing.assert_allclose(weights[name], stored, atol=5e-3)
