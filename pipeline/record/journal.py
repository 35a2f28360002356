"""The Optuna journal, which is the one record of a search: a study a stage, and the ledger."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend, JournalFileBackend, JournalFileOpenLock
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from pipeline.record.ledger import FinalRequest, Ledger
from pipeline.record.trial import Origin, Outcome, Stage, Trial
from pipeline.version import code_version
from vit.errors import InputError
from vit.tasks.metric import Scores
from vit.training.job import Epoch, Job

LEDGER = "ledger"  # a study without trials, and its one attribute

optuna.logging.set_verbosity(optuna.logging.ERROR)


class _NoLock(JournalFileOpenLock):
    """The folder's lock admits one writer already, and Optuna's own outlives a killed process."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class InMemory(BaseJournalBackend):
    def __init__(self, logs: list[dict[str, Any]]) -> None:
        self.logs = logs

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self.logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.logs += logs


def open_journal(path: Path, writable: bool = False) -> "Journal":
    """Only the holder of the folder's lock may write."""
    if writable:
        _cut_partial_line(path)
    if not path.exists():
        return Journal(InMemory([]))
    with refusing_damage(path):
        return Journal(JournalFileBackend(str(path), _NoLock(str(path))))


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is damaged ({cause}). Restore it from a copy.") from None


class Journal:
    def __init__(self, backend: BaseJournalBackend) -> None:
        self._storage, self.ledger = JournalStorage(backend), Ledger()
        self._studies: dict[str, int] = {}
        self._trials: dict[str, Trial] = {}  # by uid
        for study in self._storage.get_all_studies():
            self._studies[study.study_name] = study._study_id
            if LEDGER in study.user_attrs:
                self.ledger = Ledger.model_validate(study.user_attrs[LEDGER])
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
        final: FinalRequest | None = None,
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
                "origin": Origin(code=code_version(), final=final).model_dump(),
            },
        )
        trial_id = self._storage.create_new_trial(self._study(stage, direction_of(job)), template)
        return self._keep(_read(stage, self._storage.get_trial(trial_id), None))

    def extend(self, trial: Trial, first: int, epochs: Iterable[Epoch]) -> Trial:
        """Add the epochs from number `first` on. One that is already known is ignored."""
        trial = self.latest(trial)
        for number, epoch in enumerate(epochs, first):
            if number > len(trial.history):
                trial = replace(trial, history=(*trial.history, epoch))
                if (score := epoch.scores.get(trial.job.metric.name)) is not None:
                    self._storage.set_trial_intermediate_value(trial.number, number, score)
                self._storage.set_trial_user_attr(trial.number, f"epoch/{number}", epoch.as_row())
                self._keep(trial)
        return trial

    def finish(self, trial: Trial, outcome: Outcome, reason: str = "") -> Trial:
        """All but a completed trial is PRUNED, since TPE would learn nothing from FAIL."""
        trial = replace(self.latest(trial), outcome=outcome, reason=reason, ended=datetime.now())
        state = TrialState.COMPLETE if outcome == "completed" else TrialState.PRUNED
        value = trial.score if trial.score is not None else trial.scores.get("train_loss")
        self._storage.set_trial_user_attr(trial.number, "end", [outcome, reason])
        self._storage.set_trial_state_values(
            trial.number, state, [value] if value is not None else None
        )
        return self._keep(trial)

    def add_test_scores(self, trial: Trial, test: Scores) -> Trial:
        """They go on the study, as a finished trial takes no more attributes."""
        self._storage.set_study_user_attr(self._studies[trial.stage], f"test/{trial.number}", test)
        return self._keep(replace(self.latest(trial), test=test))

    def write_ledger(self, ledger: Ledger) -> None:
        study = self._study(LEDGER, StudyDirection.MINIMIZE)
        self._storage.set_study_user_attr(study, LEDGER, ledger.model_dump(mode="json"))
        self.ledger = ledger

    def _study(self, name: str, direction: StudyDirection) -> int:
        if name not in self._studies:
            self._studies[name] = self._storage.create_new_study([direction], name)
        return self._studies[name]

    def _keep(self, trial: Trial) -> Trial:
        self._trials[trial.uid] = trial
        return trial


def direction_of(job: Job) -> StudyDirection:
    """A final trial has no validation images, so its value is the training loss."""
    is_maximised = job.metric.higher_is_better and not job.refit
    return StudyDirection.MAXIMIZE if is_maximised else StudyDirection.MINIMIZE


def _read(stage: Any, frozen: FrozenTrial, test: Scores | None) -> Trial:
    attrs = frozen.user_attrs
    epochs = sum(name.startswith("epoch/") for name in attrs)
    ending: Any = attrs["end"] if frozen.state.is_finished() else ["running", ""]
    return Trial(
        stage=stage,
        number=frozen._trial_id,
        uid=uuid.UUID(attrs["uid"]).hex,  # it names a folder, so it is not taken on trust
        job=Job.model_validate(attrs["job"]),
        origin=Origin.model_validate(attrs["origin"]),
        started=frozen.datetime_start or datetime.now(),
        ended=frozen.datetime_complete,
        outcome=ending[0],
        reason=ending[1],
        history=tuple(Epoch.from_row(attrs[f"epoch/{n}"]) for n in range(1, epochs + 1)),
        test=test,
    )


def _cut_partial_line(path: Path) -> None:
    """Optuna reads past a line that was cut short, but appending to one spoils the file."""
    with path.open("ab+") as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)
