"""The Optuna journal, which is the one record of a search: a study for each stage."""

import uuid
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from pipeline.record.trial import Outcome, Stage, Trial
from pipeline.version import code_version
from vit.errors import InputError
from vit.training.job import SIGNS, Job, Metrics

optuna.logging.set_verbosity(optuna.logging.ERROR)


class _NoLock(JournalFileOpenLock):
    """The folder's lock admits one writer already, and Optuna's own outlives a killed process."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Journal:
    def __init__(self, path: Path, writable: bool = False) -> None:
        """Only the holder of the folder's lock may write."""
        if writable:
            _cut_partial_line(path)
        try:
            self._storage = JournalStorage(JournalFileBackend(str(path), _NoLock(str(path))))
        except (ValueError, KeyError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from None
        self._studies: dict[str, int] = {}
        self._trials: dict[str, Trial] = {}  # by uid
        for study in self._storage.get_all_studies():
            self._studies[study.study_name] = study._study_id
            for frozen in self._storage.get_all_trials(study._study_id, deepcopy=False):
                test = study.user_attrs.get(f"test/{frozen._trial_id}")
                self._keep(_read(study.study_name, frozen, test))
        self._trials = dict(sorted(self._trials.items(), key=lambda item: item[1].number))

    def trials(self, stage: Stage | None = None) -> list[Trial]:
        return [trial for trial in list(self._trials.values()) if stage in (None, trial.stage)]

    def latest(self, trial: Trial) -> Trial:
        return self._trials[trial.uid]

    def frozen(self, trial: Trial) -> FrozenTrial:
        return self._storage.get_trial(trial.number)

    def begin(
        self,
        stage: Stage,
        job: Job,
        origin: dict[str, Any] | None = None,
        sampled: dict[str, Any] | None = None,
        distributions: dict[str, BaseDistribution] | None = None,
    ) -> Trial:
        """One line holds the whole trial, so that a kill cannot leave half of one."""
        template = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=sampled,
            distributions=distributions,
            user_attrs={
                "uid": uuid.uuid4().hex,
                "job": job.model_dump(mode="json"),
                "origin": (origin or {}) | {"code": code_version()},
            },
        )
        trial_id = self._storage.create_new_trial(self._study(stage, job), template)
        return self._keep(_read(stage, self._storage.get_trial(trial_id), None))

    def extend(self, trial: Trial, first: int, epochs: Iterable[Metrics]) -> Trial:
        """Add the epochs from number `first` on. One that is already known is ignored."""
        trial = self.latest(trial)
        for epoch, metrics in enumerate(epochs, first):
            if epoch > len(trial.history):
                trial = replace(trial, history=(*trial.history, metrics))
                if trial.score is not None:
                    self._storage.set_trial_intermediate_value(trial.number, epoch, trial.score)
                self._storage.set_trial_user_attr(trial.number, f"epoch/{epoch}", metrics)
                self._keep(trial)
        return trial

    def finish(self, trial: Trial, outcome: Outcome, reason: str = "") -> Trial:
        """All but a completed trial is PRUNED, since TPE would learn nothing from FAIL."""
        trial = replace(self.latest(trial), outcome=outcome, reason=reason, ended=datetime.now())
        state = TrialState.COMPLETE if outcome == "completed" else TrialState.PRUNED
        value = trial.score if trial.score is not None else trial.metrics.get("train_loss")
        self._storage.set_trial_user_attr(trial.number, "end", [outcome, reason])
        self._storage.set_trial_state_values(
            trial.number, state, [value] if value is not None else None
        )
        return self._keep(trial)

    def add_test_scores(self, trial: Trial, test: Metrics) -> Trial:
        """They go on the study, as a finished trial takes no more attributes."""
        self._storage.set_study_user_attr(self._studies[trial.stage], f"test/{trial.number}", test)
        return self._keep(replace(self.latest(trial), test=test))

    def note(self, name: str, default: Any = None) -> Any:
        """Notes on the whole search are attributes of its first study."""
        if "search" not in self._studies:
            return default
        return self._storage.get_study_user_attrs(self._studies["search"]).get(name, default)

    def set_note(self, name: str, value: Any) -> None:
        if "search" in self._studies:  # before the first trial there is nothing to remember
            self._storage.set_study_user_attr(self._studies["search"], name, value)

    def _study(self, stage: Stage, job: Job) -> int:
        if stage not in self._studies:
            # Final trials have no validation images: their value is the training loss.
            lower_is_better = job.refit or SIGNS[job.objective] < 0
            direction = StudyDirection.MINIMIZE if lower_is_better else StudyDirection.MAXIMIZE
            self._studies[stage] = self._storage.create_new_study([direction], stage)
        return self._studies[stage]

    def _keep(self, trial: Trial) -> Trial:
        self._trials[trial.uid] = trial
        return trial


def _read(stage: Any, frozen: FrozenTrial, test: Metrics | None) -> Trial:
    attrs = frozen.user_attrs
    epochs = sum(name.startswith("epoch/") for name in attrs)
    ending: Any = attrs["end"] if frozen.state.is_finished() else ["running", ""]
    return Trial(
        stage=stage,
        number=frozen._trial_id,
        uid=uuid.UUID(attrs["uid"]).hex,  # it names a folder, so it is not taken on trust
        job=Job.model_validate(attrs["job"]),
        origin=attrs["origin"],
        started=frozen.datetime_start or datetime.now(),
        ended=frozen.datetime_complete,
        outcome=ending[0],
        reason=ending[1],
        history=tuple(attrs[f"epoch/{epoch}"] for epoch in range(1, epochs + 1)),
        test=test,
    )


def _cut_partial_line(path: Path) -> None:
    """Optuna reads past a line that was cut short, but appending to one spoils the file."""
    with path.open("ab+") as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)
