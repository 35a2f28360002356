"""Keeps MLflow in step with the journal, from threads that training never waits for.

One writes metrics and states, and another uploads files, so neither waits for the other.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline.record.folder import Folder
from pipeline.record.journal import Journal
from pipeline.record.plan import Plan
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial
from pipeline.tracking.checks import cause_of, refusing
from pipeline.uris import default_uri

if TYPE_CHECKING:
    from pipeline.tracking.runs import Runs

SYNC_SECONDS = 2.0


class Tracker:
    def __init__(
        self,
        uri: str,
        experiment: str | None,
        folder: Folder,
        plan: Plan,
        journal: Journal,
        say: Callable[[str], None],
    ) -> None:
        """Raises `InputError` if the store cannot be written."""
        self.uri, self._experiment, self._say = uri, experiment, say
        self._folder, self._plan, self._journal = folder, plan, journal
        self.experiment_id: str | None = None
        self.run_ids: dict[str, str] = {}  # by the trial's uid
        self.model_uri: str | None = None
        self.result: Summary | None = None  # to publish as it closes
        self._runs: Runs | None = None
        self._written: dict[str, Trial] = {}
        self._faults: dict[str, str] = {}  # why runs, or artifacts, are behind
        if experiment or uri != default_uri():  # for the default, `check_store` was enough
            with refusing(uri):
                self._connect()
        self._closing, self._runs_closed = threading.Event(), threading.Event()
        self._threads = [
            threading.Thread(target=target, daemon=True)
            for target in (self._follow_runs, self._follow_artifacts)
        ]
        for thread in self._threads:
            thread.start()

    def close(self, patience: float | None) -> None:
        """Write what is left. Trials that are still running are marked as interrupted."""
        began = time.monotonic()
        self._closing.set()
        for thread in self._threads:
            thread.join(patience and max(began + patience - time.monotonic(), 0))
        if self._faults or any(thread.is_alive() for thread in self._threads):
            cause = self._faults.get("runs") or self._faults.get("artifacts") or "it is slow"
            self._say(
                f"MLflow is behind ({cause}). Nothing is lost: once that is mended, the same "
                "command brings it up to date."
            )

    def _follow_runs(self) -> None:
        while not self._closing.wait(SYNC_SECONDS):
            trials = self._journal.trials()
            if any(trial.history for trial in trials):  # opening MLflow would delay the first
                self._write(trials)
        self._runs = None  # look afresh, in case runs were deleted meanwhile
        self._write([trial.stopped() for trial in self._journal.trials()], self.result)
        self._runs_closed.set()

    def _follow_artifacts(self) -> None:
        while not self._runs_closed.wait(SYNC_SECONDS):
            self._upload(self._journal.trials())
        self._upload([trial.stopped() for trial in self._journal.trials()], self.result)

    def _write(self, trials: list[Trial], result: Summary | None = None) -> None:
        with self._noting_faults("runs", "They will catch up."):
            runs = self._runs or self._connect()
            try:
                for trial in trials:
                    if self._written.get(trial.uid) is not trial:
                        runs.write(trial)
                        self._written[trial.uid] = trial
                        self.run_ids[trial.uid] = runs.logged[trial.uid].run_id
                if result:
                    runs.announce(result, trials)
            except Exception:
                self._runs = None  # what it holds is no longer known
                raise

    def _upload(self, trials: list[Trial], result: Summary | None = None) -> None:
        if not (runs := self._runs):
            return
        with self._noting_faults("artifacts", "Metrics do not wait for them."):
            from pipeline.tracking.artifacts import upload_result, upload_trial

            if result:
                self.model_uri = upload_result(runs, trials[result.best.model_trial])
            for trial in trials:
                upload_trial(runs, trial)

    def _connect(self) -> "Runs":
        from pipeline.tracking.runs import Runs

        self._runs = Runs(self.uri, self._experiment, self._folder, self._plan)
        self.experiment_id, self._written = self._runs.experiment_id, {}
        return self._runs

    @contextmanager
    def _noting_faults(self, part: str, comfort: str) -> Iterator[None]:
        """Whatever the store's fault, training goes on."""
        try:
            yield
        except Exception as error:
            if part not in self._faults:
                self._say(f"MLflow cannot store {part} ({cause_of(error)}). {comfort}")
            self._faults[part] = cause_of(error)
        else:
            self._faults.pop(part, None)
