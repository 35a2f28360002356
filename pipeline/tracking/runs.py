"""A search's MLflow runs. Writing a trial is idempotent: it adds what its run lacks."""

from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from pipeline.record.folder import Folder
from pipeline.record.plan import Plan
from pipeline.record.results import costs
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial
from pipeline.tracking.experiment import connect, open_experiment
from pipeline.tracking.layout import NOTE_TAG, note, own_tags, shared_tags
from pipeline.tracking.relocation import local_path
from vit.tasks.metric import rounded

# KILLED shows a red cross, which a pruned trial has not earned.
STATUS = {"running": "RUNNING", "failed": "FAILED", "diverged": "FAILED", "interrupted": "KILLED"}
EPOCHS_A_BATCH = 40  # MLflow stores a batch whole or not at all, up to 1,000 metrics


@dataclass
class Logged:
    """What a run holds."""

    run_id: str
    folder: str | None
    epochs: int = 0
    state: str = ""  # written last, so where it is current, the rest is too
    artifacts: str = ""  # the outcome whose files it has

    @classmethod
    def of(cls, run: Run) -> "Logged":
        tags, files = run.data.tags, local_path(run.info.artifact_uri)
        return cls(
            run.info.run_id,
            tags.get("folder"),
            int(run.data.metrics.get("epoch", 0)),
            tags.get("state", ""),
            "" if files and not files.exists() else tags.get("artifacts", ""),
        )


class Runs:
    def __init__(self, uri: str, experiment: str | None, folder: Folder, plan: Plan) -> None:
        self.client: MlflowClient = connect(uri)
        self.folder, self.plan = folder, plan
        listing = open_experiment(self.client, experiment, folder, plan)
        self.experiment_id, self.is_shared = listing.experiment.experiment_id, listing.is_shared
        self.logged = {run.data.tags.get("uid", ""): Logged.of(run) for run in self._stored()}

    def write(self, trial: Trial) -> None:
        logged = self.logged.get(trial.uid) or self._begin(trial)
        if logged.folder != str(self.folder.path):
            tags = [RunTag(name, value) for name, value in self._search_tags().items()]
            self.client.log_batch(logged.run_id, tags=tags)
            logged.folder = str(self.folder.path)
        for first in range(logged.epochs, len(trial.history), EPOCHS_A_BATCH):
            epochs = trial.history[first : first + EPOCHS_A_BATCH]
            metrics = [
                Metric(name, value, _milliseconds(trial, each.seconds), epoch)
                for epoch, each in enumerate(epochs, first + 1)
                for name, value in self._objective_first(each.as_row() | {"epoch": epoch})
            ]
            self.client.log_batch(logged.run_id, metrics)
            logged.epochs = first + len(epochs)
        state = f"{trial.outcome}, tested" if trial.test else trial.outcome
        if state != logged.state:
            self._describe(logged.run_id, trial)
            self.client.set_tag(logged.run_id, "state", state)
            logged.state = state

    def announce(self, summary: Summary, model: Trial) -> None:
        """Add the verdict. A shared experiment's own description is not ours to change."""
        run_id = self.logged[model.uid].run_id
        run_page = f"#/experiments/{self.experiment_id}/runs/{run_id}"
        if self.is_shared:
            self.client.set_tag(run_id, NOTE_TAG, note(self.plan, summary, run_page))
            tags = shared_tags(self.plan, summary)
        else:
            tags = own_tags(self.plan, summary, run_page)
        for name, value in tags.items():
            self.client.set_experiment_tag(self.experiment_id, name, value)

    def _objective_first(self, metrics: dict[str, float]) -> list[tuple[str, float]]:
        """Compare opens on the metric that was logged first."""
        return sorted(metrics.items(), key=lambda item: item[0] != self.plan.metric.name)

    def _search_tags(self) -> dict[str, str]:
        return {"search_id": self.plan.id, "folder": str(self.folder.path)}

    def _begin(self, trial: Trial) -> Logged:
        tags = self._search_tags() | {
            "uid": trial.uid,
            "trial": str(trial.number),
            "stage": trial.stage,
            "code_version": trial.origin.code,
            "data": self.plan.data.name,
            "data_version": self.plan.data.fingerprint,
        }
        run = self.client.create_run(self.experiment_id, _milliseconds(trial, 0), tags, trial.name)
        return self.logged.setdefault(trial.uid, Logged(run.info.run_id, tags["folder"]))

    def _describe(self, run_id: str, trial: Trial) -> None:
        """Parameters, outcome, cost and status."""
        job, ended = trial.job, _milliseconds(trial, trial.latest.seconds)
        params = job.params.model_dump() | {"epochs": job.epochs, "seed": job.seed}
        totals = costs(self.plan, trial) | (trial.test or {}) if trial.ended else {}
        step = len(trial.history)
        if trial.ended and len(job.probe_depths) > 1:  # MLflow lists a metric's last step
            totals, step = totals | trial.scores | {"best_depth": trial.params.depth}, step + 1
        self.client.log_batch(
            run_id,
            # A row that is logged again with the same time and step is stored once.
            [Metric(name, rounded(value), ended, step) for name, value in totals.items()],
            [Param(name, str(value)) for name, value in params.items()],
            [RunTag("outcome", trial.outcome), RunTag("reason", trial.reason)],
        )
        if trial.outcome == "running":
            self.client.update_run(run_id, "RUNNING")
        else:
            self.client.set_terminated(run_id, STATUS.get(trial.outcome, "FINISHED"), ended)

    def _stored(self) -> list[Run]:
        ours = f"tags.search_id = '{self.plan.id}'" if self.is_shared else ""
        runs = page = self.client.search_runs([self.experiment_id], ours)
        while page.token:
            page = self.client.search_runs([self.experiment_id], ours, page_token=page.token)
            runs += page
        return runs


def _milliseconds(trial: Trial, seconds_trained: float) -> int:
    """A run's clock moves only while it trains, so its duration holds no pause and no wait."""
    return round(1000 * (trial.started.timestamp() + seconds_trained))
