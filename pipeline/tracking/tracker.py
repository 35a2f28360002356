"""Keeps MLflow in step with the journal, from a thread that training never waits for."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from pipeline.record.folder import Folder
from pipeline.record.journal import Journal
from pipeline.record.plan import Plan
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial
from pipeline.tracking.uri import without_credentials
from vit.errors import InputError

if TYPE_CHECKING:
    from pipeline.tracking.experiment import Experiment

SYNC_SECONDS, CONNECT_SECONDS = 2.0, 7.0


def check_store(uri: str) -> None:
    """Refuse a store that cannot be reached, without waiting out its client's own retries."""
    outcome: Future[None] = Future()

    def attempt() -> None:
        try:
            from pipeline.tracking.experiment import connect

            connect(uri)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        outcome.result(None if uri.startswith("sqlite") else CONNECT_SECONDS)
    except Exception as error:
        raise InputError(
            f"MLflow at {without_credentials(uri)} cannot be used: {_cause(error)}. "
            "Start it, or give another --tracking-uri."
        ) from None


class Tracker:
    def __init__(
        self, uri: str, folder: Folder, plan: Plan, journal: Journal, say: Callable[[str], None]
    ) -> None:
        self.uri, self._say = uri, say
        self._folder, self._plan, self._journal = folder, plan, journal
        self.experiment_id: str | None = None
        self.run_ids: dict[str, str] = {}  # by the trial's uid
        self.model_uri: str | None = None
        self.in_step = True
        self._result: Summary | None = None
        self._experiment: Experiment | None = None
        self._written: dict[str, Trial] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def close(self, result: Summary | None, patience: float | None) -> None:
        """Write what is left. Trials that are still running are marked as interrupted."""
        self._result = result
        self._closing.set()
        self._thread.join(patience)
        if not self.in_step or self._thread.is_alive():
            self._say("MLflow is behind. Nothing is lost: the same command brings it up to date.")

    def _follow(self) -> None:
        while not self._closing.wait(SYNC_SECONDS):
            trials = self._journal.trials()
            if any(trial.history for trial in trials):  # opening MLflow would delay the first
                self._sync(trials)
        trials = [trial.stopped() for trial in self._journal.trials()]
        self._experiment = None  # look afresh, in case runs were deleted meanwhile
        self._sync(trials, self._result)

    def _sync(self, trials: list[Trial], result: Summary | None = None) -> None:
        try:
            from pipeline.tracking.experiment import Experiment

            if not self._experiment:
                self._experiment, self._written = Experiment(self.uri, self._folder, self._plan), {}
                self.experiment_id = self._experiment.id
            for trial in trials:
                if self._written.get(trial.uid) is not trial:
                    self._experiment.write(trial)
                    self._written[trial.uid] = trial
                    self.run_ids[trial.uid] = self._experiment.logged[trial.uid].run_id
            if result:
                self.model_uri = self._experiment.publish(result, trials[result.best.model_trial])
            self.in_step = True
        except Exception as error:  # whatever the store's fault, training goes on
            if self.in_step:
                self._say(f"MLflow cannot be written ({_cause(error)}). Its runs will catch up.")
            self._experiment, self.in_step = None, False


def _cause(error: BaseException) -> str:
    """The innermost error says it best: `Connection refused`."""
    while inner := error.__cause__ or (not error.__suppress_context__ and error.__context__):
        error = inner
    return without_credentials(str(error).partition("\n")[0])[:300].rstrip(".") or "no answer"
