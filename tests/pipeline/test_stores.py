"""MLflow's store: moved, shared, read-only, and with nowhere to put its artifacts."""

import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from functools import partial

import mlflow
import pytest
from mlflow import MlflowClient

from pipeline.record.journal import open_journal
from pipeline.record.opening import open_record
from pipeline.tracking import artifacts
from pipeline.tracking.finding import store_of
from pipeline.tracking.tracker import Tracker
from pipeline.uris import sqlite_uri
from tests.pipeline.harness import (
    STORED,
    UNPRIVILEGED,
    Workshop,
    output_of,
    stored_project,
    wait_for,
)
from vit.data import load
from vit.errors import InputError

FLAGS = ["--data", "photos", "--trials", 1, "--epochs", 1, "--final-epochs", 0]


@contextmanager
def ui_link(where, *flags):
    process = Workshop(where).start(*flags, command="ui")
    try:
        yield process.stdout.readline()
    finally:
        process.send_signal(signal.SIGTERM)
        output_of(process, 143)


def predicts(shop):
    """As the walk-through does it."""
    mlflow.set_tracking_uri(shop.summary["tracking"]["uri"])
    try:
        model = mlflow.pyfunc.load_model(shop.summary["best"]["model_uri"])
    finally:
        mlflow.set_tracking_uri(None)
    return model.predict(load(str(shop.path / "photos")).images).shape == (36, 3)


def renamed(shop, name):
    return Workshop(shop.path.rename(shop.path.with_name(name)))


@pytest.mark.slow
def test_a_renamed_project_is_mended_and_a_deleted_model_is_logged_again(tmp_path):
    shop = Workshop(tmp_path / "först 100%")
    shutil.copytree(STORED / "format_1_interrupted/photos", shop.path / "photos")
    shop.run(*FLAGS)
    model_uri = shop.summary["best"]["model_uri"]

    shop = renamed(shop, "second name")
    assert "photos: 3 classes" in shop.run("out", "--dry-run", command="train")
    with ui_link(tmp_path / "elsewhere", shop.out) as link:
        assert "http://127.0.0.1:" in link
    assert predicts(shop)

    shop = renamed(shop, "third")
    shop.run(*FLAGS)
    assert shop.summary["best"]["model_uri"] == model_uri
    shop.runs()[0].delete_logged_model(model_uri.removeprefix("models:/"))
    shop.run(*FLAGS)
    assert shop.summary["best"]["model_uri"] != model_uri
    assert predicts(shop)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["elsewhere", "third"]


def test_train_finds_the_data_of_a_moved_project_of_format_1(tmp_path):
    shop = stored_project("format_1_init", tmp_path / "project")
    shutil.copytree(STORED / "format_1_interrupted/photos", shop.path / "photos")
    (shop.path / "mlflow.db").touch()
    assert "photos: 3 classes" in shop.run("out", "--dry-run", command="train")


def test_a_searchs_store_is_found_from_anywhere(tmp_path, monkeypatch):
    shop = stored_project("format_1_interrupted", tmp_path / "project")
    record = open_record(shop.out)
    monkeypatch.chdir(tmp_path)
    assert store_of(record) == shop.store
    record.write_locations(record.locations().replace(store="postgresql://***@localhost/db"))
    with pytest.raises(InputError, match="needs credentials"):
        store_of(record)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", full := "postgresql://me:secret@localhost/db")
    assert store_of(record) == full


@pytest.mark.parametrize("what", ["mlflow.db", "."])
def test_a_store_that_cannot_be_written_is_refused_at_the_start(tmp_path, what):
    shop = stored_project("format_1_interrupted", tmp_path / "project")
    (shop.path / what).chmod(0o555)
    output = shop.run("--out", tmp_path / "out", before=UNPRIVILEGED, status=2)
    assert output.count("\n") == 1 and "cannot be written: Permission denied" in output


def follow(out, uri, experiment=None):
    """A tracker of a stored search, and the list of what it says."""
    record, said = open_record(out).upgraded(), []
    journal = open_journal(record.folder.journal)
    return Tracker(uri, experiment, record.folder, record.plan, journal, said.append), said


