"""ASHA's rule, as Ray Tune's scheduler has it. It reads the journal, so it outlives a process."""

import numpy as np

from pipeline.planning.schedule import REDUCTION
from pipeline.record.plan import Plan
from pipeline.record.trial import Trial


def is_too_weak(plan: Plan, trial: Trial, epoch: int, trials: list[Trial]) -> bool:
    """Whether `epoch` is a rung, at which `trial` is below the best third of the other `trials`."""
    if epoch not in (rungs := plan.rungs_of(trial.job)) or trial.job == plan.first_job:
        return False
    rung, rivals = rungs.index(epoch), []
    for other in trials:
        own_epoch = plan.rungs_of(other.job)[rung]  # at equal compute, each has its own
        if other.uid != trial.uid and own_epoch <= len(other.history):
            rivals.append(other.signed_score_at(own_epoch))
    return bool(rivals and trial.signed_score_at(epoch) < np.quantile(rivals, 1 - 1 / REDUCTION))
