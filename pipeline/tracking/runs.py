"""A search's MLflow runs. Writing a trial is idempotent: it adds what its run lacks."""

import time
from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from pipeline.record.folder import Folder
from pipeline.record.plan import Plan
from pipeline.record.results import costs
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial
from pipeline.tracking.experiment import connect, open_experiment
from pipeline.tracking.layout import NOTE_TAG, RANK, WINNER_MARK, note, own_tags, ranks, shared_tags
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
    rank: int = 0

    @classmethod
    def of(cls, run: Run) -> "Logged":
        tags, files = run.data.tags, local_path(run.info.artifact_uri)
        return cls(
            run.info.run_id,
            tags.get("folder"),
            int(run.data.metrics.get("epoch", 0)),
            tags.get("state", ""),
            "" if files and not files.exists() else tags.get("artifacts", ""),
            int(run.data.metrics.get(RANK, 0)),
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

    def announce(self, summary: Summary, trials: list[Trial]) -> None:
        """Add the result. A shared experiment's own description is not ours to change."""
        self._rank(trials, summary)
        run_id = self.logged[trials[summary.best.model_trial].uid].run_id
        run_page = f"#/experiments/{self.experiment_id}/runs/{run_id}"
        if self.is_shared:
            self.client.set_tag(run_id, NOTE_TAG, note(self.plan, summary, run_page))
            tags = shared_tags(self.plan, summary)
        else:
            tags = own_tags(self.plan, summary, run_page)
        for name, value in tags.items():
            self.client.set_experiment_tag(self.experiment_id, name, value)

    def _rank(self, trials: list[Trial], summary: Summary) -> None:
        """MLflow lists a metric's highest step, and a search only ever gains trials."""
        places, now = ranks(trials, summary), round(1000 * time.time())
        for trial in trials:
            logged, rank = self.logged[trial.uid], places[trial.uid]
            if rank != logged.rank:
                name = RunTag("mlflow.runName", WINNER_MARK * (rank == 1) + trial.name)
                self.client.log_batch(
                    logged.run_id, [Metric(RANK, rank, now, len(trials))], tags=[name]
                )
                logged.rank = rank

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
        self.client.log_batch(
            run_id,
            totals(self.plan, trial),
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


def totals(plan: Plan, trial: Trial, model_id: str | None = None) -> list[Metric]:
    """Its costs and any test scores. MLflow stores such a row once, however often it is logged."""
    if not trial.ended:
        return []
    values, step = costs(plan, trial) | (trial.test or {}), len(trial.history)
    if len(trial.job.probe_depths) > 1:  # MLflow lists a metric's last step
        values, step = values | trial.scores | {"best_depth": trial.params.depth}, step + 1
    ended = _milliseconds(trial, trial.latest.seconds)
    return [Metric(name, rounded(value), ended, step, model_id) for name, value in values.items()]


def _milliseconds(trial: Trial, seconds_trained: float) -> int:
    """A run's clock moves only while it trains, so its duration holds no pause and no wait."""
    return round(1000 * (trial.started.timestamp() + seconds_trained))
