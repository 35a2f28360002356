"""A search's MLflow experiment. Writing a trial is idempotent: it adds what its run lacks."""

import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

from mlflow import MlflowClient
from mlflow.entities import Experiment as Stored
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from pipeline.record.folder import Folder, to_yaml
from pipeline.record.plan import Plan
from pipeline.record.results import costs
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial
from pipeline.tracking.layout import experiment_tags
from pipeline.tracking.model import log_model
from vit.training.job import Metrics

# KILLED shows a red cross, which a pruned trial has not earned.
STATUS = {"running": "RUNNING", "failed": "FAILED", "diverged": "FAILED", "interrupted": "KILLED"}
EPOCHS_A_BATCH = 40  # MLflow stores a batch whole or not at all, up to 1,000 metrics


@dataclass
class _Logged:
    run_id: str
    epochs: int = 0
    state: str = ""  # the last thing written, so it vouches for the rest


def connect(uri: str) -> MlflowClient:
    client = MlflowClient(uri)
    client.search_experiments(max_results=1)
    return client


def find_searches(client: MlflowClient, search_id: str | None = None) -> list[Stored]:
    """The experiment of one search, or those of all, newest first."""
    wanted = f"tags.search_id LIKE '{search_id or '%'}'"
    return client.search_experiments(filter_string=wanted, order_by=["creation_time DESC"])


class Experiment:
    def __init__(self, uri: str, folder: Folder, plan: Plan) -> None:
        self.client, self.folder, self.plan = connect(uri), folder, plan
        self.id = self._find() or self._create(uri)
        self.logged = {
            run.data.tags.get("uid", ""): _Logged(
                run.info.run_id,
                int(run.data.metrics.get("epoch", 0)),
                run.data.tags.get("state", ""),
            )
            for run in self._runs()
        }

    def write(self, trial: Trial) -> None:
        logged = self.logged.get(trial.uid) or self._begin(trial)
        for first in range(logged.epochs, len(trial.history), EPOCHS_A_BATCH):
            epochs = trial.history[first : first + EPOCHS_A_BATCH]
            metrics = [
                Metric(name, value, _milliseconds(trial.started, each["seconds"]), epoch)
                for epoch, each in enumerate(epochs, first + 1)
                for name, value in self._objective_first(each | {"epoch": epoch})
            ]
            self.client.log_batch(logged.run_id, metrics)
            logged.epochs = first + len(epochs)
        state = f"{trial.outcome}, tested" if trial.test else trial.outcome
        if state != logged.state:
            self._describe(logged.run_id, trial)
            self.client.set_tag(logged.run_id, "state", state)
            logged.state = state

    def publish(self, summary: Summary, model: Trial) -> str:
        """Add the verdict, the report and the model. Returns the model's URI."""
        run_id = self.logged[model.uid].run_id
        run_page = f"#/experiments/{self.id}/runs/{run_id}"
        for name, value in experiment_tags(self.plan, summary, run_page).items():
            self.client.set_experiment_tag(self.id, name, value)
        self.client.log_artifact(run_id, str(self.folder.report))
        return log_model(self.client, run_id, self.folder.model_of(model), self.plan.data)

    def _objective_first(self, metrics: Metrics) -> list[tuple[str, float]]:
        """Compare opens on the metric that was logged first."""
        return sorted(metrics.items(), key=lambda item: item[0] != self.plan.metric)

    def _begin(self, trial: Trial) -> _Logged:
        tags = {
            "uid": trial.uid,
            "trial": str(trial.number),
            "stage": trial.stage,
            "code_version": trial.origin["code"],
            "data": self.plan.data.name,
            "data_version": self.plan.data.fingerprint,
        }
        run = self.client.create_run(self.id, _milliseconds(trial.started), tags, trial.name)
        return self.logged.setdefault(trial.uid, _Logged(run.info.run_id))

    def _describe(self, run_id: str, trial: Trial) -> None:
        """Parameters, outcome, cost, artifacts and status."""
        job, ended = trial.job, trial.ended or datetime.now()
        params = trial.params.model_dump() | {"epochs": job.epochs, "seed": job.seed}
        totals = costs(self.plan, trial) | (trial.test or {}) if trial.ended else {}
        self.client.log_batch(
            run_id,
            # A row that is logged again with the same time and step is stored once.
            [
                Metric(name, round(value, 5), _milliseconds(ended), len(trial.history))
                for name, value in totals.items()
            ],
            [Param(name, str(value)) for name, value in params.items()],
            [RunTag("outcome", trial.outcome), RunTag("reason", trial.reason)],
        )
        if trial.outcome == "running":
            self.client.update_run(run_id, "RUNNING")
            return
        with tempfile.TemporaryDirectory() as scratch:
            settings = Path(scratch, "params.yaml")
            settings.write_bytes(to_yaml(trial.params.model_dump()))
            self.client.log_artifact(run_id, str(settings))
        if trial.outcome == "completed" and self.folder.model_of(trial).exists():
            self.client.log_artifact(run_id, str(self.folder.model_of(trial)))
        self.client.set_terminated(
            run_id, STATUS.get(trial.outcome, "FINISHED"), _milliseconds(ended)
        )

    def _find(self) -> str | None:
        found = find_searches(self.client, self.plan.id)
        return found[0].experiment_id if found else None

    def _create(self, uri: str) -> str:
        """A deleted experiment still holds its name, so its successor gets a number."""
        earlier = self.client.search_experiments(
            ViewType.ALL, filter_string=f"tags.search_id = '{self.plan.id}'"
        )
        name = f"{self.folder.path.name[:100]} {self.plan.id[:4]}"
        name += f" ({len(earlier) + 1})" if earlier else ""
        artifacts = None  # a server decides for itself
        if uri.startswith("sqlite:///"):
            beside = Path(unquote(uri.removeprefix("sqlite:///"))).absolute().parent
            artifacts = (beside / "mlruns" / self.plan.id).as_uri()
        tags = {"search_id": self.plan.id} | experiment_tags(self.plan, None)
        return self.client.create_experiment(name, artifacts, tags)

    def _runs(self) -> list[Run]:
        runs = page = self.client.search_runs([self.id])
        while page.token:
            page = self.client.search_runs([self.id], page_token=page.token)
            runs += page
        return runs


def _milliseconds(moment: datetime, later_seconds: float = 0) -> int:
    return round(1000 * (moment.timestamp() + later_seconds))
