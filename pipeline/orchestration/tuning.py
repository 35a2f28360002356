"""Runs one stage on Ray Tune. Tune places and drives trials; the journal remembers them."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from pipeline.errors import SearchFailed
from pipeline.orchestration.trainable import Order, Report, VitTrial
from pipeline.orchestration.worker import NO_MEMORY
from pipeline.record.trial import Outcome, Stage, Trial
from pipeline.stages.policy import Policy
from vit.training.job import Assignment

if TYPE_CHECKING:
    from pipeline.stages.session import Session

RESTARTS = 3  # of a trial whose own process dies


def run_stage(session: "Session", name: Stage, policy: Policy, each: dict[str, float]) -> None:
    """`each` is what a trial reserves from Ray."""
    devices, stage = session.devices, _Stage(session, policy, timed=name != "final")
    resources = tune.PlacementGroupFactory([each])
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with session.signals.deferred(), warnings.catch_warnings(action="ignore"):
        tune.Tuner(
            tune.with_resources(VitTrial, resources),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(stage),
                scheduler=_Scheduler(stage),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=str(devices.scratch / "tune"),
                stop=_Stopper(stage),
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
        for trial in session.journal.trials():  # a pruned trial may checkpoint as Tune stops it
            session.folder.tidy(trial)
    if stage.fault:
        raise stage.fault


class _Stage:
    """Carries Tune's events to the journal, and the policy's decisions back."""

    def __init__(self, session: "Session", policy: Policy, timed: bool) -> None:
        self.session, self.policy, self.timed = session, policy, timed
        self.live: dict[str, Trial] = {}  # by Tune's id
        self.deaths: Counter[str] = Counter()  # of each trial's process, by its uid
        self.orphans: list[Trial] = []
        self.is_dry = False  # the policy has no more trials
        self.fault: Exception | None = None

    def start(self, tune_id: str) -> dict[str, Order] | str | None:
        session = self.session
        if self.live and len(self.live) >= session.devices.capacity():
            return None
        session.signals.listen()
        if self.must_stop():
            return Searcher.FINISHED
        if not (trial := self._next_trial()):
            session.devices.warm_up()
            return None if self.live else Searcher.FINISHED  # a live one may yet need a new process
        self.live[tune_id] = trial
        session.display.advance(trial, trial.share)
        init = session.folder.init if session.folder.init.exists() else None
        assignment = Assignment(trial.job, session.folder.of(trial), init)
        seen = max(len(trial.history) - 1, 0)  # a kill may have come between a score and its effect
        return {"order": Order(session.devices.site, assignment, seen, self.policy.rungs(trial))}

    def hear(self, tune_id: str, report: Report) -> bool:
        """Whether the trial goes on."""
        if report.fault:
            raise report.fault
        trial = self.session.journal.extend(self.live[tune_id], report.first, report.epochs)
        epoch = report.first + len(report.epochs) - 1
        if self.timed:
            self.session.budget.note()
        if report.share is not None:
            self.session.display.advance(trial, report.share)
        if report.outcome != "running":
            self.end(tune_id, report.outcome, report.reason)
        elif report.epochs and self.policy.prunes(trial, epoch):
            self.end(tune_id, "pruned", f"not in the best third after epoch {epoch}")
        return tune_id in self.live

    def end(self, tune_id: str, outcome: Outcome, reason: str) -> None:
        trial = self.session.journal.finish(self.live.pop(tune_id), outcome, reason)
        self.session.folder.tidy(trial)
        self.session.display.finish(trial)
        self.policy.learn(trial)

    def mourn(self, tune_id: str, error: str) -> None:
        """A trial's process or node has died. Tune's own retry misses one that had not begun."""
        uid = self.live[tune_id].uid
        self.deaths[uid] += 1
        if self.deaths[uid] > RESTARTS:
            lacks_memory = "low on memory" in error  # as Ray's memory monitor puts it
            self.end(tune_id, "failed", NO_MEMORY if lacks_memory else "its process keeps dying")
        else:
            self.orphans.append(self.session.journal.latest(self.live.pop(tune_id)))

    def _next_trial(self) -> Trial | None:
        if self.orphans:
            return self.orphans.pop()
        trial = None if self.is_dry else self.policy.next_trial()
        self.is_dry = trial is None
        return trial

    def must_stop(self) -> bool:
        return bool(self.fault or self.session.signals.received or self.policy.is_out_of_time())

    def guarded(self, handler: Callable[..., Any], *arguments: Any, otherwise: Any = None) -> Any:
        """Tune would blame the trial for a fault of ours, and stop without checkpoints."""
        try:
            return otherwise if self.fault else handler(*arguments)
        except (OSError, SearchFailed) as error:
            self.fault = error
            return otherwise


class _Hook:
    def __init__(self, stage: _Stage) -> None:
        super().__init__()
        self.stage = stage

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its hooks for a restore that we never ask for


class _Searcher(_Hook, Searcher):
    def suggest(self, trial_id: str) -> Any:
        return self.stage.guarded(self.stage.start, trial_id, otherwise=Searcher.FINISHED)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def set_search_properties(self, *_: Any, **__: Any) -> bool:
        return True

    def save(self, checkpoint_path: str) -> None:
        pass


class _Scheduler(_Hook, FIFOScheduler):
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = self.stage.guarded(
            self.stage.hear, trial.trial_id, result["report"], otherwise=True
        )
        return self.CONTINUE if goes_on else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if trial.trial_id in self.stage.live and not self.stage.session.signals.received:
            error = Path(trial.error_file).read_text(errors="replace")
            self.stage.guarded(self.stage.mourn, trial.trial_id, error)


class _Stopper(_Hook, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.stage.must_stop()