@pytest.fixture
def track(tmp_path):
    shop = stored_project("format_1_interrupted", tmp_path / "project")
    tracker = partial(follow, shop.out, shop.store)
    tracker.client = MlflowClient(shop.store)
    return tracker


def test_a_store_that_can_be_read_but_rejects_writes_is_refused(track, tmp_path):
    with closing(sqlite3.connect(tmp_path / "project/mlflow.db")) as database:
        refuse = "BEGIN SELECT RAISE(ABORT, 'permission denied'); END"
        database.execute(f"CREATE TRIGGER locked BEFORE INSERT ON experiment_tags {refuse}")
    with pytest.raises(InputError, match="permission denied"):
        track()


def test_runs_are_whole_though_no_artifact_can_be_stored(track):
    experiment = track.client.create_experiment("team", "s3://bucket/root")
    tracker, said = track("team")
    tracker.close(None)
    runs = track.client.search_runs([experiment])
    assert sorted(run.info.status for run in runs) == ["FINISHED", "FINISHED", "KILLED"]
    assert all("val_acc" in run.data.metrics for run in runs)
    assert "boto3" in said[-1]


def test_runs_do_not_wait_for_a_slow_upload(track, monkeypatch):
    monkeypatch.setattr(artifacts, "upload_trial", lambda *_: time.sleep(60))
    tracker, _ = track("team")
    wait_for(lambda: len(tracker.run_ids) == 3, 30)
    tracker.close(2)
    runs = track.client.search_runs([tracker.experiment_id])
    assert "KILLED" in {run.info.status for run in runs}


def test_a_shared_experiment_keeps_its_description_and_is_found_again(track):
    experiment = track.client.create_experiment("team", tags={"mlflow.note.content": "Ours"})
    track.client.create_run(experiment)
    for name in ("team", None):
        tracker, said = track(name)
        tracker.close(None)
        assert (tracker.experiment_id, said) == (experiment, [])
    assert len(track.client.search_runs([experiment])) == 4
    assert track.client.get_experiment(experiment).tags["mlflow.note.content"] == "Ours"
    track.client.delete_experiment(experiment)
    with pytest.raises(InputError, match="is deleted"):
        track("team")


@pytest.mark.parametrize(("experiment", "home"), [(None, "out"), ("team", ".")])
def test_under_a_database_uri_artifacts_lie_and_move_with_the_search(tmp_path, experiment, home):
    shop = stored_project("format_1_interrupted", tmp_path / "project")
    shutil.rmtree(shop.path / "mlruns")
    (shop.path / "mlflow.db").rename(tmp_path / "server.db")
    uri = f"sqlite+pysqlite:///{tmp_path}/server.db"  # to us, a database like any other
    MlflowClient(uri).delete_experiment("1")
    follow(shop.out, uri, experiment)[0].close(None)
    assert len(list((shop.path / home).glob("mlruns/*/*/artifacts/params.yaml"))) == 3

    shop = renamed(shop, "renamed")
    follow(shop.out, uri, experiment)[0].close(None)
    assert not (tmp_path / "project").exists()
    assert all(run.info.artifact_uri.startswith(shop.path.as_uri()) for run in shop.runs(uri)[1])


@pytest.mark.slow
def test_a_new_store_appears_whole_though_two_make_it_at_once(tmp_path):
    file = tmp_path / "new.db"
    script = f"from pipeline.tracking.experiment import connect; connect('{sqlite_uri(file)}')"
    makers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    wait_for(file.exists)
    first_seen = file.read_bytes()
    assert [maker.wait() for maker in makers] == [0, 0]
    assert len(first_seen) == file.stat().st_size


def test_the_time_limit_is_for_the_store_alone(tmp_path):
    """It is shorter here than importing MLflow, and than making its tables."""
    script = "from pipeline.tracking import checks; checks.CONNECT_SECONDS = 0.5; "
    script += f"checks.check_store('sqlite+pysqlite:///{tmp_path}/new.db')"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (tmp_path / "new.db").exists()
