"""Runs the real commands in a scratch folder, and checks a search's records against each other."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import optuna
import psutil
import pyarrow.parquet as pq
from optuna.storages.journal import JournalFileBackend
from PIL import Image

from pipeline.record.opening import open_record
from pipeline.tracking import MLFLOW_ENVIRONMENT

FINISHED_FLAGS = ["--trials", 10, "--epochs", 9, "--confirm", 2, "--final-epochs", 12]
TINY = "dim: 16\npatch_size: 4\naugment: none\n"
SPACE = TINY + "depth: [1, 2]\ndrop_type: [none, mask, remove]\ndrop_prob: {low: 0.1, high: 0.6}\n"


STORED = Path(__file__).parent
UNPRIVILEGED = ["unshare", "--user"]  # so that root heeds a file's mode too


class Workshop:
    """A working directory with a space file. Its search goes to `out/`."""

    def __init__(self, path, space=SPACE, environment=None):
        self.path, self.out = Path(path), Path(path, "out")
        self.path.mkdir(exist_ok=True)
        (self.path / "space.yaml").write_text(space)
        self.environment = {"CUDA_VISIBLE_DEVICES": "", "MLFLOW_TRACKING_URI": None} | (
            environment or {}
        )

    def start(self, *flags, command="search", before=()):
        usual = ["--space", "space.yaml", "--out", str(self.out), "--confirm", "0"]
        usual = usual if command == "search" else []
        environment = {
            name: value
            for name, value in (os.environ | self.environment).items()
            if value is not None
        }
        return subprocess.Popen(
            [*before, sys.executable, "-m", f"pipeline.{command}", *usual, *map(str, flags)],
            cwd=self.path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *flags, status=0, **how):
        return output_of(self.start(*flags, **how), status)

    def trials(self, stage=None):
        trials = open_record(self.out).trials() if (self.out / "settings.yaml").exists() else []
        return [trial for trial in trials if stage in (None, trial.stage)]

    @property
    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    @property
    def store(self):
        from urllib.parse import quote

        return f"sqlite:///{quote(str(self.path / 'mlflow.db'))}"

    def runs(self, uri=None):
        from mlflow import MlflowClient

        client = MlflowClient(uri or self.store)
        experiments = [each.experiment_id for each in client.search_experiments()]
        return client, client.search_runs(experiments)

    def audit(self, uri=None):
        """The study, MLflow and trials.parquet tell one story."""
        client, runs = self.runs(uri)
        rows = pq.read_table(self.out / "trials.parquet").to_pylist()
        storage = optuna.storages.JournalStorage(JournalFileBackend(str(self.out / "study.log")))
        trials = self.trials()
        assert sorted(run.info.run_id for run in runs) == sorted(row["run_id"] for row in rows)
        assert len(rows) == len(trials)
        for trial in trials:
            [row] = [row for row in rows if row["trial"] == trial.number]
            study = optuna.load_study(study_name=trial.stage, storage=storage)
            [frozen] = [each for each in study.trials if each.user_attrs["uid"] == trial.uid]
            run = client.get_run(row["run_id"])
            assert (run.data.tags["stage"], run.data.tags["trial"]) == (
                trial.stage,
                str(trial.number),
            )
            assert run.data.tags["outcome"] == row["outcome"]
            assert run.info.status != "RUNNING"
            states = {"completed": "COMPLETE", "running": "RUNNING"}
            assert frozen.state.name == states.get(trial.outcome, "PRUNED")
            assert row["epochs"] == len(trial.history)
            loss = "val_loss" if trial.stage == "probe" else "train_loss"
            logged = client.get_metric_history(run.info.run_id, loss)
            losses = [each.scores[loss] for each in trial.history]
            if len(trial.job.probe_depths) > 1 and trial.ended:  # its best depth comes last again
                losses.append(trial.scores[loss])
            assert sorted((each.step, each.value) for each in logged) == [*enumerate(losses, 1)]
            kept = {
                path.name for path in self.out.glob(f"trials/{trial.stage}-{trial.number:04}*/*")
            }
            if trial.outcome != "running":
                assert "checkpoint.safetensors" not in kept
                assert ("model.safetensors" in kept) == (trial.outcome == "completed")
        settings = [trial.params for trial in trials if trial.stage == "search"]
        assert len(set(settings)) == len(settings)
        return rows


def stored_project(name, path):
    """A copy of what a release wrote, which is thereby also a project that has moved."""
    shutil.copytree(STORED / name, path)
    space = path / "space.yaml"
    return Workshop(path, space.read_text() if space.exists() else SPACE)


def arrows(folder, count=120, size=(64, 32)):
    """Tall grey photos of a bar on the left or on the right, which a flip would turn round."""
    rng = np.random.default_rng(0)
    for number in range(count):
        side = ("left", "right")[number % 2]
        pixels = rng.integers(100, size=size, dtype=np.uint8)
        pixels[: size[0] // 4, : size[1] // 2] += 150
        (folder / side).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(pixels if side == "left" else pixels[:, ::-1])
        image.save(folder / side / f"{number}.png")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def logical_gpus(path, count, **more):
    return {
        "PYTHONPATH": os.pathsep.join(
            [str(Path(__file__).with_name("stand_in")), os.environ.get("PYTHONPATH", "")]
        ),
        "RAY_OVERRIDE_RESOURCES": json.dumps({"GPU": count}),
        "CUDA_VISIBLE_DEVICES": None,
        "CALLS": str(path / "calls.txt"),
    } | more


def output_of(process, status=0, timeout=400):
    try:
        output, _ = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def wait_for(condition, seconds=90):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.05)
    return result


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(url):
    with suppress(OSError), urlopen(url, timeout=2):
        return True
    return False


@contextmanager
def serving(command, url, **popen):
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **popen
    )
    try:
        wait_for(lambda: answers(url))
        yield process
    finally:
        for each in [*descendants(process), process]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


def mlflow_server(path, port, store=None):
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", store or f"sqlite:///{path}/server.db"]
    environment = os.environ | MLFLOW_ENVIRONMENT | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return serving(command, f"http://127.0.0.1:{port}/health", cwd=path, env=environment)
