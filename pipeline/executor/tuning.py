"""Runs one stage on Ray Tune, which places its trials and drives them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from pipeline.errors import SearchFailed
from pipeline.executor.interface import Supervisor, TrialReport, TrialRequest
from pipeline.executor.pool import DevicePool
from pipeline.executor.trainable import VitTrial
from pipeline.executor.worker import NO_MEMORY
from pipeline.system.signals import Signals

RESTARTS = 3  # of a trial whose own process dies


class TuneBridge:
    """Carries Tune's events to a supervisor, and its decisions back."""

    def __init__(self, supervisor: Supervisor, pool: DevicePool, signals: Signals) -> None:
        self.supervisor, self.pool, self.signals = supervisor, pool, signals
        self.fault: Exception | None = None
        self._live: dict[str, TrialRequest] = {}  # by Tune's id
        self._failures: Counter[Path] = Counter()  # of each trial's process, by its folder
        self._to_restart: list[TrialRequest] = []
        self._is_exhausted = False  # the supervisor has no more trials

    def fit(self) -> None:
        # Tune would end the search over a trial that Ray's memory monitor kills in mid-step.
        deaths = RayActorError, OutOfMemoryError
        with (
            patch("ray.air.execution._internal.actor_manager.RayActorError", deaths),
            patch("ray.tune.execution.tune_controller.RayActorError", deaths),
        ):
            self._tuner().fit()

    def _tuner(self) -> tune.Tuner:
        each = self.pool.resources(
            min(self.supervisor.expected_trials, self.supervisor.at_once), self.supervisor.threads
        )
        return tune.Tuner(
            tune.with_resources(VitTrial, tune.PlacementGroupFactory([each])),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(self),
                scheduler=_Scheduler(self),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=str(self.pool.scratch / "tune"),
                stop=_Stopper(self),
                verbose=0,
                progress_reporter=tune.CLIReporter(),  # a notebook's would leave empty outputs
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )

    def suggest(self, tune_id: str) -> dict[str, Any] | str | None:
        """A trial's config, or None to be asked again, or FINISHED."""
        if self._live and len(self._live) >= min(self.pool.capacity(), self.supervisor.at_once):
            return None
        self.signals.listen()
        if self.must_stop():
            return Searcher.FINISHED
        if not (request := self._next_request()):
            return None if self._live else Searcher.FINISHED  # a live one may yet need a restart
        self._live[tune_id] = request
        return {"engine": self.pool.config, "request": request}

    def on_report(self, tune_id: str, report: TrialReport) -> bool:
        """Whether the trial goes on."""
        request = self._live[tune_id]
        if goes_on := self.supervisor.on_report(request, report):
            self._live[tune_id] = replace(request, seen=report.last)
        else:
            del self._live[tune_id]
        return goes_on

    def on_failure(self, tune_id: str, error: str) -> None:
        """A trial's process or node has died. Tune's own retry misses one that had not begun."""
        if tune_id not in self._live or self.signals.received:
            return
        request = self._live.pop(tune_id)
        self._failures[request.assignment.folder] += 1
        if self._failures[request.assignment.folder] <= RESTARTS:
            self._to_restart.append(request)
            return
        lacks_memory = "low on memory" in error  # as Ray's memory monitor puts it
        reason = NO_MEMORY if lacks_memory else "its process keeps dying"
        ending = TrialReport(request.seen + 1, outcome="failed", reason=reason)
        self.supervisor.on_report(request, ending)

    def must_stop(self) -> bool:
        return bool(self.fault or self.signals.received or self.supervisor.is_out_of_time())

    @contextmanager
    def keeping_faults(self) -> Iterator[None]:
        """Tune would blame the trial for a fault of ours, and stop without checkpoints."""
        try:
            yield
        except (OSError, SearchFailed) as error:
            self.fault = error

    def _next_request(self) -> TrialRequest | None:
        if self._to_restart:
            return self._to_restart.pop()
        request = None if self._is_exhausted else self.supervisor.next_request()
        self._is_exhausted = request is None
        return request


class _Hook:
    def __init__(self, bridge: TuneBridge) -> None:
        super().__init__()
        self.bridge = bridge

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its hooks for a restore that we never ask for


class _Searcher(_Hook, Searcher):
    def suggest(self, trial_id: str) -> Any:
        with self.bridge.keeping_faults():
            return self.bridge.suggest(trial_id)
        return Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def set_search_properties(self, *_: Any, **__: Any) -> bool:
        return True

    def save(self, checkpoint_path: str) -> None:
        pass


class _Scheduler(_Hook, FIFOScheduler):
    def on_trial_result(
        self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]
    ) -> str:
        bridge = self.bridge
        bridge.fault = bridge.fault or result.get("fault")
        with bridge.keeping_faults():
            if not bridge.fault and not bridge.on_report(trial.trial_id, result["report"]):
                return self.STOP
        return self.CONTINUE  # after a fault too, so that the stopper checkpoints it

    def on_trial_error(self, tune_controller: Any, trial: TuneTrial) -> None:
        if not self.bridge.fault:
            with self.bridge.keeping_faults():
                error = Path(trial.error_file).read_text(errors="replace")
                self.bridge.on_failure(trial.trial_id, error)


class _Stopper(_Hook, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.bridge.must_stop()
