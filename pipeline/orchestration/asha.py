"""Ray's ASHA, with rungs at any epochs and a memory that outlives the process."""

from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler

from pipeline.orchestration.planning import REDUCTION
from pipeline.record.trial import Trial


class Asha:
    def __init__(self, rungs: tuple[int, ...], earlier: list[Trial]) -> None:
        self.rungs = rungs
        # Ray puts its rungs at 1, 3, 9...: we tell it a trial's rung, not its epoch.
        self._ray = ASHAScheduler(
            "rung", "score", "max", max_t=REDUCTION ** len(rungs), reduction_factor=REDUCTION
        )
        for trial in earlier:
            # An unfinished trial's last epoch is reported again, as its decision may be unmade.
            decided = len(trial.history) - (trial.outcome == "running")
            for rung in rungs:
                if rung <= decided:
                    self.stops(trial, rung)

    def stops(self, trial: Trial, epoch: int) -> bool:
        """Record the score after `epoch`, and say whether it is too weak to go on."""
        if epoch not in self.rungs:
            return False
        ticket: Any = SimpleNamespace(trial_id=trial.uid)
        result = {"rung": REDUCTION ** self.rungs.index(epoch), "score": trial.score_at(epoch)}
        self._ray.on_trial_add(ticket, ticket)
        weak = self._ray.on_trial_result(ticket, ticket, result) == ASHAScheduler.STOP
        return weak and trial.number != 0  # the first trial is the baseline, and always finishes
