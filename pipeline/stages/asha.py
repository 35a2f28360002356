"""Ray's ASHA, with rungs at any epochs and a memory that outlives the process."""

from types import SimpleNamespace
from typing import Any

from pipeline.record.plan import Plan
from pipeline.record.trial import Trial

REDUCTION = 3  # the best third passes a rung


def rungs_for(epochs: int) -> tuple[int, ...]:
    """At a ninth and a third of the schedule. An earlier rung stops too many slow starters."""
    rungs = {max(round(epochs / REDUCTION**power), 1) for power in (1, 2)}
    return tuple(sorted(rungs - {epochs}))


class Asha:
    def __init__(self, plan: Plan, earlier: list[Trial]) -> None:
        from ray.tune.schedulers import ASHAScheduler  # late: planning needs no Ray

        self.plan, self.baseline = plan, plan.baseline
        # Ray puts its rungs at 1, 3, 9...: we tell it a trial's rung, not its epoch.
        self._ray = ASHAScheduler(
            "rung", "merit", "max", max_t=REDUCTION ** len(plan.rungs), reduction_factor=REDUCTION
        )
        for trial in earlier:
            # An unfinished trial's last epoch is reported again, as its decision may be unmade.
            decided = len(trial.history) - (trial.outcome == "running")
            for rung in plan.rungs_of(trial.job):
                if rung <= decided:
                    self.stops(trial, rung)

    def stops(self, trial: Trial, epoch: int) -> bool:
        """Record the score after `epoch`, and say whether it is too weak to go on."""
        if epoch not in (rungs := self.plan.rungs_of(trial.job)):
            return False
        ticket: Any = SimpleNamespace(trial_id=trial.uid)
        result = {"rung": REDUCTION ** rungs.index(epoch), "merit": trial.merit_at(epoch)}
        self._ray.on_trial_add(ticket, ticket)
        weak = self._ray.on_trial_result(ticket, ticket, result) == self._ray.STOP
        return weak and trial.job != self.baseline  # which always finishes
